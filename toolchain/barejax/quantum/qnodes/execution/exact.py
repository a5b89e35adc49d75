"""Results without shots, from a simulator's state.

A circuit that measures is run once for each sequence of outcomes, depth first, and the results are weighed by the
sequence's probability. Only the sequence itself is stored, never a second state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.errors import Status
from barejax.quantum.qnodes import calls
from barejax.quantum.qnodes.circuit import is_quantum, is_traced
from barejax.quantum.qnodes.execution.emitter import (
    Emitter,
    Shift,
    check_probability,
    measurements,
    postselects,
    rotate,
    slot_qubits,
)
from barejax.quantum.qnodes.execution.indexing import lookup, loop, set_row
from barejax.quantum.qnodes.execution.shots import MOST_REJECTIONS, add_precisely
from barejax.quantum.qnodes.plan import Plan, Readout
from barejax.transforms.arrays import Flag, Integer, Real, Tensor
from barejax.transforms.jaxprs import equations

# A branch that is less likely than this is left to chance. That is what ends the tree of a repeat-until-success loop.
_NEGLIGIBLE = np.float32(1e-9)
_IMPOSSIBLE = np.float32(1e-13)  # the simulator's rounding errors are far below this
_MOST_FORKS = 4096  # in one sequence, where loops hide the number of measurements

_Attempt = tuple[list[Tensor], Array | np.bool_, Integer]  # the outputs, whether they are kept, the tries so far
_Search = tuple[Flag, Array, list[Array]]  # whether a sequence is left, its path, and the totals


class _Progress(NamedTuple):
    forks: Integer  # passed so far
    last_zero: Integer  # the last of them whose other branch is still to come, or -1
    weight: Real  # of the branches taken
    kept: Real  # the probability that postselection kept the shot


class _BranchFollower(Emitter):
    """Takes the branch at the n-th fork that bit n of `path` names."""

    state: _Progress

    def __init__(self, plan: Plan, shift: Shift | None, path: Array) -> None:
        super().__init__(plan, shift)
        self.path = path

    def measure(self, qubit: Integer, postselect: int | None) -> Array | np.bool_:
        self.check(qubit)
        chances = calls.probabilities(jnp.reshape(jnp.asarray(qubit, np.int32), 1))
        if postselect is not None:
            possible = chances[postselect] > _IMPOSSIBLE
            calls.collapse(qubit, jnp.where(possible, postselect, 1 - postselect))
            self.state = self.state._replace(kept=self.state.kept * jnp.where(possible, chances[postselect], 0))
            return np.bool_(postselect)

        def sample() -> Array:
            calls.measure(qubit)
            return calls.read(qubit) != 0

        return self._fork(chances[0], chances[1], lambda bit: calls.collapse(qubit, bit), sample)

    def chance(self, probability: Tensor) -> Array | np.bool_:
        check_probability(probability)
        return self._fork(1 - probability, probability, lambda _: None, lambda: Emitter.chance(self, probability))

    def _fork(
        self, zero: Tensor, one: Tensor, take: Callable[[Tensor], None], sample: Callable[[], Array | np.bool_]
    ) -> Array:
        """`zero` and `one` are the outcomes' probabilities."""
        state = self.state

        def fork() -> tuple[Array, _Progress]:
            calls.require(state.forks < 32 * len(self.path), Status.QPU_OVERFLOW)
            bit = lookup(self.path, state.forks >> 5) >> (state.forks & 31) & 1
            take(bit)
            last_zero = jnp.where(bit == 0, state.forks, state.last_zero)
            return bit != 0, _Progress(
                state.forks + 1, last_zero, state.weight * jnp.where(bit == 0, zero, one), state.kept
            )

        matters = jnp.minimum(zero, one) * state.weight > _NEGLIGIBLE
        outcome, self.state = lax.cond(matters, fork, lambda: (sample(), state))
        return outcome


def run_once(plan: Plan, arguments: Sequence[Tensor], shift: Shift | None = None) -> list[Tensor]:
    """Follow the outcomes as they come."""

    def attempt(valid: np.bool_ | None) -> tuple[list[Tensor], Array | np.bool_]:
        calls.begin(plan.qubits)
        return Emitter(plan, shift).walk(plan.body, arguments, valid)

    def retry(carry: _Attempt) -> _Attempt:
        calls.require(carry[2] < MOST_REJECTIONS, Status.QPU_TIMEOUT)
        return *attempt(np.True_), carry[2] + 1

    if postselects(plan):
        blanks: list[Tensor] = [jnp.zeros(atom.aval.shape, atom.aval.dtype) for atom in plan.circuit.outvars]  # type: ignore[attr-defined]
        start: _Attempt = blanks, np.False_, np.int32(0)
        outputs = lax.while_loop(lambda carry: ~carry[1], retry, start)[0]
    else:
        outputs = attempt(None)[0]
    return _inspect(plan, outputs)


