"""The host as a tool sees it: the real one in a component, and a fake in a unit test."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any, Literal, Protocol, get_args

from ._types import plain

ErrorKind = Literal["invalid_input", "not_found", "denied", "unavailable", "timeout", "failed"]
Headers = list[tuple[str, str]]


class ToolError(Exception):
    """A failed call. A model reads the message, so say what went wrong and what to try."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        if kind not in get_args(ErrorKind):
            raise TypeError(f"the kind of the error {message!r} must be one of {get_args(ErrorKind)}, not {kind!r}")
        super().__init__(message)
        self.kind = kind


class NoMatch(Exception):
    """The tool worked and found nothing, which is not an error. Say what was looked for."""


class Host(Protocol):
    """Values pass as JSON text."""

    key: str

    def address(self, slot: str) -> str | None: ...
    def send(self, method: str, url: str, headers: Headers, body: bytes) -> tuple[int, Headers, bytes]: ...
    def sql(self, slot: str, statements: list[tuple[str, str]]) -> str: ...
    def get(self, slot: str, key: str) -> bytes | None: ...
    def put(self, slot: str, key: str, value: bytes | None) -> None: ...
    def keys(self, slot: str, prefix: str) -> list[str]: ...
    def run(self, slot: str, blanks: str) -> tuple[int, str]: ...
    def call(self, tool: str, arguments: str) -> str: ...
    def settings(self) -> str: ...
    def progress(self, done: float, total: float | None, message: str | None) -> None: ...


hosts: list[Host] = []

unheeded: list[ToolError] = []
"""The failed requests of this call whose status the tool has not looked at."""


@contextlib.contextmanager
def heeding() -> Iterator[None]:
    """Lets neither a value nor "nothing matched" stand where a request failed unnoticed."""
    unheeded.clear()
    try:
        yield
    except NoMatch:
        if not unheeded:
            raise
    if unheeded:
        raise unheeded[0]


def host() -> Host:
    if not hosts:
        raise RuntimeError("there is no host here: in a test, use `with host_sdk.testing.Fake():`")
    return hosts[-1]


def call(tool: str, /, **arguments: Any) -> Any:
    """Calls a granted plugin's tool by its full name. Raises NoMatch or ToolError as that does."""
    return json.loads(host().call(tool, json.dumps(arguments, default=plain)))


def idempotency_key() -> str:
    """The same when this call is tried again or resumed, and different for every other call."""
    return host().key


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Tells whoever waits how far the call has come."""
    host().progress(done, total, message)


def log(*parts: object) -> None:
    """Shows in `host call` and `host plugin test`. No model sees it."""
    print(*parts, file=sys.stderr)
