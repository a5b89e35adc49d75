"""`qjit` functions as barejax traces them, against Catalyst's own compiler or plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax import CompileError
from barejax.catalyst.qjit import bound_to_lax
from barejax.frontends.python import convert

X = np.float32([0.5, -1.5, 2.0])


def traced(function, *arguments):
    with bound_to_lax():
        return jax.jit(lambda *values: function(*values))(*arguments)


def assert_same(actual, expected, rtol=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for left, right in zip(jax.tree.leaves(actual), jax.tree.leaves(expected)):
        np.testing.assert_allclose(left, right, rtol=rtol, strict=True)


def test_control_flow_matches_catalyst(catalyst):
    import pennylane as qml

    @catalyst.qjit(autograph=True)
    def step(x, n):
        @catalyst.for_loop(n, 0, -2)
        def countdown(i, y, total):
            return jnp.sin(y), total + i

        def small(y):
            return y[0] < 50

        @qml.while_loop(small)
        def grow(y):
            return y * 2

        @catalyst.switch(n)
        def chosen():
            return x[0]

        @chosen.branch(7)
        def _():
            return x[1]

        copy = x
        for i in range(n):
            if x[i % 3] > 0:
                copy[i % 3] += 1
        sign = catalyst.cond(x[0] > 1)(lambda: 1).else_if(x[0] > 0)(lambda: 2.5).otherwise(lambda: 3)()
        scaled = catalyst.vmap(lambda a, b: a * b, in_axes=(0, None))(x, x[0])
        return countdown(x, 0), grow(x), chosen(), copy - x, sign, scaled, catalyst.accelerate(jnp.cos)(x)

    with jax.experimental.enable_x64():
        for n in (7, 0):
            assert_same(traced(step, X, n), step(X, n))


def test_derivatives_match_catalyst(catalyst):
    def pair(x, scale):
        return {"a": jnp.sin(x) * scale, "b": (x * x).sum() * scale}

    @catalyst.qjit
    def step(x, scale):
        loss = lambda p, s: (p["w"] * x).sum() * s**2  # noqa: E731
        return (
            catalyst.grad(loss, argnums=[0, 1])({"w": x}, scale),
            catalyst.value_and_grad(lambda y: jnp.cos(y).sum())(x),
            catalyst.jacobian(pair, argnums=[0, 1])(x, scale),
            catalyst.jacobian(lambda y: y[:2] * y[2], method="fd")(x),
            catalyst.vjp(pair, [x, scale], [x, scale], argnums=[0, 1]),
            catalyst.jvp(pair, [x, scale], [x], argnums=0),
        )

    with jax.experimental.enable_x64():
        arguments = X.astype(float), np.float64(3)
        assert_same(traced(step, *arguments), step(*arguments))


def test_finite_difference_products(catalyst):
    def step(x, method):
        function = lambda y, z: (jnp.sin(y) * z[0], y * z)  # noqa: E731
        options = {"argnums": [0, 1], "method": method, "h": 1e-3}
        return catalyst.vjp(function, [x, x], [x, -x], **options), catalyst.jvp(function, [x, x], [x, 2 * x], **options)

    results = [traced(catalyst.qjit(lambda x, method=method: step(x, method)), X) for method in ("fd", "auto")]
    assert_same(*results, rtol=2e-2)


def test_qjit_called_from_a_plain_function_is_converted_with_it(catalyst):
    @catalyst.qjit
    def inner(x):
        for value in x:
            if value < 0:
                break
        return value

    assert traced(convert(lambda x: inner(x) * 2), X) == np.float32(-3)


def test_none_on_one_path(catalyst):
    @catalyst.qjit(autograph=True)
    def positive_part(x):
        y = None
        if x > 0:
            y = x
        if y is None:
            return 0.0 * x
        return y

    program = barejax.compile(positive_part, np.float32(0), target="host")
    assert [program(x) for x in X] == [0.5, 0, 2]


def test_vjp_at_a_python_float_through_a_circuit_and_a_while(catalyst):
    import pennylane as qml

    @qml.qnode(qml.device("lightning.qubit", wires=1))
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0))

    def doubled(angle):
        return jax.lax.while_loop(lambda y: y < 3, lambda y: 2 * y, circuit(angle))

    def step(weight):
        return catalyst.vjp(doubled, [0.3], [weight])[1]

    (slope,) = jax.tree.leaves(barejax.compile(step, np.float32(0), target="host")(np.float32(2)))
    np.testing.assert_allclose(slope, -8 * np.sin(0.3), rtol=1e-4)


def test_catalyst_is_left_as_it_was(catalyst):
    call = catalyst.QJIT.__call__
    with pytest.raises(CompileError, match="needs Python"):
        traced(catalyst.qjit(lambda x: catalyst.debug.print(x)), X)
    assert catalyst.QJIT.__call__ is call
    assert not jax.config.jax_enable_x64


def test_step_too_small_for_float32(catalyst):
    with pytest.raises(CompileError, match="h=1e-07 are rounding error in float32"):
        traced(catalyst.grad(jnp.sum, method="fd"), X)


def test_a_pure_callback_is_compiled_with_its_own_derivative(catalyst):
    @catalyst.pure_callback
    def wave(x) -> jax.ShapeDtypeStruct((3,), np.float32):
        return np.sin(x)

    wave.fwd(lambda x: (wave(x), x))
    wave.bwd(lambda x, cotangent: (2 * jnp.cos(x) * cotangent,))
    program = barejax.compile(catalyst.qjit(lambda x: (catalyst.grad(lambda y: wave(y).sum())(x), wave(x))), X)
    np.testing.assert_allclose(program(X), (2 * np.cos(X), np.sin(X)), rtol=1e-5)


def test_debug_assert_ends_the_call(catalyst):
    def positive(x):
        catalyst.debug_assert(x[0] > 0, "x must be positive")
        return x

    with pytest.raises(barejax.RunError, match="x must be positive"):
        barejax.compile(catalyst.qjit(positive), X)(-X)
    assert barejax.compile(catalyst.qjit(positive, disable_assertions=True), X)(-X)[0] < 0
