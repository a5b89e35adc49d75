"""Python's operators and NumPy's ufuncs on whatever converted code gives them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, overload

import jax
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, indexing, selections, ufuncs, values
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.ufuncs import InJax
from barejax.frontends.numpy.values import BOOL, FLOAT, INT, NdArray, Numeric, StandIn, Value
from barejax.support.jax_internals import DimensionExpression

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# By the name of the special method.
ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "matmul": np.matmul,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}


def presented(value: Value, is_packed: bool = True) -> Numeric:
    """As converted code gets it: a real number if it is known, and otherwise a stand-in."""
    if value.is_known and not value.shape:
        return type(value.kind.one)(value.raw)
    return arrays.fresh(value, is_packed)


@overload
def elementwise(ufunc: np.ufunc, *things: object, function: InJax | None = ...) -> NdArray | np.generic: ...
@overload
def elementwise(ufunc: np.ufunc, *things: object, is_operator: bool) -> Numeric: ...
def elementwise(ufunc: np.ufunc, *things: object, is_operator: bool = False, function: InJax | None = None) -> Numeric:
    def apply(*operands: object) -> Numeric:
        result = ufuncs.apply(ufunc, list(map(arrays.read, operands)), is_operator, function)
        return presented(result, all(map(arrays.is_packed, operands)))

    things = tuple(map(building.operand, things))
    chosen = selections.item_by_item(apply, things)
    return apply(*things) if chosen is None else chosen


def store(out: NdArray, result: Any, where: ArrayLike = True) -> NdArray:
    """What `out=` does."""
    target = out if isinstance(out, Selection) else arrays.mutable(out)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {result.dtype} to {target.dtype} with casting rule 'same_kind'")
    if not isinstance(target, Selection) and np.ndim(result) > target.ndim:
        raise ValueError(f"an output of shape {target.shape} cannot take a result of shape {result.shape}")
    indexing.assign(target, ..., result if where is True else np.where(where, result, target))
    return out


def is_python(thing: object) -> bool:
    return isinstance(thing, int | float | complex) or (isinstance(thing, Value) and thing.kind.is_python)


def _by_jax(name: str, left: object, right: object) -> object:
    """JAX's arrays keep JAX's meaning, and objects of other libraries get JAX's arrays."""
    things = (left, right)
    if name in COMPARISONS and any(isinstance(x, Value) for x in things) and all(map(_is_whole, things)):
        return arrays.for_jax(elementwise(COMPARISONS[name], left, right))  # a Python int must not wrap
    if name == "truediv" or any(isinstance(x, jax.Array) and not _is_whole(x) for x in things):
        left, right = (
            values.converted(x.read(), FLOAT) if isinstance(x, Value) and x.kind == INT else x for x in things
        )
    return getattr(operator, f"__{name}__")(*(_fitting(x) for x in (left, right)))


def _fitting(thing: object) -> object:
    if isinstance(thing, Value) and thing.kind == INT and not thing.read().span.fits(values.I32):
        session.give_up_trial("an integer may not fit in 32 bits")
    return arrays.for_jax(thing)


def _is_whole(thing: object) -> bool:
    return isinstance(thing, Value | jax.Array) and arrays.read(thing).kind.is_whole


def binary(name: str, left: Any, right: Any) -> object:
    """At least one operand is a stand-in."""
    things = (left, right)
    if any(isinstance(x, building.SEQUENCES) for x in things) and any(map(is_python, things)) and name == "mul":
        raise session.refusal("the length of this list is known only at run time\n  try: an array of a fixed size")
    if name in ("eq", "ne") and any(isinstance(x, str | None) for x in things):
        return name == "ne"
    is_numpys = all(
        arrays.is_numeric(x) or (isinstance(x, building.SEQUENCES) and not is_python(other))
        for x, other in (things, things[::-1])
    )
    if not is_numpys or any(isinstance(x, jax.Array) for x in things):
        return _by_jax(name, left, right)
    if name == "matmul":
        return np.matmul(left, right)
    return elementwise((ARITHMETIC | COMPARISONS)[name], left, right, is_operator=True)


def in_place(name: str, left: object, right: object) -> object:
    """As in NumPy, an array changes, unless the other operand is JAX's and makes a new one."""
    if not isinstance(left, Array | Selection | np.ndarray) or isinstance(right, jax.Array):
        return binary(name, left, right)
    result = binary(name, left if isinstance(left, StandIn) else arrays.mutable(left), right)
    if not session.current().probes:
        return store(left, result)
    arrays.mutable(left).spoil()
    return result


def truth(thing: object) -> bool | Value:
    """`bool(thing)`, with what follows from either answer where that is known only at run time."""
    thing = arrays.current(thing)
    if isinstance(thing, jax.core.Tracer) and thing.size == 1 and (known := thing.to_concrete_value()) is not None:
        return bool(known)
    if not isinstance(thing, StandIn | jax.core.Tracer | DimensionExpression):
        return bool(thing)
    if isinstance(thing, StandIn) and hasattr(type(thing), "truth"):
        return thing.truth()
    value = arrays.read(thing)
    if values.count(value.shape) != 1:
        raise session.refusal(
            f"the truth of an array of shape {value.shape} is ambiguous\n  try: .any(), .all() or where"
        )
    value = arrays.read(np.reshape(value, ())) if value.shape else value
    known = value.facts or ({}, {})
    value = ufuncs.apply(np.not_equal, [value, values.constant(0)]) if value.kind.dtype != bool else value
    if value.span.constant is not None:
        return bool(value.span.constant)
    false, true = value.facts or ({}, {})
    facts = (known[0] | false | {value.key: (0, 0)}, known[1] | true | {value.key: (1, 1)})
    return Value(values.cast(value, BOOL.dtype), {BOOL: value.span.unnamed()}, key=value.key, facts=facts)