def run_branches(plan: Plan, arguments: Sequence[Tensor], shift: Shift | None = None) -> list[Tensor]:
    has_loops = any(is_quantum(each) and each.primitive.name in ("scan", "while") for each in equations(plan.circuit))
    words = -(-(_MOST_FORKS if has_loops else len(measurements(plan))) // 32)

    def run_branch(carry: _Search) -> _Search:
        _, path, totals = carry
        calls.begin(plan.qubits)
        start = _Progress(np.int32(0), np.int32(-1), np.float32(1), np.float32(1))
        outputs, end = _BranchFollower(plan, shift, path).walk(plan.body, arguments, start)
        results = _inspect(plan, outputs)
        totals = [add_precisely(total, result * (end.weight * end.kept)) for total, result in zip(totals, results)]

        # The next sequence has the same bits below the last 0, a 1 in its place, and 0s above.
        word, bit = end.last_zero >> 5, jnp.left_shift(np.int32(1), end.last_zero & 31)
        position = lax.iota(np.int32, words)
        path = jnp.where(position < word, path, jnp.where(position == word, path & (bit - 1) | bit, 0))
        return end.last_zero >= 0, path, totals

    shapes = [(), (len(plan.words),), *(readout.shape for readout in plan.readouts)]
    start: _Search = (np.True_, jnp.zeros(words, np.int32), [jnp.zeros((2, *shape), np.float32) for shape in shapes])
    return [total[0] for total in lax.while_loop(lambda carry: carry[0], run_branch, start)[2]]


def _inspect(plan: Plan, outputs: Sequence[Tensor]) -> list[Tensor]:
    """The results for the state that the simulator is in. This ends the shot."""
    qubits, values = slot_qubits(plan, outputs), outputs[plan.computed_wires :]
    results: list[Tensor] = [np.float32(1), _expectations(plan, qubits)]
    reads_amplitudes = any(readout.kind in ("state", "density") for readout in plan.readouts)
    amplitudes: Any = calls.amplitudes(plan.qubits) if reads_amplitudes else None
    for readout in plan.readouts:
        if readout.kind in ("state", "density"):
            results.append(amplitudes if readout.kind == "state" else _density(plan, readout, amplitudes))
        elif readout.value is None:
            rotate(readout.rotations, qubits)
            results.append(calls.probabilities(qubits[np.array(readout.slots)]))
            rotate(readout.undo, qubits)
        elif readout.kind == "frequencies":
            results.append(jax.nn.one_hot(values[readout.value], readout.shape[0], dtype=np.float32))
        else:
            results.append(jnp.asarray(values[readout.value], readout.dtype))
    calls.end()
    return results


def _density(plan: Plan, readout: Readout, amplitudes: Array) -> Array:
    kept: list[Any] = [plan.wires[slot] for slot in readout.slots]
    state = lax.complex(amplitudes[:, 0], amplitudes[:, 1]).reshape((2,) * plan.qubits)
    rows = jnp.moveaxis(state, kept, range(len(kept))).reshape(readout.shape[0], -1)
    matrix = rows @ rows.conj().T
    return jnp.stack([matrix.real, matrix.imag], -1)


def _expectations(plan: Plan, qubits: Array | np.ndarray) -> Array:
    def masks(letters: str) -> Array | Sequence[Integer]:
        rows = [
            sum((1 << qubits[slot] for slot, pauli in word if pauli in letters), np.int32(0)) for word in plan.words
        ]
        return jnp.stack(rows) if is_traced(qubits) else rows

    def ask(index: Integer, means: Array) -> Array:
        mean = calls.expectation(lookup(x_masks, index), lookup(z_masks, index))
        return set_row(means, index, mean)

    means = jnp.zeros(len(plan.words), np.float32)
    if not plan.words:
        return means
    x_masks, z_masks = masks("XY"), masks("YZ")
    return loop(0, len(plan.words), ask, means)
