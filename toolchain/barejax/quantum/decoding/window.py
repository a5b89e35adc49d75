"""A streaming decoder for small codes: one table look-up a round, over a sliding window of three rounds.

A layer is the set of checks that changed in one round. When a new layer arrives, the table gives the likeliest effect
of the errors that began in the oldest one: on the layer after it, and on the logical qubit. That layer is then dropped.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import CompileError
from barejax.quantum.decoding.rounds import split_rounds

if TYPE_CHECKING:
    from stim import Circuit

_WINDOW = 3
_MOST_CHECKS = 5  # the window's table has 2^(3 * checks) bytes
_MOST_MEASUREMENTS = 14  # in one round

Error = tuple[float, int, int]  # its probability, the window's bits that it flips, and its effect
Symptom = tuple[frozenset[tuple[int, int]], bool]  # each (layer, check) that flips, and whether the logical qubit does


@dataclass(frozen=True, eq=False)
class WindowDecoder:
    checks: int  # the stabilisers that the final readout can confirm
    ancillas: int
    data_qubits: int
    parities: np.ndarray  # by a round's bits, and then by the readout's: the checks, and above them the logical qubit
    actions: np.ndarray  # by window: the change to the next layer, the flip, and the flip if this is the last window

    @staticmethod
    def initial_state() -> np.uint32:
        return np.uint32(0)

    def example_inputs(self) -> tuple[np.uint32, np.uint32, np.bool_]:
        return self.initial_state(), np.uint32(0), np.False_

    def step(self, state: jax.Array, bits: jax.Array, final: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Take one round's measurements, or the data qubits' if `final`. Return the new state and a correction.

        The corrections of a shot, XORed together, are its logical outcome. The state is fresh again after the last.
        """
        width, layer = self.checks, (1 << self.checks) - 1

        def look_up(index: jax.Array) -> tuple[jax.Array, ...]:
            # The state is two layers, with the last round's checks above them, so this XOR leaves the new layer there.
            parities = _look_up(self.parities, index)
            checks = (parities & layer) << 2 * width
            window = (state ^ checks) & ((1 << _WINDOW * width) - 1)
            return parities, checks, window, _look_up(self.actions, window)

        def go_on() -> tuple[jax.Array, jax.Array]:
            _, checks, window, action = look_up(bits & ((1 << self.ancillas) - 1))
            return (window >> width ^ action & layer) | checks, action >> width & 1

        def close() -> tuple[jax.Array, jax.Array]:
            parities, *_, action = look_up((1 << self.ancillas) + (bits & ((1 << self.data_qubits) - 1)))
            return jnp.zeros_like(state), (action >> 1 ^ parities) >> width & 1

        return jax.lax.cond(final, close, go_on)

    @classmethod
    def from_circuit(cls, circuit: Circuit) -> WindowDecoder:
        """Build the tables from a noisy Stim memory experiment of 3 rounds or more. They serve any length."""
        rounds = split_rounds(circuit)
        count, ancillas, data_qubits = len(rounds) - 1, rounds[0].num_measurements, rounds[-1].num_measurements
        if count < _WINDOW or circuit.num_observables != 1:
            raise CompileError(f"a window decoder is built from at least {_WINDOW} rounds with one logical observable")
        detectors, observable = _measurement_masks(circuit)
        last, end = (count - 1) * ancillas, count * ancillas
        finals = [mask for mask in detectors if mask >> end]
        if not 0 < len(finals) <= _MOST_CHECKS or max(ancillas, data_qubits) > _MOST_MEASUREMENTS:
            raise CompileError(
                f"a window decoder takes 1 to {_MOST_CHECKS} checks and {_MOST_MEASUREMENTS} measurements a round; "
                f"this code has {len(finals)} and {max(ancillas, data_qubits)}"
            )

        # Find each check's detector in every layer: it compares the check's ancillas with the round before.
        own = [mask >> last & ((1 << ancillas) - 1) for mask in finals]
        places = {mask: (count, check) for check, mask in enumerate(finals)}
        for check, mask in enumerate(own):
            places |= {(mask << ancillas | mask) << t * ancillas >> ancillas: (t, check) for t in range(count)}
        if not set(places) <= set(detectors) or any(mask % (1 << last) for mask in finals) or observable % (1 << end):
            raise CompileError("a window decoder needs detectors that compare each round with the one before")
        errors = _errors(circuit, {index: places[mask] for index, mask in enumerate(detectors) if mask in places})

        data_masks = [*(mask >> end for mask in finals), observable >> end]
        parities = np.concatenate([_parities(own, ancillas), _parities(data_masks, data_qubits)])
        return cls(len(finals), ancillas, data_qubits, parities, _actions(errors, count, len(finals)))


