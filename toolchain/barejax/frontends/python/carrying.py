"""Find the values that a loop carries from one iteration to the next, and their types."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax

from barejax import locations
from barejax.frontends.python import session
from barejax.frontends.python.regions import RESULT, Region, assign, store, trace_region
from barejax.frontends.python.state import UNSET, Slot, Snapshot, Unusable
from barejax.frontends.python.values import Flat, arrays_for, flatten, join, sources_for

_FLAG = Flat(jax.tree.structure(0), [jax.typeof(True)])


class LoopBody:
    """A body that has been traced until its types stopped changing.

    `step(position)` runs one iteration and returns whether to go on. In the end, the loop's state is a
    list of arrays whose first is that flag.
    """

    def __init__(self, step: Callable[[Any], Any], temporaries: Collection[str], runs_once: bool) -> None:
        self._step = step
        self._snapshot = Snapshot(step)
        self._temporaries = temporaries
        self._overwritten = dict(session.current().overwritten)
        self._initial: dict[Slot, Flat | Unusable] = {RESULT: flatten(True)}
        self._carried: dict[Slot, Flat] = {RESULT: _FLAG}
        self._lost: dict[Slot, Unusable] = {}  # what the body must assign before it reads
        self._last: dict[Slot, Flat | Unusable] = {}
        self.region = self._trace()
        while self._widen():
            self.region = self._trace()

        # What a loop that surely runs leaves in those is known after all.
        self._left: dict[Slot, Flat] = {
            slot: flat.abstract()
            for slot in self._lost
            if runs_once and isinstance(flat := self._last[slot], Flat) and not self._is_temporary(slot)
        }

    def _is_temporary(self, slot: Slot) -> bool:
        return slot.is_variable and slot.name in self._temporaries

    def _trace(self) -> Region:
        def enter(position: Any, *arrays: Any) -> Any:
            assign(self._carried, arrays, [self._initial, self._last])
            for slot, unusable in self._lost.items():
                store(slot, unusable)
            return self._step(position)

        types = [flat.leaves[position] for flat in self._carried.values() for position in flat.varying]
        keep = [slot for slot in (*self._carried, *self._lost) if slot is not RESULT]
        return trace_region(self._snapshot, enter, [jax.typeof(0), *types], keep)

    def _widen(self) -> bool:
        """Make room for what the last trace assigned, and return whether it has to be traced again."""
        self._last = self.region.changes
        again = False
        for slot, flat in self._last.items():
            if slot is RESULT or slot in self._lost:
                continue
            if slot not in self._initial:
                self._initial[slot] = self._before(slot)
            entry = self._carried.get(slot, self._initial[slot])
            joined = UNSET if self._is_temporary(slot) else join(entry, flat)
            if isinstance(joined, Unusable):
                self._carried.pop(slot, None)
                self._lost[slot] = joined
                again |= not isinstance(entry, Unusable)
            elif joined is not entry:
                self._carried[slot] = joined
                again = True
        return again

    def _before(self, slot: Slot) -> Flat | Unusable:
        state = session.current()
        now, state.overwritten = state.overwritten, self._overwritten
        try:
            return flatten(self._snapshot[slot])
        finally:
            state.overwritten = now

    @property
    def never_stops_early(self) -> bool:
        flag = self._last[RESULT]
        return isinstance(flag, Flat) and flag.value is True

    @property
    def initial_leaves(self) -> list[Any]:
        """The carried values as Python had them, after the flag."""
        carried = [(flat, self._initial[slot]) for slot, flat in self._carried.items() if slot is not RESULT]
        return [source for flat, initial in carried for source in sources_for(flat, initial)[:-1]]

    def unknown_afterwards(self) -> dict[Slot, Unusable]:
        """The slots that later code may read, and that the loop cannot give a value."""
        unset = Unusable(f"may get no value in the loop at {locations.here()}\n  try: set it beforehand")
        return {
            slot: unset if unusable is UNSET else unusable
            for slot, unusable in self._lost.items()
            if slot not in self._left and not self._is_temporary(slot)
        }

    def start(self) -> list[Any]:
        carried = [array for slot, flat in self._carried.items() for array in arrays_for(flat, self._initial[slot])]
        return carried + [array for flat in self._left.values() for array in arrays_for(flat, None)]

    def iterate(self, consts: Sequence[Any], position: Any, state: Sequence[Any]) -> list[Any]:
        arguments = [position, *state][: len(self.region.jaxpr.in_avals)]
        return self.region.replay(consts, arguments, self._carried | self._left, {})

    def finish(self, state: Sequence[Any]) -> None:
        assign(self._carried | self._left, state, [self._initial, self._last])
        for slot, unusable in (
            {s: UNSET for s in self._lost if s not in self._left} | self.unknown_afterwards()
        ).items():
            store(slot, unusable)
