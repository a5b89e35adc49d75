"""Built-in functions and `math`, for arguments that are traced."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import export

from barejax.frontends.python import branches, sequences
from barejax.frontends.python.values import as_array, cast, is_traced, truth


def _scalar(value: Any) -> Any:
    value = jnp.asarray(as_array(value))
    if value.size != 1:
        raise TypeError(f"only an array of one item can be converted to a number, and this has shape {value.shape}")
    return value.reshape(())


def _int(value: Any) -> Any:
    return cast(_scalar(value), jax.typeof(0))


def _float(value: Any) -> Any:
    value = _scalar(value)
    return value if jnp.issubdtype(value.dtype, jnp.floating) else cast(value, jax.typeof(0.0))


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(_float(value) if is_traced(value) else value for value in values))


def _log(value: Any, *base: Any) -> Any:
    return jnp.log(value) / jnp.log(*base) if base else jnp.log(value)


_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh copysign cos cosh degrees exp expm1 fabs fmod hypot isfinite isinf isnan "
    "log10 log1p log2 pow radians sin sinh sqrt tan tanh"
)

# Used when an argument is traced.
_FOR_TRACED: dict[Any, Callable[..., Any]] = {
    abs: lambda value: abs(as_array(value)),
    bool: truth,
    float: _float,
    int: _int,
    range: sequences.make_range,
    round: lambda value, *digits: jnp.round(value, *digits) if digits else _int(jnp.round(value)),
    math.ceil: lambda value: _int(jnp.ceil(value)),
    math.floor: lambda value: _int(jnp.floor(value)),
    math.trunc: _int,
    math.erf: _on_floats(jax.lax.erf),
    math.log: _on_floats(_log),
    **{getattr(math, name): _on_floats(getattr(jnp, name)) for name in _SAME_NAME.split()},
}


def _len(value: Any) -> Any:
    if isinstance(value, sequences.Indexed):
        return value.length
    return value.shape[0] if isinstance(value, jax.Array) and value.ndim else len(value)


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any], of_sizes: Any) -> Callable[..., Any]:
    def pick(best: Any, other: Any) -> Any:
        if all(isinstance(value, int) or export.is_symbolic_dim(value) for value in (best, other)):
            return of_sizes(best, other)
        best, other = as_array(best), as_array(other)
        better = truth(beats(other, best))  # as in Python, a NaN wins only if it comes first
        return (other if better else best) if isinstance(better, bool) else jnp.where(better, other, best)

    def extreme(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], jax.core.Tracer) and not options:
            array = arguments[0]
            if array.ndim == 1:
                reduce = jnp.nanmin if builtin is min else jnp.nanmax
                return jnp.where(array[0] != array[0], array[0], reduce(array))
        values = list(arguments[0]) if len(arguments) == 1 else list(arguments)
        if options or not any(map(is_traced, values)):
            return builtin(values, **options)
        return functools.reduce(pick, values)

    return extreme


def _any(values: Iterable[Any]) -> Any:
    if isinstance(values, jax.Array) and values.ndim == 1:
        return truth(jnp.any(values))
    found: Any = False
    for value in map(truth, values):
        if value is True:
            return True
        found = found | value
    return found


def _all(values: Iterable[Any]) -> Any:
    if isinstance(values, jax.Array) and values.ndim == 1:
        return truth(jnp.all(values))
    return branches.negate(_any(map(branches.negate, values)))


def _sum(values: Any, start: Any = 0) -> Any:
    if isinstance(values, jax.core.Tracer):
        return start + values.sum(axis=0)
    return builtins.sum(values, start)


# Always used: they look inside their arguments.
_ALWAYS: dict[Any, Callable[..., Any]] = {
    all: _all,
    any: _any,
    len: _len,
    max: _extreme(max, operator.gt, jax.core.max_dim),
    min: _extreme(min, operator.lt, jax.core.min_dim),
    sum: _sum,
}


def overload(function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    """The function to call in place of a built-in one, if there is one for these arguments."""
    if function in _ALWAYS:
        return _ALWAYS[function]
    return _FOR_TRACED.get(function) if any(map(is_traced, arguments)) else None
