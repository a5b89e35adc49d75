"""Split a QNode's measurements into what the QPU must give, and the arithmetic that follows."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from pennylane.measurements import (
    CountsMP,
    DensityMatrixMP,
    ExpectationMP,
    MeasurementProcess,
    ProbabilityMP,
    SampleMP,
    StateMP,
    VarianceMP,
)
from pennylane.operation import Operator
from pennylane.pauli import PauliWord

from barejax.catalyst.qnodes.decomposition import decompose, plain_pennylane
from barejax.catalyst.qnodes.observables import pauli_terms
from barejax.catalyst.qnodes.recorder import Recorder
from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import is_traced
from barejax.quantum.qnodes.gates import NATIVE_GATES
from barejax.quantum.qnodes.plan import Readout, Rotation, Setting, Word
from barejax.transforms.arrays import Tensor

_MOST_HISTOGRAM_BITS = 24
_NAMES = {ExpectationMP: "expval", VarianceMP: "var", ProbabilityMP: "probs", CountsMP: "counts", SampleMP: "sample"}
_NAMES |= {StateMP: "state", DensityMatrixMP: "density_matrix"}
_SINGLE = np.dtype(np.float32)

# By slot: a Pauli's letter, or the gates that diagonalise a whole observable.
Basis = dict[int, str | tuple[Rotation, ...]]


@dataclass(frozen=True)
class Results:
    means: Array  # of the words, and then a 1 for the identity
    readouts: Sequence[Array]
    extras: Sequence[Tensor]


Finish = Callable[[Results], Tensor | tuple[Array, Array]]


def default_type(kind: type) -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(kind))


@dataclass
class Requests:
    recorder: Recorder
    shots: Any  # None, a number or a traced number
    is_mixed: bool  # the device's state is a density matrix
    labels: dict[Hashable, int] = field(default_factory=dict)  # the slot of each wire
    qubits: list[Array | np.int32] = field(default_factory=list)
    words: dict[Word, int] = field(default_factory=dict)
    readouts: list[Readout] = field(default_factory=list)
    bases: list[Basis] = field(default_factory=list)  # of each readout
    values: list[Array] = field(default_factory=list)  # that readouts see in each shot
    extras: list[Array] = field(default_factory=list)  # that must be the same in all shots
    reads_state: bool = False

    def add(self, measurement: MeasurementProcess) -> Finish:
        name = _NAMES.get(type(measurement))
        if name is None:
            what = type(measurement).__name__.removesuffix("MP")
            raise CompileError(f"the measurement {what} is not supported; use {', '.join(_NAMES.values())}")
        if self.shots is None and name in ("counts", "sample"):
            raise CompileError(f"qml.{name} needs shots; give the QNode some with qml.set_shots")
        if name in ("state", "density_matrix"):
            return self._of_amplitudes(name, list(measurement.wires))
        if measurement.mv is not None:
            return self._of_outcomes(name, measurement.mv)
        self.reads_state = True
        with plain_pennylane():
            observable = None if measurement.obs is None else self.recorder.register.comparable(measurement.obs)
            if observable is None and name in ("expval", "var") or getattr(measurement, "_eigvals", None) is not None:
                raise CompileError(f"qml.{name} of eigenvalues alone is not supported; give it an observable")
            if observable is not None and name in ("expval", "var") and not self._needs_own_basis(observable):
                return self._of_words(name, observable)
            wires = measurement.wires if observable is None else observable.wires
            return self._of_bits(name, observable, list(wires) or self.recorder.register.labels)

    def shot_count(self) -> int:
        if is_traced(self.shots):
            raise CompileError("a result with one row for each shot needs a number of shots that is a constant")
        return self.shots

    def read(self, readout: Readout, basis: Basis | None = None) -> int:
        self.readouts.append(readout)
        self.bases.append(basis or {})
        return len(self.readouts) - 1

    def settings(self) -> tuple[Setting, ...]:
        """Greedily, let results share shots if they agree on the basis of each qubit."""
        if self.shots is None:
            return ()
        may_alias = any(map(is_traced, self.qubits))
        wanted: list[tuple[Basis, int, int]] = [(basis, 1, index) for index, basis in enumerate(self.bases)]
        wanted += [(dict(word), 0, index) for word, index in sorted(self.words.items(), key=lambda item: -len(item[0]))]
        groups: list[tuple[Basis, tuple[list[int], list[int]]]] = [({}, ([], []))]
        for basis, side, index in wanted:
            group = next((group for group in groups if _agree(group[0], basis, may_alias)), None)
            if group is None:
                groups.append(group := ({}, ([], [])))
            group[0].update(basis)
            group[1][side].append(index)
        return tuple(
            Setting(self._rotations(basis), tuple(sorted(basis)), tuple(sorted(words)), tuple(readouts))
            for basis, (words, readouts) in groups
        )

    def _slot(self, label: Hashable) -> int:
        if label not in self.labels:
            self.qubits.append(self.recorder.register.qubit(label))
            self.labels[label] = len(self.labels)
        return self.labels[label]

    def _native(self, operators: Sequence[Operator]) -> tuple[Rotation, ...]:
        return tuple(
            Rotation(NATIVE_GATES[gate.name], tuple(map(self._slot, gate.wires)), float(np.real((*gate.data, 0)[0])))
            for operator in operators
            for gate in decompose(operator, self.recorder.gates)
            if gate.name != "GlobalPhase"
        )

    def _rotations(self, basis: Basis) -> tuple[Rotation, ...]:
        labels = list(self.labels)
        with plain_pennylane():
            changes = {"X": lambda wire: [qml.H(wire)], "Y": lambda wire: [qml.adjoint(qml.S(wire)), qml.H(wire)]}
            gates = [gate for slot, key in basis.items() if key in changes for gate in changes[key](labels[slot])]  # type: ignore[index]
        whole = dict.fromkeys(key for key in basis.values() if isinstance(key, tuple))
        return (*self._native(gates), *(rotation for key in whole for rotation in key))

    def _needs_own_basis(self, observable: Operator) -> bool:
        """With shots, a matrix is measured in its eigenbasis: that takes one setting, and has the least variance."""
        is_sum = isinstance(observable, qml.ops.Sum) or len(observable.wires) > 4
        if self.shots is None or is_sum or any(map(is_traced, observable.data)):
            return False
        is_matrix = observable.pauli_rep is None or observable.name == "Hadamard"
        return is_matrix and observable.has_diagonalizing_gates

    def _word(self, word: PauliWord) -> int:
        key = tuple(sorted((self._slot(label), pauli) for label, pauli in word.items()))
        return self.words.setdefault(key, len(self.words)) if key else -1

    def _of_words(self, name: str, observable: Operator) -> Finish:
        for label in observable.wires:
            self.recorder.register.qubit(label)
        terms = pauli_terms(observable)
        words = np.array([self._word(word) for word, _ in terms], np.int32)
        parts = [weight for _, weight in terms]
        if any(np.ndim(part) for part in parts):
            raise CompileError("an observable has a batch of coefficients; use `vmap` around the QNode instead")
        weights = jnp.real(jnp.stack(parts)) if any(map(is_traced, parts)) else np.real(np.array(parts))
        extra = len(self.extras)
        self.extras += [weights] if is_traced(weights) else []

        # In the square, terms that anticommute cancel.
        pairs = [
            (i, j, self._word(word), float(np.real(phase)) * (1 if i == j else 2))
            for i, (left, _) in enumerate(terms if name == "var" else ())
            for j, (right, _) in enumerate(terms[: i + 1])
            for word, phase in (left @ right).items()
            if np.real(phase)
        ]

        def finish(results: Results) -> Array:
            real = default_type(float)
            factors = (results.extras[extra] if is_traced(weights) else weights).astype(real)
            mean = jnp.sum(factors * results.means[words], dtype=real)
            if not pairs:
                return mean
            lefts, rights, products, signs = map(np.array, zip(*pairs))
            factors = factors[lefts] * factors[rights] * signs.astype(real)
            return jnp.sum(factors * results.means[products], dtype=real) - mean**2

        return finish

    def _of_bits(self, name: str, observable: Operator | None, labels: list[Hashable]) -> Finish:
        slots = tuple(map(self._slot, labels))
        if len(slots) > _MOST_HISTOGRAM_BITS and (name != "sample" or observable is not None):
            raise CompileError(f"qml.{name} of {len(slots)} wires has 2^{len(slots)} outcomes; name fewer wires")
        basis: Basis = dict.fromkeys(slots, "Z")
        eigenvalues = None
        undo: tuple[Rotation, ...] = ()
        if observable is not None:
            if any(map(is_traced, observable.data)) or not observable.has_diagonalizing_gates or not observable.wires:
                raise CompileError(f"qml.{name} of {observable.name} needs a constant observable with an eigenbasis")
            eigenvalues, gates = np.real(np.asarray(observable.eigvals())), observable.diagonalizing_gates()
            if self.shots is None:
                undo = self._native([qml.adjoint(gate) for gate in reversed(gates)])
            basis = dict.fromkeys(slots, self._native(gates))
            if self.shots is not None and _is_plain_word(observable):
                basis = {self._slot(label): pauli for label, pauli in next(iter(observable.pauli_rep)).items()}
        if name == "sample":
            row = (len(slots),) if observable is None else ()
            dtype = default_type(int if observable is None else float)
            index = self.read(Readout("samples", (self.shot_count(), *row), dtype, slots, None, eigenvalues), basis)
            return lambda results: results.readouts[index]

        kind, dtype = ("counts", default_type(int)) if name == "counts" else ("frequencies", _SINGLE)
        rotations = self._rotations(basis) if self.shots is None else ()
        readout = Readout(kind, (2 ** len(slots),), dtype, slots, rotations=rotations, undo=undo)  # type: ignore[arg-type]
        index = self.read(readout, basis)
        return lambda results: _from_histogram(name, results.readouts[index], eigenvalues)

    def _of_amplitudes(self, name: str, labels: list[Hashable]) -> Finish:
        if self.shots is not None:
            raise CompileError(f"qml.{name} is exact, so its QNode cannot have shots")
        if any(map(is_traced, labels)):
            raise CompileError(f"the wires of qml.{name} must be known at compile time")
        self.reads_state, register = True, self.recorder.register
        if name == "state" and not self.is_mixed:
            if register.spares:
                raise CompileError("allocated wires are traced out, so return qml.density_matrix in place of qml.state")
            readout = Readout("state", (2**register.count, 2), _SINGLE)
        else:
            slots = tuple(map(self._slot, labels or register.labels))
            readout = Readout("density", (2 ** len(slots), 2 ** len(slots), 2), _SINGLE, slots)
        if max(math.prod(readout.shape[:-1]), 2**register.count) > 2**_MOST_HISTOGRAM_BITS:
            raise CompileError(f"qml.{name} needs more than 2^{_MOST_HISTOGRAM_BITS} amplitudes; use fewer wires")
        index = self.read(readout)
        return lambda results: jax.lax.complex(*jnp.moveaxis(results.readouts[index], -1, 0)).astype(
            default_type(complex)
        )

    def _value(self, value: Array) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _of_outcomes(self, name: str, outcomes: Any) -> Finish:
        """A statistic of mid-circuit measurements."""
        is_list = isinstance(outcomes, list)
        value = jnp.stack(list(map(self.recorder.value_of, outcomes))) if is_list else self.recorder.value_of(outcomes)
        if name == "sample":
            dtype = default_type(float if value.dtype.kind == "f" else int)
            index = self.read(Readout("samples", (self.shot_count(), *value.shape), dtype, value=self._value(value)))
            return lambda results: results.readouts[index]
        if name in ("expval", "var"):
            powers = jnp.stack([value.astype(_SINGLE) ** power for power in ((1,) if name == "expval" else (1, 2))])
            index = self.read(Readout("mean", powers.shape, _SINGLE, value=self._value(powers)))
            return lambda results: (m := results.readouts[index])[-1] - (m[0] ** 2 if name == "var" else 0)

        given = outcomes if is_list else [outcomes]
        are_bits = value.dtype == bool or all(not getattr(each, "has_processing", True) for each in given)
        if not are_bits or value.ndim > 1 or value.size > _MOST_HISTOGRAM_BITS:
            raise CompileError(f"qml.{name} takes measurement outcomes or a short list of them, not a computed number")
        number = (value.reshape(-1).astype(np.int32) << np.arange(value.size, dtype=np.int32)[::-1]).sum(dtype=np.int32)
        kind, dtype = ("counts", default_type(int)) if name == "counts" else ("frequencies", _SINGLE)
        index = self.read(Readout(kind, (2**value.size,), dtype, value=self._value(number)))  # type: ignore[arg-type]
        return lambda results: _from_histogram(name, results.readouts[index], None)


def _is_plain_word(observable: Operator) -> bool:
    """Whether it is a product of X, Y and Z on different wires, whose eigenvalues are in the order of the bits."""
    factors = observable.operands if isinstance(observable, qml.ops.Prod) else [observable]
    return len(factors) == len(observable.wires) and all(
        each.name in ("PauliX", "PauliY", "PauliZ") for each in factors
    )


def _agree(group: Basis, basis: Basis, may_alias: bool) -> bool:
    if may_alias:  # two slots could be one qubit
        return not group or not basis or group == basis
    return all(group.get(slot, key) == key for slot, key in basis.items())


def _from_histogram(name: str, histogram: Array, eigenvalues: np.ndarray | None) -> Array | tuple[Array, Array]:
    if name == "probs":
        return histogram
    if eigenvalues is None:
        return jnp.arange(len(histogram), dtype=histogram.dtype), histogram
    if name == "counts":
        keys, bins = np.unique(eigenvalues.round(10), return_inverse=True)
        return jnp.asarray(keys, default_type(float)), jnp.zeros(len(keys), histogram.dtype).at[bins].add(histogram)
    values = eigenvalues.astype(histogram.dtype)
    mean = jnp.sum(histogram * values)
    return mean if name == "expval" else jnp.sum(histogram * (values - mean) ** 2)
