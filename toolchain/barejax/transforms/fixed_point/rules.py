"""The integer version of each float operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array, lax

from barejax.errors import CompileError
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point import tables
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.emitter import Emitter, Rule
from barejax.transforms.inliner import Body, Node, Value


def check_supported(program: Body) -> None:
    advice = "\n  try: leave out fixed_point to keep floating point"
    for step in program.walk():
        tensors = [] if step.is_constant else step.inputs + step.outputs
        if step.name not in RULES and not step.bodies and any(tensor.is_float for tensor in tensors):
            raise CompileError(f"'{step.name}' has no fixed-point form{advice}", step.location)
        if any(jnp.issubdtype(tensor.dtype, jnp.complexfloating) for tensor in tensors):
            raise CompileError(f"complex numbers have no fixed-point form{advice}", step.location)
        if any(t.is_float and t.is_constant and np.isnan(t.evaluate()).any() for t in tensors):
            raise CompileError(f"the constant NaN has no fixed-point form{advice}", step.location)


def _moved(emitter: Emitter, step: Node) -> list[Any]:
    """For operations whose float results hold elements of the first operand, or for sort, of the same one."""
    operands = [emitter.read(tensor) for tensor in step.inputs]
    results = step.apply(*(x.data if isinstance(x, Fixed) else x for x in operands))
    models = operands if step.name == "sort" else [operands[0]] * len(results)
    return [replace(x, data=data) if out.is_float else data for x, data, out in zip(models, results, step.outputs)]


def _gathered(emitter: Emitter, step: Node) -> Fixed:
    x, indices = map(emitter.read, step.inputs)
    fill = np.nan_to_num(np.array(step.params["fill_value"] or 0, float))
    filler = fx.quantize(fill, x.fraction, fx.word_limits(emitter.bits)).low
    return Fixed(step.apply(x.data, indices, fill_value=filler)[0], x.fraction, min(x.low, filler), max(x.high, filler))


def _merged(emitter: Emitter, step: Node) -> Fixed:
    """For operations that take each element of the result from one of several operands."""
    (result,) = step.outputs
    variables = [emitter.read(tensor).fraction for tensor in step.inputs if tensor.is_float and not tensor.is_constant]
    has_constants = any(t.is_float and t.is_constant and t.evaluate().any() for t in step.inputs)
    is_plain = len(set(variables)) == 1 and not has_constants
    fraction = variables[0] if is_plain else emitter.fraction(step)
    if not is_plain:
        emitter.formats[result] = fraction

    def convert(tensor: Value) -> Fixed:
        if tensor.is_constant:
            return fx.quantize(tensor.evaluate(), fraction, fx.word_limits(emitter.bits)).stored(emitter.bits)
        return emitter.saturate(result, emitter.read(tensor), fraction)

    parts = {tensor: convert(tensor) for tensor in step.inputs if tensor.is_float}
    operands = [parts[tensor].data if tensor.is_float else emitter.read(tensor) for tensor in step.inputs]
    data = _scatter(step, operands) if step.name in _SCATTERS else step.apply(*operands)[0]
    return Fixed(data, fraction, min(x.low for x in parts.values()), max(x.high for x in parts.values()))


_SCATTERS = {"scatter": lax.scatter, "scatter-min": lax.scatter_min, "scatter-max": lax.scatter_max}


def _scatter(step: Node, operands: Sequence[Any]) -> Array:
    options = {key: step.params[key] for key in ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")}
    return _SCATTERS.get(step.name, lax.scatter_add)(*operands, **options)


def _scatter_add(emitter: Emitter, step: Node) -> Fixed:
    count = math.prod(step.inputs[1].shape[:-1])
    base, updates = fx.align(emitter.read_addends(step), fx.WIDEST - count.bit_length())
    low, high = base.low + count * min(updates.low, 0), base.high + count * max(updates.high, 0)
    operands = base.working(low, high), emitter.read(step.inputs[1]), updates.working(low, high)
    return Fixed(_scatter(step, operands), base.fraction, low, high)


def _added(emitter: Emitter, step: Node) -> Fixed:
    left, right = emitter.read_addends(step)
    return fx.add(left, right, -1 if step.name == "sub" else 1)


def _extreme(emitter: Emitter, step: Node) -> Fixed:
    left, right = emitter.read_addends(step)
    pick = max if step.name == "max" else min
    for kept, other in ((left, right), (right, left)):
        ends = [math.ldexp(end, -x.fraction) for x in (kept, other) for end in (x.low, x.high)]
        if np.shape(kept.data) == step.outputs[0].shape and (ends[0] >= ends[3] if pick is max else ends[1] <= ends[2]):
            return kept
    left, right = fx.align([left, right])
    data = (jnp.maximum if pick is max else jnp.minimum)(left.data, right.data)
    return Fixed(data, left.fraction, pick(left.low, right.low), pick(left.high, right.high))


def _compared(emitter: Emitter, step: Node) -> list[Any]:
    return step.apply(*(x.data for x in fx.align(emitter.read_addends(step, exactly=True))))


def _remainder(emitter: Emitter, step: Node) -> Fixed:
    left, right = fx.align([emitter.read(tensor) for tensor in step.inputs])
    bound = max(-left.low, left.high)
    return Fixed(step.apply(left.data, right.data)[0], left.fraction, -bound, bound)


def _summed(emitter: Emitter, step: Node) -> Fixed:
    shape, params = step.inputs[0].shape, step.params
    axes = params.get("axes", [params.get("axis")])
    terms = math.prod(params.get("window_dimensions") or [shape[axis] for axis in axes])
    x = fx.shorten(emitter.read(step.inputs[0]), fx.WIDEST - terms.bit_length())
    low, high = terms * min(x.low, 0), terms * max(x.high, 0)
    return Fixed(step.apply(x.working(low, high))[0], x.fraction, low, high)


def _contracted(emitter: Emitter, step: Node) -> Fixed:
    shape, numbers = step.inputs[1].shape, step.params["dimension_numbers"]
    axes = numbers[0][1] if step.name == "dot_general" else numbers.rhs_spec[1:]
    left, right = (emitter.read(t) if t.is_float else _from_integer(emitter.read(t)) for t in step.inputs)
    left, right, low, high = fx.factors(left, right, math.prod(shape[axis] for axis in axes))
    bits = max(emitter.bits, *(x.magnitude_bits + 1 for x in (left, right) if not x.fits(emitter.bits)), 0)
    wide = np.dtype(fx.working_type(low, high, *fx.word_limits(bits)))
    (data,) = step.apply(left.stored(bits).data, right.stored(bits).data, preferred_element_type=wide, precision=None)
    return Fixed(data, left.fraction + right.fraction, low, high)


def _from_integer(array: Any) -> Fixed:
    low, high = (0, 1) if array.dtype == bool else (int(jnp.iinfo(array.dtype).min), int(jnp.iinfo(array.dtype).max))
    if high < 1 << 32:
        return Fixed(array.astype(fx.working_type(low, high)), 0, low, high)
    limit = 1 << fx.WIDEST - 1
    return Fixed(jnp.clip(array, max(low, -limit), limit).astype(np.int64), 0, max(low, -limit), limit)


def _whole(x: Fixed, kind: str) -> Fixed:
    """Round to a whole number: "floor", "ceil", "zero" (towards it), "away" or "even" (the way halves go)."""
    if x.fraction <= 0:
        return x
    shift = min(x.fraction, x.magnitude_bits + 2)
    one, data = 1 << shift, x.working(x.high + (1 << shift))
    if kind in ("zero", "away", "even"):
        flag = (data >> shift) & 1 if kind == "even" else (data < 0 if kind == "zero" else data >= 0).astype(data.dtype)
        data = data + (flag * (one - 1) if kind == "zero" else flag + (one // 2 - 1))
    return Fixed((data + (one - 1) if kind == "ceil" else data) >> shift, 0, x.low >> shift, (x.high >> shift) + 1)


def _converted(emitter: Emitter, step: Node) -> Any:
    x, (result,) = emitter.read(step.inputs[0]), step.outputs
    if result.is_float:
        return x if isinstance(x, Fixed) else _from_integer(x)
    if result.dtype == bool:
        return x.data != 0
    limits = jnp.iinfo(result.dtype)
    whole = fx.approach(_whole(x, "zero"), 0, min(limits.bits + 1, fx.WIDEST - 1))
    return fx.clip(whole, int(limits.min), int(limits.max)).data.astype(result.dtype)


def _unary(function: Callable[[Fixed], Any]) -> Rule:
    return lambda emitter, step: function(emitter.read(step.inputs[0]))


def _nonlinear(function: Callable[..., Fixed]) -> Rule:
    def rule(emitter: Emitter, step: Node) -> Fixed:
        emitter.formats[step.outputs[0]] = emitter.fraction(step)
        return function(*map(emitter.read, step.inputs), emitter.fraction(step), emitter.bits)

    return rule


def _tabulated(function: tables.Function) -> Rule:
    return _nonlinear(lambda x, fraction, bits: tables.look_up(function, x, fraction, bits))


_MOVES = """
    argmax argmin broadcast_in_dim copy cummax cummin dynamic_slice reduce_max reduce_min reduce_window_max
    reduce_window_min reshape rev slice sort split squeeze top_k transpose
