"""The methods that Python calls by itself: operators and properties. Those of the user's classes are converted too."""

import operator
import types
from typing import Any

import numpy as np

from barejax import locations
from barejax.frontends.numpy import arrays, operators, rotation
from barejax.frontends.numpy.values import StandIn
from barejax.frontends.python import branches, source


def users(function: object) -> types.FunctionType | None:
    """The converted function, if this is one of the user's."""
    if isinstance(function, types.FunctionType) and locations.is_users(function.__code__.co_filename):
        return source.convert_function(function)
    return None


def method(name: str, owner: object, *arguments: object) -> object:
    """NotImplemented unless the user's class has this method, and it takes these arguments."""
    function = users(getattr(type(owner), name, None))
    return function(owner, *arguments) if function else NotImplemented


def arithmetic(name: str, left: object, right: object, in_place: bool = False) -> Any:
    left, right = arrays.current(left), arrays.current(right)
    is_reflected = not isinstance(left, np.ndarray | np.generic)
    for special, *operands in (
        [(f"i{name}", left, right)] * in_place + [(name, left, right)] + [(f"r{name}", right, left)] * is_reflected
    ):
        if (result := method(f"__{special}__", *operands)) is not NotImplemented:
            return result
    if rotation.is_scipys(left) and (isinstance(right, rotation.Rotation) or arrays.is_run_time(right)):
        left = rotation.Rotation.of(left)
    if isinstance(left, rotation.Rotation):
        return getattr(operator, name)(left, right)
    if isinstance(left, str) and arrays.is_run_time(right) and name == "mod":
        return f"{left} % {right}"
    if in_place and isinstance(left, arrays.CONTAINERS):
        note_write(left)
    elif (
        isinstance(left, StandIn)
        or isinstance(right, StandIn)
        or (in_place and arrays.is_followed(left))
        or isinstance(left, np.ndarray | np.generic)
        and isinstance(right, list | tuple)
        and arrays.is_run_time(right)
    ):
        return branches.outcome((operators.in_place if in_place else operators.binary)(name, left, right))
    return getattr(operator, f"__{'i' * in_place}{name}__")(left, right)


def unary(name: str, operand: object) -> object:
    result = method(f"__{name}__", operand)
    return getattr(operator, name)(operand) if result is NotImplemented else result


def note_write(thing: object) -> None:
    """A container or an object has changed, and the merged values that may be it have not."""
    if buffer := arrays.buffer_of(thing, create=False):
        buffer.written()
