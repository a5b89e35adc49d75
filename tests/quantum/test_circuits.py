"""Compiled QNodes against PennyLane's default.qubit."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from jax.experimental import enable_x64
from scipy.stats import unitary_group

import barejax
from barejax.catalyst.qnodes.extra_rules import EXTRA_RULES
from barejax.quantum import Recorder
from tests.quantum.circuits import RandomCircuit, assert_close, assert_distributed, lazy_qjit, qnode, reference, run
from tests.quantum.examples import CORES

SHOTS = 500


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        *zip(CORES, (0, 1)),
        *(pytest.param(target, seed, marks=pytest.mark.sweep) for target in CORES for seed in range(2, 14)),
    ],
)
def test_random_circuits_with_measurements(target, seed, catalyst):
    circuit = RandomCircuit(seed, wires=6 if seed % 2 else None)
    measure = catalyst.measure if seed % 3 else qml.measure
    exact = qnode(lambda angles: circuit.exact(angles, measure), circuit.wires)
    sampled = qnode(circuit.sampled, circuit.wires, SHOTS)
    both = qml.qjit(lambda angles: (exact(angles), sampled(angles)))
    results, ((_, counts), energy, (_, outcomes)) = run(both, circuit.angles, target=target, seed=seed)

    expected = reference(circuit.exact, circuit.angles)
    assert_close(results, expected)
    assert counts.sum() == SHOTS
    assert_distributed(counts, expected[0])
    assert_distributed(outcomes, [1 - expected[3], expected[3]])
    assert abs(energy - expected[1]) < 4 * sum(abs(weight) for weight, _ in circuit.terms) / np.sqrt(SHOTS)


def test_a_qnode_needs_no_qjit_and_keeps_float32():
    circuit = RandomCircuit(20, wires=3, length=8)

    def function(angles):
        first, second, third = circuit.apply(angles)
        qml.cond(first + second == 2, qml.X)(0)  # PennyLane adds outcomes as integers, and Catalyst as booleans
        return qml.probs([2, 0]), qml.probs(op=[first, third]), qml.var(first + 2 * second)

    expected = reference(function, circuit.angles)
    with enable_x64(False):
        results = run(qnode(function, 3), circuit.angles.astype(np.float32))
    assert_close(results, expected)
    assert {result.dtype for result in results} == {np.dtype(np.float32)}


UNITARY = unitary_group.rvs(4, random_state=1)
WEIGHTS = np.random.default_rng(0).normal(size=(2, 3, 3))
TEMPLATES = {
    "layers": lambda x: (qml.AngleEmbedding(x, range(3)), qml.StronglyEntanglingLayers(WEIGHTS * x[0], range(3))),
    "fourier": lambda x: (qml.QFT([1, 2, 3]), qml.GroverOperator(range(3)), qml.adjoint(qml.QFT)([0, 2])),
    "controls": lambda x: (qml.MultiControlledX(range(4), [1, 0, 1]), qml.ctrl(qml.GlobalPhase(x[0]), [1, 2])),
    "unitary": lambda x: (qml.QubitUnitary(UNITARY, [2, 0]), qml.ControlledQubitUnitary(UNITARY, [3, 1, 0])),
    "evolution": lambda x: qml.TrotterProduct(qml.X(0) @ qml.Y(1) + 0.5 * qml.Z(1), x[1], n=2, order=2),
    "powers": lambda x: (qml.pow(qml.RX(x[0], 0), 3), qml.PauliRot(x[1], "XIY", [0, 1, 3]), qml.Barrier([0, 1])),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates(name):
    def function(x):
        for wire in range(4):
            qml.Rot(0.3, 0.5 + wire, 0.2 * wire, wire)
        TEMPLATES[name](x)
        return qml.probs(range(4)), qml.probs(op=qml.X(0) @ qml.Y(1) @ qml.X(2))

    x = np.array([0.4, -1.3, 2.2])
    assert_close(run(qml.qjit(qnode(function, 4)), x), reference(function, x))


def test_states_are_prepared_from_run_time_values():
    def function(bits, amplitudes):
        qml.BasisState(bits, [0, 1])
        qml.StatePrep(amplitudes, [2, 3])
        return qml.probs(range(4)), qml.expval(qml.X(2) @ qml.X(3))

    arguments = np.array([0, 1]), np.array([0.1, -0.7, 0.5, 0.5])
    assert_close(run(qml.qjit(qnode(function, 4)), *arguments), reference(function, *arguments))


def test_adjoint_and_ctrl_reach_into_loops_and_branches():
    def body(x, count):
        @qml.for_loop(count)
        def layer(i, angle):
            qml.RX(angle, i % 3)
            qml.cond(i % 2 == 0, qml.T, qml.H)((i + 1) % 3)
            qml.CNOT([i % 3, (i + 1) % 3])
            return angle * 0.7 + 0.1

        @qml.while_loop(lambda angle: angle < 3)
        def grow(angle):
            qml.adjoint(lambda: (qml.RY(angle, 0), qml.S(0)))()
            return angle * 2 + 0.3

        grow(layer(x))
        qml.for_loop(6, 0, -1)(lambda i: qml.CRZ(x * i, [i % 2, 2]) and None)()
        qml.GlobalPhase(x)

    def function(x, count):
        qml.H(3)
        qml.H(1)
        qml.ctrl(qml.adjoint(body), 3, control_values=0)(x, count)
        return qml.probs(op=qml.X(3) @ qml.Y(0) @ qml.Z(1) @ qml.X(2))

    program = barejax.compile(qml.qjit(qnode(function, 4)), 0.9, 5, target="host")
    for count in (0, 5):
        assert_close(program(0.9, count), reference(function, 0.9, count))


def test_loops_stay_loops():
    def flash(count):
        def function(x):
            qml.for_loop(count)(lambda i: qml.CRX(x * i, [i % 2, 1 - i % 2]) and None)()
            return qml.expval(qml.Z(0))

        return barejax.compile(qml.qjit(qnode(function, 2, 10)), np.float32(1), target="cortex-m4f").report.flash_bytes

    assert flash(10_000) < flash(10) + 64


@pytest.mark.parametrize("shots", [None, 2000])
def test_repeat_until_success(shots):
    """Each failure turns qubit 1 a little further, so its Z is the mean of cos(failures * turn)."""
    success, turn = 0.2, 0.5

    def function(x):
        done = False
        while not done:
            qml.RY(x, 0)
            done = qml.measure(0, reset=True)
            if not done:
                qml.RX(turn, 1)
        return qml.expval(qml.Z(1))

    expected = (success / (1 - (1 - success) * np.exp(1j * turn))).real
    result = run(qml.qjit(qnode(function, 2, shots), autograph=True), 2 * np.arcsin(np.sqrt(success)))
    assert abs(result - expected) < (4 / np.sqrt(shots) if shots else 1e-5)


@pytest.mark.parametrize("shots", [None, 50])
def test_wires_may_be_computed_even_from_outcomes(shots):
    def function(wire):
        qml.X(wire)
        other = (wire + qml.measure(wire)) % 3
        qml.H(other)
        return qml.expval(qml.X(other) @ qml.Z(wire)), qml.probs([wire]), qml.expval(qml.Z(wire) + qml.Z(wire + 0))

    assert_close(run(qml.qjit(qnode(function, 3, shots)), 2), (-1.0, np.array([0.0, 1.0]), -2.0))


@pytest.mark.parametrize("shots", [None, 4000])
def test_observables(shots):
    matrix = UNITARY + UNITARY.conj().T

    def function(x):
        early = qml.Hamiltonian([x, 0.3, -1.0], [qml.X("a") @ qml.X("b"), qml.Y("b"), qml.I("a")])  # is not a gate
        qml.Rot(x, 1.0, 0.3, "a")
        qml.CRY(2.0, ["a", "b"])
        qml.cond(qml.measure("c"), qml.X)("a")
        hermitian, projector = qml.Hermitian(matrix, ["b", "a"]), qml.Projector([0, 0], ["a", "b"])
        observables = early, hermitian, projector, qml.H("a"), 2 * qml.Hermitian(matrix, ["a", "b"]) + qml.Z("c")
        return [statistic(each) for each in observables for statistic in (qml.expval, qml.var)]

    results = run(qml.qjit(qnode(function, ["a", "b", "c"], shots)), 0.8)
    assert_close(results, reference(function, 0.8), 0.25 if shots else 1e-5)
    assert_close(results[:8:2], reference(function, 0.8)[:8:2], 0.08 if shots else 1e-5)


def test_samples_and_classical_results_come_from_the_same_shots():
    def function():
        qml.H(0)
        qml.CNOT([0, 1])
        outcome = qml.measure(0)
        return {
            "outcome": outcome,
            "sampled outcome": qml.sample(outcome),
            "bits": qml.sample(),
            "signs": qml.sample(qml.Z(1)),
            "counts": qml.counts(qml.Z(1)),
            "other basis": qml.sample(qml.X(1)),
        }

    results = run(lazy_qjit(qnode(function, 2, 200)))
    outcome = results["outcome"]
    assert outcome.dtype == bool and 70 < outcome.sum() < 130
    assert_close(results["sampled outcome"], outcome)
    assert_close(results["bits"], np.stack([outcome, outcome], 1))
    assert_close(results["signs"], 1 - 2 * outcome)
    assert_close(results["counts"], (np.array([-1, 1]), np.array([outcome.sum(), 200 - outcome.sum()])))
    assert set(results["other basis"]) == {-1, 1}


def test_without_shots_a_returned_outcome_follows_one_branch():
    def function():
        qml.H(0)
        qml.CNOT([0, 1])
        return qml.measure(0), qml.expval(qml.Z(1))

    outcomes, signs = run(qml.qjit(lambda *_: jax.lax.map(lambda _: qnode(function, 2)(), jnp.arange(40))))
    assert 5 < outcomes.sum() < 35
    assert_close(signs, 1 - 2 * outcomes)


@pytest.mark.parametrize(("shots", "mode"), [(None, None), (3000, "hw-like"), (1000, "fill-shots")])
def test_postselection(shots, mode):
    def function(x):
        qml.RY(x, 0)
        qml.CRX(1.0, [0, 1])
        qml.measure(0, postselect=1)
        return qml.expval(qml.Y(1) + qml.Z(1)), *([qml.sample(wires=[0])] if shots else [])

    energy, *samples = run(qml.qjit(qnode(function, 2, shots, postselect_mode=mode)), 1.2)
    assert abs(energy - (np.cos(1) - np.sin(1))) < (0.13 if shots else 1e-5)
    for rows in samples:
        assert set(rows.ravel()) == ({1} if mode == "fill-shots" else {1, -(2**31)})


def test_only_samples_need_memory_for_each_shot():
    def function():
        qml.H(0)
        qml.cond(qml.measure(0), qml.X)(1)
        return qml.counts(), qml.probs(), qml.expval(qml.X(0) + qml.Z(1)), qml.var(qml.Z(1))

    few, many = (barejax.compile(qnode(function, 2, shots), target="cortex-m4f").report for shots in (10, 10**6))
    assert few.workspace_bytes == many.workspace_bytes < 256


def test_vmap_shot_vectors_and_run_time_shots():
    def function(x):
        qml.RX(x, 0)
        return qml.counts(wires=[0])

    def program(angles, shots):
        return jax.vmap(qnode(function, 1, (10, 20)))(angles), qnode(function, 1, shots)(angles[1])[1]

    ((_, first), (_, second)), last = run(qml.qjit(program), np.array([0, np.pi]), 7)
    assert_close((first, second, last), (10 * np.eye(2), 20 * np.eye(2), np.array([0, 7])))


def test_transforms_apply_to_a_plain_circuit():
    def function(x):
        qml.RX(x, 0)
        qml.H(1)
        return qml.expval(qml.Z(0)), qml.probs([1])

    transformed = qml.noise.insert(qml.transforms.cancel_inverses(qnode(function, 2)), qml.RY, 0.3)
    assert_close(run(qml.qjit(transformed), 0.4), transformed(0.4))


def test_compiling_leaves_pennylane_and_jax_as_they_were(catalyst):
    jitted = jax.jit(qnode(lambda x: qml.RX(x, 0) and qml.expval(qml.Z(0)), 1))
    before = jitted(0.5), qml.QNode.__call__, catalyst.measure.__code__, qml.decomposition.enabled_graph()
    recorder = Recorder()
    assert_close(run(jitted, 0.5, qpu=recorder), np.cos(0.5))
    assert recorder.gates == ["RX"]  # and not PennyLane's simulation, which JAX had cached
    assert before == (jitted(0.5), qml.QNode.__call__, catalyst.measure.__code__, qml.decomposition.enabled_graph())


@pytest.mark.parametrize("kind", EXTRA_RULES)
def test_extra_rules_keep_the_global_phase(kind):
    operator = kind(*[0.7] * kind.num_params, wires=range(kind.num_wires))
    (rule,) = EXTRA_RULES[kind]
    matrix = qml.matrix(lambda: rule(*operator.data, wires=operator.wires), wire_order=operator.wires)()
    assert_close(matrix, operator.matrix(), 1e-12)


def test_a_constant_loop_unrolls_where_wires_cannot_be_computed():
    def function(x):
        qml.for_loop(8)(lambda i: qml.RX(x * i, i % 3) and None)()
        return qml.probs()

    assert_close(run(qml.qjit(qnode(function, None)), 0.3), reference(function, 0.3))
