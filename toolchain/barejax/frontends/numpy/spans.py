"""What is known about a run-time number. An integer gets the width that its bounds need."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

Exact = Fraction | float
_HUGE = 2**200  # bounds beyond this are infinite


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer that others are multiples of."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Carrier:
    """An integer that a loop carries. In every iteration, its bounds are at least as wide as these."""

    low: float
    high: float
    floors: list[float] = field(default_factory=list)  # what it is compared with, and so may stop at
    ceilings: list[float] = field(default_factory=list)


class Drift(NamedTuple):
    """How far a number may lie outside the bounds that a carrier had when the iteration began."""

    low: float
    high: float
    endless_low: float = 0  # what loops with no bound add: once in a call, however often they are entered
    endless_high: float = 0


@dataclass(frozen=True)
class Span:
    """A number from `low` to `high`. With `terms`, it is also their sum plus something within `rest`."""

    low: float = -math.inf
    high: float = math.inf
    terms: Mapping[Symbol, Fraction] = field(default_factory=dict)
    rest: tuple[Exact, Exact] | None = None
    drifts: Mapping[Carrier, Drift] = field(default_factory=dict)

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def constant(self) -> int | None:
        return int(self.low) if self.low == self.high else None

    def holds(self, other: Span) -> bool:
        return self.low <= other.low and other.high <= self.high

    def has(self, number: float) -> bool:
        return self.low <= number <= self.high

    def fits(self, dtype: np.dtype) -> bool:
        return of_dtype(dtype).holds(self)

    def within(self, low: float, high: float) -> Span:
        """Code that no value can reach keeps the bounds that it had."""
        low, high = max(low, self.low), min(high, self.high)
        return replace(self, low=low, high=high) if low <= high else self

    def named(self) -> Span:
        """For one integer: later sums can then tell that they have it in common."""
        if self.terms or self.low == self.high or math.isinf(self.size):
            return self
        return replace(self, terms={Symbol(self.low, self.high): Fraction(1)}, rest=(0, 0))

    def unnamed(self) -> Span:
        return Span(self.low, self.high, drifts=self.drifts)

    def drift(self, carrier: Carrier) -> Drift:
        low, high = self.low - carrier.low, self.high - carrier.high
        known = self.drifts.get(carrier, Drift(low, high))
        low, endless_low = (low, 0) if low >= known.low else (known.low, known.endless_low)
        high, endless_high = (high, 0) if high <= known.high else (known.high, known.endless_high)
        return Drift(low, high, endless_low, endless_high)


@functools.cache
def of_dtype(dtype: np.dtype) -> Span:
    if dtype.kind in "iu":
        return Span(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return Span(0, 1) if dtype.kind == "b" else Span()


def point(number: float) -> Span:
    return Span(number, number)


def hull(*spans: Span) -> Span:
    if len(spans) == 1:
        return spans[0]
    drifts = {}
    for carrier in {carrier for span in spans for carrier in span.drifts}:
        columns = zip((min, max, min, max), zip(*(span.drift(carrier) for span in spans)))
        drifts[carrier] = Drift(*(pick(column) for pick, column in columns))
    return Span(min(span.low for span in spans), max(span.high for span in spans), drifts=drifts)


def _bounded(*corners: float) -> Span:
    low, high = min(corners), max(corners)
    return Span(-math.inf if low < -_HUGE else min(low, _HUGE), math.inf if high > _HUGE else max(high, -_HUGE))


def _rest(span: Span) -> tuple[Exact, Exact]:
    return span.rest if span.terms and span.rest else (span.low, span.high)


def _linear(bounds: Span, terms: Mapping[Symbol, Fraction], low: Exact, high: Exact) -> Span:
    if math.isinf(bounds.size) or math.isinf(low) or math.isinf(high):
        return bounds
    terms = {symbol: factor for symbol, factor in terms.items() if factor}
    ends = [sorted((factor * symbol.low, factor * symbol.high)) for symbol, factor in terms.items()]
    bounds = bounds.within(math.ceil(low + sum(a for a, _ in ends)), math.floor(high + sum(b for _, b in ends)))
    return replace(bounds, terms=terms, rest=(low, high)) if len(terms) <= 8 else bounds


def add(a: Span, b: Span) -> Span:
    drifts = {
        carrier: drift._replace(low=drift.low + other.low, high=drift.high + other.high)
        for one, other in ((b, a), (a, b))
        for carrier in one.drifts
        for drift in [one.drift(carrier)]
    }
    bounds = replace(_bounded(a.low + b.low, a.high + b.high), drifts=drifts)
    if not a.terms and not b.terms:
        return bounds
    terms = {symbol: Fraction(a.terms.get(symbol, 0) + b.terms.get(symbol, 0)) for symbol in {**a.terms, **b.terms}}
    return _linear(bounds, terms, _rest(a)[0] + _rest(b)[0], _rest(a)[1] + _rest(b)[1])


def multiply(a: Span, b: Span) -> Span:
    bounds = _bounded(*(x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)))
    if a.terms and a.terms == b.terms and a.rest == b.rest == (0, 0):
        return bounds.within(0, math.inf)
    other, factor = (a, b) if a.terms else (b, a)
    if not other.terms or not factor.constant:
        return bounds
    ends = [end * factor.constant for end in _rest(other)]
    return _linear(bounds, {symbol: n * factor.constant for symbol, n in other.terms.items()}, min(ends), max(ends))


def negative(a: Span) -> Span:
    return multiply(a, point(-1))


def subtract(a: Span, b: Span) -> Span:
    return add(a, negative(b))


def absolute(a: Span) -> Span:
    return a if a.low >= 0 else Span(max(-a.high, 0), a.size)


def _floor_divide(a: Span, b: Span) -> Span:
    if b.low < 0 or b.high < 1 or math.isinf(a.size) or math.isinf(b.size):
        return Span(-a.size, a.size)
    bounds = _bounded(*(x // y for x in (a.low, a.high) for y in (max(b.low, 1), b.high)), *[0] * b.has(0))
    if not a.terms or not (divisor := b.constant):
        return bounds
    low, high = _rest(a)
    terms = {symbol: factor / divisor for symbol, factor in a.terms.items()}
    return _linear(bounds, terms, Fraction(low - divisor + 1) / divisor, Fraction(high) / divisor)


def _remainder(a: Span, b: Span) -> Span:
    bounds = Span(min(b.low + 1, 0), max(b.high - 1, 0))
    return bounds.within(0, a.high) if a.low >= 0 and b.low >= 0 else bounds


def _power(a: Span, b: Span) -> Span:
    if a.size > 1 and (b.high > 200 or math.isinf(a.size)):
        return Span(0 if a.low >= 0 else -math.inf)
    size = max(a.size ** max(b.high, 0), 1) if a.size > 1 else 1
    is_even = b.constant is not None and b.constant % 2 == 0
    return _bounded(min(a.low, 1) if a.low >= 0 else 0 if is_even else -size, size)


def _powers_of_two(b: Span) -> Span:
    return Span(2 ** int(min(max(b.low, 0), 200)), 2 ** int(max(b.high, 0)) if b.high <= 200 else math.inf)


def _shift(rule: Callable[[Span, Span], Span], a: Span, b: Span) -> Span:
    """NumPy shifts everything out for a negative count."""
    return rule(a, _powers_of_two(b)) if b.low >= 0 else hull(rule(a, _powers_of_two(b)), Span(-(a.low < 0), 0))


def _shift_right(a: Span, b: Span) -> Span:
    return _shift(_floor_divide, a, b) if b.high <= 200 else Span(min(a.low, 0), max(a.high, 0))


def _bits(a: Span, b: Span) -> Span:
    if math.isinf(a.size) or math.isinf(b.size):
        return Span()
    limit = 2 ** int(max(a.high, b.high, -a.low - 1, -b.low - 1)).bit_length()
    return Span(0 if min(a.low, b.low) >= 0 else -limit, limit - 1)


def _and(a: Span, b: Span) -> Span:
    masks = [span.high for span in (a, b) if span.low >= 0]
    return Span(0, min(masks)) if masks else _bits(a, b)


def _divide(a: Span, b: Span) -> Span:
    return Span() if b.has(0) else multiply(a.unnamed(), Span(1 / b.high, 1 / b.low))


# By the name of NumPy's ufunc.
_EITHER: dict[str, Callable[..., Span]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "negative": negative,
    "positive": lambda a: a,
    "absolute": absolute,
    "square": lambda a: multiply(absolute(a), absolute(a)),
    "sign": lambda a: Span(-1, 1),
    "minimum": lambda a, b: hull(a, b).within(-math.inf, min(a.high, b.high)),
    "maximum": lambda a, b: hull(a, b).within(max(a.low, b.low), math.inf),
}
OF_INTEGERS: dict[str, Callable[..., Span]] = _EITHER | {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "left_shift": functools.partial(_shift, multiply),
    "right_shift": _shift_right,
    "bitwise_and": _and,
    "bitwise_or": _bits,
    "bitwise_xor": _bits,
    "invert": lambda a: subtract(point(-1), a),
    "gcd": lambda a, b: Span(0, max(a.size, b.size)),
    "lcm": lambda a, b: multiply(Span(0, a.size), Span(0, b.size)),
    **dict.fromkeys(("floor", "ceil", "trunc", "conjugate"), _EITHER["positive"]),
}
_OF_FLOATS: dict[str, Callable[..., Span]] = {
    **_EITHER,
    "divide": _divide,
    "remainder": lambda a, b: Span(min(b.low, 0), max(b.high, 0)),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), lambda *a: Span(a[0].low - 1, a[0].high + 1)),
    **dict.fromkeys(("sin", "cos", "tanh"), lambda *_: Span(-1, 1)),
    **dict.fromkeys(("arctan", "arctan2", "arcsin", "arccos"), lambda *_: Span(-4, 4)),
}


def of_floats(name: str, *operands: Span) -> Span:
    """Bounds with room for rounding, and which say nothing of NaN. They keep `int(x)` narrow where they can."""
    span = _OF_FLOATS.get(name, lambda *_: Span())(*(Span(operand.low, operand.high) for operand in operands))
    return Span(span.low - abs(span.low) / 256, span.high + abs(span.high) / 256)