def _look_up(table: np.ndarray, index: jax.Array) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(jnp.asarray(table), index, keepdims=False).astype(np.uint32)


def _parities(masks: list[int], bits: int) -> np.ndarray:
    values = np.arange(1 << bits)
    return np.sum([(np.bitwise_count(values & mask) & 1) << row for row, mask in enumerate(masks)], 0).astype(np.uint8)


def _measurement_masks(circuit: Circuit) -> tuple[list[int], int]:
    """Each detector, and the observable, as a set of bits in the record of measurements."""
    detectors, observable, measured = [], 0, 0
    for instruction in circuit.flattened():
        measured += instruction.num_measurements
        if instruction.name in ("DETECTOR", "OBSERVABLE_INCLUDE"):
            mask = 0
            for target in instruction.targets_copy():
                mask ^= 1 << measured + target.value
            if instruction.name == "DETECTOR":
                detectors.append(mask)
            else:
                observable ^= mask
    return detectors, observable


def _errors(circuit: Circuit, places: dict[int, tuple[int, int]]) -> dict[Symptom, float]:
    """The probability of each set of (layer, check) that one error flips, with or without the logical qubit."""
    errors: dict[Symptom, float] = {}
    for instruction in circuit.detector_error_model(approximate_disjoint_errors=True).flattened():
        targets = instruction.targets_copy() if instruction.type == "error" else []
        flipped = frozenset(places[t.val] for t in targets if t.is_relative_detector_id() and t.val in places)
        if flipped:
            if max(flipped)[0] - min(flipped)[0] > 1:
                raise CompileError("a window decoder cannot follow an error that is seen over more than two rounds")
            key = flipped, any(target.is_logical_observable_id() for target in targets)
            old, new = errors.get(key, 0.0), instruction.args_copy()[0]
            errors[key] = old + new - 2 * old * new
    if not errors:
        raise CompileError("a window decoder's tables come from the circuit's noise, and this circuit has none")
    return errors


def _actions(errors: dict[Symptom, float], rounds: int, width: int) -> np.ndarray:
    sliding: list[Error] = []
    closing: list[Error] = []
    typical, first = rounds // 2, rounds + 1 - _WINDOW
    for (flipped, flips_logical), probability in errors.items():
        start = min(flipped)[0]
        bits = sum(1 << (layer - start) * width + check for layer, check in flipped)
        if start == typical:  # it can begin in any layer of the window, but only counts if that is the oldest
            effects = [bits >> width | flips_logical << width] + [0] * (_WINDOW - 1)
            sliding += [(probability, bits << age * width, effect) for age, effect in enumerate(effects)]
        if start >= first:
            closing.append((probability, bits << (start - first) * width, int(flips_logical)))
    return (_likeliest(sliding, width, width + 1) | _likeliest(closing, width, 1) << width + 1).astype(np.uint8)


def _likeliest(errors: list[Error], width: int, effect_bits: int) -> np.ndarray:
    """For each window, the likeliest total effect, summed over every combination of errors."""
    windows = 1 << _WINDOW * width
    cases = np.arange(windows << effect_bits)
    chances = (cases == 0).astype(float)
    for probability, bits, effect in errors:
        chances = (1 - probability) * chances + probability * chances[cases ^ (bits % windows << effect_bits | effect)]
    return chances.reshape(windows, -1).argmax(axis=1)
