"""Type hints to JSON Schema, and values to and from JSON."""

import dataclasses
import datetime
import enum
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

Schema = dict[str, Any]

PLAIN: dict[Any, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    None: {"type": "null"},
    types.NoneType: {"type": "null"},
    datetime.date: {"type": "string", "format": "date"},
    datetime.datetime: {"type": "string", "format": "date-time"},
    Any: {},
}


def schema(hint: Any) -> Schema:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        notes = " ".join(note for note in arguments[1:] if isinstance(note, str))
        return schema(arguments[0]) | ({"description": notes} if notes else {})
    if origin in (Union, types.UnionType):
        return {"anyOf": [schema(option) for option in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (list, Sequence):
        return {"type": "array", "items": schema(arguments[0] if arguments else Any)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema(arguments[1] if arguments else Any)}
    if hint in PLAIN:
        return dict(PLAIN[hint])
    if isinstance(hint, enum.EnumType):
        return {"enum": [member.value for member in _members(hint)]}
    if is_typeddict(hint):
        return record(get_type_hints(hint, include_extras=True), hint.__required_keys__)
    if dataclasses.is_dataclass(hint):
        missing = dataclasses.MISSING
        required = [f.name for f in dataclasses.fields(hint) if f.default is missing and f.default_factory is missing]
        return record(get_type_hints(hint, include_extras=True), required)
    usable = "str, int, float, bool, date, datetime, list, dict, Literal, an Enum, a TypedDict or a dataclass"
    raise TypeError(f"{hint!r} has no JSON form: use {usable}")


def record(hints: Mapping[str, Any], required: Iterable[str]) -> Schema:
    properties = {name: _about(name, TypeError, schema, hint) for name, hint in hints.items()}
    return {"type": "object", "properties": properties, "required": sorted(required), "additionalProperties": False}


def reader(hint: Any) -> Callable[[Any], Any]:
    """Turns JSON that fits the hint's schema into the hinted type. Hints are read once, at build time."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    options = [option for option in arguments if option is not types.NoneType]
    if origin is Annotated:
        return reader(arguments[0])
    if origin in (Union, types.UnionType):
        readers = [reader(option) for option in options]
        if len(readers) > 1 and any(read not in (_same, int, float) for read in readers):
            raise TypeError(f"JSON cannot say which of {hint!r} is meant: use one type, or None")
        return (lambda value: None if value is None else readers[0](value)) if len(readers) == 1 else _same
    if origin in (list, Sequence) and arguments:
        item = reader(arguments[0])
        return lambda values: [item(value) for value in values]
    if origin in (dict, Mapping) and arguments:
        read_key, item = reader(arguments[0]), reader(arguments[1])
        return lambda values: {read_key(key): item(value) for key, value in values.items()}
    if hint in (datetime.date, datetime.datetime):
        return lambda text: hint.fromisoformat(text)
    if is_typeddict(hint) or dataclasses.is_dataclass(hint):
        fields = fields_reader(get_type_hints(hint))
        return lambda values: origin(**fields(values))
    return hint if hint in (int, float) or isinstance(hint, enum.EnumType) else _same


def fields_reader(hints: Mapping[str, Any]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    readers = {name: reader(hint) for name, hint in hints.items()}
    return lambda values: {name: _about(name, ValueError, readers[name], value) for name, value in values.items()}


def plain(value: Any) -> Any:
    """What `json` writes for a value that it does not know."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _about(field: str, kind: type[Exception], convert: Callable[[Any], Any], given: Any) -> Any:
    """Converts, and names the field in an error of that kind."""
    try:
        return convert(given)
    except kind as error:
        raise kind(f"{field}: {error}") from None


def _members(kind: Any) -> list[enum.Enum]:
    return list(kind)


def _same(value: Any) -> Any:
    return value
