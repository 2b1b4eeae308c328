"""The plugin's tools and its settings, as its module declares them."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from . import _types
from ._host import ToolError, heeding, host

Effect = Literal["read", "idempotent", "once"]
Function = TypeVar("Function", bound=Callable[..., Any])
Settings = TypeVar("Settings")

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_types.plain).encode


@dataclass
class Tool:
    function: Callable[..., Any]
    description: str
    effect: Effect
    input_schema: str
    output_schema: str
    read_arguments: Callable[[dict[str, Any]], dict[str, Any]]

    def run(self, arguments: str) -> str:
        try:
            values = self.read_arguments(json.loads(arguments))
        except ValueError as error:
            raise ToolError("invalid_input", str(error)) from error
        with heeding():
            return _encode(self.function(**values))


tools: dict[str, Tool] = {}
settings_schemas: list[str] = []


def tool(effect: Effect) -> Callable[[Function], Function]:
    """Makes a function a tool. Its docstring is the description, and its hints give both schemas.

    `Annotated[int, "How many."]` describes a parameter.
    """
    if effect not in ("read", "idempotent", "once"):
        raise TypeError('give the effect: @tool("read"), @tool("idempotent") or @tool("once")')

    def register(function: Function) -> Function:
        name, description = function.__name__, inspect.getdoc(function)
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        if name in tools and tools[name].function.__code__ != function.__code__:
            raise TypeError(f"two tools are named {name}")
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"the tool {name} cannot be async")
        if not description:
            raise TypeError(f"the tool {name} needs a docstring, which is its description")
        if unhinted := [part for part in (*parameters, "return") if part not in hints]:
            raise TypeError(f"the tool {name} needs a type hint for: {', '.join(unhinted)}")
        output = _types.schema(hints.pop("return"))
        required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
        schemas = _encode(_types.record(hints, required)), _encode(output)
        tools[name] = Tool(function, " ".join(description.split()), effect, *schemas, _types.fields_reader(hints))
        return function

    return register


def settings(kind: type[Settings]) -> Callable[[], Settings]:
    """Declares the settings' type, which the host checks. Call the result inside a tool to get them."""
    settings_schemas.append(_encode(_types.schema(kind)))
    read: Callable[[Any], Settings] = _types.reader(kind)
    return lambda: read(json.loads(host().settings()))
