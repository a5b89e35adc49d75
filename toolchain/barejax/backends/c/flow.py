"""Dominators, natural loops and their counters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from barejax.backends.c.ir import Block, Function, Value, is_integer, unsupported
from barejax.backends.c.normalize import predecessors
from barejax.locations import Location

_OPPOSITES = {"eq": "ne", "slt": "sge", "sgt": "sle", "ult": "uge", "ugt": "ule"}
NEGATED = _OPPOSITES | {second: first for first, second in _OPPOSITES.items()}


@dataclass(frozen=True)
class Counter:
    """The loop goes round only while `phi <predicate> limit`. Each round adds `step` to the phi."""

    phi: Value
    start: Value
    step: int
    predicate: str
    limit: Value
    test: Value


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: set[Block]
    latches: list[Block]
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    location: Location | None = None

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    def defines(self, value: Value) -> bool:
        return value.parent in self.blocks

    def ends_of(self, phi: Value) -> tuple[Value, Value] | None:
        """A header phi's first value and its next one, where there is one of each."""
        if len(phi.blocks) != 2:
            return None
        first, second = phi.operands
        return (second, first) if phi.blocks[0] in self.blocks else (first, second)


class Flow:
    def __init__(self, function: Function) -> None:
        self.order = _reverse_postorder(function.blocks[0])
        self.rank = {block: index for index, block in enumerate(self.order)}
        self.predecessors = predecessors(self.order)
        self.dominator = self._dominators()
        self.loops: dict[Block, Loop] = {}  # by header, outermost first
        self.innermost: dict[Block, Loop] = {}
        for block in self.order:
            if latches := [p for p in self.predecessors[block] if self.rank[p] >= self.rank[block]]:
                self._add_loop(block, latches)

    def dominates(self, first: Block, second: Block) -> bool:
        while self.rank[second] > self.rank[first]:
            second = self.dominator[second]
        return first is second

    def _dominators(self) -> dict[Block, Block]:
        """In a reducible graph, back edges do not matter, so one pass is enough."""
        dominator: dict[Block, Block] = {}
        for block in self.order[1:]:
            common, *others = (p for p in self.predecessors[block] if self.rank[p] < self.rank[block])
            for other in others:
                while common is not other:
                    if self.rank[common] > self.rank[other]:
                        common = dominator[common]
                    else:
                        other = dominator[other]
            dominator[block] = common
        return dominator

    def _add_loop(self, header: Block, latches: list[Block]) -> None:
        if not all(self.dominates(header, latch) for latch in latches):
            raise unsupported("a loop with more than one entry", header.terminator.location)
        loop = Loop(header, {header}, latches, self.innermost.get(header))
        waiting = list(latches)
        while waiting:
            if (block := waiting.pop()) not in loop.blocks:
                loop.blocks.add(block)
                waiting += self.predecessors[block]
        if loop.parent:
            loop.parent.children.append(loop)
        self.loops[header] = loop
        self.innermost |= dict.fromkeys(loop.blocks, loop)
        ordered = sorted(loop.blocks, key=self.rank.__getitem__)
        loop.location = next((v.location for block in ordered for v in reversed(block.body) if v.location), None)
        for block in ordered:
            staying = [successor in loop.blocks for successor in block.successors]
            if not all(staying) and all(self.dominates(block, latch) for latch in latches):
                for test, holds in requirements(block.terminator.operands[0], staying[0]):
                    loop.counters += _counters(loop, test, holds)


def _reverse_postorder(entry: Block) -> list[Block]:
    finished, seen, path = [], {entry}, [(entry, reversed(entry.successors))]
    while path:
        successor = next((s for s in path[-1][1] if s not in seen), None)
        if successor:
            seen.add(successor)
            path.append((successor, reversed(successor.successors)))
        else:
            finished.append(path.pop()[0])
    return finished[::-1]


def requirements(condition: Value, holds: bool) -> Iterator[tuple[Value, bool]]:
    """The comparisons whose outcome is fixed when `condition` equals `holds`."""
    operands = condition.operands
    if condition.opcode == "icmp":
        yield condition, holds
    elif condition.opcode == ("and" if holds else "or"):
        for operand in operands:
            yield from requirements(operand, holds)
    elif condition.opcode == "select":
        for fixed, other, taken in ((operands[2], operands[1], True), (operands[1], operands[2], False)):
            if fixed.is_constant and bool(fixed.number) != holds:
                yield from requirements(operands[0], taken)
                yield from requirements(other, holds)


def _counters(loop: Loop, test: Value, holds: bool) -> Iterator[Counter]:
    predicate = test.name if holds else NEGATED[test.name]
    mirrored = predicate.translate(str.maketrans("lg", "gl"))
    left, right = test.operands
    for phi, limit, relation in ((left, right, predicate), (right, left, mirrored)):
        ends = loop.ends_of(phi) if phi in loop.header.phis and is_integer(phi.type) else None
        if ends and not loop.defines(limit):
            start, following = ends
            if following.opcode == "add" and following.operands[0] is phi and following.operands[1].is_constant:
                yield Counter(phi, start, following.operands[1].number, relation, limit, test)
