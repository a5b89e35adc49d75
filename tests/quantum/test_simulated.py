"""What only a simulator gives: states, density matrices, noise and drift. And operators that need rules of our own."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest

import barejax
from barejax.quantum import Recorder, Simulator, delay
from barejax.quantum.qnodes.gates import NATIVE_GATES
from tests.quantum.circuits import GATES, assert_close, assert_distributed, lazy_qjit, qnode, run
from tests.quantum.examples import example

UNITARY = np.array([[0.6, -0.8j], [0.8, 0.6j]])


def spread(wires):
    for wire in range(wires):
        qml.Rot(0.3 + wire, 1.1 * wire + 0.5, 0.2, wire)


@pytest.mark.parametrize(
    "options",
    [{"target": "cortex-m4f"}, {"qpu": "pennylane", "gates": list(NATIVE_GATES)}, {"gates": ["RZ", "SX", "CZ"]}],
)
def test_the_state_has_pennylanes_global_phase(options):
    def function(angle):
        qml.StatePrep(np.array([0.5j, -0.5, 0.1, 0.7]), [2, 0])
        for index, gate in enumerate(GATES):
            gate(*[angle if index % 4 == 0 else 0.7] * gate.num_params, wires=(np.arange(gate.num_wires) + index) % 4)
        qml.adjoint(lambda: [qml.GlobalPhase(angle), qml.T(1), qml.QubitUnitary(UNITARY, 3)])()
        return qml.state(), qml.density_matrix([3, 1]), qml.probs(op=qml.Y(0))

    assert_close(run(lazy_qjit(qnode(function, 4)), 0.4, **options), qnode(function, 4)(0.4))


def test_many_controls_on_traced_operators():
    def function(angle, matrix, marked):
        spread(7)
        for base in (qml.X(6), qml.Y(6), qml.RX(angle, 6), qml.RY(angle, 6), qml.PhaseShift(angle, 6)):
            qml.ctrl(base, range(6), [1, 0, 1, 1, 0, 1])
        qml.ctrl(qml.GlobalPhase(angle), [0, 5])
        qml.ctrl(qml.QubitUnitary(matrix, 3), [0, 1, 2])
        qml.MultiControlledX([0, 1, 2, 3, 4], work_wires=[5, 6])
        qml.ctrl(qml.FlipSign, 6)(marked, [4, 0, 2])
        return qml.state()

    arguments = 0.8, UNITARY, np.array([1, 0, 0])
    assert_close(run(lazy_qjit(qnode(function, 7)), *arguments), qnode(function, 7)(*arguments))


@pytest.mark.parametrize(("wires", "steps"), [(8, 12), pytest.param(12, 50, marks=pytest.mark.sweep)])
def test_grover_is_small(wires, steps):
    def search():
        for wire in range(wires):
            qml.H(wire)
        for _ in range(steps):
            qml.FlipSign(154, range(wires))
            qml.GroverOperator(range(wires))
        return qml.probs()

    assert_close(run(qnode(search, wires)), qnode(search, wires)(), 1e-3)
    assert barejax.compile(qnode(search, wires), target="cortex-m4f").report.flash_bytes < 20_000


def test_operators_that_differ_only_slightly_are_not_taken_for_one():
    class Turn(qml.operation.Operation):
        def decomposition(self):
            return [qml.RY(self.hidden, self.wires)]

    def function():
        spread(2)
        for hidden in (0.3, 0.9):
            Turn(0).hidden = hidden
        for turns in (0, 1):
            qml.CRX(0.5 + 2 * np.pi * turns, [0, 1])
        return qml.state()

    assert_close(run(qnode(function, 2)), qnode(function, 2)())


def noisy(p, angle=0.7):
    qml.RY(angle, 0)
    qml.DepolarizingChannel(p, 0)
    qml.CNOT([0, 1])
    qml.BitFlip(0.2, 1)
    qml.PhaseDamping(0.3, 0)
    qml.PauliError("XY", 0.1, [1, 0])
    qml.PhaseFlip(0.15, 1)
    qml.H(0)


def mixed(function):
    return qml.QNode(function, qml.device("default.mixed", wires=2))


def test_noise_agrees_with_default_mixed():
    exact = mixed(lambda p: [noisy(p), qml.state()][1])
    program = barejax.compile(exact, 0.3)
    for p in (0.0, 0.3, 1.0):
        assert_close(program(p), exact(p))
    with pytest.raises(barejax.RunError):
        program(1.5)
    wanted = mixed(lambda: [noisy(0.3), qml.probs()][1])()
    assert_distributed(run(qnode(lambda: [noisy(0.3), qml.counts()][1], 2, 4000), target="cortex-m4f")[1], wanted)
    energy = mixed(lambda angle: [noisy(0.3, angle), qml.expval(qml.X(0))][1])
    assert_close(run(jax.grad(energy), 0.7), jax.grad(energy)(0.7))


def test_noise_on_stim():
    def function():
        qml.BitFlip(0.25, 0)
        qml.cond(qml.measure(0), qml.X)(1)
        return qml.counts()

    assert_distributed(run(qnode(function, 2, 300), qpu="stim")[1], [0.75, 0, 0, 0.25])


def test_a_delay_turns_a_detuned_qubit():
    def function(microseconds):
        qml.H(0)
        delay(microseconds, 0)
        return qml.expval(qml.Y(0))

    recorder = Recorder(Simulator(frequency=0.1))
    assert run(qnode(function, 1), 1.5, qpu=recorder) == pytest.approx(np.sin(2 * np.pi * 0.15), abs=1e-5)
    assert "delay[1.500000000us] q[0];" in recorder.qasm


def test_ramsey_follows_the_drift():
    module = example("ramsey")
    program = barejax.compile(module["track"], jnp.float32(0), target="cortex-m4f", qpu=module["DRIFTING"], seed=1)
    (drive, tracked), (_, untracked) = program(np.float32(0.8)), program(np.float32(0))
    assert drive[-1] == pytest.approx(0.05 + 1e-4 * 6000, abs=0.06)
    assert np.abs(tracked[5:]).max() < 0.05 < np.abs(untracked).mean()


def test_shot_vectors_nest_as_in_catalyst_or_pennylane():
    node = qnode(lambda: [qml.X(1), (qml.sample(wires=0), qml.sample(wires=1))][1], 2, (3, 3))
    assert np.array(run(node))[..., 0, 0].tolist() == np.array(node())[..., 0, 0].tolist() == [[0, 1], [0, 1]]
    assert np.array(run(lazy_qjit(node)))[..., 0, 0].tolist() == [[0, 0], [1, 1]]


def test_vmap_takes_the_first_rows(catalyst):
    function = lazy_qjit(lambda a, b: catalyst.vmap(lambda a, b: a * b[0], in_axes=(1, None), axis_size=2)(a, b))
    x = np.arange(8.0).reshape(2, 4) + 1
    assert_close(run(function, x, x[1]), x.T[:2] * x[1, 0])


def test_wires_that_are_arguments():
    def add(a, b, registers, out):
        qml.BasisEmbedding(a, list(registers[0]))
        qml.BasisEmbedding(b, list(registers[1]))
        qml.QFT(out)
        for register, i, j in np.ndindex(2, 2, 3):
            qml.ctrl(qml.RZ, registers[register, i])(2.0 ** (1 - i - j) * np.pi, out[j])
        qml.adjoint(qml.QFT)(out)
        return qml.sample(wires=out)

    arguments = 3, 2, np.array([[6, 1], [0, 3]]), np.array([2, 5, 4])
    program = barejax.compile(lazy_qjit(qnode(add, 7, 1)), *arguments)
    assert program(*arguments).tolist() == [[1, 0, 1]]
    for out in ([2, 5, 7], [2, 5, 5]):
        with pytest.raises(barejax.RunError):
            program(*arguments[:3], np.array(out))


def test_an_allocated_wire_is_fresh_on_every_trip():
    def function(trips):
        @qml.for_loop(trips)
        def flip(_):
            with qml.allocate(1) as spare:
                qml.X(spare[0])
                qml.CNOT([spare[0], 0])

        flip()
        return qml.probs()

    program = barejax.compile(lazy_qjit(qnode(function, 1)), 1)
    assert_close([program(trips) for trips in (1, 2, 3)], list(np.array([[0, 1], [1, 0], [0, 1]])))


def test_a_ctrl_may_have_work_wires_and_knows_its_own(catalyst):
    def function(x):
        qml.H(1), qml.H(3)
        whole = catalyst.ctrl(lambda: catalyst.ctrl(lambda: qml.RY(x, 0), [3], work_wires=[4])(), [1], work_wires=[2])()
        return qml.expval(qml.Z(0)), whole.wires.tolist()

    value, wires = run(lazy_qjit(qnode(function, 5)), 0.7)
    assert_close(value, 0.75 + np.cos(0.7) / 4)
    assert wires == [1, 3, 0]


def test_a_constant_is_not_repeated_for_the_shots_of_one_branch(catalyst):
    node = qml.QNode(
        lambda: (100, qml.sample()), qml.device("lightning.qubit", 1), mcm_method="single-branch-statistics"
    )
    constant, samples = run(lazy_qjit(qml.set_shots(node, (3, 3))))
    assert np.shape(constant) == () and np.shape(samples) == (2, 3, 1)
