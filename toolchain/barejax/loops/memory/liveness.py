"""Finds which buffers hold something at the same time.

Lowering gives every result a new buffer, so it never has to think about aliasing. Two buffers conflict if one is
written while the other will still be read. A loop nest is one step; where it reads a buffer for the last time,
`overlap` says how closely its result may follow behind.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from barejax.loops import ir
from barejax.loops.memory.overlap import Overlap
from barejax.loops.routines import RoutineCall

Live = frozenset[ir.Buffer]
_PLANNED = ("workspace", "state", "output")


@dataclass
class Facts:
    conflicts: dict[ir.Buffer, set[ir.Buffer]] = field(default_factory=lambda: defaultdict(set))
    overlaps: list[tuple[ir.Buffer, ir.Buffer, Overlap]] = field(default_factory=list)  # written, read
    copies: list[tuple[int, ir.Buffer, ir.Buffer]] = field(default_factory=list)  # loop depth, written, read
    spans: dict[ir.Buffer, tuple[int, int]] = field(default_factory=dict)  # the first and last step


@dataclass
class _Touched:
    reads: Live
    writes: Live
    is_one_step: bool  # nothing inside begins a buffer's life


def analyse(function: ir.Function) -> Facts:
    analysis = _Analysis()
    results = frozenset(x for x in function.parameters if isinstance(x, ir.Buffer) and x.space in _PLANNED)
    analysis.block(function.body, results, 0, record=True)
    end = analysis.time  # it ran backwards
    analysis.facts.spans = {x: (end - first, end - last) for x, (last, first) in analysis.facts.spans.items()}
    return analysis.facts


def _planned(*values: object) -> Live:
    return frozenset(x for x in values if isinstance(x, ir.Buffer) and x.space in _PLANNED)


class _Analysis:
    def __init__(self) -> None:
        self.facts, self.time = Facts(), 0
        self._touched: dict[ir.Statement, _Touched] = {}
        self._exposed: dict[ir.Statement, Live] = {}

    def touched(self, statement: ir.Statement) -> _Touched:
        if isinstance(statement, ir.Access):
            sides = _planned(statement.buffer), _planned()
            return _Touched(sides[statement.is_store], sides[not statement.is_store], True)
        if isinstance(statement, RoutineCall):
            reads = [span.buffer for span in statement.spans if not span.is_store]
            return _Touched(_planned(*reads), _planned(*statement.written), True)
        if isinstance(statement, ir.Call):
            return _Touched(_planned(*statement.arguments), _planned(*statement.written), True)
        if isinstance(statement, ir.Define):
            return _Touched(_planned(), _planned(), statement.buffer.space not in _PLANNED)
        if statement not in self._touched:
            inner = [x for block in ir.blocks_of(statement) for x in block if not isinstance(x, ir.Op)]
            parts = [self.touched(x) for x in inner]
            self._touched[statement] = _Touched(
                _planned().union(*(part.reads for part in parts)),
                _planned().union(*(part.writes for part in parts)),
                all(part.is_one_step for part in parts) and not any(isinstance(x, ir.Group) and x.copy for x in inner),
            )
        return self._touched[statement]

    def block(self, block: ir.Block, live: Live, depth: int, record: bool) -> Live:
        """What is live before the block, given what is live after it."""
        for statement in reversed(block):
            if not isinstance(statement, ir.Op):
                live = self.statement(statement, live, depth, record)
        return live

    def statement(self, statement: ir.Statement, live: Live, depth: int, record: bool) -> Live:
        if isinstance(statement, ir.Define):
            return live - {statement.buffer} if statement.buffer in live else live
        if isinstance(statement, ir.Group) and statement.copy:
            written, read = statement.copy
            if record:
                self.facts.copies.append((depth, written, read))
                self._note(live | {written, read})
                self._conflict(written, live - {read})
            return live - {written} | {read}
        touched = self.touched(statement)
        if touched.is_one_step:
            if record and (touched.reads or touched.writes):
                self._step(statement, touched, live)
            return live | touched.reads if touched.reads else live
        if isinstance(statement, ir.If):
            return self.block(statement.otherwise, live, depth, record) | self.block(
                statement.then, live, depth, record
            )
        if isinstance(statement, ir.Group):
            return self.block(statement.body, live, depth, record)
        assert isinstance(statement, ir.For | ir.While)
        before = statement.before if isinstance(statement, ir.While) else []
        if statement not in self._exposed:  # what a trip reads before it writes it
            self._exposed[statement] = self.block(before + statement.body, _planned(), depth, False)
        at_head = live | self._exposed[statement]
        if record:
            self.block(before, live | self.block(statement.body, at_head, depth + 1, True), depth + 1, True)
        return at_head

    def _step(self, statement: ir.Statement, touched: _Touched, live: Live) -> None:
        self._note(live | touched.reads | touched.writes)
        for written in touched.writes:
            self._conflict(written, live | touched.writes)
            for read in touched.reads - live - touched.writes:
                self.facts.overlaps.append((written, read, Overlap(statement, written, read)))

    def _note(self, present: Live) -> None:
        self.time += 1
        for buffer in present:
            self.facts.spans[buffer] = (self.facts.spans.get(buffer, (self.time,))[0], self.time)

    def _conflict(self, written: ir.Buffer, others: Live) -> None:
        for other in others - self.facts.conflicts[written] - {written}:
            self.facts.conflicts[written].add(other)
            self.facts.conflicts[other].add(written)
