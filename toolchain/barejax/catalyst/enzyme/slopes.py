"""Math functions as Enzyme sees them: an opaque value, and the slope that JAX's rule gives.

Our own math functions take floats apart as integers, which hides their derivatives, and Enzyme's rules for the C
library's differ from JAX's at singular points. So f(x) is written as `f(x) + through(constant(slope) * x)`. Enzyme
takes `constant` and f to have no derivative, and `through` to have a slope of 1. Afterwards `through` gives zero.
"""

import math
from collections.abc import Callable, Sequence

from barejax.loops import ir, mathlib
from barejax.loops.scalar import Scalar

PREFIX = "barejax_opaque_"

# From a function's value and operands, its slope along each. Those with none are steps.
_SLOPES: dict[str, Callable[..., Sequence[Scalar]]] = {
    "atan2": lambda _, y, x: [x / (x * x + y * y), -y / (x * x + y * y)],
    "cbrt": lambda value, x: [(1 / 3) / (value * value)],
    "cosine": lambda _, x: [-_opaque("sine", x)],
    "erf": lambda _, x: [2 / math.sqrt(math.pi) * _opaque("exponential", -x * x)],
    "exponential": lambda value, x: [value],
    "exponential_minus_one": lambda value, x: [value + 1],
    "log": lambda _, x: [1 / x],
    "log_plus_one": lambda _, x: [1 / (x + 1)],
    "power": lambda value, x, y: [
        x.builder.select(y.eq(0), 0, y * _opaque("power", x, y - 1)),
        value * _opaque("log", x.builder.select(x.eq(0), 1, x)),
    ],
    "remainder": lambda _, x, y: [x.like(1), -_opaque("floor", abs(x / y)).copysign(x / y)],
    "rsqrt": lambda value, x: [-0.5 * value / x],
    "sine": lambda _, x: [_opaque("cosine", x)],
    "sqrt": lambda value, x: [0.5 / value],
    "tan": lambda value, x: [1 + value * value],
    "tanh": lambda value, x: [(1 + value) * (1 - value)],
    **dict.fromkeys(("ceil", "floor", "round_nearest_afz", "round_nearest_even"), lambda *_: []),
}


def _opaque(name: str, *operands: Scalar) -> Scalar:
    builder, dtype = operands[0].builder, operands[0].dtype
    symbol, result = f"{PREFIX}{name}_{dtype}", Scalar(builder, dtype)
    builder.module.external_functions[symbol] = None
    builder.block.append(ir.Call(result, symbol, operands, (), builder.location))
    return result


def _with_slopes(name: str) -> Callable[..., Scalar]:
    def call(*operands: Scalar) -> Scalar:
        result = _opaque(name, *operands)
        for slope, operand in zip(_SLOPES[name](result, *operands), operands):
            if operand.constant is None:
                result = result + _opaque("through", _opaque("constant", slope) * operand, operand.like(1))
        return result

    return call


def attribute(symbol: str) -> str:
    """What Enzyme is told of one of these functions. fmod(x, 1) has a slope of 1."""
    is_through = symbol.startswith(f"{PREFIX}through")
    return '"enzyme_math"="fmod"' if is_through else '"enzyme_inactive" "enzyme_no_escaping_allocation"'


def definition(symbol: str) -> Callable[..., Scalar]:
    name = symbol.removeprefix(PREFIX).rpartition("_")[0]
    if name == "through":
        return lambda x, _: x.like(-0.0)
    return (lambda x: x) if name == "constant" else mathlib.FUNCTIONS[name]


FOR_ENZYME = {name: _with_slopes(name) for name in _SLOPES}
