"""The values of scalars as intervals, with enough of their history to learn from a condition that holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from barejax.loops.operators import Operator
from barejax.support import dtypes

# Of integers, or of floats that are finite. An unknown float has none.
Interval = tuple[float, float]

TRUE, FALSE, EITHER = (1, 1), (0, 0), (0, 1)
CASTS = ("extsi", "extui", "trunci", "bitcast")

_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
# Each is monotonic in each operand, within the conditions of `_is_monotonic`.
_MONOTONIC: dict[str, Callable[..., float]] = {
    **{name + kind: getattr(operator, name) for name in ("add", "sub", "mul") for kind in "if"},
    **{f"{rule.__name__}{sign}i": rule for rule in (min, max) for sign in "su"},
    **dict.fromkeys(("divsi", "divui"), lambda a, b: abs(a) // b * (-1 if a < 0 else 1)),
    **dict.fromkeys(("shrsi", "shrui"), operator.rshift),
    **dict.fromkeys(CASTS, lambda a: a),
    "shli": operator.lshift,
    "divf": operator.truediv,
}
_BITWISE = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}


@dataclass(eq=False, slots=True)
class Term:
    interval: Interval | None
    name: str = ""  # of the operation, or of the comparison, that gave it without wrapping
    operands: tuple[Term, ...] = ()
    base: Term | None = None  # it is this plus something within `offset`
    offset: Interval = (0, 0)


def any_value(dtype: np.dtype) -> Interval | None:
    return dtypes.limits(dtype) if dtype.kind in "iub" else None


def hull(intervals: Sequence[Interval | None]) -> Interval | None:
    known = [x for x in intervals if x]
    return (min(x[0] for x in known), max(x[1] for x in known)) if len(known) == len(intervals) else None


def short_name(operator: Operator) -> str:
    """Such as "addi", or "lt" for any less-than."""
    return operator.predicate[-2:] if operator.predicate else operator.name.partition(".")[2]


def _is_monotonic(name: str, dtype: np.dtype, last: Interval) -> bool:
    if name.startswith("sh"):
        return last[0] >= 0 and last[1] < dtypes.bits(dtype)
    return name in _MONOTONIC and (last[0] > 0 or not name.startswith("div"))


def _compared(name: str, a: Interval, b: Interval) -> Interval:
    if name in ("eq", "ne"):
        differ = TRUE if a[1] < b[0] or b[1] < a[0] else FALSE if a[0] == a[1] == b[0] == b[1] else EITHER
        return differ if name == "ne" else (1 - differ[1], 1 - differ[0])
    ends = [int(getattr(operator, name)(x, y)) for x, y in ((a[0], b[1]), (a[1], b[0]))]
    return min(ends), max(ends)


def _bitwise(name: str, a: Interval, b: Interval) -> Interval | None:
    if a[0] == a[1] and b[0] == b[1] or {a, b} <= {TRUE, FALSE, EITHER}:
        values = [_BITWISE[name](int(x), int(y)) for x in a for y in b]
        return min(values), max(values)
    ceilings = [x[1] for x in (a, b) if x[0] >= 0]
    return (0, min(ceilings)) if name == "andi" and ceilings else None


def _rounded_outwards(low: float, high: float, dtype: np.dtype) -> Interval | None:
    """The machine may round either way, fuse, or flush to zero."""
    form = np.finfo(dtype)
    slack = [abs(x) * float(form.eps) + float(form.tiny) for x in (low, high)]
    return (low - slack[0], high + slack[1]) if max(-low, high) < float(form.max) / 2 else None


def result_interval(name: str, dtype: np.dtype, operands: Sequence[Interval | None]) -> Interval | None:
    """None where nothing is known, as after a result that may wrap."""
    known = [x for x in operands if x]
    if not known or len(known) < len(operands):
        return None
    if name in _OPPOSITE:
        return _compared(name, *known)
    if name in _BITWISE:
        return _bitwise(name, *known)
    if name in ("remsi", "remui") and known[0][0] == known[0][1] >= 0 and known[1][0] == known[1][1] > 0:
        return (known[0][0] % known[1][0],) * 2
    if not _is_monotonic(name, dtype, known[-1]):
        return None
    rule = _MONOTONIC[name]
    corners = [rule(x) for x in known[0]] if len(known) == 1 else [rule(x, y) for x in known[0] for y in known[1]]
    low, high = min(corners), max(corners)
    if dtype.kind == "f":
        return _rounded_outwards(low, high, dtype)
    least, greatest = dtypes.limits(dtype)
    return (low, high) if least <= low and high <= greatest else None


@dataclass(slots=True)
class State:
    """What holds on some of the paths to one point."""

    terms: dict[Hashable, Term] = field(default_factory=dict)  # by scalar or variable
    learnt: dict[Term, Interval] = field(default_factory=dict)

    def copy(self) -> State:
        return State(dict(self.terms), dict(self.learnt))

    def interval(self, term: Term) -> Interval | None:
        return self.learnt.get(term, term.interval)

    def apply(self, name: str, dtype: np.dtype, operands: tuple[Term, ...], promised: Interval | None) -> Term:
        intervals = [self.interval(x) for x in operands]
        exact = result_interval(name, dtype, intervals)
        if exact is None:
            return Term(promised)
        if promised and promised[0] <= exact[1] and exact[0] <= promised[1]:
            exact = max(exact[0], promised[0]), min(exact[1], promised[1])
        term = Term(exact, name if dtype.kind != "f" else "", operands)
        moving = 1 if name == "addi" and operands[1].base else 0
        if operands[moving].base and name in ("addi", "subi", *CASTS):
            low, high = (0, 0) if name in CASTS else intervals[1 - moving] or (0, 0)
            low, high = (-high, -low) if name == "subi" else (low, high)
            term.base, offset = operands[moving].base, operands[moving].offset
            term.offset = offset[0] + low, offset[1] + high
        return term

    def assume(self, term: Term, low: float, high: float) -> bool:
        """Learn that the term is within these. False if it cannot be."""
        old = self.interval(term)
        if old is None or low <= old[0] and old[1] <= high:
            return True
        low, high = max(low, old[0]), min(high, old[1])
        if low > high:
            return False
        self.learnt[term] = low, high
        return all(self.assume(*consequence) for consequence in self._consequences(term, low, high))

    def _consequences(self, term: Term, low: float, high: float) -> list[tuple[Term, float, float]]:
        name, operands = term.name, term.operands
        if name in CASTS:
            return [(operands[0], low, high)]
        intervals = [x for x in map(self.interval, operands) if x]
        if not name or len(intervals) != 2 or not all(isinstance(x[0], int) for x in intervals):
            return []
        (a, b), (of_a, of_b) = operands, intervals
        if name in _OPPOSITE:
            return _comparison_holds(name if low else _OPPOSITE[name], a, of_a, b, of_b)
        if name == "addi":
            return [(a, low - of_b[1], high - of_b[0])]
        if name == "subi":
            return [(a, low + of_b[0], high + of_b[1])]
        if name in _BITWISE and {of_a, of_b} <= {TRUE, FALSE, EITHER}:
            pairs = [(x, y) for x in of_a for y in of_b if _BITWISE[name](int(x), int(y)) == low] or [(2, 2)]
            return [(side, min(values), max(values)) for side, values in zip(operands, zip(*pairs))]
        return []


def _comparison_holds(name: str, a: Term, of_a: Interval, b: Term, of_b: Interval) -> list[tuple[Term, float, float]]:
    if name in ("gt", "ge"):
        return _comparison_holds(name.replace("g", "l"), b, of_b, a, of_a)
    if name == "eq":
        return [(a, *of_b), (b, *of_a)]
    if name == "ne":
        return [(a, of_a[0] + (of_b == (of_a[0],) * 2), of_a[1] - (of_b == (of_a[1],) * 2))]
    gap = int(name == "lt")
    return [(a, of_a[0], of_b[1] - gap), (b, of_a[0] + gap, of_b[1])]


def joined(states: Sequence[State]) -> State:
    """One state that holds on the paths of them all."""
    first, *rest = states
    result = State()
    for key, term in first.terms.items():
        terms = [state.terms[key] for state in states if key in state.terms]
        if len(terms) < len(states):
            continue
        if any(other is not term for other in terms):
            offset = hull([x.offset for x in terms]) or (0, 0)
            base = term.base if all(x.base is term.base for x in terms) else None
            term = Term(hull([state.interval(x) for state, x in zip(states, terms)]), base=base, offset=offset)
        result.terms[key] = term
    for term in first.learnt:
        if all(term in state.learnt for state in rest):
            result.learnt[term] = hull([state.learnt[term] for state in states]) or first.learnt[term]
    return result
