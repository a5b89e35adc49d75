"""The error of the elementary functions, in units in the last place, over the whole range of each type."""

import functools
import math

import numpy as np
import pytest
from jax import lax

import barejax
from barejax.support.jax_internals import enable_x64
from tests.graph.operations.cases import edge_pairs, edges

SAMPLES = 4000
pytestmark = pytest.mark.filterwarnings("ignore:float64 arithmetic")

# Each function, its reference in higher precision, and its greatest error in float32 and float64.
UNARY = {
    "exp": (lax.exp, np.exp, 1, 1),
    "expm1": (lax.expm1, np.expm1, 2, 2),
    "log": (lax.log, np.log, 1.5, 1.5),
    "log1p": (lax.log1p, np.log1p, 2, 2),
    "sin": (lax.sin, np.sin, 3, 3),
    "cos": (lax.cos, np.cos, 3, 3),
    "tan": (lax.tan, np.tan, 5, 5),
    "tanh": (lax.tanh, np.tanh, 3, 3),
    "erf": (lax.erf, lambda x: np.vectorize(math.erf)(x.astype(float)), 3, 3),
    "cbrt": (lax.cbrt, np.cbrt, 1, 1),
    "sqrt": (lax.sqrt, np.sqrt, 0.5, 0.5),
    "rsqrt": (lax.rsqrt, lambda x: 1 / np.sqrt(x), 1.5, 1.5),
    "floor": (lax.floor, np.floor, 0, 0),
    "ceil": (lax.ceil, np.ceil, 0, 0),
    "rint": (lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN), np.rint, 0, 0),
    "round": (lax.round, lambda x: np.copysign(abs(np.trunc(x)) + (abs(x - np.trunc(x)) >= 0.5), x), 0, 0),
}
BINARY = {
    "pow": (lax.pow, np.power, 2, 2),
    "atan2": (lax.atan2, np.arctan2, 2, 2),
    "rem": (lax.rem, np.fmod, 0, 0),
}


def arguments(dtype, count, seed=0):
    """Every kind of bit pattern, the range where most calls fall, and the neighbours of multiples of pi / 2."""
    generator, info = np.random.default_rng(seed), np.finfo(dtype)

    def sample():
        anything = np.frombuffer(generator.bytes(count * info.bits // 8), dtype)
        usual = generator.standard_normal(count) * 10 ** generator.uniform(-2, 2.5, count)
        subnormal = generator.standard_normal(count // 20) * float(info.tiny)
        quarters = np.arange(count // 10)
        return np.concatenate([anything, usual, subnormal, quarters * np.pi / 2, quarters / 2 - 9], dtype=dtype)

    limits = np.array([info.max, info.tiny, info.smallest_subnormal, np.log(info.max), np.log(info.tiny) - 9], dtype)
    x = np.concatenate([sample(), edges(dtype), limits, -limits])
    # Powers that span the whole range of results, from bases near 1, where the logarithm's error counts most.
    bases = generator.uniform(0.5, 2, count)
    exponents = generator.uniform(-1.1, 1.1, count) * np.log(info.max) / np.log(bases)
    pairs = zip(edge_pairs(dtype), (sample(), sample()), (bases, exponents))
    return x, *(np.concatenate(parts, dtype=dtype) for parts in pairs)


def evaluate(x, a, b):
    return {name: row[0](x) for name, row in UNARY.items()} | {name: row[0](a, b) for name, row in BINARY.items()}


@functools.cache
def errors(dtype, target, count=SAMPLES, seed=0):
    """The greatest error of each function. A wrong NaN, infinity or sign of zero counts as an infinite one."""
    wide = np.float64 if dtype == np.float32 else np.longdouble
    with enable_x64(), np.errstate(all="ignore"):
        x, a, b = arguments(dtype, count, seed)
        results = barejax.compile(evaluate, x, a, b, target=target)(x, a, b)
        worst = {}
        for name, got in results.items():
            operands = [x] if name in UNARY else [a, b]
            # Widening makes a signalling NaN quiet, as the compiled functions treat it.
            exact = (UNARY | BINARY)[name][1](*(operand.astype(wide) + wide(-0.0) for operand in operands))
            rounded = exact.astype(dtype)
            error = abs(got.astype(wide) - exact) / np.spacing(np.minimum(abs(rounded), np.finfo(dtype).max / 1.5))
            error = np.where(np.isfinite(rounded), error, np.where(got == rounded, 0, np.inf))
            error = np.where(np.signbit(got) == np.signbit(rounded), error, np.inf)
            error = np.where(np.isnan(rounded) & np.isnan(got), 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))
            worst[name] = float(error.max()), [float(operand[error.argmax()]) for operand in operands]
        return worst


@pytest.mark.parametrize("name", UNARY | BINARY)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_is_within_its_bound(name, dtype, target):
    if dtype == np.float64 and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("this machine has no wider type for the reference")
    error, where = errors(dtype, target)[name]
    assert error <= (UNARY | BINARY)[name][2 + (dtype == np.float64)], f"{error} ULP at {where}"


@pytest.mark.parametrize("core", ["cortex-m0plus", "rv32imac"])
def test_in_integers_most_functions_are_within_one_unit(core):
    larger = {"atan2": 1.5, "pow": 1.5, "rsqrt": 1.5, "tan": 2}
    assert not {name: x for name, x in errors(np.float32, core, 1000).items() if x[0] > larger.get(name, 1)}


def test_exact_powers_are_exact(target):
    bases, exponents = (grid.ravel() for grid in np.meshgrid(np.arange(-40.0, 41), np.arange(0.0, 24)))
    fits = abs(bases) ** exponents < 2**24
    bases, exponents = np.float32(bases[fits]), np.float32(exponents[fits])
    got = barejax.compile(lax.pow, bases, exponents, target=target)(bases, exponents)
    np.testing.assert_array_equal(got, bases.astype(float) ** exponents)
