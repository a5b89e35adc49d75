"""Derivatives on the emulated cores, against finite differences and JAX's forward mode."""

import runpy
from pathlib import Path

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.errors import Status

CORES = ["cortex-m4f", "rv32imac"]
NEWTON = runpy.run_path(str(Path(__file__).parents[3] / "examples/newton.py"))
X = np.float32([0.9, 0.4, 1.7])


def uses_enzyme(program):
    return "@barejax_vjp" in program.library.lowered.llvm_ir


def forward_mode(function, *arguments):
    return jax.jit(jax.jacfwd(barejax.autograph(function)))(*arguments)


def newton_in_numpy(target):
    """The example itself, run by Python on float64 NumPy arrays."""
    solve = NEWTON["solve"]
    numpy = type(
        "numpy", (), {"float32": float, **{k: staticmethod(getattr(np, k)) for k in ("array", "ones", "cos", "sin")}}
    )
    return type(solve)(solve.__code__, {"jnp": numpy})(np.float64(target))


@pytest.mark.parametrize("target", CORES)
def test_newton_and_its_gradient(catalyst, target):
    (point,) = NEWTON["example_inputs"]()
    solve = barejax.compile(NEWTON["solve"], point, target=target)
    slope = barejax.compile(catalyst.jacobian(NEWTON["solve"]), point, target=target)
    assert uses_enzyme(slope)
    for point in np.float32([[0.9, 1.1], [1.5, -0.3], [-0.2, 1.2]]):
        np.testing.assert_allclose(solve(point), newton_in_numpy(point), atol=2e-6)
        differences = [(newton_in_numpy(point + h) - newton_in_numpy(point - h)) / 2e-4 for h in np.eye(2) * 1e-4]
        np.testing.assert_allclose(slope(point), np.transpose(differences), atol=2e-5)


def nested(x):
    """Its tape holds pointers, whose size differs between Enzyme's host and the cores."""
    total = 0.0
    while x[0] > 0.05:
        inner = x[2]
        while inner > 0.2:
            inner = jnp.sin(inner) * 0.6 * x[0]
            total += inner * x[1]
        x[0] *= 0.7
        x[1] = jnp.tanh(x[1] + total)
    return total


def counted(x):
    state = jnp.zeros(20, jnp.float32)
    for i in range(50):
        state[i % 20] = jnp.sin(state[(i + 7) % 20] * x[i % 3] + x[0])
    return (state * state).sum()


def elementary(x):
    y = x / 2
    parts = [jnp.exp(x), jnp.expm1(x), jnp.log(x), jnp.log1p(x), jnp.tan(y), jnp.cos(x), jnp.sqrt(x), jnp.cbrt(x)]
    parts += [jax.lax.rsqrt(x), jnp.arctan(x), jnp.tanh(x * 60), jax.lax.erf(x), x ** x[::-1]]
    parts += [jnp.arctan2(x, y[::-1]), jnp.floor(x * 3) * x, jnp.round(x) * x, jnp.fmod(x * 5, y), abs(x - 1), x**3]
    return jnp.stack(parts)


def arrays(x):
    matrix = jnp.outer(x, x + 1) + jnp.eye(3, dtype=x.dtype)
    picked = jnp.where(x > 0.5, x, np.float32([1, 2, 3]))[jnp.argsort(x)]
    return matrix @ picked + jnp.cumsum(x) + x.max() + jnp.convolve(x, x, "same")


@pytest.mark.parametrize("target", CORES)
@pytest.mark.parametrize("function", [nested, counted, elementary, arrays])
def test_enzyme_agrees_with_forward_mode(catalyst, function, target):
    program = barejax.compile(catalyst.jacobian(function), X, target=target)
    assert uses_enzyme(program)
    for point in (X, X[::-1] * np.float32(0.77)):
        np.testing.assert_allclose(program(point), forward_mode(function, point), rtol=2e-4, atol=1e-5)


def test_tape_is_exact_for_known_counts(catalyst):
    sizes = [
        barejax.compile(catalyst.grad(counted), X, target="cortex-m4f", tape_bytes=tape).report.workspace_bytes
        for tape in (8, 50_000)
    ]
    assert sizes[0] == sizes[1] <= 50 * 4 * 4 + 2 * 20 * 4 + 64  # at most four floats an iteration, and the state


def with_own_rule(x):
    """`stop_gradient` and `relu` carry rules that only JAX follows."""
    while x[0] > 1e-3:
        x = jax.nn.relu(x * jax.lax.stop_gradient(x[1])).at[1].set(x[1])
    return x.sum()


def steady(x):
    while x[0] > 1e-3:
        x = (jnp.sin(x) * x[1]).at[1].set(x[1])
    return x.sum()


