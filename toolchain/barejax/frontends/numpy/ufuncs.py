"""Elementwise arithmetic, with the types and the integers of CPython and NumPy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import spans, values, wide
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import (
    BOOL,
    COMPLEX,
    FLOAT,
    I32,
    I64,
    INT,
    NEAR,
    NUMPY_BOOL,
    Kind,
    Value,
    cast,
    make,
)
from barejax.frontends.session import Facts

InJax = Callable[..., jax.Array]  # what does the work of a ufunc
Signature = tuple[tuple[np.dtype, ...], Kind]

# For `a NAME b`: the least and the greatest that a - b may be. `not_equal` is the opposite of `equal`.
_GAPS = {
    "less": (-math.inf, -1),
    "less_equal": (-math.inf, 0),
    "greater": (1, math.inf),
    "greater_equal": (0, math.inf),
    "equal": (0, 0),
    "not_equal": None,
}
_OPPOSITES = dict(zip(_GAPS, ("greater_equal", "greater", "less_equal", "less", "not_equal", "equal")))
_BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor"}
# The low bits of their result depend only on the low bits of their first operand.
_MODULAR = {"add", "subtract", "multiply", "negative", "positive", "square", "invert", "left_shift", "power", *_BITWISE}
_COUNTED = {"left_shift", "power"}  # these need their second operand whole
_DIVISIONS = {"divide", "floor_divide", "remainder"}
_ESTIMATES: dict[str, InJax] = {
    **{name: getattr(jnp, name) for name in ("add", "subtract", "multiply", "negative", "absolute")},
    "floor_divide": jnp.divide,
    "left_shift": lambda a, b: a * 2**b,
}
_SYNONYMS = {"fmax": "maximum", "fmin": "minimum"}


def apply(
    ufunc: np.ufunc,
    operands: Sequence[Value],
    is_operator: bool = False,
    function: InJax | None = None,
) -> Value:
    """`is_operator` gives Python's numbers Python's rules. `function` is the ufunc in JAX, if its name is not."""
    name = ufunc.__name__
    if name == "power" and is_operator and operands[1].span.low < 0 and _may_be_python_ints(operands):
        operands = [values.converted(operands[0], FLOAT), operands[1]]
    groups: dict[Signature, list[tuple[Kind, ...]]] = {}
    for kinds in itertools.product(*(operand.spans for operand in operands)):
        groups.setdefault(_signature(ufunc, kinds, is_operator), []).append(kinds)
    result = None
    for (dtypes, kind), cases in groups.items():
        given = [operand.only(*dict.fromkeys(kinds)) for operand, kinds in zip(operands, zip(*cases))]
        value = _in_types(name, function or getattr(jnp, name), given, dtypes, kind)
        result = value if result is None else values.select(_is_any(operands, cases), value, result)
    assert result is not None
    if result.is_known:
        return result
    is_test = name in _GAPS and not result.shape and all(operand.kind.is_whole for operand in operands)
    facts = (_facts(_OPPOSITES[name], *operands), _facts(name, *operands)) if is_test else None
    key = values.key_for(ufunc, tuple(groups), *(operand.key for operand in operands))
    return replace(result, key=key, facts=facts).read()


def _may_be_python_ints(operands: Sequence[Value]) -> bool:
    return all(INT in operand.spans or BOOL in operand.spans for operand in operands)


def _is_any(operands: Sequence[Value], cases: list[tuple[Kind, ...]]) -> bool | np.bool | jax.Array:
    found: bool | np.bool | jax.Array = False
    for kinds in cases:
        found = found | math.prod((operand.has(kind) for operand, kind in zip(operands, kinds)), start=np.True_)
    return found


def _signature(ufunc: np.ufunc, kinds: tuple[Kind, ...], is_operator: bool) -> Signature:
    name, is_python = ufunc.__name__, is_operator and all(kind.is_python for kind in kinds)
    if name in _GAPS and all(kind.is_whole for kind in kinds):
        return (), BOOL if is_python else NUMPY_BOOL
    if name.startswith("logical_"):
        return (BOOL.dtype,) * len(kinds), NUMPY_BOOL
    if is_python and (name not in _BITWISE or set(kinds) != {BOOL}):
        kinds = (next((kind for kind in (COMPLEX, FLOAT) if kind in kinds), INT),) * len(kinds)
    is_weak = [kind.is_python and kind != BOOL and not is_python and len(kinds) > 1 for kind in kinds]
    *dtypes, result = ufunc.resolve_dtypes(
        (*(type(k.one) if weak else k.dtype for k, weak in zip(kinds, is_weak)), None)
    )
    return tuple(dtypes), Kind(result, is_python)


def _in_types(name: str, function: InJax, operands: list[Value], dtypes: tuple[np.dtype, ...], kind: Kind) -> Value:
    if not dtypes:
        return _compare(name, operands[0], operands[1], kind)
    if kind.is_python and name in _DIVISIONS and operands[1].span.has(0):
        session.may_raise(ZeroDivisionError)
    if all(dtype.kind in "iu" for dtype in (*dtypes, kind.dtype)) and _SYNONYMS.get(name, name) in spans.OF_INTEGERS:
        return _on_integers(_SYNONYMS.get(name, name), [_as_operand(operand, kind) for operand in operands], kind)
    raws = [cast(operand, I32 if name == "ldexp" and t.kind == "i" else t) for operand, t in zip(operands, dtypes)]
    span = spans.of_floats(name, *(operand.span for operand in operands)) if kind.dtype.kind == "f" else None
    if name == "power" and operands[1].is_known and not operands[1].shape and dtypes[1].kind == "f":
        exponent = float(operands[1].raw)
        if exponent == 0.5 or (exponent.is_integer() and abs(exponent) <= 64):
            return make(jnp.sqrt(raws[0]) if exponent == 0.5 else lax.integer_pow(raws[0], int(exponent)), kind)
    result = make(wide.compute(function, *raws), kind, span if all(t.kind != "c" for t in dtypes) else None)
    return replace(result, raw=values.held(result))


def _as_operand(operand: Value, kind: Kind) -> Value:
    """NumPy refuses a Python int that the other operand's type cannot hold."""
    if kind == INT or operand.span.fits(kind.dtype):
        return operand
    if operand.is_known:
        raise OverflowError(f"Python integer {operand.raw} out of bounds for {kind.dtype}")
    session.may_raise(OverflowError)
    return values.converted(operand, kind)


