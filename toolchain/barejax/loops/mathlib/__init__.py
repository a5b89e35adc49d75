"""The elementary functions in float32 and float64. They are generated with the program, which so needs no libm."""

from collections.abc import Callable

from barejax.loops.mathlib import exponentials, roots, rounding, sigmoids, trigonometry
from barejax.loops.scalar import Scalar

# By the names that StableHLO and CHLO give them.
FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "atan2": trigonometry.atan2,
    "cbrt": roots.cbrt,
    "ceil": rounding.ceil,
    "cosine": trigonometry.cos,
    "erf": sigmoids.erf,
    "exponential": exponentials.exp,
    "exponential_minus_one": exponentials.expm1,
    "floor": rounding.floor,
    "log": exponentials.log,
    "log_plus_one": exponentials.log1p,
    "logistic": exponentials.logistic,
    "power": exponentials.power,
    "remainder": rounding.remainder,
    "round_nearest_afz": rounding.round_half_away,
    "round_nearest_even": rounding.round_half_even,
    "rsqrt": roots.rsqrt,
    "sine": trigonometry.sin,
    "sqrt": roots.sqrt,
    "tan": trigonometry.tan,
    "tanh": sigmoids.tanh,
}
