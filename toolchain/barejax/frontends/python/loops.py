"""`for` and `while`. A loop stays a loop where it can, and is unrolled where only Python can run it."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any

from jax._src.core import trace_state_clean
from jax.core import Tracer

from barejax import locations
from barejax.errors import BarejaxWarning
from barejax.frontends.python import branches, session, staging
from barejax.frontends.python.carrying import LoopBody
from barejax.frontends.python.sequences import Indexed, indexed
from barejax.frontends.python.values import truth

Thunk = Callable[[], Any]

ALWAYS_UNROLLED = 4  # so few iterations cost little code, and their indices become constants
QUIETLY_UNROLLED = 64
_MOST_GUARDED = 10_000  # iterations unrolled after a run-time `break`, before we decide that there is no end


def _is_tracing() -> bool:
    return not trace_state_clean()


def _try(step: Callable[[Any], Any], temporaries: Collection[str], runs_once: bool) -> LoopBody | Exception | None:
    """Trace the body of a loop that Python could also run. If it must, return why; None if it had better."""
    state = session.current()
    overwritten = dict(state.overwritten)
    state.trials += 1
    try:
        body = LoopBody(step, temporaries, runs_once)
        for slot, unusable in body.unknown_afterwards().items():
            raise session.refusal(f"{slot.name} {unusable.reason}")
        if not staging.is_pure_python(body):
            return body
        reason = None
    except session.Refusal as refusal:
        reason = refusal
    finally:
        state.trials -= 1
    state.overwritten = overwritten
    return reason


def _warn_unrolled(count: int, reason: object) -> None:
    if count > QUIETLY_UNROLLED and isinstance(reason, Exception) and (place := locations.here()):
        message = f"the loop at {place} is unrolled {count} times, because {reason}"
        warnings.warn_explicit(message, BarejaxWarning, place.file, place.line)


def for_loop(items: Any, body: Callable[[Any], Any], test: Thunk | None, temporaries: Collection[str] = ()) -> None:
    """Run `body` on each item. `test` turns false after a `break` or a `return`."""
    sequence = indexed(items) if _is_tracing() else None
    first = truth(test()) if test else True
    if first is False:
        return None
    if sequence is None or (isinstance(sequence.length, int) and sequence.length <= ALWAYS_UNROLLED):
        return _unroll(sequence or items, body, test)

    def step(position: Any) -> Any:
        body(sequence.item(position))
        return truth(test()) if test else True

    with session.converting():
        if not isinstance(sequence.length, int):
            return _finish_for(LoopBody(step, temporaries, runs_once=False), sequence, first)
        loop = _try(step, temporaries, runs_once=first is True)
        if isinstance(loop, LoopBody):
            return _finish_for(loop, sequence, first)
    _unroll(sequence, body, test)
    return _warn_unrolled(sequence.length, loop)


def _finish_for(loop: LoopBody, sequence: Indexed, first: Any) -> None:
    if first is True and loop.never_stops_early and isinstance(sequence.length, int):
        loop.finish(staging.run_counted(loop, sequence.length))
    else:
        longest = sequence.longest if isinstance(sequence.length, Tracer) else sequence.length
        loop.finish(staging.run_conditional(loop, first, sequence.length, longest))


def _unroll(items: Iterable[Any], body: Callable[[Any], Any], test: Thunk | None) -> None:
    goes_on, guarded = truth(test()) if test else True, 0
    for item in items:
        guarded += goes_on is not True
        if guarded > _MOST_GUARDED:
            raise session.refusal("this loop ends only at a run-time `break`\n  try: `while`, or a range")
        branches.choose(goes_on, _applied(body, item), lambda: None)
        goes_on = truth(test()) if test else True
        if goes_on is False:
            break


def _applied(body: Callable[[Any], Any], item: Any) -> Thunk:
    return lambda: body(item)


def while_loop(test: Thunk, body: Thunk, temporaries: Collection[str] = ()) -> None:
    def step(_: Any) -> Any:
        body()
        return truth(test())

    goes_on = truth(test())
    reason, count = None, 0
    if goes_on is True and _is_tracing():
        with session.converting() as state:
            overwritten = dict(state.overwritten)
            loop = reason = _try(step, temporaries, runs_once=True)
            if isinstance(loop, LoopBody):
                iterations = staging.count_iterations(loop)
                if iterations is None:
                    return loop.finish(staging.run_conditional(loop, True))
                if not math.isnan(iterations) and iterations > ALWAYS_UNROLLED:
                    return loop.finish(staging.run_counted(loop, int(iterations)))
                reason = ValueError("its test is made with Python's floats")
                state.overwritten = overwritten
    while goes_on is True:
        goes_on, count = step(None), count + 1
    _warn_unrolled(count, reason)
    if goes_on is not False:
        with session.converting():
            loop = LoopBody(step, temporaries, runs_once=False)
            loop.finish(staging.run_conditional(loop, goes_on))
    return None
