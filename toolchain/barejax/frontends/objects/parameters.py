"""The attributes that the caller may change at run time."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Sequence
from typing import Any, cast

from barejax.errors import CompileError
from barejax.frontends.objects import attributes
from barejax.frontends.objects.attributes import Path, Row
from barejax.frontends.objects.fields import Field, describe
from barejax.frontends.objects.model import Model
from barejax.frontends.objects.numbers import is_number, is_plain


def _is_annotated_float(owner: object, name: Any) -> bool:
    """`Pid(kp=2)` still means a gain, if the class says so."""
    hints = [vars(kind).get("__annotations__", {}).get(name) for kind in type(owner).__mro__]
    with contextlib.suppress(TypeError, ValueError, KeyError):
        parameter = inspect.signature(type(owner)).parameters[name]
        hints += [parameter.annotation, type(parameter.default)]
    return float in hints or "float" in hints


def with_parameters(model: Model, names: Sequence[str]) -> Model:
    """A name may be a path such as loop.kp. That of a nested object takes in all its numbers."""
    fields: dict[Path, Field] = {}
    spelt = {path: ".".join(map(str, path)) for path in model.initial}
    for name in names:
        prefix = str(name).replace("[", ".").replace("]", "")
        found = {path: model.initial[path] for path in spelt if f"{spelt[path]}.".startswith(f"{prefix}.")}
        numbers = {path: x for path, x in found.items() if is_number(x) or isinstance(x, Row) and x.items}
        if not found:
            known = ", ".join(dict.fromkeys(str(path[0]) for path in spelt if path)) or "none"
            raise CompileError(f"parameters names {name!r}, which the object does not have; its attributes: {known}")
        if not numbers:
            raise CompileError(
                f"the parameter {name} is {describe(next(iter(found.values())))}, not a number or an array"
            )
        is_part = any(spelt[path] != prefix for path in numbers)
        for path, value in numbers.items():
            is_gain = type(value) is int and _is_annotated_float(attributes.at(model.template, path[:-1]), path[-1])
            if (
                is_part
                and not is_gain
                and (isinstance(value, int) or not is_plain(value) and not isinstance(value, Row))
            ):
                continue  # in a whole model, these are sizes and switches
            field = Field(path, is_parameter=True).widened(value, value)
            fields[path] = field.widened(float(cast(int, value)), value) if is_gain else field
    return model.with_fields(fields)
