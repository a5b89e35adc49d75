"""A streaming decoder for any code whose errors form a graph."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.errors import CompileError
from barejax.options import is_whole
from barejax.quantum.decoding import matching
from barejax.quantum.decoding.lattice import Kind, Lattice
from barejax.quantum.decoding.matching import Matching, Search
from barejax.quantum.decoding.paths import Paths
from barejax.quantum.decoding.rounds import Parity

if TYPE_CHECKING:
    from stim import Circuit

FLAGGED = 1 << 31  # in a shot's last correction: some round ran out of work or of room
_MOST_EVENTS = 1024
_DENSE = 0.1  # events for each detector. Beyond this, a new one can change matches twice as far back
_LONGEST_WINDOW = 12  # by default. Chains that are longer in time are far too rare to matter


class GraphState(NamedTuple):
    matching: Matching
    history: Array  # uint32[rounds, words]: the measurements that later detectors need, newest first
    kind: Array  # of the next round, unless it is the final one
    clock: Array
    flagged: Array


@dataclass(frozen=True, eq=False)
class GraphDecoder:
    lattice: Lattice
    paths: Paths
    window: int
    capacity: int
    budget: int

    @classmethod
    def from_circuit(
        cls, circuit: Circuit, *, window: int | None = None, capacity: int | None = None, budget: int | None = None
    ) -> GraphDecoder:
        """Build the tables from a noisy Stim memory experiment. They serve the same experiment at any length.

        An event can be matched for `window` rounds, while it is among the last `capacity`. A round may take `budget`
        steps, each of which compares one event with the others. The defaults suit the circuit's distance and noise.
        """
        for name, value, most in (
            ("window", window, 256),
            ("capacity", capacity, _MOST_EVENTS),
            ("budget", budget, 2**16),
        ):
            if value is not None and not is_whole(value, 1, most):
                raise CompileError(f"{name} is a whole number from 1 to {most:,}, not {value!r}")
        lattice = Lattice.from_circuit(circuit)
        pattern = lattice.patterns.get(Kind.LATER, lattice.patterns[Kind.FIRST])
        edges = pattern.edges
        rate = sum((1 if edge.other is None else 2) / (1 + math.exp(edge.weight)) for edge in edges)  # events a round
        is_dense = rate > _DENSE * len(pattern.detectors)
        window = window or min(max(lattice.distance, 3), _LONGEST_WINDOW) * (1 + is_dense)
        expected = rate * (window + 1)
        capacity = _power_of_two(capacity or min(2.5 * expected + 6, _MOST_EVENTS))
        budget = budget or min(16 * math.ceil((rate + 2) * (expected + 3) * 0.75), 2**16)
        return cls(lattice, Paths.of(lattice, int(window)), int(window), capacity, int(budget))

    @property
    def ancillas(self) -> int:
        return self.lattice.ancillas

    @property
    def data_qubits(self) -> int:
        return self.lattice.data_qubits

    def initial_state(self) -> GraphState:
        parities = [parity for pattern in self.lattice.patterns.values() for parity in pattern.detectors.values()]
        depth = max((ago for parity in parities for ago, _ in parity.terms), default=0)
        history = np.zeros((max(depth, 1), _words(self.ancillas)), np.uint32)
        rest: list[Any] = [history, np.int32(Kind.FIRST), np.int32(0), np.False_]
        return GraphState(matching.empty_matching(self.capacity), *rest)

    def example_inputs(self) -> tuple[GraphState, np.ndarray | np.uint32, np.bool_]:
        """The fresh state, and bits: one uint32 where that holds a round, and otherwise an array of them."""
        words = _words(max(self.ancillas, self.data_qubits))
        return self.initial_state(), np.zeros(words, np.uint32) if words > 1 else np.uint32(0), np.False_

    def step(self, state: GraphState, bits: Array, final: Array) -> tuple[GraphState, Array]:
        """Take one round's measurements, or the data qubits' if `final`. Return the new state and a correction.

        The corrections of a shot, XORed together, are its logical outcome. After the last, the next shot can begin.
        """
        words = jnp.ravel(jnp.asarray(bits))
        if words.dtype != np.uint32 or len(words) < (needed := _words(max(self.ancillas, self.data_qubits))):
            raise CompileError(
                f"bits must be uint32 words that hold a round, as in example_inputs(), not {words.dtype}[{len(words)}]"
            )
        rounds = [list(words[:needed]), *map(list, jnp.asarray(state.history))]
        kind = jnp.where(final, np.int32(Kind.FINAL), state.kind)
        events, readout, is_unknown = lax.switch(kind, [functools.partial(self._read, each, rounds) for each in Kind])
        matched, flips, ran_out = self._match(state, events, kind)
        flagged = state.flagged | is_unknown | ran_out
        low = np.uint32((1 << self.lattice.observables) - 1)
        correction = flips.astype(np.uint32) & low ^ readout | (flagged & final).astype(np.uint32) << 31
        history = jnp.stack([jnp.stack(words[: state.history.shape[1]]) for words in rounds[:-1]])
        return GraphState(
            matched._replace(earlier=jnp.where(final, -1, matched.earlier)),
            jnp.where(final, 0, history),
            jnp.where(final, np.int32(Kind.FIRST), jnp.minimum(state.kind + 1, np.int32(Kind.LATER))),
            state.clock + self.paths.sites,
            flagged & ~jnp.asarray(final),
        ), correction

    def _read(self, kind: Kind, rounds: list[list[Array]]) -> tuple[list[Array], Array, np.bool_]:
        """A round's events as words, its share of the observables, and whether the circuit had no such round."""
        pattern, words = self.lattice.patterns.get(kind), _words(self.paths.positions)
        events = _parities(pattern.detectors if pattern else {}, rounds, words)
        return events, _parities(pattern.observables if pattern else {}, rounds, 1)[0], np.bool_(pattern is None)

    def _match(self, state: GraphState, events: list[Array], kind: Array) -> tuple[Matching, Array, Array]:
        """One flat loop, so that its count bounds the round's work. Returns the flips, and whether it ran out."""
        low = (1 << self.lattice.observables) - 1

        def has_work(work: _Work) -> Array:
            return (work.search.done != work.search.known) | (functools.reduce(operator.or_, work.events) != 0)

        def begin(work: _Work) -> _Work:
            position, events = _take_event(work.events)
            event = kind * self.paths.positions + position
            matched, search, flips, crowded = matching.arrive(
                work.matching, self.paths, event, state.clock, self.window, low
            )
            return _Work(work.spent, events, matched, search, work.flips ^ flips, work.crowded | crowded)

        def end(work: _Work) -> _Work:
            matched, flips = matching.settle(work.matching, work.search)
            crowded = work.crowded | matching.is_full(matched, work.search)
            return work._replace(matching=matched, flips=work.flips ^ flips, crowded=crowded)

        def advance(work: _Work) -> _Work:
            work = lax.cond(work.search.done == work.search.known, begin, lambda same: same, work)
            matched, search = matching.extend(work.matching, work.search)
            work = work._replace(spent=work.spent + 1, matching=matched, search=search)
            return lax.cond(search.done == search.known, end, lambda same: same, work)

        zero = jnp.int32(0)
        work = _Work(zero, events, state.matching, Search(*[zero] * 5), zero, jnp.bool_(False))
        work = lax.while_loop(lambda work: (work.spent < self.budget) & has_work(work), advance, work)
        return work.matching, work.flips, work.crowded | has_work(work)


