"""Find the values that a loop carries from one iteration to the next, and their types."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax

from barejax import locations
from barejax.frontends.numpy import spans, values
from barejax.frontends.numpy.arrays import Buffer, Unusable
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import BOOL, Kind, Value
from barejax.frontends.python import branches, flats, forms, raising, regions
from barejax.frontends.python.flats import Flat, flatten
from barejax.frontends.python.forms import Leaf, NumberForm
from barejax.frontends.python.growth import LARGEST_SUM, Growth
from barejax.frontends.python.regions import RESULT, Layout, Path, Region
from barejax.frontends.python.state import UNSET, Slot
from barejax.frontends.session import Facts

if TYPE_CHECKING:
    from jax.typing import ArrayLike

    from barejax.support.jax_internals import core

_FLAG = Flat(None, [NumberForm((), {BOOL: Span(0, 1)})])


class LoopBody:
    """A body that has been traced until its types stopped changing.

    `step(position)` runs one iteration and returns whether to go on, and `first` is whether to start. In the end, the
    loop's state is a list of arrays whose first is that flag.
    """

    def __init__(
        self,
        step: Callable[[jax.Array], bool | Value],
        temporaries: Collection[str],
        first: bool | Value,
        runs_once: bool,
        longest: float = math.inf,
    ) -> None:
        self._step, self._temporaries, self._first, self._longest = step, temporaries, first, longest
        self._snapshot = regions.watching(step)
        self._initial: Path = {RESULT: flatten(True)}
        self._entering: Layout = {RESULT: _FLAG}  # what an iteration can start with
        self._lost: dict[Slot, Unusable] = {}  # what the body must assign before it reads
        self._growths: dict[tuple[Slot, int, Kind], Growth] = {}
        self._shared: set[tuple[int, int | Buffer]] = set()
        self.region = self._trace()
        while self._widen():
            self.region = self._trace()

        self._carried = {slot: self._held(slot, flat) for slot, flat in self._entering.items()}
        # What a loop that surely runs leaves in those is known after all.
        self._left: Layout = {
            slot: flats.abstract(flat)
            for slot in self._lost
            if runs_once and isinstance(flat := self.region.changes[slot], Flat) and not self._is_temporary(slot)
        }

    def _is_temporary(self, slot: Slot) -> bool:
        return slot.is_variable and slot.name in self._temporaries

    def _trace(self) -> Region:
        def enter(position: jax.Array, *raws: jax.Array) -> bool | Value:
            regions.assign(self._entering, raws, self._shared)
            for slot, unusable in self._lost.items():
                regions.store(slot, unusable)
            return self._step(position)

        keep = [slot for slot in (*self._entering, *self._lost) if slot is not RESULT]
        return regions.trace_region(self._snapshot, enter, {}, [jax.typeof(0), *regions.types_of(self._entering)], keep)

    def _widen(self) -> bool:
        """Make room for what the last trace assigned, and return whether it has to be traced again."""
        again = False
        for slot, flat in self.region.changes.items():
            if slot is RESULT or slot in self._lost:
                continue
            if slot not in self._initial:
                self._initial[slot] = flatten(self._snapshot[slot])
            entry = self._entering.get(slot, self._initial[slot])
            joined = UNSET if self._is_temporary(slot) else flats.join(entry, flat)
            if isinstance(joined, Unusable):
                self._entering.pop(slot, None)
                self._lost[slot] = joined
                again |= not isinstance(entry, Unusable)
            elif joined is not entry:
                assert isinstance(entry, Flat)
                self._entering[slot] = joined = self._grown(slot, joined)
                again |= joined.tree != entry.tree or list(joined.leaves) != list(entry.leaves)
        shared = regions.sharing(self._entering, [self._initial, self.region.changes])
        shared = {(at, other) for at, other in shared if isinstance(other, int) or self._is_old(other)}
        self._shared, again = shared, again or shared != self._shared
        return again

    def _is_old(self, buffer: Buffer) -> bool:
        return Slot(id(buffer), "content", buffer, "") in self._snapshot

    def _spans(self, side: Flat | Unusable, merged: Flat, at: int, facts: Facts) -> dict[Kind, Span]:
        leaf = side.aligned(merged.tree).leaves[at] if isinstance(side, Flat) else forms.ABSENT
        if isinstance(leaf, Leaf) and isinstance(leaf.now, Value):
            return dict(leaf.now.given(facts).spans)
        form = None if leaf is forms.ABSENT else forms.as_numbers(leaf)
        return dict(form.spans) if form else {}

    def _grown(self, slot: Slot, joined: Flat) -> Flat:
        flag = self.region.changes[RESULT]
        goes_on = branches.facts_of(flag.value, True) if isinstance(flag, Flat) else {}

        def bounds(at: int, kind: Kind) -> Span:
            if not kind.is_elastic:
                return spans.of_dtype(kind.dtype)
            start = self._spans(self._initial[slot], joined, at, branches.facts_of(self._first, True)).get(kind)
            end = self._spans(self.region.changes[slot], joined, at, goes_on).get(kind)
            if (slot, at, kind) not in self._growths:
                self._growths[slot, at, kind] = Growth(kind, start or end or spans.point(0), self._longest)
            if end:
                self._growths[slot, at, kind].widen(end)
            return self._growths[slot, at, kind].span

        return _with_bounds(joined, bounds)

    def _held(self, slot: Slot, entering: Flat) -> Flat:
        """The types that also hold what the loop starts and ends with."""

        def bounds(at: int, kind: Kind) -> Span:
            if (growth := self._growths.get((slot, at, kind))) is None:
                return spans.of_dtype(kind.dtype)
            start, end = (self._spans(path[slot], entering, at, {}) for path in (self._initial, self.region.changes))
            return growth.afterwards(start.get(kind, growth.span), end.get(kind, growth.span))

        return _with_bounds(entering, bounds)

    @property
    def never_stops_early(self) -> bool:
        flag = self.region.changes[RESULT]
        return isinstance(flag, Flat) and flag.value is True

    @property
    def types(self) -> list[core.ShapedArray]:
        return regions.types_of(self._carried)

    @property
    def initial_arrays(self) -> list[ArrayLike]:
        """Those that are known are NumPy's."""
        return regions.packed(self._carried, self._initial)

    def unknown_afterwards(self) -> dict[Slot, Unusable]:
        """The slots that later code may read, and that the loop cannot give a value."""
        unset = Unusable(f"may get no value in the loop at {locations.here()}\n  try: set it beforehand")
        return {
            slot: unset if unusable is UNSET else unusable
            for slot, unusable in self._lost.items()
            if slot not in self._left and not self._is_temporary(slot)
        }

    def start(self) -> list[jax.Array]:
        return regions.typed(self._carried | self._left, self.initial_arrays + regions.packed(self._left, {}))

    def iterate(self, consts: Sequence[object], position: jax.Array, state: Sequence[jax.Array]) -> list[jax.Array]:
        raws, arguments = iter(state), []
        for slot, flat in self._carried.items():
            for held, entering in zip(flat.leaves, self._entering[slot].leaves):
                if not isinstance(held, Leaf) and not isinstance(entering, Leaf):
                    arguments += entering.pack(held.unpack(raws))
        path = self.region.replay(consts, [position, *regions.typed(self._entering, arguments)])
        if self.region.error:
            raising.fail(True, self.region.error)
        for slot, at, kind in (key for key, growth in self._growths.items() if growth.is_checked):
            if slot in self._carried and isinstance(end := path[slot], Flat):
                leaf: Any = end.aligned(self._carried[slot].tree).leaves[at]
                if kind in leaf.now.spans:
                    values.checked(leaf.now, Span(-LARGEST_SUM, LARGEST_SUM), "a sum needs more than 62 bits")
        layout = self._carried | self._left
        return regions.typed(layout, regions.packed(layout, path))

    def finish(self, state: Sequence[jax.Array]) -> None:
        layout = self._carried | self._left
        shared = regions.sharing(layout, [self.region.changes]) | self._shared
        regions.assign(layout, state, shared)
        for slot, unusable in (
            dict.fromkeys(self._lost.keys() - self._left, UNSET) | self.unknown_afterwards()
        ).items():
            regions.store(slot, unusable)


def _with_bounds(flat: Flat, bounds: Callable[[int, Kind], Span]) -> Flat:
    leaves = [
        replace(leaf, spans={kind: bounds(at, kind) for kind in leaf.spans}) if isinstance(leaf, NumberForm) else leaf
        for at, leaf in enumerate(flat.leaves)
    ]
    return replace(flat, leaves=leaves)
