"""What is known about a traced integer that Python would have computed from a loop's index."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from barejax.frontends.python import session


@dataclass(frozen=True)
class Span:
    """An integer from `low` to `high`. It equals `offset` plus multiples of other integers, which `terms` has by id."""

    low: float = -math.inf
    high: float = math.inf
    terms: dict[int, int] = field(default_factory=dict)
    offset: int = 0

    @property
    def constant(self) -> int | None:
        return self.offset if not self.terms and self.low <= self.offset <= self.high else None

    @property
    def fits_int32(self) -> bool:
        return self.low >= -(2**31) and self.high < 2**31


def of(value: Any) -> Span:
    if isinstance(value, int):
        return Span(value, value, {}, value)
    return session.current().spans.setdefault(id(value), (value, Span(terms={id(value): 1})))[1]


def note(value: Any, span: Span) -> None:
    """A span with no terms gives only bounds."""
    linear = span if span.terms else Span(span.low, span.high, {id(value): 1})
    session.current().spans[id(value)] = (value, linear)


def _add(a: Span, b: Span) -> Span:
    terms = {key: a.terms.get(key, 0) + b.terms.get(key, 0) for key in a.terms | b.terms}
    return Span(a.low + b.low, a.high + b.high, {key: n for key, n in terms.items() if n}, a.offset + b.offset)


def _multiply(a: Span, b: Span) -> Span:
    corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
    other, factor = (a, b.constant) if b.constant is not None else (b, a.constant)
    terms = {key: n * factor for key, n in other.terms.items()} if factor else {}
    return Span(min(corners), max(corners), terms, other.offset * (factor or 0))


def subtract(a: Span, b: Span) -> Span:
    return _add(a, _multiply(b, of(-1)))


def _power(a: Span, b: Span) -> Span:
    """A negative exponent gives a float in Python, so it has no span."""
    size = max(-a.low, a.high, 1)
    if b.low < 0 or (size > 1 and b.high > 32):
        return Span()
    return Span(0 if a.low >= 0 else -(size**b.high), size**b.high)


def _shrink(a: Span, b: Span) -> Span:
    return Span(min(a.low, 0), max(a.high, 0)) if b.low >= 0 else Span()


RULES: dict[str, Callable[[Span, Span], Span]] = {
    "add": _add,
    "sub": subtract,
    "mul": _multiply,
    "pow": _power,
    "lshift": lambda a, b: _multiply(a, Span(1, _power(of(2), b).high)),
    "rshift": _shrink,
    "floordiv": _shrink,
    "mod": lambda a, b: Span(0, b.high - 1) if b.low > 0 else Span(),
    "and": lambda a, b: Span(0, min(x.high for x in (a, b) if x.low >= 0)) if max(a.low, b.low) >= 0 else Span(),
}
