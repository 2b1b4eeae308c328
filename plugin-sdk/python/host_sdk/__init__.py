"""Write a tool as one decorated function with type hints."""

from . import commands, http, kv, sql
from ._host import NoMatch, ToolError, call, idempotency_key, log, progress
from ._tools import settings, tool

__all__ = [
    "NoMatch",
    "ToolError",
    "call",
    "commands",
    "http",
    "idempotency_key",
    "kv",
    "log",
    "progress",
    "settings",
    "sql",
    "tool",
]