def _on_integers(name: str, operands: list[Value], kind: Kind) -> Value:
    first, last = operands[0], operands[-1]
    if name == "remainder" and (modulus := last.span.constant) and modulus > 0 and modulus & (modulus - 1) == 0:
        mask = values.constant(np.full(last.shape, modulus - 1) if last.shape else modulus - 1)
        return _on_integers("bitwise_and", [first, mask], kind)
    if kind == INT and name in _DIVISIONS and last.span.has(0):
        values.fails(wide.compute(lambda raw: raw == 0, values.held(last)), ZeroDivisionError, "division by zero")
    if name.endswith("shift") and kind == INT or name == "power":
        last = _not_negative(last, "a negative count or exponent")
        operands = [first, last]
    span = spans.OF_INTEGERS[name](*(operand.span for operand in operands))
    if kind == INT and not span.fits(I64) and span.size < 2**72 and any(_is_endless(x.span, span) for x in operands):
        span = _checked_in_floats(name, operands, span)
    span = span if kind == INT or span.fits(kind.dtype) else spans.of_dtype(kind.dtype)
    exact = [operand.span for operand in (operands if name not in _MODULAR else operands[1:] * (name in _COUNTED))]
    needed = spans.hull(span, *exact)
    if kind == INT and exact:
        values.check_exact(needed if name not in _MODULAR else exact[0])
    dtype = values.width_for(needed) if kind.is_elastic else kind.dtype
    raw = wide.compute(_integer_function(name, first.span, last.span), *(cast(x, dtype) for x in operands))
    result = _with_shortcuts(name, make(raw, kind, span), first, last)
    return replace(result, raw=values.held(result))


def _is_endless(span: Span, result: Span) -> bool:
    """As any int64 is, and a loop's checked sum, whose own steps the loop checks. What a mask has bounded is not."""
    return span.low <= -(2**63) or not result.drifts and (span.low < -(2**62) or 2**62 < span.high < 2**63 - 1)


