"""Native Python control flow and item assignment on traced values, as `lax` operations."""

import functools
import inspect
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from barejax import locations
from barejax.frontends import numpy, session
from barejax.frontends.numpy import arrays
from barejax.frontends.numpy.methods import NotKnown
from barejax.frontends.python import calls, items, runtime, source  # noqa: F401
from barejax.frontends.python.boundary import as_jax, converting, may_share, run_time, state_dtype, stored
from barejax.frontends.python.choices import Maybe
from barejax.frontends.python.purity import state_is_lost
from barejax.frontends.python.regions import wrapping_bodies
from barejax.frontends.python.state import Snapshot
from barejax.frontends.session import is_converting
from barejax.locations import Location
from barejax.support.jax_internals import InconclusiveDimensionOperation, source_info_util

__all__ = [
    "adopt",
    "as_jax",
    "autograph",
    "call",
    "convert",
    "converting",
    "is_converting",
    "may_share",
    "needs_conversion",
    "original",
    "run_time",
    "state_dtype",
    "stored",
    "wrapping_bodies",
]

# Operations are then placed at the user's line, and not at the operator that traced them.
for _file in (__file__, numpy.__file__):
    source_info_util.register_exclusion(str(Path(_file).parent))

# Libraries whose functions take functions and trace them.
_LIBRARIES = {"jax", "jaxlib", "numpy", "scipy", "optax", "flax", "equinox", "catalyst", "pennylane"}
_TRACER_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    InconclusiveDimensionOperation,
    NotKnown,
)
_TYPE_ERRORS = ("JAX arrays are immutable", "'_DimExpr' object", "not _DimExpr", "unhashable type", "Tracer")


def needs_conversion(error: BaseException) -> bool:
    """Whether tracing failed in a way that `convert` may mend."""
    if isinstance(error, _TRACER_ERRORS) or any(text in str(error) for text in _TYPE_ERRORS):
        return True
    return error.__cause__ is not None and needs_conversion(error.__cause__)


def convert(function: Callable[..., object], *, arrays_are_values: bool = False) -> Callable[..., Any]:
    """Return `function` with its control flow, and that of the functions that it calls, bound to `lax`.

    With `arrays_are_values`, assigning to an item never concerns another variable, as in Catalyst.
    """
    adopt(function)

    @functools.wraps(function, updated=())
    def converted(*arguments: object, **options: object) -> object:
        caller = session.current()
        takes_stand_ins, are_values = caller.stands_in, caller.arrays_are_values or arrays_are_values
        with converting(arrays_are_values=are_values, facts=caller.facts):
            before = {buffer: (name, buffer.content) for buffer, name in Snapshot(function).buffers.items()}
            arguments, options = arrays.for_jax((arguments, options)) if are_values else (arguments, options)
            result = _explained(function, arguments, options)
            outer = [name for buffer, (name, old) in before.items() if buffer.content is not old and _is_outer(buffer)]
            if outer and not caller.regions:
                raise session.Refusal(state_is_lost(outer), definition(function))
            for part in arrays.parts(result):
                if isinstance(items.load(part, "the result"), Maybe):
                    message = "the function's result is None on one path, and not on another\n  try: a flag and a value"
                    raise session.Refusal(message, definition(function))
            return result if takes_stand_ins else arrays.for_jax(result)

    vars(converted)[_ORIGINAL] = None if arrays_are_values else function
    return converted


_ORIGINAL = "_barejax_original"


def original(function: object) -> Callable[..., object] | None:
    """What `convert` made this function of, or None."""
    is_ours = isinstance(function, types.FunctionType) and function.__code__.co_filename == __file__
    return vars(function).get(_ORIGINAL) if is_ours else None


def _is_outer(buffer: arrays.Buffer) -> bool:
    return buffer.owner is not None and not isinstance(buffer.owner, jax.Array)


def definition(function: Callable[..., object]) -> Location | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code and locations.is_users(code.co_filename) else None


def _explained(function: Callable[..., object], arguments: tuple[object, ...], options: dict[str, object]) -> object:
    try:
        return calls.call(function, *arguments, **options)
    except Exception as error:
        _explain_unconverted(error)
        raise


def call(method: Callable[..., object], /, *arguments: object, **options: object) -> object:
    """Call a method as converted code would, and make sure that its object can be read afterwards."""
    result = _explained(method, arguments, options)
    for buffer, name in Snapshot(getattr(method, "__self__", None), name="self").buffers.items():
        if isinstance(buffer.content, arrays.Unusable):
            raise session.Refusal(f"{name} {buffer.content.reason}", definition(method))
    return result


def autograph(function: Callable[..., object]) -> Callable[..., Any]:
    """Let `function` use `if`, `while`, `for` and `x[i] = v` on traced values, under any JAX transformation."""
    if not callable(function):
        raise TypeError(f"barejax.autograph takes a function, not {type(function).__name__}")
    return convert(function)


def adopt(function: Callable[..., object]) -> None:
    """A function that is compiled or converted by name is the user's, even if its package is installed."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if code is None or locations.is_users(code.co_filename) or locations.is_ours(code.co_filename):
        return
    file = getattr(sys.modules.get(package), "__file__", None)
    if file and package not in _LIBRARIES and package not in sys.stdlib_module_names:
        locations.adopted.add(str(Path(file).parent) + "/" if Path(file).stem == "__init__" else file)


def _explain_unconverted(error: Exception) -> None:
    """If the error comes from a function that needed converting and was not, say why it was not."""
    cause = error.__cause__ if isinstance(error, session.Refusal) else error
    if cause is None or not needs_conversion(cause):
        return
    frames = [pair for pair in traceback.walk_tb(cause.__traceback__) if locations.is_users(pair[0].f_code.co_filename)]
    if not frames or source.is_converted(code := frames[-1][0].f_code):
        return
    reason = source.why_not_converted(code) or "a library calls it\n  try: decorate it with @barejax.autograph"
    raise session.Refusal(
        f"{code.co_name} uses a run-time value as a Python one, and its control flow was not converted: {reason}",
        Location(code.co_filename, frames[-1][1]),
    ) from None
