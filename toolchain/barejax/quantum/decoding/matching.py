"""A matching of the recent detection events, which is kept at its best as they arrive one by one.

The gain of a pair is what it saves over sending both events to the boundary. When an event joins a matching of the
greatest gain, the new one differs from it by a single alternating path: the newcomer takes a partner, whose old partner
takes another, and so on. A breadth-first search finds that path. It shrinks no blossoms, so on rare occasions it
settles for the second best.

Events are numbered as they come, and live in a ring. Each loop has a counter, so the work is bounded.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.quantum.decoding.paths import Paths
from barejax.transforms.arrays import Integer

# The rows of `ring`. KEY is round * sites - site, HELD the gain with the mate, and LABEL the best that a search found.
KEY, EXIT, MATE, HELD, LABEL = range(5)
# The columns of `steps`: the event that is set free, its old mate, the step that took that mate, the gain so far,
# and one bit for each event on the path.
FREED, TAKEN, PARENT, GAIN, PATH = range(5)
_NO_GAIN = np.int32(-(2**30))


class Matching(NamedTuple):
    ring: Array  # int32[5, capacity]
    gains: Array  # int16[capacity, capacity]
    steps: Array  # int32[4 * capacity, 5]: a search's tree. It is kept here so that no round has to clear it
    newest: Array  # the number of the last event
    earlier: Array  # how many before it are in its window, or -1 at the start of a shot


class Search(NamedTuple):
    done: Array  # of the steps
    known: Array
    gain: Array  # of the best path so far, which ends when the event that step `last` set free takes `partner`
    last: Array
    partner: Array


def empty_matching(capacity: int) -> Matching:
    tables = np.zeros((5, capacity), np.int32), np.zeros((capacity, capacity), np.int16)
    return Matching(*tables, np.zeros((4 * capacity, 5), np.int32), np.int32(0), np.int32(-1))  # type: ignore[arg-type]


def read(array: Array | np.ndarray, *index: Integer) -> Array:
    starts = [jnp.asarray(i, np.int32) for i in index]
    return (
        lax.dynamic_slice(array, starts, (1,) * len(index), allow_negative_indices=False).reshape(()).astype(np.int32)
    )


def _write(array: Array, *index: Integer, value: ArrayLike) -> Array:
    """`value` is one element, or a whole row."""
    starts, value = [jnp.asarray(i, np.int32) for i in index], jnp.asarray(value).astype(array.dtype)
    return lax.dynamic_update_slice(array, value.reshape(1, -1), starts, allow_negative_indices=False)


def _put(ring: Array, slot: Array, fields: dict[int, ArrayLike]) -> Array:
    for row, value in fields.items():
        ring = _write(ring, row, slot, value=value)
    return ring


def _slot(matching: Matching, event: Array) -> Array:
    return event & len(matching.gains) - 1


def _bit(event: Array) -> Array:
    return jnp.left_shift(np.int32(1), event & 31)


def _is_recent(matching: Matching, event: Array) -> Array:
    return (matching.newest - event).astype(np.uint32) <= matching.earlier.astype(np.uint32)


def arrive(
    matching: Matching, paths: Paths, event: Array, clock: Array, window: int, low: int
) -> tuple[Matching, Search, Array, Array]:
    """Send a new event to the boundary, and start its search.

    `clock` is the round times the sites, and `low` masks a cost's flips. Also returns the flips, and whether the ring
    has cut the window to less than half.
    """
    site, cost, row = (read(paths.events, event, column) for column in range(3))
    newest, capacity = matching.newest + 1, len(matching.gains)
    slot, most = _slot(matching, newest), jnp.minimum(matching.earlier + 1, capacity - 1)

    def offset(ring: Array, age: Array) -> Array:
        return clock - read(ring, KEY, _slot(matching, newest - age))

    def goes_on(loop: tuple[Array, Array, Array]) -> Array:
        age, ring, _ = loop
        return (age < most) & (offset(ring, age + 1) < (window + 1) * paths.sites)

    def relate(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        age, ring, gains = loop
        other = _slot(matching, newest - (age + 1))
        theirs, chain = read(ring, EXIT, other), read(paths.between, row + offset(ring, age + 1))
        gain = cost + theirs - chain
        if low > 1:  # one bit of flips adds as it should by itself
            gain = gain & ~low | (cost ^ theirs ^ chain) & low
        gains = _write(_write(gains, slot, other, value=gain), other, slot, value=gain)
        return age + 1, _write(ring, LABEL, other, value=_NO_GAIN), gains

    earlier, ring, gains = lax.while_loop(goes_on, relate, (jnp.int32(0), matching.ring, matching.gains))
    is_crowded = (earlier == capacity - 1) & (offset(ring, earlier) < (window + 1) // 2 * paths.sites)
    ring = _put(ring, slot, {KEY: clock - site, EXIT: cost, MATE: newest - capacity, HELD: 0})
    zero = jnp.int32(0)
    steps = _write(matching.steps, 0, 0, value=jnp.stack([newest, zero, zero - 1, zero, _bit(newest)]))
    return Matching(ring, gains, steps, newest, earlier), Search(zero, zero + 1, zero, zero - 1, zero), cost, is_crowded


def extend(matching: Matching, search: Search) -> tuple[Matching, Search]:
    """Take the next step: offer the event that it set free to each of the others."""
    step, limit = search.done, len(matching.steps)
    freed, so_far, path = (read(matching.steps, step, column) for column in (FREED, GAIN, PATH))
    own = _slot(matching, freed)

    def offer(age: Array, loop: tuple[Array, Array, Search]) -> tuple[Array, Array, Search]:
        ring, steps, search = loop
        other = matching.newest - 1 - age
        slot = _slot(matching, other)
        gain = read(matching.gains, own, slot)

        def consider() -> tuple[Array, Array, Search]:
            total = so_far + gain - read(ring, HELD, slot)
            is_new = (path & _bit(other) == 0) & (total > read(ring, LABEL, slot))
            return lax.cond(is_new, lambda: take(total), lambda: loop)

        def take(total: Array) -> tuple[Array, Array, Search]:
            mate, is_best = read(ring, MATE, slot), total > search.gain
            best = (jnp.where(is_best, new, old) for new, old in zip((total, step, other), search[2:]))
            row = [mate, other, step, total, path | _bit(other) | _bit(mate)]
            grown, known = lax.cond(
                _is_recent(matching, mate) & (search.known < limit),
                lambda: (_write(steps, search.known, 0, value=jnp.stack(row)), search.known + 1),
                lambda: (steps, search.known),
            )
            return _write(ring, LABEL, slot, value=total), grown, Search(search.done, known, *best)

        # The old matching was the best one, so the rest of a path cannot win back more than its first pair gave up.
        return lax.cond(gain > search.gain - so_far, consider, lambda: loop)

    count = jnp.clip(matching.earlier, 0, len(matching.gains) - 1)
    ring, steps, search = lax.fori_loop(np.int32(0), count, offer, (matching.ring, matching.steps, search))
    return matching._replace(ring=ring, steps=steps), search._replace(done=step + 1)


def is_full(matching: Matching, search: Search) -> Array:
    """Whether the search may have left out a step."""
    return search.known == len(matching.steps)


def settle(matching: Matching, search: Search) -> tuple[Matching, Array]:
    """Change partners along the best path. Returns the flips."""
    capacity = len(matching.gains)
    dropped = read(matching.ring, MATE, _slot(matching, search.partner))
    ring = lax.cond(
        (search.last >= 0) & _is_recent(matching, dropped),
        lambda: _put(matching.ring, _slot(matching, dropped), {MATE: dropped - capacity, HELD: 0}),
        lambda: matching.ring,
    )

    def join(loop: tuple[Array, ...]) -> tuple[Array, ...]:
        pairs, step, partner, ring, flips = loop
        freed, taken, parent = (read(matching.steps, step, column) for column in (FREED, TAKEN, PARENT))
        own, other = _slot(matching, freed), _slot(matching, partner)
        gain = read(matching.gains, own, other)
        flips ^= gain ^ read(ring, HELD, other)
        ring = _put(_put(ring, own, {MATE: partner, HELD: gain}), other, {MATE: freed, HELD: gain})
        return pairs + 1, parent, taken, ring, flips

    start: tuple[Array, ...] = (jnp.int32(0), search.last, search.partner, ring, jnp.int32(0))
    *_, ring, flips = lax.while_loop(lambda loop: (loop[0] < capacity // 2) & (loop[1] >= 0), join, start)
    return matching._replace(ring=ring), flips
