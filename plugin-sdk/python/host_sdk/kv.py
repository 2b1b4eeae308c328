"""A granted key-value store, with values as JSON. Each user has their own part of it."""

import json
from typing import Any

from ._host import host
from ._types import plain


def get(slot: str, key: str, default: Any = None) -> Any:
    stored = host().get(slot, key)
    return default if stored is None else json.loads(stored)


def set(slot: str, key: str, value: Any) -> None:
    host().put(slot, key, json.dumps(value, default=plain).encode())


def delete(slot: str, key: str) -> None:
    host().put(slot, key, None)


def keys(slot: str, prefix: str = "") -> list[str]:
    return host().keys(slot, prefix)
