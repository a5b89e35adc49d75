"""`if`, conditional expressions, `and`, `or` and `not`, as `lax.cond`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jax import lax

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import arrays, operators, values
from barejax.frontends.numpy.arrays import Unusable
from barejax.frontends.numpy.values import BOOL, Value
from barejax.frontends.python import choices, flats, raising, regions
from barejax.frontends.python.choices import Choice, Maybe
from barejax.frontends.python.flats import Flat, NoResultYet, flatten
from barejax.frontends.python.regions import RESULT, RETURN_FLAG, Path, Region, trace_region
from barejax.frontends.python.state import UNSET, Slot, Snapshot, is_users_object
from barejax.frontends.session import Facts

if TYPE_CHECKING:
    import jax
    from jax.typing import ArrayLike

Thunk = Callable[[], object]


def truth(thing: object) -> bool | Value:
    thing = choices.settled(thing)
    if isinstance(thing, Maybe):
        return truth(both(thing.is_set, lambda: truth(thing.value)))
    if is_users_object(thing) and hasattr(thing, "__bool__"):
        return truth(thing.__bool__())
    return operators.truth(thing)


def facts_of(condition: object, outcome: bool) -> Facts:
    return condition.facts[outcome] if isinstance(condition, Value) and condition.facts else {}


def choose(condition: object, if_true: Thunk, if_false: Thunk) -> object:
    """Run one of two functions, with its effects on variables, and return its result."""
    condition = truth(condition)
    if isinstance(condition, bool):
        return if_true() if condition else if_false()

    with session.changed() as state:
        snapshot = regions.watching(if_true, if_false)
        sides, traced = [(if_true, facts_of(condition, True)), (if_false, facts_of(condition, False))], []
        for is_taken, side, (other, facts) in zip((condition.raw, None), sides, sides[::-1]):
            traced.append(region := trace_region(snapshot, *side))
            if region.error:
                _fail(jnp.logical_not(condition.raw) if is_taken is None else is_taken, region)
                state.facts = regions.with_facts(state.facts, facts)
                return other()
        slots = list({slot: None for region in traced for slot in region.changes if slot is not RESULT})
        return _merge(condition.raw, [_completed(snapshot, *pair, slots) for pair in zip(sides, traced)])


def _fail(is_taken: ArrayLike, region: Region) -> None:
    assert region.error is not None
    if region.jaxpr.effects:  # it may fail earlier, for another reason
        lax.cond(is_taken, lambda: region.replay(region.jaxpr.consts, ()) and None, lambda: None)
    raising.fail(is_taken, region.error)


def _completed(
    snapshot: Snapshot, side: tuple[Thunk, Facts], region: Region, slots: Sequence[Slot]
) -> tuple[Region, Path]:
    """With what the slots hold that only the other side assigns to."""
    with regions.knowing(side[1]):
        unchanged = {slot: flatten(snapshot[slot]) for slot in slots if slot not in region.changes}
    owners = {id(slot.owner) for slot in region.changes}
    buffers = [buffer for flat in unchanged.values() if isinstance(flat, Flat) for buffer in flat.buffers if buffer]
    if any(id(x) in owners for b in buffers for x in (b, b.owner, getattr(b.owner, "__dict__", b)) if x is not None):
        return trace_region(snapshot, *side, keep=slots), {}  # this side has changed what they refer to
    return region, unchanged


def _merge(condition: ArrayLike, sides: list[tuple[Region, Path]]) -> object:
    paths = [_ending(unchanged | region.changes) for region, unchanged in sides]
    joined = {slot: flats.join(paths[0][slot], paths[1][slot]) for slot in paths[0]}
    layout = {slot: flat for slot, flat in joined.items() if isinstance(flat, Flat)}

    def replaying(region: Region, unchanged: Path) -> Thunk:
        def run() -> list[jax.Array]:
            path = _ending(unchanged | region.replay(region.jaxpr.consts, ()))
            return regions.typed(layout, regions.packed(layout, path))

        return run

    raws = lax.cond(condition, *(replaying(*side) for side in sides))
    result = regions.assign(layout, raws, regions.sharing(layout, paths))
    one_sided = Unusable(f"gets a value on only one side of the `if` at {locations.here()}\n  try: set it beforehand")
    for slot, flat in joined.items():
        if isinstance(flat, Unusable):
            regions.store(slot, one_sided if flat is UNSET else flat)
    return result


def _ending(path: Path) -> Path:
    """A branch that has returned needs no value for later variables."""
    if any(
        s.name.startswith(RETURN_FLAG) and isinstance(flat, Flat) and flat.value is True for s, flat in path.items()
    ):
        return {slot: flatten(NoResultYet()) if flat is UNSET else flat for slot, flat in path.items()}
    return path


class _Learnt:
    """Carries facts out of a branch. A snapshot would undo the change of a list or a variable."""

    def __init__(self) -> None:
        self.facts: Facts = {}


def _short_circuit(first: object, second: Thunk, goes_on_if: bool) -> object:
    condition, learnt = truth(first), _Learnt()

    def later() -> object:
        result = second()
        learnt.facts = facts_of(result, goes_on_if)
        return result

    def stop() -> object:
        return choices.settled(first.value if isinstance(first, Maybe) and not goes_on_if else first)

    result = choose(condition, *((later, stop) if goes_on_if else (stop, later)))
    if isinstance(condition, bool) or not isinstance(result, Value) or result.shape or not result.kind.is_whole:
        return result
    facts = regions.with_facts(facts_of(condition, goes_on_if), learnt.facts)
    return replace(result, facts=({}, facts) if goes_on_if else (facts, {}))


def both(value: object, second: Thunk) -> object:
    return _short_circuit(value, second, True)


def either(value: object, second: Thunk) -> object:
    return _short_circuit(value, second, False)


def negate(thing: object) -> Any:
    value = truth(thing)
    if isinstance(value, bool):
        return not value
    facts = (facts_of(value, True), facts_of(value, False))
    return outcome(values.make(jnp.logical_not(value.raw), BOOL, facts=facts))


def outcome(thing: object) -> object:
    """Under Catalyst's rules every run-time value is JAX's."""
    return thing if session.current().stands_in else arrays.for_jax(thing)


def each(choice: Choice, function: Callable[[object], object]) -> object:
    """Call a function on the option that is chosen at run time."""
    codes = list(options := choice.remaining())
    if len(codes) == 1:
        return function(options[codes[0]])
    first = set(codes[: len(codes) // 2])
    is_first = replace(choice, options={code: code for code in codes}).satisfies(first.__contains__)
    return choose(is_first, lambda: each(choice, function), lambda: each(choice, function))


def pick(condition: object, if_true: object, if_false: object) -> Any:
    """As `choose`, between two values that are already there. It needs no branch."""
    condition = truth(condition)
    if isinstance(condition, bool):
        return if_true if condition else if_false
    paths: list[Path] = []
    for is_true, value in ((True, if_true), (False, if_false)):
        with regions.knowing(facts_of(condition, is_true)):
            paths.append({RESULT: flatten(value)})
    merged = flats.join(paths[0][RESULT], paths[1][RESULT])
    if isinstance(merged, Unusable):
        raise session.refusal(f"this value {merged.reason}")
    layout = {RESULT: merged}
    sides = [regions.typed(layout, regions.packed(layout, path)) for path in paths]
    raws = [jnp.where(condition.raw, *pair) for pair in zip(*sides)]
    return regions.assign(layout, raws, regions.sharing(layout, paths))
