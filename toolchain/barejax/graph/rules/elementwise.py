"""Elementwise operations, and the complex arithmetic that needs no expansion."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value, compact
from barejax.graph.rules.table import Op, Parts, each_part, rule
from barejax.graph.rules.total_order import order_keys
from barejax.support import dtypes

_ON_REALS = """abs and atan2 cbrt ceil cosine count_leading_zeros divide exponential exponential_minus_one floor
is_finite log log_plus_one logistic not or popcnt power remainder round_nearest_afz round_nearest_even rsqrt shift_left
shift_right_arithmetic shift_right_logical sign sine sqrt tan tanh xor"""


@rule(*_ON_REALS.split())
def on_reals(op: Op) -> list[Parts]:
    return [(op.graph.apply(op.name.rpartition(".")[2], *op.values),)]


@each_part("add", "subtract", "negate", "select")
def _linear(op: Op, *operands: Value) -> Value:
    return op.graph.apply(op.name.rpartition(".")[2], *operands)


@rule("multiply")
def _multiply(op: Op) -> Sequence[Parts]:
    apply = op.graph.apply
    if op.dtype.kind != "c":
        return on_reals(op)
    (a, b), (c, d) = op.operands
    real = apply("subtract", apply("multiply", a, c), apply("multiply", b, d))
    return [(real, apply("add", apply("multiply", a, d), apply("multiply", b, c)))]


def _compare(graph: GraphBuilder, direction: str, a: Parts, b: Parts) -> Value:
    """Complex numbers are ordered by their real parts first."""
    first = graph.apply(direction, a[0], b[0])
    if len(a) == 1:
        return first
    second = graph.apply(direction, a[1], b[1])
    if direction in ("eq", "ne"):
        return graph.apply("and" if direction == "eq" else "or", first, second)
    return graph.apply("select", graph.apply("eq", a[0], b[0]), second, first)


def _extreme(graph: GraphBuilder, name: str, a: Parts, b: Parts) -> Parts:
    if len(a) == 1:
        return (graph.apply(name, *a, *b),)
    first_wins = _compare(graph, "ge" if name == "maximum" else "le", a, b)
    return tuple(graph.apply("select", first_wins, x, y) for x, y in zip(a, b))


@rule("maximum", "minimum")
def _maximum_or_minimum(op: Op) -> list[Parts]:
    return [_extreme(op.graph, op.name.rpartition(".")[2], *op.operands)]


@rule("clamp")
def _clamp(op: Op) -> list[Parts]:
    least, x, greatest = op.operands
    return [_extreme(op.graph, "minimum", _extreme(op.graph, "maximum", x, least), greatest)]


@rule("compare")
def _comparison(op: Op) -> list[Parts]:
    a, b = op.operands
    if op.get("compare_type", "") == "TOTALORDER" and dtypes.is_float(a[0].dtype):
        a, b = zip(*(order_keys(op.graph, x, y) for x, y in zip(a, b)))
    return [(_compare(op.graph, op["comparison_direction"].lower(), a, b),)]


def convert_parts(graph: GraphBuilder, parts: Parts, dtype: np.dtype) -> Parts:
    converted = tuple(graph.convert(x, dtypes.real_part(dtype)) for x in parts)
    if dtype.kind == "c":
        return (*converted, graph.full(parts[0].shape, 0, converted[0].dtype))[:2]
    return (graph.apply("or", *converted),) if dtype == dtypes.BOOL and len(parts) == 2 else converted[:1]


@rule("convert")
def _convert(op: Op) -> list[Parts]:
    return [convert_parts(op.graph, op.operands[0], op.dtype)]


@rule("complex")
def _complex(op: Op) -> list[Parts]:
    real, imaginary = op.values
    shape = max(real.shape, imaginary.shape, key=len)
    return [(op.graph.broadcast(real, shape), op.graph.broadcast(imaginary, shape))]


@rule("real", "imag")
def _half(op: Op) -> list[Parts]:
    first, *rest = op.operands[0]
    return [(first if op.name.endswith("real") else rest[0] if rest else op.graph.full(first.shape, 0, first.dtype),)]


@rule("bitcast_convert")
def _bitcast(op: Op) -> list[Parts]:
    graph, parts, dtype = op.graph, op.operands[0], op.dtype
    if len(parts) == 2 and dtype == np.result_type(parts[0].dtype, 1j):
        return [parts]
    if len(parts) == 2 or dtype.kind == "c" or (dtype == dtypes.BOOL) != (parts[0].dtype == dtypes.BOOL):
        raise op.refuse("between these types")
    (x,) = parts
    if x.dtype.itemsize == dtype.itemsize:
        return [(graph.bitcast(x, dtype),)]
    x, word = graph.bitcast(x, dtypes.unsigned(x.dtype)), dtypes.unsigned(dtype)
    if word.itemsize < x.dtype.itemsize:
        shifts = range(0, dtypes.bits(x.dtype), dtypes.bits(word))
        pieces = [graph.convert(graph.apply("shift_right_logical", x, shift), word) for shift in shifts]
        return [(graph.bitcast(graph.stack(pieces), dtype),)]
    total = graph.full(x.shape[:-1], 0, word)
    for i, shift in enumerate(range(0, dtypes.bits(word), dtypes.bits(x.dtype))):
        piece = graph.convert(graph.pick(x, len(x.shape) - 1, i), word)
        total = graph.apply("or", total, graph.apply("shift_left", piece, shift))
    return [(graph.bitcast(total, dtype),)]


@rule("reduce_precision")
def _reduce_precision(op: Op) -> list[Parts]:
    """Round the mantissa to nearest even, then send what is out of the exponent's range to zero or infinity."""
    graph, (x,) = op.graph, op.values
    apply, info = graph.apply, ml_dtypes.finfo(x.dtype)
    bits = graph.bitcast(x, dtypes.unsigned(x.dtype))
    if (dropped := info.nmant - op["mantissa_bits"]) > 0:
        odd = apply("and", apply("shift_right_logical", bits, dropped), 1)
        bits = apply("and", apply("add", apply("add", bits, odd), (1 << dropped - 1) - 1), -1 << dropped)
    if op["exponent_bits"] < info.nexp:
        bias, reach = (1 << info.nexp - 1) - 1, (1 << op["exponent_bits"] - 1) - 1
        infinity = (1 << info.nexp) - 1 << info.nmant
        exponent, zero = apply("and", bits, infinity), apply("and", bits, 1 << info.bits - 1)
        bits = apply("select", apply("gt", exponent, bias + reach << info.nmant), apply("or", zero, infinity), bits)
        bits = apply("select", apply("le", exponent, bias - reach << info.nmant), zero, bits)
    return [(apply("select", apply("ne", x, x), x, graph.bitcast(bits, x.dtype)),)]


