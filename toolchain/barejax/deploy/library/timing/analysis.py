"""From an object to the bounds of its entries."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path as FilePath
from typing import NamedTuple

from barejax.deploy.library.elf import Address, Elf, Function
from barejax.deploy.library.timing import cycles, helpers
from barejax.deploy.library.timing.flash import Waits
from barejax.deploy.library.timing.flow import Block, Unbounded, flow_graph
from barejax.deploy.library.timing.line_rows import LineRows
from barejax.deploy.library.timing.nests import Loop, Nests, NoProof
from barejax.deploy.library.timing.paths import Path, longest_path, total
from barejax.locations import Location
from barejax.registry import Board
from barejax.support.artifacts import Lowered
from barejax.support.signature import Signature
from barejax.support.timing import LOOP_MARKS, NO_SOURCE, TimeBound

_CALL, _EACH_ARGUMENT = 8, 3  # the caller's instructions
_COMPARISON = re.compile(r"cm[pn]|tst|teq|subs|adds|lsls")
_OVERLAP_LOST_EVERY = 512  # bytes: the profile's trace breaks a run of loads at each page of QEMU's


class _Obstacle(Exception):
    def __init__(self, reason: str, location: Location | None, advice: str = "") -> None:
        self.reason, self.location, self.advice = reason, location, advice

    def __str__(self) -> str:
        where = f", at {self.location}" if self.location else ""
        return (
            self.reason
            + where
            + (f" ({self.location.text})" if self.location and self.location.text else "")
            + self.advice
        )


def _text(block: Block, index: int) -> cycles.Text:
    mnemonic, _, operands = block.instructions[index].text.partition(" ")
    return mnemonic, operands


class Routine:
    """A function with its loops, and the longest paths through it."""

    def __init__(self, program: Analysis, function: Function) -> None:
        self.program, self.function, section = program, function, function.section
        try:
            self.blocks = flow_graph(program.elf, function)
            self.graph = {start: block.successors for start, block in self.blocks.items()}
            marks = {start: self._mark(block) for start, block in self.blocks.items() if block.is_branch}
            trips = {address: count for (place, address), count in program.stated_trips.items() if place == section}
            self.nests = Nests(
                self.graph, function.start, marks, self._other_marks, program.lowered.loop_bounds or (), trips
            )
        except Unbounded as error:
            raise _Obstacle(str(error), program.location(*error.place)) from None
        except NoProof as error:
            location = error.location or self.location(self.blocks[error.block])
            if error.loop:
                raise _Obstacle("a loop has no bound", location, "; max_iterations gives it one") from None
            raise _Obstacle("a loop that Enzyme, a pass or LLVM made has no known bound", location) from None
        self.callees = {block: self._callee(block) for block in self.blocks.values() if block.callee}
        self._paths: dict[tuple[bool, bool], Path] = {}
        self._cycles: dict[Block, tuple[list[int], float]] = {}

    def _mark(self, block: Block) -> int:
        """Of its branch. LLVM rewrites some, as into a conditional return, and then only their comparison has it."""
        ending = [*[x for x in block.instructions if _COMPARISON.match(x.text)][-1:], block.instructions[-1]]
        marks = (self.program.rows.at(self.function.section, x.address).mark for x in reversed(ending))
        return next((mark for mark in marks if mark in LOOP_MARKS), 0)

    def _other_marks(self, start: int) -> set[int]:
        return {self.program.rows.at(self.function.section, x.address).mark for x in self.blocks[start].instructions}

    def location(self, block: Block) -> Location | None:
        found = (self.program.location(self.function.section, x.address) for x in reversed(block.instructions))
        return next(filter(None, found), None)

    def _callee(self, block: Block) -> Routine | int:
        """A routine, or the instructions of a helper."""
        assert block.callee
        try:
            if not isinstance(block.callee, str):
                return self.program.routine(block.callee)
            is_users = block.callee in self.program.lowered.external_functions
            if is_users or not (count := helpers.helper_instructions(block.callee, self.program.lowered.target)):
                raise _Obstacle(f"it calls {block.callee}, whose time is not known", None)
            return count
        except _Obstacle as obstacle:
            obstacle.location = obstacle.location or self.location(block)
            raise

    def span(self, blocks: list[Block]) -> tuple[float, float]:
        """The addresses that these run from, with all that they call."""
        spans: list[tuple[float, float]] = [(block.start, block.end) for block in blocks]
        for callee in {self.callees[block] for block in blocks if block.callee}:
            is_near = isinstance(callee, Routine) and callee.function.section == self.function.section
            spans.append(callee.whole_span if is_near and isinstance(callee, Routine) else (0, math.inf))
        return min(first for first, _ in spans), max(last for _, last in spans)

    @cached_property
    def whole_span(self) -> tuple[float, float]:
        return self.span(list(self.blocks.values()))

    def cycles(self, block: Block) -> tuple[list[int], float]:
        """Of each instruction, and for all that they read from flash."""
        if block not in self._cycles:
            program, texts = self.program, [_text(block, i) for i in range(len(block.instructions))]
            assert program.core
            rows = (program.rows.at(self.function.section, x.address) for x in block.instructions)
            reads = sum(program.waits.reading(zip(texts, rows))) if program.waits else 0
            self._cycles[block] = cycles.block_cycles(texts, program.core), reads
        return self._cycles[block]

    def longest(self, in_cycles: bool, is_cached: bool = False) -> Path:
        if (key := (in_cycles, is_cached)) not in self._paths:
            costs = _Cycles(self) if in_cycles else _Instructions(self)
            self._paths[key] = longest_path(self.graph, self.function.start, self.nests, costs, is_cached)
        return self._paths[key]


class Step(NamedTuple):
    """The label of a block's own cycles, or of those of what it calls."""

    routine: Routine
    block: Block
    is_call: bool