def _checked_in_floats(name: str, operands: list[Value], span: Span) -> Span:
    """No bound can show that even `n + 1` or `2 * n` fits."""
    if name not in _ESTIMATES or not all(operand.span.fits(I64) for operand in operands):
        return span
    estimate = _ESTIMATES[name](*(cast(operand, FLOAT.dtype) for operand in operands))
    values.fails(jnp.abs(estimate) > 0.99999 * 2**63, OverflowError, "an integer needs more than 64 bits")
    return spans.of_dtype(I64).within(span.low, span.high)


def _not_negative(count: Value, what: str) -> Value:
    if count.span.low >= 0:
        return count
    values.fails(wide.compute(lambda raw: raw < 0, values.held(count)), ValueError, what)
    return count.given({count.key: (0, math.inf)})


def _with_shortcuts(name: str, result: Value, first: Value, last: Value) -> Value:
    first, last = (last, first) if first.is_known and name != "subtract" else (first, last)
    if name in ("minimum", "maximum") and first.clipped is not None and NEAR.holds(last.span):
        return replace(result, clipped=getattr(jnp, name)(first.clipped, cast(last, I32)))
    if name not in ("add", "subtract") or (step := last.span.constant) is None or last.shape or abs(step) > 2**16:
        return result
    step = step if name == "add" else -step
    key, offset = first.offset or (first.key, 0)
    return replace(result, offset=(key, offset + step), clipped=None if first.clipped is None else first.clipped + step)


def _integer_function(name: str, first: Span, last: Span) -> InJax:
    if name == "power":
        return lambda a, b: _power(a, b, last)
    if name not in _DIVISIONS:
        return getattr(jnp, name)
    simple = lax.div if name == "floor_divide" else lax.rem
    divide = (lambda a, b: simple(*jnp.broadcast_arrays(a, b))) if min(first.low, last.low) >= 0 else getattr(jnp, name)
    return (lambda a, b: jnp.where(b == 0, 0, divide(a, b))) if last.has(0) else divide


def _power(base: jax.Array | np.ndarray, exponent: jax.Array | np.ndarray, span: Span) -> jax.Array:
    """JAX's own looks at only six bits of the exponent."""
    if span.constant is not None and not exponent.shape:
        return lax.integer_pow(base, span.constant)
    result = jnp.ones(jnp.broadcast_shapes(base.shape, exponent.shape), base.dtype)
    base = jnp.asarray(base)
    for bit in range(int(span.high).bit_length()):
        result, base = jnp.where(exponent >> bit & 1, result * base, result), base * base
    return result


def _may_hold(name: str, gap: Span) -> bool:
    limits = _GAPS[name]
    return gap.constant != 0 if limits is None else limits[0] <= gap.high and gap.low <= limits[1]


def _compare(name: str, left: Value, right: Value, kind: Kind) -> Value:
    """Integers of any two types are compared exactly."""
    gap = spans.subtract(left.span, right.span)
    if not left.shape and not right.shape:
        _note_limit(name in ("less", "greater_equal"), name in ("greater", "less_equal"), left.span, right.span)
        _note_limit(name in ("greater", "less_equal"), name in ("less", "greater_equal"), right.span, left.span)
        if not _may_hold(name, gap) or not _may_hold(_OPPOSITES[name], gap):
            return values.constant(type(kind.one)(_may_hold(name, gap)))
    for near, other in ((left, right), (right, left)):
        if near.clipped is not None and NEAR.holds(other.span):
            return make(getattr(jnp, name)(*(x.clipped if x is near else cast(x, I32) for x in (left, right))), kind)
    values.check_exact(both := spans.hull(left.span, right.span))
    dtype = values.storage({left.kind: both, right.kind: both})
    return make(wide.compute(getattr(jnp, name), cast(left, dtype), cast(right, dtype)), kind)


def _note_limit(is_below: bool, is_above: bool, span: Span, limit: Span) -> None:
    for carrier in span.drifts:
        carrier.ceilings.append(limit.high - is_below)
        carrier.floors.append(limit.low + is_above)


def _facts(name: str, left: Value, right: Value) -> Facts:
    a, b, limits = left.span, right.span, _GAPS[name]
    if limits is not None:
        return {left.key: (b.low + limits[0], b.high + limits[1]), right.key: (a.low - limits[1], a.high - limits[0])}
    return {
        value.key: (span.low + (span.low == other.constant), span.high - (span.high == other.constant))
        for value, span, other in ((left, a, b), (right, b, a))
    }
