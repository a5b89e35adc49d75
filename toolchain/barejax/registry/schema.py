"""Turn a TOML table into a dataclass, which is its schema, and say exactly what is wrong with it."""

import dataclasses
import difflib
import functools
import types
from collections.abc import Iterable
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "an integer", float: "a number", str: "a string", list: "a list", dict: "a table"}
_hints = functools.cache(get_type_hints)


class SchemaError(Exception):
    """What is wrong with a file's content. The caller adds the file's name."""


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known names that look most like `name`, best first."""
    known = sorted(set(known))
    close = difflib.get_close_matches(name.lower(), known, n=3, cutoff=0.6)
    containing = [other for other in known if name and name.lower() in other and other not in close]
    return (close + containing)[:4]


def parse(schema: type[T], table: dict[str, Any], prefix: str = "", **given: object) -> T:
    """Build `schema` from `table`. The fields in `given` are the caller's to set, and not keys of the file."""
    fields = {field.name: field for field in dataclasses.fields(schema) if field.name not in given}  # type: ignore[arg-type]
    for key in table:
        if key not in fields:
            guesses = nearest(key, fields)
            hint = f"did you mean '{guesses[0]}'?" if guesses else f"the keys are {', '.join(fields)}"
            raise SchemaError(f"unknown key '{prefix}{key}'; {hint}")
    for key, field in fields.items():
        if key not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise SchemaError(f"the key '{prefix}{key}' is missing")
    hints = _hints(schema)  # type: ignore[arg-type]
    return schema(**{key: _convert(value, hints[key], prefix + key) for key, value in table.items()}, **given)


def _convert(value: Any, hint: Any, key: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):  # only `X | None`, and TOML has no None
        return _convert(value, arguments[0], key)
    if origin is Literal:
        if value not in arguments:
            raise SchemaError(f"'{key}' must be one of {', '.join(map(repr, arguments))}, not {value!r}")
        return value
    if origin is tuple:
        _require(value, list, key)
        return tuple(_convert(item, arguments[0], f"{key}[{index}]") for index, item in enumerate(value))
    if origin is dict:
        _require(value, dict, key)
        return {
            _convert(name, arguments[0], f"{key}.{name}"): _convert(item, arguments[1], f"{key}.{name}")
            for name, item in value.items()
        }
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        _require(value, dict, key)
        return parse(hint, value, f"{key}.")
    _require(value, hint, key)
    if hint is int and value < 0:
        raise SchemaError(f"'{key}' must not be negative, and is {value}")
    return value


def _require(value: object, kind: type, key: str) -> None:
    if type(value) is not kind:
        raise SchemaError(f"'{key}' must be {_KINDS[kind]}, not {value!r}")
