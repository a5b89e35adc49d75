"""Native Python control flow and item assignment on traced values, as `lax` operations."""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax._src import source_info_util
from jax.core import InconclusiveDimensionOperation

from barejax import locations
from barejax.frontends.python import (
    aliases,  # noqa: F401
    calls,  # noqa: F401
    runtime,  # noqa: F401
    session,  # noqa: F401
    source,  # noqa: F401
)
from barejax.frontends.python.regions import wrapping_bodies
from barejax.frontends.python.session import is_converting
from barejax.locations import Location

__all__ = ["adopt", "autograph", "convert", "is_converting", "needs_conversion", "wrapping_bodies"]

# Operations are then placed at the user's line, and not at the operator that traced them.
source_info_util.register_exclusion(str(Path(__file__).parent))

_TRACER_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    InconclusiveDimensionOperation,
)
_TYPE_ERRORS = ("JAX arrays are immutable", "'_DimExpr' object", "not _DimExpr")


def needs_conversion(error: BaseException) -> bool:
    """Whether tracing failed in a way that `convert` may mend."""
    if isinstance(error, _TRACER_ERRORS) or any(text in str(error) for text in _TYPE_ERRORS):
        return True
    return error.__cause__ is not None and needs_conversion(error.__cause__)


def convert(function: Callable[..., Any], *, arrays_are_values: bool = False) -> Callable[..., Any]:
    """Return `function` with its control flow, and that of the functions that it calls, bound to `lax`.

    With `arrays_are_values`, assigning to an item never concerns another variable, as in Catalyst.
    """
    adopt(function)

    @functools.wraps(function, updated=())
    def converted(*arguments: Any, **options: Any) -> Any:
        with session.converting(arrays_are_values):
            try:
                result = calls.callable_converted(function)(*arguments, **options)
            except Exception as error:
                _explain_unconverted(error)
                raise
            aliases.check_leaves(result, "the result")
            return result

    return converted


def autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let `function` use `if`, `while`, `for` and `x[i] = v` on traced values, under any JAX transformation."""
    if not callable(function):
        raise TypeError(f"barejax.autograph takes a function, not {type(function).__name__}")
    return convert(function)


def adopt(function: Any) -> None:
    """A function that is compiled or converted by name is the user's, even if its package is installed."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if code is None or locations.is_users(code.co_filename) or locations.is_ours(code.co_filename):
        return
    file = getattr(sys.modules.get(package), "__file__", None)
    if file and package not in calls.LIBRARIES and package not in sys.stdlib_module_names:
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
