"""The component's entry point: joins the tools in `plugin.py` to the contract."""

import gc
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, cast

from componentize_py_types import Err
from wit_world.exports import tools as exported
from wit_world.imports import commands, http_grants, key_value, plugins, progress, settings, sql, types

from host_sdk import NoMatch, ToolError, _host, _preload, _tools


def ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Err as error:
        raise ToolError(error.value.kind.name.lower(), error.value.message) from None


class RealHost:
    key = ""

    def address(self, slot: str) -> str | None:
        return next((server.addresses[0] for server in http_grants.granted() if server.slot == slot), None)

    def send(self, method: str, url: str, headers: _host.Headers, body: bytes) -> tuple[int, _host.Headers, bytes]:
        response = ask(http_grants.send, method, url, headers, body)
        return response.status, response.headers, response.body

    def sql(self, slot: str, statements: list[tuple[str, str]]) -> str:
        return str(ask(sql.run, slot, [sql.Statement(*statement) for statement in statements]))

    def get(self, slot: str, key: str) -> bytes | None:
        return cast("bytes | None", ask(key_value.get, slot, key))

    def put(self, slot: str, key: str, value: bytes | None) -> None:
        if value is None:
            ask(key_value.delete, slot, key)
        else:
            ask(key_value.set, slot, key, value)

    def keys(self, slot: str, prefix: str) -> list[str]:
        return list(ask(key_value.keys, slot, prefix))

    def run(self, slot: str, blanks: str) -> tuple[int, str]:
        ran = ask(commands.run, slot, blanks)
        return ran.status, ran.output

    def call(self, tool: str, arguments: str) -> str:
        answer = ask(plugins.call, tool, arguments)
        if isinstance(answer, types.Answer_NoMatch):
            raise NoMatch(answer.value)
        return str(answer.value)

    def settings(self) -> str:
        return str(settings.get())

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        progress.report(float(done), None if total is None else float(total), message)


class Tools:
    def describe(self) -> Any:
        described = [
            exported.Tool(name, t.description, t.input_schema, t.output_schema, exported.Effect[t.effect.upper()])
            for name, t in _tools.tools.items()
        ]
        return exported.Description(described, next(iter(_tools.settings_schemas), None))

    def call(self, tool: str, arguments: str, idempotency_key: str) -> Any:
        HOST.key = idempotency_key
        # Every instance starts from the same snapshot, with the same seed in it.
        if RANDOM:
            RANDOM.seed()
        try:
            return types.Answer_Value(_tools.tools[tool].run(arguments))
        except NoMatch as nothing:
            return types.Answer_NoMatch(str(nothing))
        except ToolError as error:
            raise failure(error.kind, str(error)) from None
        except FileNotFoundError as error:
            raise failure(*explain_missing(error)) from None
        except Exception as error:
            raise failure("denied" if isinstance(error, PermissionError) else "failed", explain(error)) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()


def failure(kind: _host.ErrorKind, message: str) -> Exception:
    return cast("Exception", Err(types.Error(types.ErrorKind[kind.upper()], message)))


def explain(error: Exception) -> str:
    """The message, with the innermost line of the plugin's own code."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    file, line = ([frame for frame in frames if frame[0].startswith(OWN_FOLDER)] or frames)[-1]
    return f"{type(error).__name__}: {error} (at {file.removeprefix(OWN_FOLDER)}:{line})"


def explain_missing(error: FileNotFoundError) -> tuple[_host.ErrorKind, str]:
    """To WASI, a folder that is not granted is one that does not exist."""
    root, folder, *below = [*str(error.filename).split("/"), ""]
    if not root and below[1:] and not os.path.isdir(f"/{folder}"):
        return "denied", f"that takes `dirs.{folder}` in the plugin's needs and in its grants: {explain(error)}"
    return "not_found", explain(error)


HOST = RealHost()
_host.hosts.append(HOST)
OWN_FOLDER = os.path.dirname(getattr(importlib.util.find_spec("plugin"), "origin", "")) + "/"
with _preload.no_variables_for(OWN_FOLDER):
    importlib.import_module("plugin")
_preload.preload()
RANDOM = sys.modules.get("random")
# A collection would touch every page of the snapshot, and each touched page must be reset after the call.
gc.collect()
gc.freeze()