@rule("@barejax.requantize")
def _requantize(op: Op) -> list[Parts]:
    """TensorFlow Lite's x * multiplier * 2**(shift - 31), rounded twice, for constant multipliers and shifts."""
    graph, (x, *constants) = op.graph, op.values
    multiplier, shift = (graph.known(value).constant for value in constants)
    if multiplier is None or shift is None or x.dtype != dtypes.I32 or multiplier.min() < 0 or abs(shift).max() > 31:
        return op.regions[0](op.operands)
    multiplier, shift = np.broadcast_arrays(compact(multiplier), compact(shift))

    def spread(numbers: np.ndarray, dtype: np.dtype = dtypes.I32) -> Value:
        return graph.broadcast(graph.constant(numbers.astype(dtype)), x.shape)

    # A dead channel becomes the smallest scale that there is, which also gives 0.
    right = np.where(multiplier == 0, 32, np.maximum(-shift, 0))
    multiplier = np.where(multiplier == 0, 1 << 30, multiplier)
    if shift.max() > 0:
        x = graph.apply("multiply", x, spread(1 << np.maximum(shift, 0)))
    x = graph.apply("high_multiply", x, spread(multiplier), normalized=bool(multiplier.min() >= 1 << 30))
    if right.max() == 0:
        return [(x,)]
    shifted = graph.apply(
        "rounding_shift", x, spread(np.maximum(right - 1, 0)), away=True, offset=0, has_room=bool(right.min() > 1)
    )
    return [(graph.apply("select", spread(right > 0, dtypes.BOOL), shifted, x),)]
