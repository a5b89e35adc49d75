"""Parameter shift against finite differences of default.qubit."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest

from barejax import CompileError
from tests.quantum.circuits import RandomCircuit, assert_close, qnode, reference, run
from tests.quantum.examples import CORES


def differences(function, x, step=1e-5):
    columns = [(np.array(function(x + step * unit)) - np.array(function(x - step * unit))) for unit in np.eye(len(x))]
    return np.stack(columns, -1) / (2 * step)


@pytest.mark.parametrize("target", CORES)
def test_quantum_and_classical_gradients_mix(target, catalyst):
    def function(x):
        qml.RY(x[0] * x[1], 0)
        qml.CRX(jnp.sin(x[1]), [0, 1])
        return qml.expval(qml.Hamiltonian([x[2], 0.5], [qml.Z(1), qml.X(0)]))

    def cost(circuit, x):
        return jnp.tanh(circuit(x**2)) + x[0] * circuit(x)

    x = np.array([0.7, 1.1, -0.4])
    value, gradient = run(qml.qjit(catalyst.value_and_grad(lambda x: cost(qnode(function, 2), x))), x, target=target)
    assert_close(value, cost(lambda x: reference(function, x), x))
    assert_close(gradient, differences(lambda x: cost(lambda x: reference(function, x), x), x))


def test_jacobian_through_measurements_and_branches(catalyst):
    circuit = RandomCircuit(3, wires=3, length=8)

    def function(angles):
        circuit.apply(angles)
        return qml.probs([0, 2]), qml.var(circuit.hamiltonian())

    results = run(qml.qjit(catalyst.jacobian(qnode(function, 3))), circuit.angles)
    assert_close(results, [differences(lambda x, i=i: reference(function, x)[i], circuit.angles) for i in range(2)])


def test_each_trip_of_a_loop_is_shifted_alone():
    def function(x, count):
        @qml.for_loop(count)
        def outer(i, angle):
            qml.for_loop(5)(lambda j: qml.RX(x[j % 2] * angle, (i + j) % 2) and None)()
            qml.cond(qml.measure(2), lambda: qml.RZ(x[1], 0) and None, lambda: qml.RY(angle, 1) and None)()
            qml.CRY(1.0, [0, 2])
            return angle * x[0]

        outer(x[1])
        return qml.expval(qml.Z(0) @ qml.X(1))

    x = np.array([0.8, 0.5])
    assert_close(run(qml.qjit(qml.grad(qnode(function, 3))), x, 3), differences(lambda x: reference(function, x, 3), x))


def test_postselection_is_differentiated_as_a_ratio():
    def function(x):
        qml.RY(x[0], 0)
        qml.CRY(x[1], [0, 1])
        qml.H(0)
        qml.measure(0, postselect=0)
        return qml.expval(qml.Z(1))

    x = np.array([0.9, 1.7])
    expected = differences(lambda x: reference(function, x), x)
    exact, sampled = run(lambda x: [jax.grad(qnode(function, 2, shots))(x) for shots in (None, 20_000)], x)
    assert_close(exact, expected)
    assert_close(sampled, expected, 0.03)


def angle_from_outcome(x):
    qml.H(0)
    qml.RX(x * qml.measure(0), 1)
    return qml.expval(qml.Z(1))


def loop_until_success(x):
    qml.while_loop(lambda done: ~done)(lambda _: qml.RX(x, 0) and qml.measure(0))(jnp.bool_(False))
    return qml.expval(qml.Z(1))


@pytest.mark.parametrize(
    ("function", "transform", "words"),
    [
        (angle_from_outcome, jax.grad, "computed from a measurement"),
        (loop_until_success, jax.grad, "loop that a measurement ends"),
        (lambda x: qml.RX(x, 0) and qml.sample(qml.Z(0)), jax.jacfwd, "samples"),
        (lambda x: qml.RX(x, 0) and qml.expval(qml.Z(0)), jax.hessian, "first derivatives"),
    ],
)
def test_what_parameter_shift_would_get_wrong_is_refused(function, transform, words):
    with pytest.raises(CompileError, match=words):
        run(qml.qjit(lambda x: transform(qnode(function, 2, 10))(x)), 0.3)


def test_finite_differences_do_not_drown_in_float32(catalyst):
    """Catalyst's default step is 1e-7, which is the size of the rounding in a QPU's angles."""
    node = qnode(lambda x: qml.RX(x, 0) and qml.expval(qml.Z(0)), 1)
    both = qml.qjit(lambda x: [catalyst.grad(node, method="fd", h=h)(x) for h in (None, 0.5)])
    assert_close(run(both, 1.0), [-np.sin(1), (np.cos(1.5) - np.cos(1)) / 0.5])
