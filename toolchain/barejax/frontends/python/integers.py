"""Operators on Python numbers that a loop has turned into traced ones.

A loop with a fixed count is first tried as a loop. If an integer in it could overflow where Python's
would not, the trial is given up, and the loop is unrolled with Python's own integers.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import export
from jax.core import InconclusiveDimensionOperation, Tracer

from barejax.frontends.python import branches, session, spans
from barejax.frontends.python.values import as_array

_GROWING = {"mul", "pow", "lshift"}


def is_traced_int(value: Any) -> bool:
    """Whether this would have been a Python int, had it not been traced."""
    return isinstance(value, Tracer) and value.shape == () and value.weak_type and value.dtype.kind == "i"


def give_up_trial(reason: str) -> None:
    """Unroll the enclosing loop, if one can be."""
    if session.current().trials:
        raise session.refusal(reason)


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Tracer) and value.shape == () and value.dtype == bool)


def arithmetic(name: str, left: Any, right: Any, in_place: bool = False) -> Any:
    traced = isinstance(left, Tracer) or isinstance(right, Tracer)
    if traced and name in ("add", "sub") and _is_bool(left) and _is_bool(right):
        give_up_trial("booleans are added, which Python does as integers")
    result = getattr(operator, f"__{'i' * in_place}{name}__")(left, right)
    if traced and name in spans.RULES and all(isinstance(v, int) or is_traced_int(v) for v in (left, right)):
        span = spans.RULES[name](spans.of(left), spans.of(right))
        if name in _GROWING and not span.fits_int32:
            give_up_trial("an integer may not fit in 32 bits")
        spans.note(result, span)
    return result


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": lambda item, items: _contains(item, items),
    "NotIn": lambda item, items: branches.negate(_contains(item, items)),
}


def _contains(item: Any, items: Any) -> Any:
    if (isinstance(item, Tracer) or export.is_symbolic_dim(item)) and isinstance(items, tuple | list | set | range):
        return jnp.any(jnp.array([as_array(item) == other for other in items], bool))
    return item in items


def _are_shapes(left: Any, right: Any) -> bool:
    """Whether these are tuples of one length, with a symbolic size among them."""
    both = isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right)
    return both and any(map(export.is_symbolic_dim, left + right))


def _compare_pair(name: str, left: Any, right: Any) -> Any:
    test = _COMPARISONS[name]
    traced = isinstance(left, Tracer) or isinstance(right, Tracer)
    if name in ("Is", "IsNot") and traced and _is_bool(left) and _is_bool(right):
        raise session.refusal("`is` cannot compare a boolean that is known only at run time\n  try: ==")
    if name in ("Eq", "NotEq") and _are_shapes(left, right):
        equal: Any = True
        for pair in zip(left, right):
            equal = equal & _compare_pair("Eq", *pair)
        return equal if name == "Eq" else branches.negate(equal)
    sizes = [value for value in (left, right) if export.is_symbolic_dim(value)]
    if not sizes or name in ("Is", "IsNot", "In", "NotIn"):
        return test(left, right)
    if not all(isinstance(value, int) or export.is_symbolic_dim(value) for value in (left, right)):
        return test(as_array(left), as_array(right)) if left is not None and right is not None else test(left, right)
    try:
        # JAX calls two sizes unequal when they are merely not always equal.
        equal = name in ("Eq", "NotEq") and left <= right and left >= right
        return test(equal, True) if name in ("Eq", "NotEq") else test(left, right)
    except InconclusiveDimensionOperation:
        return test(as_array(left), as_array(right))


def compare(left: Any, name: str, right: Any, *rest: tuple[str, Callable[[], Any]]) -> Any:
    """A comparison, or a chain of them, whose later operands are evaluated only if they are needed."""
    outcome = _compare_pair(name, left, right)
    if not rest:
        return outcome
    (next_name, operand), *others = rest
    return branches.choose(outcome, lambda: compare(right, next_name, operand(), *others), lambda: outcome)
