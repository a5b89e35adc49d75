"""Every pointer as an array and a linear offset into it, so that the C needs no pointer variables."""

from __future__ import annotations

from dataclasses import dataclass, field

from barejax.backends.c.ir import Function, Value, bits, constant, unsupported
from barejax.backends.c.ranges import Ranges, within

_SMALL = (-(1 << 26), 1 << 26)  # sums of such terms can be put in any order without overflow
_DEEPEST = 24


@dataclass(frozen=True)
class Linear:
    """The sum of `constant` and each value times its coefficient."""

    terms: dict[Value, int] = field(default_factory=dict)
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for value, coefficient in other.terms.items():
            terms[value] = terms.get(value, 0) + factor * coefficient
        return Linear({v: c for v, c in terms.items() if c}, self.constant + factor * other.constant)


@dataclass(frozen=True)
class Address:
    """`offset` bytes into the array `roots[selector]`. An array is an argument, an alloca or a global."""

    roots: dict[int, Value]
    selector: Value | None
    offset: Linear
    wraps: bool  # the offset is right only modulo 2**32

    @property
    def inputs(self) -> list[Value]:
        return [*self.offset.terms, *([self.selector] if self.selector else [])]


def _strip(pointer: Value) -> tuple[Value, list[Value]]:
    steps = []
    while pointer.opcode == "getelementptr":
        steps.append(pointer)
        pointer = pointer.operands[0]
    return pointer, steps[::-1]


def _is_merge(value: Value) -> bool:
    return value.type == "ptr" and value.opcode in ("phi", "select")


def roots_of(pointer: Value) -> list[Value]:
    """The arrays that a pointer may point into."""
    roots, seen, waiting = [], set(), [pointer]
    while waiting:
        if (value := _strip(waiting.pop())[0]) in seen:
            continue
        seen.add(value)
        if _is_merge(value):
            waiting += value.operands[value.opcode == "select" :]
        elif value.opcode in ("argument", "alloca", "global"):
            roots.append(value)
        elif not value.is_constant:
            raise unsupported("a pointer that is kept in memory or returned by a call", value.location)
    return roots


class Addresses:
    """Creating this adds, for each phi or select of pointers, one that picks the array and one for the offset."""

    def __init__(self, function: Function) -> None:
        self._numbers: dict[Value, int] = {}
        merges = [value for value in function.instructions() if _is_merge(value)]
        self._parts = {merge: (self._twin(merge), self._twin(merge)) for merge in merges}
        for merge in merges:
            self._connect(merge)

    @staticmethod
    def _twin(merge: Value) -> Value:
        assert merge.parent
        twin = Value(merge.opcode, "i32", merge.operands[: merge.opcode == "select"], blocks=list(merge.blocks))
        return merge.parent.add(twin, None if merge.opcode == "phi" else merge.parent.body.index(merge))

    def _number(self, root: Value) -> int:
        return self._numbers.setdefault(root, len(self._numbers))

    def _connect(self, merge: Value) -> None:
        selector, offset = self._parts[merge]
        for index, pointer in enumerate(merge.operands[merge.opcode == "select" :]):
            before = merge.blocks[index].terminator if merge.opcode == "phi" else offset

            def emit(opcode: str, *operands: Value, before: Value = before) -> Value:
                assert before.parent
                return before.parent.add(Value(opcode, "i32", list(operands)), before.parent.body.index(before))

            root, steps = _strip(pointer)
            chosen, total = self._parts.get(root) or (constant("i32", self._number(root)), constant("i32", 0))
            for step in steps:
                total = emit("add", total, constant("i32", step.number)) if step.number else total
                for term, stride in zip(step.operands[1:], step.strides):
                    term = term if term.type == "i32" else emit("sext" if bits(term.type) < 32 else "trunc", term)
                    total = emit("add", total, emit("mul", term, constant("i32", stride)))
            selector.operands.append(chosen)
            offset.operands.append(total)

    def resolve(self, pointer: Value, ranges: Ranges) -> Address:
        base, steps = _strip(pointer)
        roots = {self._number(root): root for root in roots_of(base)}
        selector, start = self._parts.get(base) or (None, None)
        offset = Linear({start: 1} if start else {})
        for step in steps:
            offset = offset.plus(Linear(constant=step.number))
            for index, stride in zip(step.operands[1:], step.strides):
                offset = offset.plus(_expand(index, ranges, _DEEPEST), stride)
        # LLVM splits x[t - c] into two steps, each of which may leave the array and overflow.
        parts = [offset.constant, *(factor * end for term, factor in offset.terms.items() for end in ranges[term])]
        is_exact = all(step.flags & {"inbounds", "nusw"} for step in steps) and not start
        wraps = not is_exact and not within((min(parts), max(parts)), _SMALL)
        return Address(roots, selector if len(roots) > 1 else None, offset, wraps)


def _expand(value: Value, ranges: Ranges, depth: int) -> Linear:
    if value.is_constant:
        return Linear(constant=value.number)
    opcode, operands = value.opcode, value.operands
    if opcode == "or" and "disjoint" in value.flags:
        opcode = "add"
    if depth and opcode in ("add", "sub", "mul", "shl") and bits(value.type) >= 32:
        left, right = operands
        if opcode in ("add", "sub") and within(ranges[left], _SMALL) and within(ranges[right], _SMALL):
            sign = 1 if opcode == "add" else -1
            return _expand(left, ranges, depth - 1).plus(_expand(right, ranges, depth - 1), sign)
        if opcode in ("mul", "shl") and right.is_constant and within(ranges[value], _SMALL):
            factor = right.number if opcode == "mul" else 1 << right.number
            scaled = Linear().plus(_expand(left, ranges, depth - 1), factor)
            if all(abs(end * c) <= _SMALL[1] for term, c in scaled.terms.items() for end in ranges[term]):
                return scaled
    return Linear({value: 1})
