"""The values that can be state, whether they are CPython's or stand-ins."""

from __future__ import annotations

import enum
from typing import Any, Protocol, TypeGuard

import jax
import numpy as np

from barejax.frontends.calling import is_key, without_key_type
from barejax.frontends.numpy import arrays, rotation
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import StandIn, Value
from barejax.frontends.python import choices
from barejax.frontends.python.choices import Choice, Maybe


class AnyRotation(Protocol):
    """SciPy's, or its stand-in."""

    def as_quat(self) -> np.ndarray | StandIn: ...


def is_option(value: object) -> TypeGuard[Choice | enum.Enum | str]:
    if isinstance(value, Choice):
        return all(map(choices.is_option, value.options.values()))
    return choices.is_option(value)


def is_rotation(value: object) -> TypeGuard[AnyRotation]:
    return isinstance(value, rotation.Rotation) or rotation.is_scipys(value)


def is_plain(value: object) -> bool:
    """A number or an array of them."""
    if isinstance(value, Choice):
        return value.is_integer
    return arrays.is_numeric(value) and not isinstance(value, Maybe | Selection) and not is_key(value)


def is_number(value: object) -> bool:
    """Or anything else that is stored as numbers."""
    return is_option(value) or is_plain(value) or is_rotation(value) or isinstance(value, jax.Array)


def shape_of(value: object) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ())) if is_plain(value) else ()


def kind_of(value: Any) -> object:
    return (np.result_type(value).kind, isinstance(value, enum.Enum)) if is_plain(value) else type(value)


def is_equal(first: object, second: object) -> bool:
    """Of two constants of one class, bit for bit."""
    if is_option(first):
        return bool(first == second)
    with jax.core.eval_context():
        a, b = (np.asarray(x.as_quat() if is_rotation(x) else without_key_type(x)) for x in (first, second))
    return (a.shape, a.dtype) == (b.shape, b.dtype) and (
        first == second if a.dtype == object else a.tobytes() == b.tobytes()
    )


def is_run_time(value: object) -> bool:
    return isinstance(value, rotation.Rotation) or arrays.is_run_time(value)


def identity(value: object) -> object:
    """An object that stays the same for as long as a run-time value does, through changes in place too."""
    if isinstance(value, arrays.Array) and not value.lenses:
        value = value.buffer.content
    if isinstance(value, rotation.Rotation):
        return identity(value._quaternion)
    return value.raw if isinstance(value, Value) else value.code if isinstance(value, Choice) else value
