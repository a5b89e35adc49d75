"""Checks of run-time values end a call with a status, and RunError has their message."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

import barejax
from barejax import RunError
from barejax.transforms.failures import fail_if

X = np.float32([1, 2, 3])


def in_a_gradient(x):
    def step(total, value):
        fail_if(value < 0, "below zero")
        return total + value * value, None

    return jax.grad(lambda x: lax.scan(step, 0.0, x)[0])(x)


def in_rows(x):
    return jax.vmap(lambda value: fail_if(value < 0, "below zero") or value * 2)(x)


def before_an_endless_loop(x):
    fail_if(x < 0, "below zero")
    return lax.while_loop(lambda value: value < 100, lambda value: value * 2, x[0])


def by_checkify(x):
    checkify.check(jnp.all(x > 0), "below zero")
    return x * 2


def thrown(x):
    error, result = checkify.checkify(by_checkify)(x)
    error.throw()
    return result


def by_equinox(x):
    eqx = pytest.importorskip("equinox")
    return eqx.branched_error_if(x, x < 0, jnp.int32(x[0] < 0), ["another", "below zero"]) * 2


@pytest.mark.parametrize("function", [in_a_gradient, in_rows, before_an_endless_loop, by_checkify, thrown, by_equinox])
def test_a_check_is_a_status_code(function):
    program = barejax.compile(function, X, name="f")
    np.testing.assert_array_equal(program(X), function(jnp.asarray(X)))
    np.testing.assert_array_equal(program(X), program.reference(X))
    with pytest.raises(RunError, match=r"below zero\n  at test_failures.py:\d+") as caught:
        program(-X)
    assert f"#define F_ERR_BELOW_ZERO ({caught.value.status})" in program.library.files["f.h"].decode()


@pytest.mark.parametrize("target", ["cortex-m4f", "c"])
def test_the_first_failure_wins_and_its_message_stays_text(target):
    message = 'a */ "b" \\\n#error ??/'

    def twice(x):
        fail_if(x[0] < 0, message)
        fail_if(x[1] < 0, message + "!")
        return x

    program = barejax.compile(twice, X, target=target)
    for x, status in ((-X, -1001), (X * np.float32([1, -1, 1]), -1002)):
        with pytest.raises(RunError, match=re.escape(message)) as caught:
            program(x)
        assert caught.value.status == status
    checks = json.loads(program.library.files["twice.json"])["checks"]
    assert [check["name"] for check in checks] == ["TWICE_ERR_A_B_ERROR", "TWICE_ERR_A_B_ERROR_2"]
    assert "\n#error" not in program.library.files["twice.h"].decode()


def risky(x):
    mask = jax.nn.softmax(jnp.where(x > 1.5, x, -jnp.inf).at[0].set(0))
    root = jnp.sqrt(x[0])

    def step(total, value):
        share = total / value
        return total + jnp.tanh(share), None

    return jax.nn.logsumexp(mask) + jnp.nan_to_num(root), lax.scan(step, 1.0, x)[0]


def test_nan_checks_name_the_line_that_made_it():
    program = barejax.compile(risky, X, checks="nan", target="cortex-m4f")
    np.testing.assert_allclose(program(X), risky(X), 1e-5)
    with pytest.raises(RunError, match=r"a NaN was made\n  at test_failures.py:\d+: root = jnp.sqrt"):
        program(np.float32([-1, 0, 1]))
    with pytest.raises(RunError, match=r"an infinity was made\n.*share = total / value"):
        program(np.float32([1, 2, 0]))
    assert np.isnan(program(np.float32([1, np.nan, 2]))[1])  # it was given, not made


def test_lineax_and_optimistix_at_their_defaults():
    lineax, optimistix = pytest.importorskip("lineax"), pytest.importorskip("optimistix")

    def solve(matrix, y):
        x = lineax.linear_solve(lineax.MatrixLinearOperator(matrix), y).value
        return optimistix.root_find(lambda z, _: z * z - x, optimistix.Newton(1e-5, 1e-5), jnp.ones(2)).value

    matrix, y = np.float32([[2, 1], [1, 3]]), np.float32([5, 10])
    program = barejax.compile(solve, matrix, y)
    np.testing.assert_allclose(program(matrix, y), np.sqrt(np.linalg.solve(matrix, y)), 1e-4)
    with pytest.raises(RunError, match="singular|non-finite"):
        program(np.ones((2, 2), np.float32), y)
    with pytest.raises(RunError, match="steps|singular|non-finite"):
        program(matrix, -y)


def test_diffrax_at_its_defaults():
    diffrax = pytest.importorskip("diffrax")

    def decay(start, rate):
        term, steps = diffrax.ODETerm(lambda t, y, _: -rate * y), diffrax.PIDController(1e-4, 1e-6)
        return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 1, 0.1, start, stepsize_controller=steps).ys[0]

    program = barejax.compile(decay, X, np.float32(2), target="cortex-m4f")
    np.testing.assert_allclose(program(X, np.float32(2)), X * np.exp(-2), 1e-3)
    with pytest.raises(RunError, match="maximum number of solver steps"):
        program(X, np.float32(1e6))
