"""The loops of a flow graph, each with a proof of how often it can come round.

LLVM rotates, splits and merges loops, so no loop of the machine code is taken to be a loop of the source. What holds
through all of that is a mark's promise: the branch that has it runs only so often each time that its source loop is
entered. A cycle that cannot avoid such a branch is bounded by it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from barejax.locations import Location
from barejax.support.timing import LOOP_MARKS, LoopBound

Graph = Mapping[int, Collection[int]]  # the successors of each block


class NoProof(Exception):
    """`block` lies on a cycle without a bound. `loop` is its source loop, where that is known."""

    def __init__(self, block: int, loop: LoopBound | None = None) -> None:
        self.block, self.loop = block, loop

    @property
    def location(self) -> Location | None:
        return self.loop.location if self.loop else None


@dataclass(eq=False)
class Loop:
    blocks: set[int]
    head: int  # without the edges to it, every cycle that is left lies in an inner loop
    entries: list[int]
    parts: list[int | Loop]  # its own blocks and its inner loops, each after all that it leads to
    passes: int = 0
    unchecked_exits: set[int] = field(default_factory=set)  # reached from the head without a pass being counted
    mark: int = 0
    source_entries: int = 1  # how often one entry to this can enter the source's loop


def components(graph: Graph, blocks: Collection[int], head: int | None = None) -> Iterator[int | set[int]]:
    """Tarjan's algorithm, without the edges to `head`: blocks and sets of them, each after all that it leads to."""
    numbers: dict[int, int] = {}
    lowest: dict[int, int] = {}  # of the blocks that wait on the stack
    waiting: list[int] = []
    for root in sorted(blocks):
        path = [] if root in numbers else [(root, iter(graph[root]))]
        while path:
            block, successors = path[-1]
            if block not in numbers:
                numbers[block] = lowest[block] = len(numbers)
                waiting.append(block)
            for successor in successors:
                if successor != head and successor in blocks:
                    if successor not in numbers:
                        path.append((successor, iter(graph[successor])))
                        break
                    lowest[block] = min(lowest[block], lowest.get(successor, math.inf))  # type: ignore[assignment]
            else:
                path.pop()
                if lowest[block] < numbers[block]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[block])
                    continue
                members = set()
                while block not in members:
                    members.add(member := waiting.pop())
                    del lowest[member]
                yield members if len(members) > 1 or block != head and block in graph[block] else block


class Nests:
    """`marks` has those of the branches that end blocks, and `other_marks` gives those of all a block's instructions.

    `trips` has the bounds that assembly states at the head of a loop.
    """

    def __init__(
        self,
        graph: Graph,
        start: int,
        marks: Mapping[int, int],
        other_marks: Callable[[int], set[int]],
        bounds: Sequence[LoopBound],
        trips: Mapping[int, int],
    ) -> None:
        self._graph, self._start, self._bounds, self._trips = graph, start, bounds, trips
        self._known, self._other_marks = set(LOOP_MARKS[: len(bounds)]), other_marks
        self._marks = {block: mark for block, mark in marks.items() if mark in self._known}
        self._predecessors: dict[int, set[int]] = {block: set() for block in graph}
        for block, successors in graph.items():
            for successor in self._predecessors.keys() & successors:
                self._predecessors[successor].add(block)
        outermost = list(components(graph, graph.keys()))
        self._cycling = {self._marks.get(block) for part in outermost if isinstance(part, set) for block in part}
        self.parts = self._nested(outermost, set())

    def bound(self, mark: int) -> LoopBound:
        return self._bounds[mark - LOOP_MARKS.start]

    def _lineage(self, mark: int) -> list[int]:
        """The mark, and those of the loops around its own."""
        return [mark, *self._lineage(self.bound(mark).parent)] if mark else []

    def _nested(self, parts: Sequence[int | set[int]], counted: set[int]) -> list[int | Loop]:
        return [part if isinstance(part, int) else self._loop(part, counted) for part in parts]

    def _reached(self, blocks: set[int], head: int, stops: Collection[int]) -> set[int]:
        """Where the paths from the head leave the loop or come round, without passing one of `stops`."""
        seen, pending, ends = {head}, [head], set()
        while pending:
            block = pending.pop()
            for successor in () if block in stops else self._graph[block]:
                if successor == head or successor not in blocks:
                    ends.add(successor)
                elif successor not in seen:
                    seen.add(successor)
                    pending.append(successor)
        return ends

    def _loop(self, blocks: set[int], counted: set[int]) -> Loop:
        """`counted` has the source loops whose passes the loops around this one stand for."""
        entries = sorted(block for block in blocks if block == self._start or self._predecessors[block] - blocks)
        if len(entries) == 1 and entries[0] in self._trips:
            parts = self._nested(list(components(self._graph, blocks, entries[0])), counted)
            return Loop(blocks, entries[0], entries, parts, self._trips[entries[0]])

        marks = {block: {self._marks[block]} for block in blocks & self._marks.keys()}
        exits = {self._marks[block] for block in marks if not blocks.issuperset(self._graph[block])}
        if not exits:
            # LLVM has dropped the mark of the way out. A store or a count runs no more often than a branch beside it,
            # but what belongs to an outer loop may have been recomputed in here.
            marks = {block: self._other_marks(block) & self._known - counted for block in blocks}
            exits = set().union(*marks.values())
        if not exits:
            raise NoProof(max(blocks))
        mark = min(exits, key=lambda mark: (len(self._lineage(mark)), mark))
        # Source loops that have no cycle apart from this one, or that end with it, may have merged into it.
        others = {other for other in exits if mark not in self._lineage(other)}
        around = {outer for inner in (mark, *others) for outer in self._lineage(inner)[1:]}
        elsewhere = self._cycling.difference(*marks.values())
        merged = (others | around - elsewhere) - counted
        for source in (mark, *merged):
            if self.bound(source).passes is None:
                raise NoProof(max(blocks), self.bound(source))
        source_entries = math.prod(max(self.bound(source).passes or 0, 1) for source in merged)

        checks = {block for block, found in marks.items() if mark in found}
        choices = []
        for head in dict.fromkeys([*entries, *sorted(checks, reverse=True)]):
            cut = list(components(self._graph, blocks, head))
            own_checks = checks.intersection(part for part in cut if isinstance(part, int))
            if head not in (unchecked := self._reached(blocks, head, own_checks)):
                choices.append((len(checks - own_checks), head, cut, unchecked))
                if own_checks == checks:
                    break
        if not choices:
            raise NoProof(max(blocks))
        _, head, cut, unchecked = min(choices, key=lambda choice: choice[0])
        passes = (self.bound(mark).passes or 0) * source_entries
        parts = self._nested(cut, counted | merged | {mark})
        return Loop(blocks, head, entries, parts, passes, unchecked, mark, source_entries)
