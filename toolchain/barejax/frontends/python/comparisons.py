"""`==`, `<`, `is`, `in` and the rest."""

import functools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, operators, values
from barejax.frontends.numpy.values import BOOL, StandIn, Value
from barejax.frontends.python import branches, choices, special
from barejax.frontends.python.choices import Choice, Maybe
from barejax.frontends.python.sizes import is_symbolic
from barejax.support.jax_internals import DimensionExpression, InconclusiveDimensionOperation

_METHODS = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}
_NEGATIONS = {"IsNot": "Is", "NotIn": "In"}
_SEQUENCES = (tuple, list, deque)


def _varies(thing: object) -> bool:
    return arrays.is_run_time(thing) or any(map(is_symbolic, arrays.parts(thing)))


def _contains(item: object, items: Any) -> object:
    if isinstance(item, Choice) and not arrays.is_run_time(items):
        return item.satisfies(lambda option: option in items)
    if not _varies(item) and not (_varies(list(items)) if isinstance(items, dict) else _varies(items)):
        return item in items
    if isinstance(items, range) and items.step == 1 and arrays.read(item).kind.is_whole:
        return branches.truth(compare(items.start, "LtE", item, ("Lt", lambda: items.stop)))
    if isinstance(items, StandIn | np.ndarray | jax.Array):
        return branches.truth(pair("Eq", items, item).any())
    return functools.reduce(operator.or_, (branches.truth(pair("Eq", item, other)) for other in items), False)


def _is_option(choice: Choice, other: object) -> object:
    if isinstance(other, StandIn):
        return branches.each(choice, lambda option: _identical(option, other))
    return choice.satisfies(lambda option: option is other)


def _is_constant(value: Value, constant: bool) -> bool | Value:
    """NumPy's booleans are never `True` itself."""
    is_pythons = BOOL in value.spans and (value.tag is None or values.make(value.has(BOOL), BOOL))
    return branches.truth(branches.both(is_pythons, lambda: value == constant))


def _identical(left: object, right: object) -> object:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return _is_option(one, other)
        if isinstance(one, Value) and isinstance(other, bool):
            return _is_constant(one, other)
        is_flag = isinstance(one, jax.core.Tracer) and one.dtype == bool and isinstance(other, bool)
        if is_flag or (isinstance(one, StandIn) and one is not other and arrays.is_numeric(other)):
            raise session.refusal("`is` cannot compare values that are known only at run time\n  try: ==")
    return left is right


def _in_order(name: str, left: Sequence[object], right: Sequence[object]) -> object:
    """Lists and tuples compare by the first items that differ."""
    result = getattr(operator, _METHODS[name])(len(left), len(right))
    for a, b in reversed(list(zip(left, right))):
        otherwise = name == "NotEq" if name in ("Eq", "NotEq") else branches.truth(pair(name, a, b))
        result = branches.pick(pair("Eq", a, b), result, otherwise)
    return result


def _of_sizes(name: str, left: int | DimensionExpression, right: int | DimensionExpression) -> object:
    test = getattr(operator, _METHODS[name])
    try:
        # JAX calls two sizes unequal when they are merely not always equal.
        return test(left <= right and left >= right, True) if name in ("Eq", "NotEq") else test(left, right)
    except InconclusiveDimensionOperation:
        return operators.binary(_METHODS[name], left, right)


def pair(name: str, left: object, right: object) -> Any:
    left, right = things = tuple(arrays.current(choices.settled(x)) for x in (left, right))
    if name in _NEGATIONS:
        return branches.negate(pair(_NEGATIONS[name], left, right))
    if name == "In":
        return (
            branches.each(right, lambda items: pair(name, left, items))
            if isinstance(right, Choice)
            else _contains(*things)
        )
    for one, other in (things, things[::-1]):
        if isinstance(one, Maybe) and name in ("Is", "Eq", "NotEq"):
            if other is None:
                return branches.truth(one.is_set) if name == "NotEq" else branches.negate(one.is_set)
            return branches.choose(one.is_set, lambda: pair(name, one, other), lambda: pair(name, None, other))  # noqa: B023
    if name == "Is":
        return _identical(left, right)
    test = getattr(operator, _METHODS[name])
    if isinstance(left, Choice) and not arrays.is_run_time(right) and not np.ndim(right):
        return left.satisfies(lambda option: test(option, right))
    if isinstance(right, Choice) and not arrays.is_run_time(left) and not np.ndim(left):
        return right.satisfies(lambda option: test(left, option))
    if isinstance(left, Choice) and not left.is_integer:
        return branches.each(left, lambda option: pair(name, option, right))
    if isinstance(right, Choice) and not right.is_integer:
        return branches.each(right, lambda option: pair(name, left, option))
    if any(isinstance(left, kind) and isinstance(right, kind) for kind in _SEQUENCES) and _varies(things):
        return _in_order(name, left, right)
    if (result := special.method(f"__{_METHODS[name]}__", left, right)) is not NotImplemented:
        return result
    if any(map(is_symbolic, things)) and all(map(arrays.is_numeric, things)):
        if all(isinstance(x, int) or is_symbolic(x) for x in things):
            return _of_sizes(name, left, right)
        return operators.binary(_METHODS[name], *(arrays.read(x) if is_symbolic(x) else x for x in things))
    return operators.binary(_METHODS[name], *things) if any(isinstance(x, StandIn) for x in things) else test(*things)


def compare(left: object, name: str, right: object, *rest: tuple[str, Callable[[], object]]) -> object:
    """A comparison, or a chain of them, whose later operands are evaluated only if they are needed."""
    outcome = branches.outcome(pair(name, left, right))
    if not rest:
        return outcome
    (next_name, operand), *others = rest
    return branches.both(outcome, lambda: compare(right, next_name, operand(), *others))
