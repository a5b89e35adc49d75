"""A circuit without clocks, on exact integers. Each net knows its range, which later gives its width.

| op | operands | detail | value |
|---|---|---|---|
| constant | | | `low` |
| leaf | | a port's element or a register | |
| sum | terms | coefficients, constant | |
| multiply, and, or, xor, less, equal, shift_left, shift_right | two | | as in Python |
| drop | x | count | x >> count |
| wrap | x | bits, is signed | the low bits of x |
| join | high, low | count | high << count, with low in the bits below |
| clamp | x | least, greatest | |
| select | condition, yes, no | | |
| choose | index, values... | | |
| table | index | numbers | |
| read, write, bank, result | | | what a schedule gives to a memory or to shared multipliers |
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from barejax.locations import Location

Range = tuple[int, int]


@dataclass(eq=False, slots=True)
class Net:
    op: str
    operands: tuple[Net, ...]
    low: int
    high: int
    detail: Any = None
    location: Location | None = None
    serial: int = field(default_factory=itertools.count().__next__)  # greater than its operands'

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def width(self) -> int:
        return width(self.low, self.high)

    @property
    def terms(self) -> list[tuple[Net, int]]:
        return list(zip(self.operands, self.detail[0]))


def width(low: int, high: int) -> int:
    return max(~low, high).bit_length() + 1 if low < 0 else max(high.bit_length(), 1)


def limits(bits: int, is_signed: bool) -> Range:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)


def reached(
    roots: Iterable[Net], beyond: Callable[[Net], Iterable[Net]] = lambda net: (), known: Container[Net] = ()
) -> list[Net]:
    """These nets and all that they depend on, operands first, without the `known` ones."""
    found, waiting = set(), list(roots)
    while waiting:
        if (net := waiting.pop()) not in found and net not in known:
            found.add(net)
            waiting += [*net.operands, *beyond(net)]
    return sorted(found, key=lambda net: net.serial)


class Circuit:
    """Makes nets. Constants fold, and equal nets are one."""

    def __init__(self) -> None:
        self.location: Location | None = None
        self._nets: dict[Any, Net] = {}

    def net(self, op: str, operands: Sequence[Net], within: Range, detail: object = None) -> Net:
        if within[0] == within[1] and op not in ("constant", "write", "bank"):
            return self.constant(within[0])
        key = (op, *operands, detail)
        if key not in self._nets:
            self._nets[key] = Net(op, tuple(operands), *within, detail, self.location)
        return self._nets[key]

    def constant(self, number: int) -> Net:
        return self.net("constant", (), (number, number), number)

    def again(self, net: Net, operands: Sequence[Net]) -> Net:
        """The same function of operands that have the same values."""
        self.location = net.location
        if net.op == "sum":
            return self.sum(zip(operands, net.detail[0]), net.detail[1])
        return self.net(net.op, operands, (net.low, net.high), net.detail) if operands else net

    def sum(self, terms: Iterable[tuple[Net, int]], constant: int = 0, merges: bool = True) -> Net:
        """Without `merges`, an operand that only scales or offsets another net stays as it is."""
        factors: dict[Net, int] = {}
        for x, factor in terms:
            if merges and x.op == "sum" and len(x.operands) == 1:
                x, factor, constant = x.operands[0], factor * x.detail[0][0], constant + factor * x.detail[1]
            if x.is_constant:
                constant += factor * x.low
            else:
                factors[x] = factors.get(x, 0) + factor
        factors = {x: factor for x, factor in factors.items() if factor}
        if not constant and list(factors.values()) == [1]:
            return next(iter(factors))
        low = constant + sum(k * (x.low if k > 0 else x.high) for x, k in factors.items())
        high = constant + sum(k * (x.high if k > 0 else x.low) for x, k in factors.items())
        return self.net("sum", list(factors), (low, high), (tuple(factors.values()), constant))

    def multiply(self, a: Net, b: Net) -> Net:
        if a.is_constant or b.is_constant:
            return self.sum([(b, a.low)] if a.is_constant else [(a, b.low)])
        for flag, x in ((a, b), (b, a)):
            if (flag.low, flag.high) == (0, 1):
                return self.select(flag, x, self.constant(0))
        low, high = _corners(operator.mul, a, b)
        return self.net("multiply", (a, b), (max(low, 0) if a is b else low, high))

    def bitwise(self, op: str, a: Net, b: Net) -> Net:
        a, b = (b, a) if a.is_constant else (a, b)
        if a.is_constant:
            return self.constant(getattr(operator, f"__{op}__")(a.low, b.low))
        if b.is_constant and b.low in (0, -1) and (op, b.low) != ("xor", -1):
            return b if (op, b.low) in (("and", 0), ("or", -1)) else a
        if op == "and" and b.is_constant and b.low > 0 and not b.low & b.low + 1:
            return self.wrap(a, b.low.bit_length(), False)
        within = limits(width(min(a.low, b.low), max(a.high, b.high)), min(a.low, b.low) < 0)
        if op == "and" and max(a.low, b.low) >= 0:
            within = 0, min(x.high for x in (a, b) if x.low >= 0)
        return self.net(op, (a, b), within)

    def negated(self, flag: Net) -> Net:
        return self.bitwise("xor", flag, self.constant(1))

    def less(self, a: Net, b: Net) -> Net:
        return self.net("less", (a, b), (int(a.high < b.low), int(a.low < b.high and a is not b)))

    def equal(self, a: Net, b: Net) -> Net:
        if b.is_constant and (a.low, a.high) == (0, 1) and b.low in (0, 1):
            return a if b.low else self.negated(a)
        return self.net("equal", (a, b), (int(a is b), int(a.low <= b.high and b.low <= a.high)))

    def shift(self, op: str, x: Net, count: Net) -> Net:
        """A count that the machine leaves undefined may give anything."""
        count = count if 0 <= count.low <= count.high < 64 else self.wrap(count, 6, False)
        if count.is_constant:
            return self.sum([(x, 1 << count.low)]) if op == "shift_left" else self.drop(x, count.low)
        return self.net(op, (x, count), _corners(operator.lshift if op == "shift_left" else operator.rshift, x, count))

    def drop(self, x: Net, count: int) -> Net:
        return self.net("drop", (x,), (x.low >> count, x.high >> count), count) if count else x

    def wrap(self, x: Net, bits: int, is_signed: bool) -> Net:
        least, greatest = limits(bits, is_signed)
        if least <= x.low and x.high <= greatest:
            return x
        if x.is_constant:
            return self.constant((x.low - least) % (1 << bits) + least)
        if x.op == "wrap" and x.detail[0] >= bits:
            return self.wrap(x.operands[0], bits, is_signed)
        if x.op == "sum" and any(_only_changes_sign(term, bits) for term in x.operands):
            terms = [(term.operands[0] if _only_changes_sign(term, bits) else term, k) for term, k in x.terms]
            return self.wrap(self.sum(terms, x.detail[1]), bits, is_signed)
        return self.net("wrap", (x,), (least, greatest), (bits, is_signed))

    def join(self, high: Net, low: Net, count: int) -> Net:
        return self.net("join", (high, low), ((high.low << count) + low.low, (high.high << count) + low.high), count)

    def extreme(self, a: Net, b: Net, is_greatest: bool) -> Net:
        a, b = (b, a) if a.is_constant else (a, b)
        pick = max if is_greatest else min
        within = pick(a.low, b.low), pick(a.high, b.high)
        if a.high <= b.low or b.high <= a.low:
            return b if (a.high <= b.low) == is_greatest else a
        if b.is_constant:
            return self.net("clamp", a.operands if a.op == "clamp" else (a,), within, within)
        return self.net("select", (self.less(a, b), *((b, a) if is_greatest else (a, b))), within)

    def select(self, condition: Net, yes: Net, no: Net) -> Net:
        if condition.is_constant or yes is no:
            return yes if condition.low else no
        return self.net("select", (condition, yes, no), (min(yes.low, no.low), max(yes.high, no.high)))

    def _window(self, index: Net, length: int) -> tuple[Net, slice]:
        """The index within the part of an array that it can reach. Outside the array, any element will do."""
        first, last = (min(max(end, 0), length - 1) for end in (index.low, index.high))
        first = first if first > last - first else 0  # a subtraction is worth it if it saves a bit
        return self.wrap(self.sum([(index, 1)], -first), max((last - first).bit_length(), 1), False), slice(
            first, last + 1
        )

    def choose(self, index: Net, values: Sequence[Net]) -> Net:
        if all(x.is_constant for x in values):
            return self.table(index, [x.low for x in values])
        index, part = self._window(index, len(values))
        values = values[part]
        if index.is_constant or len(set(values)) == 1:
            return values[min(index.low, len(values) - 1)]
        return self.net("choose", (index, *values), (min(x.low for x in values), max(x.high for x in values)))

    def table(self, index: Net, numbers: Sequence[int]) -> Net:
        index, part = self._window(index, len(numbers))
        numbers = tuple(numbers[part])
        if index.is_constant:
            return self.constant(numbers[min(index.low, len(numbers) - 1)])
        return self.net("table", (index,), (min(numbers), max(numbers)), numbers)


def _only_changes_sign(net: Net, bits: int) -> bool:
    """Whether it reads a number as another type, and keeps these low bits. The number itself has the tighter range."""
    return net.op == "wrap" and net.detail[0] >= max(bits, net.operands[0].width)


def _corners(function: Callable[[int, int], int], a: Net, b: Net) -> Range:
    corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)
