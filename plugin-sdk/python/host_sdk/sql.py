"""Statements on a granted database. `$1`, `$2` and so on stand for parameters, on either engine."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._host import host
from ._types import plain


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    """Whether the grant's caps left rows out."""
    changed: int

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def query(slot: str, statement: str, *parameters: Any) -> Rows:
    return transaction(slot, [(statement, parameters)])[0]


def transaction(slot: str, statements: Sequence[tuple[str, Sequence[Any]]]) -> list[Rows]:
    """Runs all of the statements or none. A `read` tool cannot."""
    encoded = [(text, json.dumps(parameters, default=plain)) for text, parameters in statements]
    return [Rows(**result) for result in json.loads(host().sql(slot, encoded))]
