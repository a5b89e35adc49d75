"""The bounds of an integer that a loop carries. They are widened until a trace of the body keeps within them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from barejax.frontends import session
from barejax.frontends.numpy import spans
from barejax.frontends.numpy.spans import Carrier, Drift, Span
from barejax.frontends.numpy.values import INT, Kind

ENDLESS = 2**30  # the most iterations that a loop with no bound of its own is taken to make in one call
LARGEST_SUM = 5 * 2**60  # a sum that may pass this is checked at run time
_STAGES = (2**8, 2**15, 2**16, 2**31, 2**32, 2**62)


class Growth:
    def __init__(self, kind: Kind, start: Span, count: float) -> None:
        self._kind, self._start, self._count = kind, start, count
        self._bounds = Span(start.low, start.high)
        self._rounds = 0
        self.is_checked = False
        outer = [(carrier, start.drift(carrier)) for carrier in start.drifts]
        self._carrier = Carrier(
            max([start.low, *(carrier.low + drift.low for carrier, drift in outer)]),
            min([start.high, *(carrier.high + drift.high for carrier, drift in outer)]),
        )

    @property
    def span(self) -> Span:
        """At the start of any iteration."""
        return Span(self._bounds.low, self._bounds.high, drifts={self._carrier: Drift(0, 0)})

    def _total(self, step: Drift, count: float) -> Drift:
        low, high = min(step.low, 0), max(step.high, 0)
        if count >= ENDLESS:
            return Drift(0, 0, step.endless_low + low * ENDLESS, step.endless_high + high * ENDLESS)
        return Drift(low * count, high * count, step.endless_low, step.endless_high) if count else Drift(0, 0)

    def widen(self, end: Span) -> None:
        """Make room for what an iteration has left for the next."""
        step, bounds = end.drift(self._carrier), self._bounds
        self._rounds += 1
        if self._rounds == 1 or math.isinf(bounds.size):
            self._bounds = Span(min(bounds.low, end.low), max(bounds.high, end.high))
            return
        total, carrier = self._total(step, self._count - 1), self._carrier
        is_sum = carrier in end.drifts and max(-step.low, step.high) < LARGEST_SUM
        least = self._start.low + total.low + total.endless_low if is_sum else -math.inf
        most = self._start.high + total.high + total.endless_high if is_sum else math.inf
        self.is_checked = False
        low = -self._raised(-bounds.low, -end.low, -least, [-floor for floor in carrier.floors], 0)
        self._bounds = Span(low, self._raised(bounds.high, end.high, most, carrier.ceilings, 1))
        if math.isinf(self._bounds.size):
            if self._kind == INT:
                session.give_up_trial("an integer may need more than 64 bits")
            self._bounds = Span() if self._kind == INT else spans.of_dtype(self._kind.dtype)

    def _raised(self, bound: float, end: float, reach: float, limits: Sequence[float], short: int) -> float:
        """A new upper bound. A sum cannot pass `reach`, and the loop compares the integer with `limits`."""
        if min(end, reach) <= bound:
            return bound
        if not math.isinf(reach) and bound >= LARGEST_SUM and self._kind == INT:
            self.is_checked = True
            return bound
        guesses = [limit for limit in [max(limits, default=-math.inf)] if limit >= end and self._rounds <= 3]
        if not math.isinf(reach) and self._rounds <= 6:
            guesses.append(min(reach, LARGEST_SUM) if bound < LARGEST_SUM else math.inf)
        else:
            guesses += [stage - short for stage in _STAGES if stage - short >= end]
        return min(guesses, default=math.inf)

    def afterwards(self, start: Span, end: Span) -> Span:
        """When the loop has ended, however often it ran."""
        whole = spans.hull(self._bounds, start, end)
        whole = whole.within(-LARGEST_SUM, LARGEST_SUM) if self.is_checked else whole
        total = self._total(end.drift(self._carrier), self._count)
        drifts = {
            carrier: Drift(*(a + b for a, b in zip(start.drift(carrier), total))) for carrier in self._start.drifts
        }
        return Span(whole.low, whole.high, drifts=drifts)
