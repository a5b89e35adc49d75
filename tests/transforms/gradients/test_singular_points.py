"""Where JAX's derivative is finite, Catalyst's functions give it too, and the report says who made it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax

POINTS = np.float32([0, 1, -1, 0.5, 2, -2, 3, 1e-12, -1e-12, 1e12, 60, -60, 100, -100])
SMOOTH = {
    **{f.__name__: f for f in (lax.div, lax.pow, lax.atan2, lax.mul)},
    **{
        f.__name__: lambda x, y, f=f: f(x) * y
        for f in (lax.sqrt, lax.rsqrt, lax.cbrt, lax.exp, lax.expm1, lax.log, lax.log1p, lax.tanh, lax.erf, lax.atan)
        + (lax.sign, lax.floor, lax.ceil, lax.square)
    },
    **{f"power {n}": lambda x, y, n=n: x**n * y for n in (0, 1, 2, -1, -2, 0.0, 1.0, 2.0, 0.5, 1.5, 1 / 3)},
    "exponent": lambda x, y: 0.0**x + 2.0**y,
    "product": lambda x, y: jnp.stack([x, y, x]).prod() + jnp.stack([x, y, y]).cumprod().sum(),
    "guarded root": lambda x, y: lax.cond(x > 0, lambda: y * x**0.5, lambda: x * y),
    "guarded quotient": lambda x, y: lax.cond(y != 0, lambda: x / y, lambda: x),
    "guarded logarithm": lambda x, y: lax.cond(x > 0, lambda: x * jnp.log(x), lambda: y),
    "guarded chain": lambda x, y: lax.cond(x > 0, lambda: jnp.sin(jnp.exp(jnp.log(x) * 1e-3)), lambda: x * y),
    "root of a step": lambda x, y: jnp.sqrt(jnp.floor(x * x)) + jnp.cbrt(jnp.sign(x)) + y,
}


def test_every_operation_at_its_singular_points(catalyst):
    def total(pairs):
        return sum(function(*pair) for function, pair in zip(SMOOTH.values(), pairs))

    def each(pairs):
        return jnp.stack([function(*pair) for function, pair in zip(SMOOTH.values(), pairs)])

    program = barejax.compile(catalyst.grad(total), np.zeros((len(SMOOTH), 2), np.float32))
    assert "Enzyme" in program.report.gradients[0]
    reference, wrong = jax.jit(lambda pairs: (each(pairs), jax.grad(total)(pairs))), []
    for x in POINTS:
        for y in POINTS:
            pairs = np.tile([x, y], (len(SMOOTH), 1))
            (values, wanted), got = reference(pairs), program(pairs)
            differs = np.isfinite(values)[:, None] & np.isfinite(wanted) & ~np.isclose(got, wanted, 1e-3, 1e-4)
            for row, side in np.argwhere(differs):
                wrong.append((list(SMOOTH)[row], x, y, "xy"[side], got[row, side], np.asarray(wanted)[row, side]))
    assert not wrong


def valve(drop):
    if drop > 0:
        return 3 * drop**0.5
    return 0.1 * drop


def pinned(x):
    return x * x if x == 2 else x


@pytest.mark.parametrize(("function", "slopes"), [(valve, {-2: 0.1, 0: 0.1, 4: 0.75}), (pinned, {2: 4, 3: 1})])
def test_branches(catalyst, function, slopes):
    program = barejax.compile(lambda x: catalyst.grad(function)(x), np.float32(1), target="cortex-m4f")
    assert {x: program(np.float32(x)) for x in slopes} == pytest.approx(slopes)


def test_the_report_says_what_made_a_gradient(catalyst):
    def methods(function, **options):
        report = barejax.compile(function, np.float32(1), **options).report
        assert all(method in str(report) for method in report.gradients)
        return "; ".join(report.gradients)

    assert methods(jnp.sin) == ""
    assert methods(catalyst.grad(jnp.sin)).startswith("Enzyme")
    assert methods(jax.grad(jnp.sin)).startswith("JAX's rules: jax.grad")
    assert methods(catalyst.grad(jax.nn.relu)) == "JAX's rules: custom_jvp_call has a rule that only JAX knows"
    assert "c is written as source" in methods(catalyst.grad(jnp.sin), target="c")
    assert methods(catalyst.grad(jnp.sin, method="fd", h=1e-3)).startswith("finite differences")
