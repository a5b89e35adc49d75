"""The graph of a memory experiment's errors, as four kinds of layer that make up an experiment of any length."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from barejax.errors import CompileError, summary
from barejax.quantum.decoding.rounds import Layer, Parity, read_layers, shortened

if TYPE_CHECKING:
    from stim import Circuit

MOST_OBSERVABLES = 4
_MOST_HYPEREDGES = 0.05  # of a graph's errors, by probability. More are the code's nature, and not correlated noise

Errors = dict[tuple[tuple[int, ...], int], float]  # by its detectors and the observables that it flips: a probability


class Kind(IntEnum):
    FIRST = 0
    SECOND = 1
    LATER = 2
    FINAL = 3


@dataclass(frozen=True)
class Edge:
    """An error, in the layer of the later of its detectors."""

    site: int
    other: int | None  # None for the boundary
    rounds_ago: int
    weight: float  # the log of the odds against it
    flips: int


@dataclass(frozen=True)
class Pattern:
    """One kind of layer. A site is a check, and a position is the bit where a round's arithmetic leaves its event."""

    detectors: dict[int, Parity]  # by position
    sites: dict[int, int]  # by position
    observables: dict[int, Parity]
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Lattice:
    patterns: dict[Kind, Pattern]  # a circuit of very few rounds does not show them all
    ancillas: int
    data_qubits: int
    observables: int
    distance: int

    @classmethod
    def from_circuit(cls, circuit: Circuit) -> Lattice:
        circuit = shortened(circuit)
        layers = read_layers(circuit)
        if not 1 <= circuit.num_observables <= MOST_OBSERVABLES:
            raise CompileError(
                f"a graph decoder takes 1 to {MOST_OBSERVABLES} logical observables, not {circuit.num_observables}"
            )
        errors, distance = _graph(circuit)
        return cls(
            _patterns(layers, errors),
            layers[0].measurements,
            layers[-1].measurements,
            circuit.num_observables,
            distance,
        )

    @property
    def sites(self) -> int:
        return 1 + max(site for pattern in self.patterns.values() for site in pattern.sites.values())


def _not_graphlike(cause: str) -> CompileError:
    return CompileError(
        f"the circuit's error model is not graph-like: {cause}\n"
        "  a graph decoder needs errors that each flip at most two detectors of a type, as in surface and repetition "
        "codes; colour codes need another kind"
    )


def _graph(circuit: Circuit) -> tuple[Errors, int]:
    """The edges of those parts of the graph in which an error can flip an observable, and the code's distance."""
    try:
        circuit.detector_error_model(approximate_disjoint_errors=True)
    except ValueError as error:
        raise CompileError(f"Stim finds no error model for this circuit ({summary(error)})") from None
    try:
        model = circuit.detector_error_model(decompose_errors=True, approximate_disjoint_errors=True)
    except ValueError:
        raise _not_graphlike("Stim cannot split all of its errors into edges") from None
    errors: Errors = {}
    wholes = []
    for instruction in model.flattened():
        if instruction.type == "error" and (chance := instruction.args_copy()[0]):
            wholes.append((chance, [t.val for t in instruction.targets_copy() if t.is_relative_detector_id()]))
            for part in instruction.target_groups():
                detectors = tuple(sorted(t.val for t in part if t.is_relative_detector_id()))
                key = detectors, sum(1 << t.val for t in part if t.is_logical_observable_id())
                if detectors:
                    errors[key] = errors.get(key, 0) * (1 - 2 * chance) + chance
    ends = np.array([(detectors[0], detectors[-1]) for detectors, _ in errors], int).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (model.num_detectors,) * 2)
    parts = csgraph.connected_components(links, directed=False)[1]
    needed = {parts[detectors[0]] for detectors, flips in errors if flips}
    if not needed:
        raise CompileError(
            "a graph decoder's tables come from noise that flips an observable, and this circuit has none"
        )

    sizes = [(p, n) for p, whole in wholes for part, n in Counter(parts[whole]).items() if part in needed]
    share = sum(p for p, n in sizes if n > 2) / sum(p for p, _ in sizes)
    if share > _MOST_HYPEREDGES:
        raise _not_graphlike(f"{share:.0%} of its errors flip three or more detectors of one type")
    try:
        distance = len(model.shortest_graphlike_error())
    except ValueError:  # no set of errors is a logical one
        distance = 1
    return {key: chance for key, chance in errors.items() if parts[key[0][0]] in needed}, distance


def _patterns(layers: list[Layer], errors: Errors) -> dict[Kind, Pattern]:
    touched, final = {detector for detectors, _ in errors for detector in detectors}, len(layers) - 1
    checks: dict[tuple[object, ...], tuple[int, int]] = {}
    places: dict[int, tuple[int, int, int]] = {}  # by detector: its round, site and position
    for time, layer in enumerate(layers):
        seen: Counter[frozenset[int]] = Counter()
        for index, number in enumerate(number for number in layer.detectors if number in touched):
            if time == final:
                places[number] = time, index, index
                continue
            # A check keeps the position of its own ancilla, so that one XOR of words makes all of a round's events.
            own = frozenset(place for ago, place in layer.detectors[number].terms if not ago)
            seen[own] += 1
            if (own, seen[own]) not in checks:
                taken = {position for _, position in checks.values()}
                position = next(p for p in (*sorted(own), *range(len(taken) + 1)) if p not in taken)
                checks[own, seen[own]] = len(checks), position
            places[number] = time, *checks[own, seen[own]]

    edges: list[list[Edge]] = [[] for _ in layers]
    for (detectors, flips), chance in errors.items():
        if chance >= 0.5:
            raise CompileError(f"an error has a probability of {chance:.2g}, and a decoder needs each to be below 0.5")
        *earlier, (time, site, _) = sorted(places[detector] for detector in detectors)
        other, ago = (earlier[0][1], time - earlier[0][0]) if earlier else (None, 0)
        edges[time].append(Edge(site, other, ago, math.log((1 - chance) / chance), flips))

    def pattern(time: int) -> Pattern:
        own = {places[number]: parity for number, parity in layers[time].detectors.items() if number in places}
        detectors, sites = {key[2]: parity for key, parity in own.items()}, {key[2]: key[1] for key in own}
        return Pattern(detectors, sites, layers[time].observables, tuple(edges[time]))

    patterns = {Kind(time): pattern(time) for time in range(min(final, Kind.LATER))} | {Kind.FINAL: pattern(final)}
    if final > Kind.LATER:
        later = patterns[Kind.LATER] = pattern(max(Kind.LATER, final // 2))
        for time in range(Kind.LATER, final):
            if (each := pattern(time)).detectors != later.detectors or each.observables != later.observables:
                raise CompileError(
                    f"a graph decoder needs the same detectors in every round after the second, and round {time + 1} "
                    "of this circuit differs"
                )
    elif Kind.SECOND in patterns and all(
        any(ago for ago, _ in parity.terms) for parity in patterns[Kind.SECOND].detectors.values()
    ):
        patterns[Kind.LATER] = patterns[Kind.SECOND]  # its detectors already compare two rounds
    return patterns
