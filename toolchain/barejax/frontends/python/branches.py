"""`if`, conditional expressions, `and`, `or` and `not`, as `lax.cond`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from barejax import locations
from barejax.frontends.python import session
from barejax.frontends.python.regions import RESULT, RETURN_FLAG, Region, assign, store, trace_region
from barejax.frontends.python.state import UNSET, Slot, Snapshot, Unusable
from barejax.frontends.python.values import Flat, NoResultYet, flatten, join, truth

Thunk = Callable[[], Any]


def choose(condition: Any, if_true: Thunk, if_false: Thunk) -> Any:
    """Run one of two functions, with its effects on variables, and return its result."""
    condition = truth(condition)
    if isinstance(condition, bool):
        return if_true() if condition else if_false()

    with session.converting() as state:
        snapshot = Snapshot(if_true, if_false)
        before = state.overwritten
        regions, overwritten = [], {}
        for branch in (if_true, if_false):
            state.overwritten = dict(before)
            regions.append(trace_region(snapshot, branch))
            overwritten.update(state.overwritten)
        slots = [slot for region in regions for slot in region.changes]
        state.overwritten = before
        unchanged = {slot: flatten(snapshot[slot]) for slot in slots if slot is not RESULT}
        state.overwritten = overwritten
        return _merge(condition, regions, unchanged)


def _merge(condition: Any, regions: list[Region], unchanged: dict[Slot, Flat | Unusable]) -> Any:
    paths = [_ending(region, unchanged) for region in regions]
    joined = {slot: join(paths[0][slot], paths[1][slot]) for slot in paths[0]}
    merged = {slot: flat for slot, flat in joined.items() if isinstance(flat, Flat)}

    def replaying(region: Region, path: dict[Slot, Flat | Unusable]) -> Thunk:
        return lambda: region.replay(region.jaxpr.consts, (), merged, path)

    result = assign(merged, lax.cond(condition, *map(replaying, regions, paths)), paths)
    one_sided = Unusable(f"gets a value on only one side of the `if` at {locations.here()}\n  try: set it beforehand")
    for slot, flat in joined.items():
        if isinstance(flat, Unusable):
            store(slot, one_sided if flat is UNSET else flat)
    return result


def _ending(region: Region, unchanged: dict[Slot, Flat | Unusable]) -> dict[Slot, Flat | Unusable]:
    """What each slot holds after a branch. One that has returned needs no value for later variables."""
    ending = unchanged | region.changes
    if any(
        slot.name.startswith(RETURN_FLAG) and isinstance(flat, Flat) and flat.value is True
        for slot, flat in region.changes.items()
    ):
        return {slot: flatten(NoResultYet()) if flat is UNSET else flat for slot, flat in ending.items()}
    return ending


def both(value: Any, second: Thunk) -> Any:
    return choose(value, second, lambda: value)


def either(value: Any, second: Thunk) -> Any:
    return choose(value, lambda: value, second)


def negate(value: Any) -> Any:
    value = truth(value)
    return not value if isinstance(value, bool) else jnp.logical_not(value)
