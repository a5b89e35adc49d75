"""Circuits and checks that the quantum tests share."""

import jax
import numpy as np
import pennylane as qml
from scipy import stats

import barejax

GATES = (
    *(qml.X, qml.Y, qml.Z, qml.H, qml.S, qml.T, qml.SX, qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.Rot, qml.U3),
    *(qml.CNOT, qml.CY, qml.CZ, qml.CH, qml.SWAP, qml.ISWAP, qml.CRX, qml.CRY, qml.CRot, qml.ControlledPhaseShift),
    *(qml.IsingXX, qml.IsingXY, qml.IsingZZ, qml.SingleExcitation, qml.Toffoli, qml.CSWAP, qml.DoubleExcitation),
)


def qnode(function, wires, shots=None, **options):
    return qml.set_shots(qml.QNode(function, qml.device("default.qubit", wires=wires), **options), shots)


def lazy_qjit(function, **options):
    """Catalyst compiles a function with no parameters at once, which is slow and not what is tested."""
    return qml.qjit(lambda *arguments: function(*arguments), **options)


def run(function, *arguments, target="host", **options):
    return barejax.compile(function, *arguments, target=target, **{"seed": 1, **options})(*arguments)


def reference(function, *arguments):
    """default.qubit, with the spare wires that it needs to defer measurements."""
    return qml.QNode(function, qml.device("default.qubit"))(*arguments)


def assert_close(results, expected, tolerance=1e-4):
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert np.shape(result) == np.shape(wanted)
        np.testing.assert_allclose(result, wanted, atol=tolerance, rtol=0)


def assert_distributed(counts, probabilities):
    """A chi-squared test, with the rare outcomes in one bin. Sound counts fail it once in 10,000 seeds."""
    counts = np.asarray(counts, float)
    expected = np.asarray(probabilities) / np.sum(probabilities) * counts.sum()
    assert not counts[expected < 1e-6].any()
    bins = np.where(expected >= 10, np.arange(len(counts)), np.argmin(np.where(expected >= 10, expected, np.inf)))
    counts, expected = (np.bincount(bins, values)[np.unique(bins)] for values in (counts, expected))
    assert len(counts) == 1 or stats.chisquare(counts, expected).pvalue > 1e-4


class RandomCircuit:
    """Gates, measurements with and without reset, and gates that depend on outcomes."""

    def __init__(self, seed, wires=None, length=16):
        random = np.random.default_rng(seed)
        self.wires = wires or int(random.integers(2, 7))
        self.angles = random.uniform(-2 * np.pi, 2 * np.pi, 6)
        gates = [gate for gate in GATES if gate.num_wires <= self.wires]
        measure_at = sorted(random.choice(length - 1, 3, replace=False))
        self.steps = [
            {
                "gate": (gate := gates[random.integers(len(gates))]),
                "wires": random.permutation(self.wires)[: gate.num_wires].tolist(),
                "angles": random.integers(6, size=gate.num_params).tolist(),
                "inverted": random.random() < 0.25,
                "condition": int(random.integers(3)) if position > measure_at[0] and random.random() < 0.4 else None,
                "then_measure": position in measure_at,
                "reset": bool(random.integers(2)),
            }
            for position in range(length)
        ]
        words = [{wire: "IXYZ"[random.integers(4)] for wire in range(self.wires)} for _ in range(4)]
        self.terms = [(random.normal(), qml.pauli.PauliWord(word | {0: "XYZ"[i % 3]})) for i, word in enumerate(words)]

    def apply(self, angles, measure=qml.measure):
        outcomes = []
        for wire in range(self.wires):
            qml.RY(angles[wire], wire)
        for step in self.steps:

            def act(step=step):
                gate = qml.adjoint(step["gate"]) if step["inverted"] else step["gate"]
                gate(*(angles[index] for index in step["angles"]), wires=step["wires"])

            (act if step["condition"] is None else qml.cond(outcomes[step["condition"] % len(outcomes)], act))()
            if step["then_measure"]:
                outcomes.append(measure(step["wires"][0], reset=step["reset"]))
        return outcomes

    def hamiltonian(self):
        return qml.dot([weight for weight, _ in self.terms], [word.operation() for _, word in self.terms])

    def exact(self, angles, measure=qml.measure):
        outcomes = self.apply(angles, measure)
        probabilities, energy = qml.probs(wires=range(self.wires)), qml.expval(self.hamiltonian())
        return probabilities, energy, qml.var(self.hamiltonian()), qml.expval(outcomes[-1])

    def sampled(self, angles):
        outcomes = self.apply(angles)
        return qml.counts(wires=range(self.wires)), qml.expval(self.hamiltonian()), qml.counts(outcomes[-1])
