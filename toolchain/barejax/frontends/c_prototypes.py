"""A C function's prototype, and how the arrays of a call in JAX are passed to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from barejax import locations
from barejax.errors import CompileError
from barejax.support import dtypes

ArrayType = tuple[np.dtype, tuple[int | None, ...]]


@dataclass(frozen=True)
class CType:
    text: str
    number: np.dtype | None  # its own type or its elements'. None for void, a struct and the like
    is_pointer: bool


@dataclass(frozen=True)
class Prototype:
    text: str
    result: CType | None
    parameters: tuple[CType, ...]


@dataclass(frozen=True)
class Convention:
    """The default is a pointer for each array, and a status."""

    by_value: tuple[tuple[int, np.dtype], ...] = ()  # these operands, converted to these types
    returned: np.dtype | None = None  # the type in which the first result is returned
    has_status: bool = True


def _points_at(parameter: CType, dtype: np.dtype) -> bool:
    """Bytes can stand for anything, and an integer for any other bits of its size that C has no type for."""
    element, dtype = parameter.number, dtypes.real_part(dtype)
    if element is None or element.itemsize == 1 and "char" in parameter.text:
        return True
    return element.itemsize == dtype.itemsize and (element.kind == "f") == (dtype in (dtypes.F32, dtypes.F64))


def _holds(wanted: np.dtype | None, given: np.dtype | None) -> bool:
    if wanted is None or given is None or any(x.kind == "c" or x in dtypes.HALVES for x in (wanted, given)):
        return False
    return np.can_cast(given, wanted) or given.kind == wanted.kind == "f"


def convention_of(prototype: Prototype, operands: Sequence[ArrayType], results: Sequence[ArrayType]) -> Convention:
    returned, parameters = prototype.result, prototype.parameters
    returns_value = bool(returned and results and len(parameters) == len(operands) + len(results) - 1)
    arrays = [*operands, *results[returns_value:]]

    def refusal(reason: str) -> CompileError:
        given, wanted = (", ".join(f"{t}{list(shape)}" for t, shape in side) for side in (operands, results))
        call = f"the call passes ({given}) and expects ({wanted})"
        return CompileError(f"{prototype.text} does not fit its call: {reason}\n  {call}", locations.here())

    if len(parameters) != len(arrays):
        raise refusal(f"it has {len(parameters)} parameters, for {len(operands)} arguments and {len(results)} results")
    for i, (parameter, (dtype, shape)) in enumerate(zip(parameters, arrays)):
        if not parameter.is_pointer and (shape or i >= len(operands)):
            raise refusal(f"parameter {i + 1} is {parameter.text}, where an array or a result needs a pointer")
        if not (_points_at(parameter, dtype) if parameter.is_pointer else _holds(parameter.number, dtype)):
            raise refusal(f"parameter {i + 1} is {parameter.text}, which cannot take {dtype}")
    by_value = tuple((i, x.number) for i, x in enumerate(parameters) if not x.is_pointer and x.number is not None)
    if returned is None:
        return Convention(by_value, has_status=False)
    if returns_value:
        if returned.is_pointer or results[0][1] or not _holds(results[0][0], returned.number):
            raise refusal(f"it returns {returned.text}, which is not the first result's type")
        return Convention(by_value, returned.number, has_status=False)
    if returned.is_pointer or returned.number not in (dtypes.I32, dtypes.U32):
        raise refusal(f"it returns {returned.text}, and a status is int32_t")
    return Convention(by_value)