class _Work(NamedTuple):
    spent: Array
    events: list[Array]  # that have not arrived yet
    matching: Matching
    search: Search
    flips: Array
    crowded: Array


def _words(bits: int) -> int:
    return -(-bits // 32)


def _power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 1).bit_length()


def _parities(parities: Mapping[int, Parity], rounds: Sequence[Sequence[Array]], words: int) -> list[Array]:
    """Words that have each parity at its position. Terms that move the same distance share one shift."""
    masks: dict[tuple[int, int, int, int], int] = defaultdict(int)
    inverted = sum(parity.is_inverted << position for position, parity in parities.items())
    for position, parity in parities.items():
        for ago, place in parity.terms:
            masks[position // 32, ago, place // 32, position % 32 - place % 32] |= 1 << position % 32
    results = [jnp.uint32(inverted >> 32 * word & 0xFFFFFFFF) for word in range(words)]
    for (word, ago, source, shift), mask in sorted(masks.items()):
        moved = rounds[ago][source] << shift if shift > 0 else rounds[ago][source] >> -shift
        results[word] ^= moved & np.uint32(mask)
    return results


def _take_event(words: list[Array]) -> tuple[Array, list[Array]]:
    """The position of one event, and the words without it."""
    index, word = jnp.int32(0), words[0]
    for number, each in enumerate(words[1:], 1):
        index, word = jnp.where(each != 0, number, index), jnp.where(each != 0, each, word)
    bit = 31 - lax.clz(word) & 31
    rest = word ^ np.uint32(1) << bit
    return 32 * index + bit.astype(np.int32), [jnp.where(index == i, rest, each) for i, each in enumerate(words)]
