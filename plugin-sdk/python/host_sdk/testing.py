"""A stand-in for the host, so that tools can be tested with pytest and no build."""

import json
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from ._host import Headers, ToolError, hosts, unheeded

Answer = TypeVar("Answer")


@dataclass
class Fake:
    """Answers what it is given, and refuses the rest. Use it in a `with` block."""

    http: dict[str, tuple[int, Any]] = field(default_factory=dict)
    """By `"GET /path"`, with or without its query: a status, and a body that is text or JSON."""
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By statement."""
    commands: dict[str, tuple[int, str]] = field(default_factory=dict)
    tools: dict[str, Any] = field(default_factory=dict)
    given_settings: dict[str, Any] = field(default_factory=dict)
    stored: dict[tuple[str, str], bytes] = field(default_factory=dict)
    asked: list[str] = field(default_factory=list)
    """Each request, statement, command and call so far."""
    key: str = "test-key"

    def __enter__(self) -> Self:
        hosts.append(self)
        unheeded.clear()
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        hosts.pop()
        if unheeded and not raised:
            raise unheeded[0]

    def address(self, slot: str) -> str:
        return "http://fake"

    def send(self, method: str, url: str, headers: Headers, body: bytes) -> tuple[int, Headers, bytes]:
        request = f"{method} {url.removeprefix('http://fake')}"
        status, reply = self._answer(self.http, request, request.partition("?")[0])
        return status, [], (reply if isinstance(reply, str) else json.dumps(reply)).encode()

    def sql(self, slot: str, statements: list[tuple[str, str]]) -> str:
        def result(rows: list[dict[str, Any]]) -> dict[str, Any]:
            values = [list(row.values()) for row in rows]
            return {"columns": list(rows[0]) if rows else [], "rows": values, "truncated": False, "changed": 0}

        return json.dumps([result(self._answer(self.rows, text)) for text, _ in statements])

    def get(self, slot: str, key: str) -> bytes | None:
        return self.stored.get((slot, key))

    def put(self, slot: str, key: str, value: bytes | None) -> None:
        self.stored.pop((slot, key), None)
        if value is not None:
            self.stored[slot, key] = value

    def keys(self, slot: str, prefix: str) -> list[str]:
        return sorted(key for found, key in self.stored if found == slot and key.startswith(prefix))

    def run(self, slot: str, blanks: str) -> tuple[int, str]:
        return self._answer(self.commands, slot)

    def call(self, tool: str, arguments: str) -> str:
        return json.dumps(self._answer(self.tools, tool))

    def settings(self) -> str:
        return json.dumps(self.given_settings)

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        """Nobody waits on a unit test."""

    def _answer(self, answers: dict[str, Answer], question: str, *looser: str) -> Answer:
        self.asked.append(question)
        for form in (question, *looser):
            if form in answers:
                return answers[form]
        raise ToolError("denied", f"the fake has no answer to {question}")