"""
_FUNCTIONS: dict[str, tables.Function] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh", "tanh")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "asinh")},
    "logistic": scipy.special.expit,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES.split(), _moved),
    **dict.fromkeys(("concatenate", "pad", "select_n", "dynamic_update_slice", *_SCATTERS), _merged),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge", "lt_to", "le_to", "eq_to"), _compared),
    **dict.fromkeys(("reduce_sum", "cumsum", "reduce_window_sum"), _summed),
    **dict.fromkeys(("dot_general", "conv_general_dilated"), _contracted),
    **dict.fromkeys(("add", "add_any", "sub"), _added),
    **dict.fromkeys(("stop_gradient", "reduce_precision", "name"), _unary(lambda x: x)),
    **dict.fromkeys(("max", "min"), _extreme),
    **{name: _tabulated(function) for name, function in _FUNCTIONS.items()},
    "mul": lambda emitter, step: fx.multiply(*map(emitter.read, step.inputs)),
    "rem": _remainder,
    "gather": _gathered,
    "scatter-add": _scatter_add,
    "convert_element_type": _converted,
    "div": _nonlinear(tables.divide),
    "sqrt": _nonlinear(tables.square_root),
    "rsqrt": _nonlinear(tables.inverse_square_root),
    "log": _nonlinear(tables.logarithm),
    "neg": _unary(lambda x: Fixed(-x.working(-x.low), x.fraction, -x.high, -x.low)),
    "abs": _unary(fx.absolute),
    "sign": _unary(lambda x: Fixed(lax.sign(x.data), 0, -1, 1)),
    "is_finite": _unary(lambda x: jnp.ones(x.data.shape, bool)),
    "floor": _unary(lambda x: _whole(x, "floor")),
    "ceil": _unary(lambda x: _whole(x, "ceil")),
    "round": lambda emitter, step: _whole(
        emitter.read(step.inputs[0]), ("away", "even")[step.params["rounding_method"]]
    ),
}
