"""The likeliest chain of errors between any two events of a window, and from each to the boundary, as tables.

A cost is an integer. Its lowest bits, one for each observable, say which of them the chain flips.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from barejax.errors import CompileError
from barejax.quantum.decoding.lattice import Kind, Lattice

_DEAREST_BOUNDARY = 2**14 - 2**6  # so that the sum of two fits an int16
_UNREACHABLE = 2**15 - 1
_MOST_TABLE_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Paths:
    """An event is the number `kind * positions + position`."""

    sites: int
    positions: int
    events: np.ndarray  # by event: its site, its cost to the boundary, and where its row of `between` starts
    between: np.ndarray  # a row is by `rounds ago * sites + the earlier event's site`

    @classmethod
    def of(cls, lattice: Lattice, window: int) -> Paths:
        sites = lattice.sites
        positions = 1 + max(position for pattern in lattice.patterns.values() for position in pattern.sites)
        if (size := 2 * sites * sites * (2 * window + 5)) > _MOST_TABLE_BYTES:
            raise CompileError(
                f"{sites} checks over {window} rounds need {size:,} bytes of tables\n  try: a smaller window"
            )
        later = min(max(lattice.patterns.keys() - {Kind.FINAL}), Kind.LATER)
        kinds = [min(Kind(min(time, Kind.LATER)), later) for time in range(2 * window + 4)] + [Kind.FINAL]
        times = {Kind.FIRST: 0, Kind.SECOND: 1, Kind.LATER: window + 2, Kind.FINAL: len(kinds) - 1}
        weights, flips = _unrolled(lattice, kinds)
        boundary = weights.shape[0] - 1
        found = [
            (kind * positions + position, site, times[kind])
            for kind, pattern in lattice.patterns.items()
            for position, site in pattern.sites.items()
        ]
        nodes = [time * sites + site for _, site, time in found]
        exits, exit_flips = (rows[0, nodes] for rows in _shortest(weights, flips, [boundary]))
        lengths, chain_flips = _shortest(weights[:boundary, :boundary], flips, nodes)

        # Where there is no boundary, as on a torus, leaving an event alone must cost more than any chain.
        exits = np.where(np.isfinite(exits), exits, max(lengths[np.isfinite(lengths)].max(), 1))
        scale, low = _DEAREST_BOUNDARY / exits.max(), (1 << lattice.observables) - 1

        def costs(length: np.ndarray, flipped: np.ndarray) -> np.ndarray:
            return np.minimum(length * scale, _UNREACHABLE).astype(np.int32) & ~low | flipped

        events, rows, start = np.zeros((len(Kind) * positions, 3), np.int32), [], 0
        for row, (event, site, time) in enumerate(found):
            earlier = (np.arange(time, max(time - window, 0) - 1, -1)[:, None] * sites + np.arange(sites)).ravel()
            events[event] = site, costs(exits[row], exit_flips[row]), start
            rows.append(costs(lengths[row, earlier], chain_flips[row, earlier]))
            start += len(earlier)
        return cls(sites, positions, events, np.concatenate(rows).astype(np.int16))


def _unrolled(lattice: Lattice, kinds: list[Kind]) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The weights and the flips of a graph with these layers. Its last node is the boundary."""
    sites = lattice.sites
    boundary = len(kinds) * sites
    edges: dict[tuple[int, int], tuple[float, int]] = {}
    for time, kind in enumerate(kinds):
        for edge in lattice.patterns[kind].edges:
            if edge.rounds_ago <= time:
                node = time * sites + edge.site
                other = boundary if edge.other is None else (time - edge.rounds_ago) * sites + edge.other
                likeliest = min(edges.get((node, other), (np.inf, 0)), (edge.weight, edge.flips))
                edges[node, other] = edges[other, node] = likeliest
    ends, shape = tuple(np.array(list(edges), np.int32).T), (boundary + 1, boundary + 1)
    weights, flips = np.array(list(edges.values())).T
    return sparse.csr_array((weights, ends), shape), sparse.csr_array((flips.astype(np.int32), ends), shape)


def _shortest(weights: sparse.csr_array, flips: sparse.csr_array, sources: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """From each source to each node: the length of the shortest path, and the XOR of its edges' flips."""
    lengths, before = csgraph.dijkstra(weights, indices=sources, return_predecessors=True)
    nodes = np.broadcast_to(np.arange(before.shape[1]), before.shape)
    before = np.where(before < 0, nodes, before)
    flipped = flips[before.ravel(), nodes.ravel()].reshape(before.shape)
    for _ in range(before.shape[1].bit_length()):  # each pass doubles the part of the path that is covered
        flipped = flipped ^ np.take_along_axis(flipped, before, 1)
        before = np.take_along_axis(before, before, 1)
    return lengths, flipped
