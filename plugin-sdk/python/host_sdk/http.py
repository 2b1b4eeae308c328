"""HTTP requests to a granted server. The host adds the slot's secrets, and follows no redirect."""

import json as _json
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode

from ._host import ErrorKind, ToolError, host, unheeded

KINDS: dict[ErrorKind, tuple[int, ...]] = {
    "invalid_input": (400, 422),
    "denied": (401, 403),
    "not_found": (404, 410),
    "timeout": (408, 504),
    "unavailable": (429, 502, 503),
}


class Response:
    """A failure that the tool never looks at fails the call, so that no refused request passes for done."""

    def __init__(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self._status, self.headers, self.body = status, headers, body
        kind: ErrorKind = next((kind for kind, statuses in KINDS.items() if status in statuses), "failed")
        said = body[:500].decode(errors="replace").strip()
        self._failure = ToolError(kind, f"the server answered {status}: {said}")
        if not 200 <= status < 300:
            unheeded.append(self._failure)

    @property
    def status(self) -> int:
        if self._failure in unheeded:
            unheeded.remove(self._failure)
        return self._status

    def success(self) -> Self:
        """Any status but a success raises the kind of error that it means."""
        if not 200 <= self.status < 300:
            raise self._failure
        return self

    def text(self, encoding: str = "utf-8-sig") -> str:
        """The body of a success."""
        return self.success().body.decode(encoding)

    def json(self) -> Any:
        return _json.loads(self.text())


def escape(text: str) -> str:
    """Makes any text safe to stand as one segment of a path."""
    return quote(text, safe="")


def request(
    method: str,
    slot: str,
    path: str,
    *,
    query: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    body: bytes = b"",
) -> Response:
    """`path` follows the slot's first address, unless it is a whole address itself."""
    if not path.startswith(("http://", "https://")):
        address = host().address(slot)
        if address is None:
            raise ToolError("denied", f"that takes `http.{slot}` in the plugin's needs and in its grants")
        path = f"{address}/{path.removeprefix('/')}"
    url = quote(path, safe="!$%&'()*+,/:;=?@[]~")
    pairs = [
        (name, _json.dumps(value) if isinstance(value, bool) else value)
        for name, values in (query or {}).items()
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None
    ]
    if pairs:
        url += ("&" if "?" in url else "?") + urlencode(pairs, quote_via=quote)
    sent = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = _json.dumps(json).encode()
        sent.setdefault("content-type", "application/json")
    status, received, content = host().send(method.upper(), url, list(sent.items()), body)
    return Response(status, dict(received), content)


def get(slot: str, path: str, **options: Any) -> Response:
    return request("GET", slot, path, **options)


def post(slot: str, path: str, **options: Any) -> Response:
    return request("POST", slot, path, **options)
