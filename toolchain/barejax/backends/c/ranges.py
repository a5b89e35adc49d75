"""Bounds on every integer, read as signed.

Where they rule overflow out, the C can say `a + b`. LLVM's `nsw` is no such proof: an operation that overflows
and whose result goes unused is harmless in LLVM, and undefined in C.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from barejax.backends.c.flow import Counter, Flow, Loop
from barejax.backends.c.ir import Value, bits, is_integer, size_of

Range = tuple[int, int]
_PASSES = 3  # each carries what is known once more round the loops
_LONGEST_SUM = 64
_EXACT: dict[str, Callable[[int, int], int]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def whole(type_: str) -> Range:
    half = 1 << bits(type_) - 1
    return (0, 1) if type_ == "i1" else (-half, half - 1)


def within(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _corners(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    results = [function(a, b) for a in left for b in right]
    return min(results), max(results)


def _union(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


@dataclass(frozen=True)
class Count:
    """A counter that cannot wrap, and the fewest and most rounds that it allows."""

    counter: Counter
    fewest: int
    most: int


class Ranges:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._known: dict[Value, Range] = {}
        self.counts: dict[Loop, Count] = {}
        for _ in range(_PASSES):
            for block in flow.order:
                if block in flow.loops:
                    self._count(flow.loops[block])
                for value in block.phis + block.body:
                    if is_integer(value.type) and value.type != "i1":
                        self._narrow(value, self._derive(value))

    def __getitem__(self, value: Value) -> Range:
        return (value.number, value.number) if value.is_constant else self._known.get(value) or whole(value.type)

    def is_natural(self, value: Value) -> bool:
        return self[value][0] >= 0

    def cannot_wrap(self, value: Value) -> bool:
        """Whether an add, sub, mul or shl gives its mathematical result."""
        exact = self._exact(value)
        return exact is not None and within(exact, whole(value.type))

    def _narrow(self, value: Value, found: Range | None) -> None:
        if found and within(found, whole(value.type)):
            low, high = max(found[0], self[value][0]), min(found[1], self[value][1])
            if low <= high:
                self._known[value] = low, high

    def _exact(self, value: Value) -> Range | None:
        left, right = (self[operand] for operand in value.operands)
        if value.opcode == "shl":
            return _corners(operator.lshift, left, right) if within(right, (0, bits(value.type) - 1)) else None
        return _corners(_EXACT[value.opcode], left, right)

    def _derive(self, value: Value) -> Range | None:
        opcode = value.opcode
        if opcode == "phi":
            self._narrow(value, self._accumulated(value, None))
            return _union(*(self[operand] for operand in value.operands))
        if opcode in ("add", "sub", "mul", "shl"):
            return self._exact(value)
        if opcode == "load":
            return _table_range(value)
        if opcode in ("ctpop", "ctlz", "cttz"):
            return 0, bits(value.type)
        if not value.operands or not all(is_integer(operand.type) for operand in value.operands):
            return None
        first, last = self[value.operands[0]], self[value.operands[-1]]
        if opcode == "guarded":
            return max(first[0], value.operands[1].number), min(first[1], last[1])
        if opcode == "select":
            return _union(self[value.operands[1]], last)
        if opcode == "sext" and value.operands[0].type == "i1":
            return -1, 0
        if opcode in ("sext", "trunc"):
            return first
        if opcode == "zext":
            return first if first[0] >= 0 else (0, (1 << bits(value.operands[0].type)) - 1)
        if opcode == "abs":
            return 0, max(-first[0], first[1])
        return _binary(opcode, first, last, bits(value.type))

    def _count(self, loop: Loop) -> None:
        for counter in loop.counters:
            start, limit, step = self[counter.start], self[counter.limit], counter.step
            relation = counter.predicate[1:]
            if counter.predicate == "ne":
                distance = _corners(operator.sub, limit, start)
                lands = abs(step) == 1 or (distance[0] == distance[1] and step and distance[0] % step == 0)
                relation = ("lt" if step > 0 else "gt") if lands and min(d * step for d in distance) >= 0 else ""
            if relation not in (("lt", "le") if step > 0 else ("gt", "ge")) or not step:
                continue
            sign = 1 if step > 0 else -1
            stop = _corners(operator.add, limit, (sign * relation.endswith("e"),) * 2)
            reach = _union(start, (stop[sign > 0] + step - sign,) * 2)
            is_unsigned = counter.predicate[0] == "u"
            if not within(reach, whole(counter.phi.type)) or (is_unsigned and min(reach[0], limit[0]) < 0):
                continue
            self._narrow(counter.phi, reach)
            count = Count(counter, *_corners(lambda a, b, step=step: max(0, -((a - b) // step)), start, stop))  # type: ignore[misc]
            if loop not in self.counts or count.most <= self.counts[loop].most:
                self.counts[loop] = count

    def _accumulated(self, phi: Value, base: Value | None, depth: int = 0) -> Range | None:
        """Bound `phi - base`, or the phi itself, where each round of its counted loop adds to it."""
        loop = self._flow.loops.get(phi.parent) if phi.parent else None
        ends = loop.ends_of(phi) if loop else None
        if loop not in self.counts or not ends:
            return None
        start = self._excess(ends[0], base, depth + 1) if base else self[ends[0]]
        gain = self._excess(ends[1], phi, depth + 1)
        if not start or not gain:
            return None
        return _corners(operator.add, start, _corners(operator.mul, gain, (0, self.counts[loop].most)))

    def _excess(self, value: Value, base: Value, depth: int) -> Range | None:
        """Bound `value - base`, where `value` is `base` plus other terms."""
        if value is base:
            return 0, 0
        if depth > _LONGEST_SUM or not value.parent or not base.parent:
            return None
        if self._flow.rank[value.parent] < self._flow.rank[base.parent]:
            return None
        if value.opcode == "phi":
            return self._accumulated(value, base, depth) if value.parent is not base.parent else None
        if value.opcode in ("add", "sub"):
            left, right = value.operands
            if value.opcode == "add" and (right is base or left.opcode not in ("add", "sub", "phi")):
                left, right = right, left
            if found := self._excess(left, base, depth + 1):
                return _corners(_EXACT[value.opcode], found, self[right])
        return None


def _table_range(load: Value) -> Range | None:
    table, size = load.operands[0], size_of(load.type)
    while table.opcode == "getelementptr":
        table = table.operands[0]
    if table.opcode != "global" or table.element != load.type or load.alignment < size or size not in (1, 2, 4, 8):
        return None
    entries = np.frombuffer(table.data, f"<i{size}", len(table.data) // size)
    return (int(entries.min()), int(entries.max())) if entries.size else None


def _binary(opcode: str, left: Range, right: Range, width: int) -> Range | None:
    natural = [high for low, high in (left, right) if low >= 0]
    both_natural = len(natural) == 2
    if opcode in ("smin", "smax") or (opcode == "umax" and both_natural):
        return _corners(min if opcode == "smin" else max, left, right)
    if opcode in ("and", "umin") and natural:
        return 0, min(natural)
    if opcode in ("or", "xor", "and"):
        span = 1 << max((~end if end < 0 else end).bit_length() for end in (*left, *right))
        return 0 if both_natural else -span, span - 1
    if opcode in ("ashr", "lshr"):
        amount = right if within(right, (0, width - 1)) else (0, width - 1)
        return _corners(operator.rshift, left if opcode == "ashr" or left[0] >= 0 else (0, (1 << width) - 1), amount)
    if right[0] > 0 and opcode in ("sdiv", "udiv") and (both_natural or opcode == "sdiv"):
        return _corners(lambda a, b: a // b if a >= 0 else -(-a // b), left, right)
    if right[0] > 0 and opcode in ("srem", "urem"):
        return 0 if both_natural or opcode == "urem" else 1 - right[1], right[1] - 1
    return None
