"""A Stim memory experiment as rounds of measurements, and its detectors as functions of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from barejax.errors import CompileError

if TYPE_CHECKING:
    from stim import Circuit, CircuitInstruction

_ENOUGH_REPEATS = 6  # to show how an experiment begins, goes on and ends


def import_stim() -> ModuleType:
    try:
        import stim
    except ImportError:
        raise CompileError("this needs Stim\n  try: pip install stim pymatching") from None
    return stim


def _checked(circuit: Circuit) -> Circuit:
    if not isinstance(circuit, import_stim().Circuit):
        raise CompileError(f"a memory experiment must be a stim.Circuit, not {type(circuit).__name__}")
    return circuit


def shortened(circuit: Circuit) -> Circuit:
    """The same experiment with no more rounds than it takes to see them all."""
    stim = import_stim()
    short = stim.Circuit()
    for part in _checked(circuit):
        if isinstance(part, stim.CircuitRepeatBlock) and part.num_measurements:
            part = stim.CircuitRepeatBlock(min(part.repeat_count, _ENOUGH_REPEATS), shortened(part.body_copy()))
        short.append(part)
    return short


def split_rounds(circuit: Circuit) -> list[Circuit]:
    """Parts that each end with a measurement. All but the last, which reads the data, measure the same qubits."""
    pieces, measured = [import_stim().Circuit()], []
    for instruction in _checked(circuit).flattened():
        pieces[-1].append(instruction)
        if instruction.num_measurements:
            measured.append(tuple(target.value for target in instruction.targets_copy()))
            pieces.append(import_stim().Circuit())
    period = measured.index(measured[0], 1) if measured and measured[0] in measured[1:] else len(measured) - 1
    count = 0
    while period > 0 and measured[count * period :][:period] == measured[:period]:
        count += 1
    readout = measured[count * period :]
    if not count or not readout or len(set(readout)) < len(readout) or set(readout) & set(measured[:period]):
        raise CompileError(
            "a memory experiment must measure the same ancillas in each round, and then the data qubits, "
            "with at least one instruction in each round"
        )
    edges = [*range(0, count * period + 1, period), len(measured)]
    return [sum(pieces[start + 1 : stop], pieces[start]) for start, stop in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Parity:
    """The XOR of some measurements. Each is (how many rounds ago, its place in that round)."""

    terms: frozenset[tuple[int, int]]
    is_inverted: bool = False  # it is 1 where there is no noise


@dataclass
class Layer:
    """What becomes known in one round."""

    measurements: int
    detectors: dict[int, Parity] = field(default_factory=dict)  # by their numbers in the circuit
    observables: dict[int, Parity] = field(default_factory=dict)


def read_layers(circuit: Circuit) -> list[Layer]:
    layers = [Layer(part.num_measurements) for part in split_rounds(circuit)]
    places = [(time, place) for time, layer in enumerate(layers) for place in range(layer.measurements)]
    noiseless, detectors = circuit.reference_sample(), itertools.count()
    for instruction, records in _annotations(circuit):
        if instruction.name == "DETECTOR":
            number, time = next(detectors), places[max(records, default=0)][0]
            terms = frozenset((time - places[record][0], places[record][1]) for record in records)
            layers[time].detectors[number] = Parity(terms, bool(np.sum(noiseless[sorted(records)]) % 2))
            continue
        number = int(instruction.gate_args_copy()[0])
        for time, place in map(places.__getitem__, records):
            earlier = layers[time].observables.get(number, Parity(frozenset()))
            layers[time].observables[number] = Parity(earlier.terms ^ {(0, place)})
    return layers


def _annotations(circuit: Circuit) -> Iterator[tuple[CircuitInstruction, set[int]]]:
    """Each detector and each part of an observable, with its measurements' numbers."""
    measured = 0
    for instruction in circuit.flattened():
        measured += instruction.num_measurements
        if instruction.name in ("DETECTOR", "OBSERVABLE_INCLUDE"):
            records: set[int] = set()
            for target in instruction.targets_copy():
                if not target.is_measurement_record_target:
                    raise CompileError("a decoder needs observables that are made of measurements, not of Paulis")
                records ^= {measured + target.value}
            yield instruction, records
