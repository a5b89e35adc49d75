"""The integer version of each float operation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array, lax

from barejax.errors import CompileError
from barejax.transforms.arrays import Tensor
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point import contraction, fft, functions, movement, tables
from barejax.transforms.fixed_point.arithmetic import Fixed, like
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.emitter import Emitter, Rule
from barejax.transforms.fixed_point.recursion import MOVES, is_inexact
from barejax.transforms.inliner import Body, Node

_Result = TypeVar("_Result", bound=Fixed | Tensor)


def check_supported(program: Body) -> None:
    advice = "\n  try: leave out fixed_point to keep floating point"
    for node in (node for node in program.walk() if not node.is_constant):
        inexact = [value for value in node.inputs + node.outputs if is_inexact(value)]
        is_complex = any(not value.is_float for value in inexact) and node.name not in _ON_COMPLEX
        if inexact and not node.bodies and (node.name not in RULES or is_complex):
            raise CompileError(
                f"'{node.name}'{' of complex numbers' * is_complex} has no fixed-point form{advice}", node.location
            )
        if any(value.is_constant and np.isnan(value.evaluate()).any() for value in inexact):
            raise CompileError(f"the constant NaN has no fixed-point form{advice}", node.location)
        if node.name == "fft":
            fft.check_length(node)


def _path(emitter: Emitter, node: Node) -> Datapath:
    return emitter.formats.path(node.outputs[0])


def _added(emitter: Emitter, node: Node) -> Fixed:
    left, right = emitter.addends(node)
    return _path(emitter, node).add(left, right, -1 if node.name == "sub" else 1)


def _multiplied(emitter: Emitter, node: Node) -> Fixed:
    path, (first, second) = _path(emitter, node), sorted(node.inputs, key=lambda value: value.is_constant)
    if not second.is_constant:
        return _product(emitter, node, [emitter.factor(value, node) for value in (first, second)])
    real, by_element = second.numbers(), emitter.by_element(node)
    nearest = fx.nearest_power(real)
    if np.array_equal(real, nearest) and (by_element or np.unique(real).size == 1):
        return path.shift(emitter.operand(first, node), real)
    is_near = np.all(abs(real - nearest) <= abs(nearest) / 32) and (by_element or np.unique(nearest).size == 1)
    if is_near and first in emitter.formats.recursion.multiplied and not path.keeps_top_half:
        # A pole close to 1 would keep a short word's rounding error for long. Only the small rest multiplies.
        rest = path.multiply(emitter.factor(first, node), fx.constant(real - nearest, by_element=by_element))
        return path.add(path.shift(emitter.operand(first, node), nearest), rest)
    return _product(emitter, node, [emitter.factor(value, node) for value in (first, second)])


def _product(emitter: Emitter, node: Node, operands: list[Fixed]) -> Fixed:
    path, values = _path(emitter, node), sorted(node.inputs, key=lambda value: value.is_constant)
    factors = path.factors(*operands)
    for value, x, given in zip(values, factors, operands):
        emitter.rounded(value, x, x.data is not given.data)
    return path.multiply(factors[0], factors[values[0] is not values[1]])


def _extreme(emitter: Emitter, node: Node) -> Fixed:
    operands, is_max = emitter.addends(node), node.name == "max"
    for kept, other in (operands, operands[::-1]):
        (low, high), (other_low, other_high) = (
            (np.ldexp(x.low, -x.fraction), np.ldexp(x.high, -x.fraction)) for x in (kept, other)
        )
        if kept.data.shape == node.outputs[0].shape and np.all(low >= other_high if is_max else high <= other_low):
            return kept
    left, right = _path(emitter, node).align(*operands)
    pick = np.maximum if is_max else np.minimum
    data = (jnp.maximum if is_max else jnp.minimum)(left.data, right.data)
    return Fixed(data, left.fraction, pick(left.low, right.low), pick(left.high, right.high))


def _compared(emitter: Emitter, node: Node) -> Array:
    name, (first, second) = node.name[:2], node.inputs
    if not (first.is_constant or second.is_constant):
        left, right = emitter.formats.base.align(*(emitter.operand(value, node) for value in node.inputs))
        return jnp.broadcast_to(getattr(lax, name)(left.data, right.data), node.outputs[0].shape)
    if first.is_constant:
        name, first, second = name.translate(str.maketrans("lg", "gl")), second, first
    x, threshold = emitter.operand(first, node), second.numbers()
    if np.any(unreachable := (abs(threshold) > x.size) & (abs(threshold) < 1e30) & ~x.is_zero):
        emitter.record.unreachable.append((node, float(np.broadcast_to(threshold, unreachable.shape)[unreachable][0])))
    steps = np.clip(np.ldexp(threshold, x.fraction), x.low - 1, x.high + 1)
    below, above = np.floor(steps).astype(np.int64), np.ceil(steps).astype(np.int64)
    data = jnp.broadcast_to(x.working(below, above), node.outputs[0].shape)
    at_least, at_most = data >= like(above, data), data <= like(below, data)
    is_equal = at_least & at_most
    return {"ge": at_least, "le": at_most, "lt": ~at_least, "gt": ~at_most, "eq": is_equal, "ne": ~is_equal}[name]


def _remainder(emitter: Emitter, node: Node) -> Fixed:
    path = _path(emitter, node)
    left, right = (emitter.operand(x, node) if x.is_constant else emitter.factor(x, node) for x in node.inputs)
    left, right = path.align(left, right)
    bound = np.maximum(-left.low, left.high)
    bound = np.where((right.low > 0) | (right.high < 0), np.minimum(bound, np.maximum(-right.low, right.high)), bound)
    return Fixed(lax.rem(left.data, right.data), left.fraction, np.where(left.low < 0, -bound, 0), bound)


def _summed(emitter: Emitter, node: Node) -> Fixed:
    path, (value,), params = _path(emitter, node), node.inputs, node.params
    axes = params.get("axes", [params.get("axis")])
    terms = max(math.prod(params.get("window_dimensions") or [value.shape[axis] for axis in axes]), 1)
    x = emitter.tamed(value, max(path.room - min(path.bits, 24) - terms.bit_length(), 1))
    if node.name == "reduce_sum" and x.fraction.ndim and emitter.by_element(node):
        room = np.where(x.is_zero, 2000, x.fraction + path.room - terms.bit_length() - x.bits)
        fraction = np.broadcast_to(np.minimum(room, x.fraction.max()), value.shape).min(tuple(axes), keepdims=True)
        x, fraction = fx.rescale(x, fraction, path.is_careful), fraction.squeeze(tuple(axes))
        low, high = (np.broadcast_to(end, value.shape).sum(tuple(axes)) for end in (x.low, x.high))
        return Fixed(node.apply(x.working(low, high))[0], fraction, low, high)
    x = path.shorten(fx.uniform(x), path.room - terms.bit_length())
    low, high = terms * np.minimum(x.low, 0), terms * np.maximum(x.high, 0)
    return Fixed(node.apply(x.working(low, high))[0], x.fraction, low, high)


def _from_integer(path: Datapath, array: Array) -> Fixed:
    low, high = (0, 1) if array.dtype == bool else (int(jnp.iinfo(array.dtype).min), int(jnp.iinfo(array.dtype).max))
    # A type that is too wide for the arithmetic keeps its whole numbers exact, and saturates.
    least, greatest = max(low, -1 << max(path.room, 31)), min(high, (1 << max(path.room, 31)) - 1)
    array = array if (least, greatest) == (low, high) else jnp.clip(array, least, greatest)
    return Fixed(array.astype(fx.working_type(least, greatest)), 0, least, greatest)


def _whole(x: Fixed, kind: str) -> Fixed:
    """Round to a whole number: "floor", "ceil", "zero" (towards it), "away" or "even" (the way halves go)."""
    dtype = fx.working_type(x.low, x.high)
    x = fx.rescale(x, np.minimum(x.fraction, 8 * dtype.itemsize - 2), rounds=False)
    data, shift = x.data.astype(dtype), np.maximum(x.fraction, 0)
    whole, rest = data >> like(shift, data), data & like((1 << shift) - 1, data)
    half = like(np.maximum(1 << shift >> 1, 1), data)
    goes_up = {
        "floor": lambda: False,
        "ceil": lambda: rest > 0,
        "zero": lambda: (rest > 0) & (data < 0),
        "away": lambda: (rest > half) | (rest == half) & (data > 0),
        "even": lambda: (rest > half) | (rest == half) & (whole & 1 == 1),
    }[kind]()
    high = (x.high >> shift) + ((shift > 0) & (kind != "floor"))
    return Fixed(whole + jnp.asarray(goes_up, dtype), x.fraction - shift, x.low >> shift, high)


def _converted(emitter: Emitter, node: Node) -> Fixed | fx.Data:
    (value,), (result,) = node.inputs, node.outputs
    x = emitter.read(value)
    if is_inexact(result):
        return x if isinstance(x, Fixed) else _from_integer(_path(emitter, node), x)
    if result.dtype == bool:
        return x.data != 0
    limits = jnp.iinfo(result.dtype)
    whole = fx.saturate(_whole(x, "zero"), 0, min(limits.bits + (limits.min == 0), 62))
    return (
        fx.clip(whole, 0, (1 << 62) - 1).data.astype(result.dtype)
        if limits.min == 0
        else whole.data.astype(result.dtype)
    )


def _unary(function: Callable[[Datapath, Fixed], _Result]) -> Callable[[Emitter, Node], _Result]:
    return lambda emitter, node: function(_path(emitter, node), emitter.operand(node.inputs[0], node))


def _reported(function: Callable[[Emitter, Node], Fixed]) -> Rule:
    return lambda emitter, node: emitter.rounded(node.outputs[0], function(emitter, node))


def _with_a_pole(function: Callable[..., Fixed]) -> Rule:
    """Only calibration can say how large the result gets."""

    def rule(emitter: Emitter, node: Node) -> Fixed:
        (result,), operands = node.outputs, [emitter.operand(value, node) for value in node.inputs]
        reach = emitter.formats.reach(result)
        return function(
            _path(emitter, node), *operands, reach if emitter.by_element(node) else reach.max(), emitter.noting(result)
        )

    return _reported(rule)


def _argument(emitter: Emitter, node: Node) -> Fixed:
    """A table covers what calibration expects and no more, even in a probe."""
    return emitter.tamed(node.inputs[0], -1 if emitter.formats.is_probing else _path(emitter, node).slack)


def _tabulated(function: tables.Function) -> Rule:
    def rule(emitter: Emitter, node: Node) -> Fixed:
        (result,), x = node.outputs, fx.uniform(_argument(emitter, node))
        limit = 2.0 ** int(fx.exponent_of(emitter.formats.reach(result).max())) * (1 - 2.0**-12)
        with np.errstate(over="ignore"):
            grows = np.abs(function(np.ldexp([x.low, x.high], -x.fraction))).max() > max(limit, 2)
        found = tables.look_up(_path(emitter, node), function, x, limit if grows else np.inf)
        if grows:
            edge = int(np.ldexp(limit, found.fraction))
            return fx.clip(found, -edge, edge, emitter.noting(result))
        return found

    return _reported(rule)


def _periodic(quarters: int) -> Rule:
    return _reported(lambda emitter, node: functions.sine(_path(emitter, node), _argument(emitter, node), quarters))


def _angle(emitter: Emitter, node: Node) -> Fixed:
    y, x = emitter.addends(node)
    return functions.arctangent(_path(emitter, node), y, x)


_ON_COMPLEX = {"complex", "real", "imag", "fft"}
_ORDERED = "argmax argmin cummax cummin reduce_max reduce_min reduce_window_max reduce_window_min sort top_k"
_FUNCTIONS: dict[str, tables.Function] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh")},
    "logistic": scipy.special.expit,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(MOVES, movement.moved),
    **dict.fromkeys(_ORDERED.split(), movement.ordered),
    **dict.fromkeys(("scatter-min", "scatter-max"), movement.scattered_extreme),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge", "lt_to", "le_to", "eq_to"), _compared),
    **dict.fromkeys(("reduce_sum", "cumsum", "reduce_window_sum"), _summed),
    **dict.fromkeys(("add", "add_any", "sub"), _added),
    **dict.fromkeys(("max", "min"), _extreme),
    **{name: _tabulated(function) for name, function in _FUNCTIONS.items()},
    "select_n": movement.selected,
    "scatter-add": movement.scattered_sum,
    "complex": movement.paired,
    "real": movement.real_part,
    "imag": movement.imaginary_part,
    "dot_general": contraction.dot,
    "conv_general_dilated": contraction.convolution,
    "fft": fft.transform,
    "mul": _multiplied,
    "rem": _remainder,
    "convert_element_type": _converted,
    "div": _with_a_pole(functions.divide),
    "rsqrt": _with_a_pole(functions.inverse_square_root),
    "sqrt": _reported(_unary(functions.square_root)),
    "log": _reported(_unary(functions.logarithm)),
    "sin": _periodic(0),
    "cos": _periodic(1),
    "atan2": _reported(_angle),
    "neg": _unary(Datapath.negate),
    "abs": _unary(lambda path, x: fx.absolute(x)),
    "sign": _unary(lambda path, x: Fixed(lax.sign(x.data), 0, -1, 1)),
    "is_finite": _unary(lambda path, x: jnp.ones(x.data.shape, bool)),
    "floor": _unary(lambda path, x: _whole(x, "floor")),
    "ceil": _unary(lambda path, x: _whole(x, "ceil")),
    "round": lambda emitter, node: _whole(
        emitter.read(node.inputs[0]), ("away", "even")[node.params["rounding_method"]]
    ),
}
