"""`for` and `while`. A loop stays a loop where it can, and is unrolled where only Python can run it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, TypeVar

from barejax import locations
from barejax.errors import BarejaxWarning
from barejax.frontends import session
from barejax.frontends.numpy import values
from barejax.frontends.numpy.values import Value
from barejax.frontends.python import branches, sequences, staging
from barejax.frontends.python.branches import truth
from barejax.frontends.python.carrying import LoopBody
from barejax.frontends.python.sequences import Filtered, Indexed
from barejax.support.jax_internals import trace_state_clean

if TYPE_CHECKING:
    import jax
    from jax.typing import ArrayLike

Thunk = Callable[[], object]
_T = TypeVar("_T")

ALWAYS_UNROLLED = 4  # so few iterations cost little code, and their indices become constants
QUIETLY_UNROLLED = 64
_MOST_GUARDED = 10_000  # iterations unrolled after a run-time `break`, before we decide that there is no end


def _is_tracing() -> bool:
    return not trace_state_clean()


def _raw(flag: bool | Value) -> ArrayLike:
    return flag if isinstance(flag, bool) else flag.raw


def _try(trace: Callable[[], LoopBody]) -> LoopBody | Exception | None:
    """Trace the body of a loop that Python could also run. If it must, return why; None if it had better."""
    if session.current().unrolls:
        return None
    try:
        with session.changed(trials=session.current().trials + 1):
            body = trace()
            for slot, unusable in body.unknown_afterwards().items():
                if not slot.is_memory:
                    raise session.refusal(f"{slot.name} {unusable.reason}")
    except session.Refusal as refusal:
        return refusal
    return None if staging.is_pure_python(body) else body


def _warn_unrolled(count: int, reason: object) -> None:
    if count > QUIETLY_UNROLLED and isinstance(reason, Exception) and (place := locations.here()):
        message = f"the loop at {place} is unrolled {count} times, because {reason}"
        warnings.warn_explicit(message, BarejaxWarning, place.file, place.line)


def for_loop(
    items: Iterable[object], body: Callable[[object], object], test: Thunk | None, temporaries: Collection[str] = ()
) -> None:
    """Run `body` on each item. `test` turns false after a `break` or a `return`."""
    if isinstance(items, Filtered):
        return _unroll(items.pairs, lambda pair: branches.choose(pair[0], lambda: body(pair[1]), lambda: None), test)
    sequence = sequences.indexed(items) if _is_tracing() else None
    first = truth(test()) if test else True
    if first is False:
        return None
    if sequence is None or (isinstance(sequence.length, int) and sequence.length <= ALWAYS_UNROLLED):
        return _unroll(sequence or items, body, test)

    def step(position: jax.Array) -> bool | Value:
        body(sequence.at(position))
        return truth(test()) if test else True

    with session.changed():
        if not isinstance(sequence.length, int):
            return _finish_for(LoopBody(step, temporaries, first, False, sequence.longest), sequence, first)
        loop = _try(lambda: LoopBody(step, temporaries, first, first is True, sequence.longest))
        if isinstance(loop, LoopBody):
            return _finish_for(loop, sequence, first)
    _unroll(sequence, body, test)
    return _warn_unrolled(sequence.length, loop)


def _finish_for(loop: LoopBody, sequence: Indexed, first: bool | Value) -> None:
    longest: float | sequences.Whole
    length, longest = sequence.length, sequence.length
    if first is True and loop.never_stops_early and isinstance(length, int):
        return loop.finish(staging.run_counted(loop, length))
    if isinstance(length, Value):
        longest = sequence.longest if sequence.longest < sequences.LONGEST_IDLING else math.inf
        length = values.cast(length, values.I32)
    return loop.finish(staging.run_conditional(loop, _raw(first), length, longest))


def _unroll(items: Iterable[_T], body: Callable[[_T], object], test: Thunk | None) -> None:
    goes_on, guarded = truth(test()) if test else True, 0
    for item in items:
        guarded += goes_on is not True
        if guarded > _MOST_GUARDED:
            raise session.refusal("this loop ends only at a run-time `break`\n  try: `while`, or a range")
        branches.choose(goes_on, _applied(body, item), lambda: None)
        goes_on = truth(test()) if test else True
        if goes_on is False:
            break


def _applied(body: Callable[[_T], object], item: _T) -> Thunk:
    return lambda: body(item)


def while_loop(test: Thunk, body: Thunk, temporaries: Collection[str] = ()) -> None:
    def step(_: object) -> bool | Value:
        body()
        return truth(test())

    goes_on = truth(test())
    reason, count = None, 0
    if goes_on is True and _is_tracing():
        with session.changed():
            loop = reason = _try(lambda: LoopBody(step, temporaries, True, runs_once=True))
            if isinstance(loop, LoopBody):
                iterations = staging.count_iterations(loop)
                if iterations is None:
                    return loop.finish(staging.run_conditional(loop, True))
                if not math.isnan(iterations) and iterations > ALWAYS_UNROLLED:
                    return loop.finish(staging.run_counted(loop, int(iterations)))
                reason = ValueError("its test is made with Python's floats")
    while goes_on is True:
        goes_on, count = step(None), count + 1
    _warn_unrolled(count, reason)
    if goes_on is not False:
        with session.changed():
            loop = LoopBody(step, temporaries, goes_on, runs_once=False)
            loop.finish(staging.run_conditional(loop, _raw(goes_on)))
    return None
