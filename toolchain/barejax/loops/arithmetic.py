"""The graph's elementwise operations on scalars. Every input has a defined result: the one that XLA gives."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from barejax.errors import CompileError
from barejax.graph.ir import Node
from barejax.loops import halves, intrinsics, mathlib
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.support import dtypes
from barejax.support.dtypes import BOOL, F32, F64, HALVES


def convert(x: Scalar, dtype: np.dtype) -> Scalar:
    """Floats saturate to integers, and NaN gives 0."""
    if x.dtype == dtype:
        return x
    x = halves.widen(x) if x.dtype in HALVES else x
    if dtype in HALVES:
        return halves.narrow(x if x.dtype == F64 else x.astype(F32), dtype)
    if dtype == BOOL:
        return x.ne(0)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.astype(dtype)
    if x.builder.target.architecture == "arm" and x.constant is None and dtype.itemsize <= 4 and has_fpu_for(x):
        return intrinsics.saturating_cast(x, dtype)
    select, (least, greatest) = x.builder.select, dtypes.limits(dtype)
    below = select(x <= least, x.builder.constant(least, dtype), 0)
    return select(x >= greatest + 1, greatest, select(x > least, x.astype(dtype), below))


def has_fpu_for(x: Scalar) -> bool:
    return x.builder.target.fpu in (("double",) if x.dtype == F64 else ("single", "double"))


def _divide(a: Scalar, b: Scalar, remainder: bool = False) -> Scalar:
    """Dividing by zero gives all ones and leaves the dividend; the least integer over -1 wraps."""
    select = a.builder.select
    overflows = a.eq(dtypes.limits(a.dtype)[0]) & b.eq(-1) if a.dtype.kind == "i" else a.builder.constant(0, BOOL)
    divisor = select(b.eq(0) | overflows, 1, b)
    return select(b.eq(0), a, a % divisor) if remainder else select(b.eq(0), -1, a / divisor)


def _shift(a: Scalar, count: Scalar, kind: str) -> Scalar:
    width, count = dtypes.bits(a.dtype), count.astype(dtypes.unsigned(a.dtype))
    if kind == "arithmetic":
        signed = dtypes.signed(a.dtype)
        return (a.astype(signed) >> count.minimum(width - 1).astype(signed)).astype(a.dtype)
    bits, within = a.astype(count.dtype), count if count.high < width else count & width - 1
    return a.builder.select(count < width, (bits << within if kind == "left" else bits >> within).astype(a.dtype), 0)


def _integer_power(builder: Builder, base: Scalar, exponent: Scalar) -> Scalar:
    result, square = builder.variable(base.like(1)), builder.variable(base)
    rest = builder.variable(exponent.astype(dtypes.unsigned(exponent.dtype)))
    with builder.while_(lambda: rest.get().ne(0)):
        factor, bits = square.get(), rest.get()
        result.set(result.get() * builder.select((bits & 1).ne(0), factor, 1))
        square.set(factor * factor)
        rest.set(bits >> 1)
    return builder.select((exponent < 0) & base.ne(1) & base.ne(-1), 0, result.get())


def _extreme(a: Scalar, b: Scalar, greatest: bool) -> Scalar:
    """The maximum or minimum, and NaN if either is. Only strict mode orders two unknown zeros by sign."""
    select, beats = a.builder.select, operator.gt if greatest else operator.lt
    a, b = (b, a) if a.constant is not None else (a, b)
    if b.constant is not None:
        if np.isnan(b.constant) or np.isinf(b.constant) and beats(0, b.constant):
            return b if np.isnan(b.constant) else a
        wins_ties = np.signbit(b.constant) != greatest
        return select((b >= a if greatest else b <= a) if wins_ties else beats(b, a), b, a)
    result = select(beats(b, a) | b.ne(b), b, a)
    if not a.builder.strict:
        return result
    x, y = a.bitcast(dtypes.signed(a.dtype)), b.bitcast(dtypes.signed(a.dtype))
    return select(a.eq(b), (x & y if greatest else x | y).bitcast(a.dtype), result)


_ANY: dict[str, Callable[..., Scalar]] = {
    **{name: getattr(operator, name) for name in ("add", "lt", "le", "gt", "ge", "abs")},
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "eq": Scalar.eq,
    "ne": Scalar.ne,
}
_INTEGERS: dict[str, Callable[..., Scalar]] = {
    **_ANY,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "multiply": intrinsics.multiply,
    "maximum": Scalar.maximum,
    "minimum": Scalar.minimum,
    "divide": _divide,
    "remainder": lambda a, b: _divide(a, b, remainder=True),
    "sign": lambda a: (a > 0).astype(a.dtype) - (a < 0).astype(a.dtype),
    "shift_left": lambda a, b: _shift(a, b, "left"),
    "shift_right_logical": lambda a, b: _shift(a, b, "logical"),
    "shift_right_arithmetic": lambda a, b: _shift(a, b, "arithmetic"),
    "popcnt": Scalar.population_count,
    "count_leading_zeros": Scalar.leading_zeros,
    "power": lambda a, b: a.builder.call(_integer_power, a, b),
}
_FLOATS: dict[str, Callable[..., Scalar]] = {
    **_ANY,
    "divide": operator.truediv,
    "maximum": lambda a, b: _extreme(a, b, greatest=True),
    "minimum": lambda a, b: _extreme(a, b, greatest=False),
    "sign": lambda a: a.builder.select(abs(a) > 0, a.like(1).copysign(a), a),
    "is_finite": lambda a: abs(a) < np.inf,
}


def _rounding_shift(node: Node, x: Scalar, count: Scalar) -> Scalar:
    """x / 2**(count + 1) to nearest, plus an offset. Ties go away from zero or up."""
    x = x + (x >> 31) if node["away"] else x
    return (x >> count) + (1 + 2 * node["offset"]) >> 1


_WITH_ATTRIBUTES: dict[str, Callable[..., Scalar]] = {
    "convert": lambda node, x: convert(x, node.result.dtype),
    "opaque": lambda node, x: intrinsics.pinned(x) if x.dtype == dtypes.I32 else x,
    "bitcast": lambda node, x: x.bitcast(node.result.dtype),
    "select": lambda node, condition, a, b: condition.builder.select(condition, a, b),
    "high_multiply": lambda node, x, multiplier: intrinsics.high_multiply(x, multiplier, node["normalized"]),
    "rounding_shift": _rounding_shift,
}


def compute(node: Node, operands: Sequence[Scalar]) -> Scalar:
    if node.op in _WITH_ATTRIBUTES:
        return _WITH_ATTRIBUTES[node.op](node, *operands)
    operands = [halves.widen(x) if x.dtype in HALVES else x for x in operands]
    builder = operands[0].builder
    if operands[0].dtype.kind != "f":
        function = _INTEGERS.get(node.op)
    else:
        function = _FLOATS.get(node.op) or builder.math.get(node.op) or mathlib.FUNCTIONS.get(node.op)
    if function is None:
        raise CompileError(f"{node.op} is not supported for {operands[0].dtype}", node.location)
    return convert(function(*operands), node.result.dtype)


def cost(node: Node) -> int:
    """Roughly, how many instructions the operation takes."""
    if any(x.dtype in HALVES for x in node.operands + node.results):
        return 10
    if node.op in ("divide", "remainder", "power", "high_multiply", "rounding_shift", "maximum", "minimum"):
        return 4
    if node.op == "tanh" and node.result.dtype == dtypes.F32:
        return 12  # two copies of its loop's body hide each other's stalls
    return 20 if node.op in mathlib.FUNCTIONS else 1


def has_vector_form(node: Node) -> bool:
    """Whether a 32-bit vector unit does the operation in a few instructions."""
    types = {x.dtype for x in node.operands + node.results}
    if any(dtype.itemsize > 4 or dtype in HALVES for dtype in types):
        return False
    return node.op not in ("divide", "remainder", "power", "popcnt") and node.op not in mathlib.FUNCTIONS
