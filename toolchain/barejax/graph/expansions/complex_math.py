"""Elementwise functions of complex numbers, in terms of real ones."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.operation import Expansion, Operation, Rule
from barejax.graph.expansions.scalars import binade, choose, hypot, squared, times_real, with_sign_of


def _times_i(z: jax.Array) -> jax.Array:
    return lax.complex(-z.imag, z.real)


def _over_i(z: jax.Array) -> jax.Array:
    return lax.complex(z.imag, -z.real)


def _abs(z: jax.Array) -> jax.Array:
    return hypot(z.real, z.imag)


def _direction(z: jax.Array) -> jax.Array:
    """For an infinite number, one of size near 1 that points the same way."""
    return lax.complex(*(with_sign_of(jnp.isinf(part).astype(part.dtype), part) for part in (z.real, z.imag)))


def _divide(top: jax.Array, bottom: jax.Array) -> jax.Array:
    # Smith's method: dividing through by the divisor's larger part keeps every intermediate in range.
    steep = abs(bottom.real) < abs(bottom.imag)
    a, b = choose(steep, top.imag, top.real), choose(steep, -top.real, top.imag)
    c, d = choose(steep, bottom.imag, bottom.real), choose(steep, -bottom.real, bottom.imag)
    ratio = d / c
    divisor = c + d * ratio
    real, imag = (a + b * ratio) / divisor, (b - a * ratio) / divisor

    # Where that gives no number at all, C99 recovers the infinities and zeros.
    by_zero, infinite_top = bottom == 0, jnp.isinf(top) & jnp.isfinite(bottom)
    infinite_bottom = jnp.isinf(bottom) & jnp.isfinite(top)
    heading = choose(infinite_top, _direction(top), top) * choose(infinite_bottom, _direction(bottom), bottom).conj()
    infinity = jnp.full_like(real, np.inf)
    size = choose(by_zero, with_sign_of(infinity, bottom.real), choose(infinite_top, infinity, 0))
    lost = (real != real) & (imag != imag) & (by_zero | infinite_top | infinite_bottom)
    return choose(lost, times_real(choose(by_zero, top, heading), size), lax.complex(real, imag))


def _grown(x: jax.Array, factor: jax.Array) -> jax.Array:
    """exp(x) * factor, which can be finite where exp(x) is not."""
    halve = x > np.log(jnp.finfo(x.dtype).max).item() - 1
    growth = lax.exp(choose(halve, x / 2, x))
    return choose(factor == 0, factor, growth * factor * choose(halve, growth, 1))


def _exp(z: jax.Array) -> jax.Array:
    return lax.complex(_grown(z.real, lax.cos(z.imag)), _grown(z.real, lax.sin(z.imag)))


def _expm1(z: jax.Array) -> jax.Array:
    near = lax.expm1(z.real) * lax.cos(z.imag) - 2 * squared(lax.sin(z.imag / 2))
    far = _exp(z)
    return lax.complex(choose(z.real > 1, far.real - 1, near), far.imag)


def _log_of_length(x: jax.Array, y: jax.Array, excess: jax.Array) -> jax.Array:
    """log(hypot(x, y)), given x^2 + y^2 - 1 without cancellation."""
    scale, inverse = binade(abs(x) + abs(y))
    far = lax.log(squared(x * inverse) + squared(y * inverse)) / 2 + lax.log(scale)
    return choose((excess > -0.5) & (excess < 8), lax.log1p(excess) / 2, far)


def _log(z: jax.Array) -> jax.Array:
    larger, smaller = lax.max(abs(z.real), abs(z.imag)), lax.min(abs(z.real), abs(z.imag))
    excess = (larger - 1) * (larger + 1) + squared(smaller)
    return lax.complex(_log_of_length(z.real, z.imag, excess), lax.atan2(z.imag, z.real))


def _log1p(z: jax.Array) -> jax.Array:
    x, y = z.real, z.imag
    return lax.complex(_log_of_length(x + 1, y, x * (x + 2) + y * y), lax.atan2(y, x + 1))


def _sqrt(z: jax.Array) -> jax.Array:
    x, y = z.real, z.imag
    # The scale is applied twice, so that it comes out of the root exactly.
    scale, inverse = binade(lax.sqrt(lax.max(abs(x), abs(y))))
    a, b = x * inverse * inverse, y * inverse * inverse
    infinite = jnp.isinf(x) | jnp.isinf(y)
    larger = choose(infinite, np.inf, lax.sqrt((abs(a) + lax.sqrt(a * a + b * b)) / 2) * scale)
    smaller = choose(jnp.isinf(y), np.inf, choose(larger == 0, 0, abs(y) / (2 * larger)))
    return lax.complex(choose(x < 0, smaller, larger), with_sign_of(choose(x < 0, larger, smaller), y))


def _rsqrt(z: jax.Array) -> jax.Array:
    root = _sqrt(z)
    inverse = times_real(_sign(root).conj(), 1 / _abs(root))
    return choose(jnp.isinf(z), 0, choose(z == 0, complex(np.inf, np.nan), inverse))


def _sign(z: jax.Array) -> jax.Array:
    length = _abs(z)
    return choose(length == 0, 0, lax.complex(z.real / length, z.imag / length))


def _hyperbolic(x: jax.Array, of_cosh: jax.Array, of_sinh: jax.Array) -> tuple[jax.Array, jax.Array]:
    """cosh(x) * of_cosh and sinh(x) * of_sinh."""
    size = abs(x)
    less_one = lax.expm1(size)
    cosh, sinh = (less_one + 1 + 1 / (less_one + 1)) / 2, (less_one + less_one / (less_one + 1)) / 2
    of_sinh = choose(x < 0, -of_sinh, of_sinh)
    large = size > 40
    return choose(large, _grown(size, of_cosh / 2), cosh * of_cosh), choose(
        large, _grown(size, of_sinh / 2), sinh * of_sinh
    )


def _sin(z: jax.Array) -> jax.Array:
    return lax.complex(*_hyperbolic(z.imag, lax.sin(z.real), lax.cos(z.real)))


def _cos(z: jax.Array) -> jax.Array:
    return lax.complex(*_hyperbolic(z.imag, lax.cos(z.real), -lax.sin(z.real)))


def _tanh(z: jax.Array) -> jax.Array:
    # (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), times 4 exp(-2|x|) above and below.
    decay, less_one = lax.exp(-2 * abs(z.real)), lax.expm1(-2 * abs(z.real))
    sine, cosine = lax.sin(z.imag), lax.cos(z.imag)
    divisor = squared(less_one) + 4 * decay * squared(cosine)
    flat = jnp.isinf(z.real)
    real = with_sign_of(choose(flat, 1, abs(less_one) * (1 + decay) / divisor), z.real)
    return lax.complex(real, choose(flat | (z.imag == 0), 0, 4 * decay * sine * cosine / divisor))


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    length, angle = _abs(base), lax.atan2(base.imag, base.real)
    size = lax.pow(length, exponent.real) * lax.exp(-exponent.imag * angle)
    turn = exponent.real * angle + choose(exponent.imag == 0, 0, exponent.imag * lax.log(length))
    power = lax.complex(size * lax.cos(turn), choose(turn == 0, turn, size * lax.sin(turn)))
    return choose((exponent == 0) | (base == 1), 1, power)


def _atan2(y: jax.Array, x: jax.Array) -> jax.Array:
    return _over_i(_log(_divide(x + _times_i(y), _sqrt(x * x + y * y))))


_FUNCTIONS: dict[str, Callable[..., jax.Array]] = {
    "abs": _abs,
    "atan2": _atan2,
    "cbrt": lambda z: _power(z, jnp.full_like(z, 1 / 3)),
    "cosine": _cos,
    "divide": _divide,
    "exp2": lambda z: _exp(z * math.log(2)),
    "exponential": _exp,
    "exponential_minus_one": _expm1,
    "log": _log,
    "log2": lambda z: _log(z) * (1 / math.log(2)),
    "log_plus_one": _log1p,
    "logistic": lambda z: _divide(jnp.ones_like(z), 1 + _exp(-z)),
    "power": _power,
    "rsqrt": _rsqrt,
    "sign": _sign,
    "sine": _sin,
    "sqrt": _sqrt,
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "tanh": _tanh,
}


def _expand(operation: Operation) -> Expansion | None:
    function = _FUNCTIONS[operation.name.removeprefix("stablehlo.")]
    return (lambda *operands: [function(*operands)]) if operation.operands[0].dtype.kind == "c" else None


RULES: dict[str, Rule] = {f"stablehlo.{name}": _expand for name in _FUNCTIONS}