class _Instructions:
    def __init__(self, routine: Routine) -> None:
        self._routine = routine

    def step(self, block: int, successor: int, is_cached: bool) -> Path:
        own = self._routine.blocks[block]
        callee = self._routine.callees.get(own, 0)
        return Path(len(own.instructions) + (callee if isinstance(callee, int) else callee.longest(False).cost))

    def caching(self, loop: Loop) -> int | None:
        return None


class _Cycles:
    def __init__(self, routine: Routine) -> None:
        self._routine, self._waits = routine, routine.program.waits

    def step(self, block: int, successor: int, is_cached: bool) -> Path:
        routine, waits, core = self._routine, self._waits, self._routine.program.core
        own = routine.blocks[block]
        assert core
        each, reads = routine.cycles(own)
        is_taken = successor != own.end or own.callee is not None
        cost = sum(each) + (own.end - own.start) // _OVERLAP_LOST_EVERY + reads
        cost += core.refill if is_taken else cycles.waits_for(_text(own, -1), _text(routine.blocks[successor], 0), core)
        if waits and not is_cached:
            cost += waits.fetching(own.end - own.start) + is_taken * waits.branching
        path = Path(math.ceil(cost), label=Step(routine, own, is_call=False))
        if (callee := routine.callees.get(own)) is None:
            return path
        if isinstance(callee, Routine):
            return total((path, 1), (callee.longest(True, is_cached), 1), label=Step(routine, own, is_call=True))
        # Every other instruction of a helper is charged as a taken branch.
        each_waits = math.ceil(waits.fetching(4) + waits.branching / 2) if waits else 0
        return total(
            (path, 1), extra=callee * (helpers.CYCLES_EACH + each_waits), label=Step(routine, own, is_call=True)
        )

    def caching(self, loop: Loop) -> int | None:
        if not self._waits:
            return None
        first, last = self._routine.span([self._routine.blocks[block] for block in loop.blocks])
        return self._waits.filling(int(last - first)) if self._waits.keeps_loop(last - first) else None


class Analysis:
    def __init__(self, elf: Elf, lowered: Lowered, board: Board | None) -> None:
        self.elf, self.lowered, self.rows = elf, lowered, LineRows(elf)
        model = cycles.MODELS.get(lowered.target.core)
        self.core = model and model.worst
        self.waits = Waits(board.flash, is_worst=True) if board and board.flash and board.flash.wait_states else None
        self._cold_start = 0
        size = elf.code_bytes + elf.constant_bytes
        if self.waits and not elf.undefined and self.waits.keeps_program(size):
            self._cold_start = self.waits.filling(size)
            self.waits = None
        self._functions = {(function.section, function.start): function for function in elf.functions}
        self._routines: dict[Address, Routine | None] = {}

    @cached_property
    def stated_trips(self) -> Mapping[Address, int]:
        """Generated assembly labels the head of each of its loops with the most trips that it makes."""
        found = ((re.match(r"trips\.(\d+)\.", name), place) for name, place in self.elf.labels())
        trips: dict[Address, int] = {}
        for count, place in found:
            trips |= {place: trips.get(place, 1) * int(count[1])} if count else {}
        return trips

    def location(self, section: int, address: int) -> Location | None:
        """A line table has only a file's name. It gets its folder back, unless two files have that name."""
        row = self.rows.at(section, address)
        paths = [path for path in self.lowered.source_files if FilePath(path).name == row.file]
        return (
            Location(paths[0] if len(paths) == 1 else row.file, row.line)
            if row.line and row.file != NO_SOURCE
            else None
        )

    def routine(self, place: Address) -> Routine:
        if place not in self._routines and place in self._functions:
            self._routines[place] = None
            try:
                self._routines[place] = Routine(self, self._functions[place])
            except _Obstacle:
                del self._routines[place]
                raise
        if (routine := self._routines.get(place)) is None:
            raise _Obstacle("a call cannot be followed", None)
        return routine

    def entry(self, symbol: str) -> Routine:
        return self.routine(next(place for place, function in self._functions.items() if function.name == symbol))

    def bound(self, entry: Signature) -> TimeBound:
        """It includes the caller's instructions that pass the arguments and make the call."""
        if self.lowered.loop_bounds is None:
            return TimeBound(obstacle="a pass at the stage loops or llvm may have changed the loops")
        try:
            routine = self.entry(entry.symbol)
        except _Obstacle as obstacle:
            return TimeBound(obstacle=str(obstacle))
        calling = _CALL + _EACH_ARGUMENT * (len(entry.dimensions) + len(entry.inputs) + len(entry.outputs) + 1)
        instructions = calling + routine.longest(False).cost
        if not self.core:
            return TimeBound(instructions)
        waits = math.ceil(self.waits.fetching(4 * calling)) if self.waits else 0
        return TimeBound(instructions, 2 * calling + waits + self._cold_start + routine.longest(True).cost)


def time_bounds(elf: Elf, lowered: Lowered, board: Board | None) -> dict[str, TimeBound]:
    """By each entry's symbol."""
    analysis = Analysis(elf, lowered, board)
    return {entry.symbol: analysis.bound(entry) for entry in lowered.signature.entries}