@pytest.mark.parametrize("target", [*CORES, "host", "c"])
@pytest.mark.parametrize("function", [steady, with_own_rule])
def test_full_tape_is_an_error(catalyst, function, target):
    """The runner also checks the bytes around the workspace."""
    program = barejax.compile(catalyst.grad(function), X, target=target, tape_bytes=1000)
    assert uses_enzyme(program) == (function is steady and target != "c")
    assert program.report.workspace_bytes < 1200
    with pytest.raises(barejax.RunError) as caught:
        program(np.float32([0.9, 0.999, 1]))
    assert caught.value.status == Status.TAPE_FULL
    np.testing.assert_allclose(program(X), forward_mode(function, X), rtol=1e-4)


@pytest.mark.parametrize("size", [-1, 2**31, 1.5, "2K", True])
def test_tape_bytes_must_be_a_size(size):
    with pytest.raises(barejax.CompileError, match="tape_bytes"):
        barejax.compile(jnp.sin, X, tape_bytes=size)


def test_qjit_with_every_kind_of_derivative(catalyst):
    def loss(weights, x, rounds):
        @catalyst.for_loop(0, rounds, 1)
        def layers(_, y):
            return jnp.tanh(weights["w"] @ y + weights["b"])

        return layers(x).sum()

    @catalyst.qjit
    def step(weights, x, rounds):
        pair = lambda y: (loss(weights, y, rounds), y * y)  # noqa: E731
        return (
            catalyst.value_and_grad(loss)(weights, x, rounds),
            catalyst.vjp(pair, [x], [x[0], x])[1],
            jax.vmap(catalyst.grad(lambda y: pair(y)[0]))(jnp.stack([x, -x])),
        )

    def plain(weights, x):
        for _ in range(6):
            x = jnp.tanh(weights["w"] @ x + weights["b"])
        return x.sum()

    weights = {"w": np.outer(X, X[::-1] - 1), "b": X / 4}
    slope = jax.grad(plain, 1)
    expected = (
        jax.value_and_grad(plain)(weights, X),
        slope(weights, X) * X[0] + 2 * X * X,
        jnp.stack([slope(weights, X), slope(weights, -X)]),
    )
    program = barejax.compile(step, weights, X, np.int32(6), target="cortex-m4f")
    for actual, wanted in zip(
        jax.tree.leaves(program(weights, X, np.int32(6))), jax.tree.leaves(expected), strict=True
    ):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6, strict=True)


def test_linear_solve_in_a_while(catalyst):
    def root(a):
        x = jnp.ones(3, jnp.float32)
        residual = lambda x: x**3 + jnp.roll(x, 1) - a  # noqa: E731
        while jnp.linalg.norm(residual(x)) > 1e-5:
            x -= jnp.linalg.solve(jax.jacfwd(residual)(x), residual(x))
        return x[0]

    program = barejax.compile(catalyst.grad(root), X + 2, target="rv32imac")
    np.testing.assert_allclose(program(X + 2), forward_mode(root, X + 2), rtol=1e-4)


def test_inner_loop_that_never_runs(catalyst):
    def step(x, count):
        while x[0] > 0.1:
            for _ in range(count):
                x = jnp.sin(x * x[1])
            x = x / 2
        return x.sum()

    program = barejax.compile(catalyst.grad(step), X, np.int32(0), target="cortex-m4f")
    for count in np.int32([0, 2]):
        np.testing.assert_allclose(program(X, count), forward_mode(step, X, count), rtol=1e-4)


def test_saturated_logistic(catalyst):
    """JAX computes it as 1 / (1 + exp(-x)), whose derivative as code is NaN here."""
    program = barejax.compile(catalyst.grad(jax.lax.logistic), np.float32(0))
    assert (program(np.float32(0)), program(np.float32(-100))) == (0.25, 0)


def test_while_with_bounds(catalyst):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)

    def shrink(x):
        while x.sum() > 0.1:
            x = jnp.sin(x) / 2
        return (x * x).sum()

    program = barejax.compile(catalyst.grad(shrink), shape, target="cortex-m4f", bounds={"n": 8})
    for point in (X[:1], X):
        np.testing.assert_allclose(program(point), forward_mode(shrink, point), rtol=1e-4)


@jax.custom_vjp
def clipped_gradient(x):
    return x * x


clipped_gradient.defvjp(lambda x: (x * x, x), lambda x, g: (jnp.clip(2 * x * g, -1, 1),))


@pytest.mark.parametrize("target", CORES)
def test_jax_transformations(catalyst, target):
    own = lambda x: clipped_gradient(x).sum()  # noqa: E731

    def step(x):
        return jax.grad(own)(x), jax.jacfwd(arrays)(x), jax.jacrev(arrays)(x), jax.hessian(own)(x)

    program = barejax.compile(lambda x: (step(x), catalyst.grad(own)(x)), X, target=target)
    for actual, wanted in zip(jax.tree.leaves(program(X)), [*jax.jit(step)(X), np.minimum(2 * X, 1)], strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5)
