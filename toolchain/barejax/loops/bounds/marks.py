"""Write each loop's bound into the locations of its branches, from where it reaches the machine code."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.bounds.slicing import Loop
from barejax.loops.bounds.totals import summed_repeats
from barejax.loops.bounds.trips import Trips
from barejax.loops.builder import Builder
from barejax.loops.operators import Operator
from barejax.loops.scalar import Scalar
from barejax.support import dtypes
from barejax.support.timing import LOOP_MARKS, NO_SOURCE, RAM_MARKS, LoopBound, Marked

_RAM = ("workspace", "input", "output", "state")


@functools.lru_cache(maxsize=4096)
def _marked(location: Location | None, mark: int) -> Marked:
    return Marked(location.file, location.line, mark=mark) if location else Marked(NO_SOURCE, 1, mark=mark)


@dataclass
class _Scope:
    """One function of the machine code. Kernels that are equal get equal marks, and can still share their code."""

    name: str
    is_kernel: bool = False
    loops: Iterator[int] = field(default_factory=itertools.count)
    loads: Iterator[int] = field(default_factory=lambda: itertools.cycle(RAM_MARKS))


class _Marker:
    def __init__(self, storage: Mapping[ir.Buffer, ir.Buffer], marks_loads: bool) -> None:
        self._storage, self._marks_loads = storage, marks_loads
        self._has_guard: set[ir.For] = set()
        self.marks: dict[tuple[Hashable, LoopBound], int] = {}

    def _guarded(self, statement: ir.Statement, around: Sequence[tuple[Loop, int]]) -> Sequence[ir.Statement]:
        """A loop that may be empty gets a test that can be marked: LLVM may make that the outer loop's only exit."""
        if not isinstance(statement, ir.For) or statement.count.low > 0 or not around or statement in self._has_guard:
            return (statement,)
        self._has_guard.add(statement)
        count, test = statement.count, Scalar(statement.count.builder, dtypes.BOOL)
        compare = ir.Op(test, Operator("arith.cmpi", predicate="sgt"), (count, count.like(0)), statement.location)
        return compare, ir.If(test, [statement], [], statement.location)

    def block(self, block: ir.Block, scope: _Scope, around: Sequence[tuple[Loop, int]], trips: Trips) -> None:
        block[:] = [guarded for statement in block for guarded in self._guarded(statement, around)]
        for statement in block:
            if isinstance(statement, ir.Op):
                continue
            inner_scope, inner = scope, around
            if isinstance(statement, ir.Access):
                buffer = self._storage.get(statement.buffer, statement.buffer)
                if self._marks_loads and not statement.is_store and buffer.space in _RAM:
                    statement.location = _marked(statement.location, next(scope.loads))
                elif statement.is_store and around and buffer.space != "stack":
                    statement.location = _marked(statement.location, around[-1][1])
            elif isinstance(statement, ir.If) and around:
                statement.location = _marked(statement.location, around[-1][1])
            elif isinstance(statement, ir.For | ir.While):
                key = (scope.name, next(scope.loops)), _bound(statement, around, trips)
                mark = self.marks.setdefault(key, LOOP_MARKS.start + len(self.marks))
                mark = mark if mark in LOOP_MARKS else 0
                statement.location, inner = _marked(statement.location, mark), [*around, (statement, mark)]
            elif isinstance(statement, ir.Group) and statement.outlined and not scope.is_kernel:
                inner_scope, inner = _Scope("", is_kernel=True), ()
            for nested in ir.blocks_of(statement):
                self.block(nested, inner_scope, inner, trips)


def _bound(loop: Loop, around: Sequence[tuple[Loop, int]], trips: Trips) -> LoopBound:
    """A For is tested after each trip, and a While once more than it runs."""
    most, parent = trips.of(loop), around[-1][1] if around else 0
    if most is None:
        return LoopBound(None, parent, loop.location)
    if isinstance(loop, ir.While):
        return LoopBound(most + 1, parent)
    counted = list(itertools.takewhile(lambda outer: isinstance(outer[0], ir.For), reversed(around)))[::-1]
    nest = [outer for outer, _ in counted if isinstance(outer, ir.For)]
    if loop.count.constant is None and (summed := summed_repeats([*nest, loop], trips)):
        return LoopBound(most, parent, outer=counted[summed[0]][1], repeats=summed[1])
    return LoopBound(most, parent)


def mark_loops(
    builder: Builder, storage: Mapping[ir.Buffer, ir.Buffer], max_iterations: int | None
) -> tuple[LoopBound, ...]:
    """`storage` is the memory plan's. Returns the bounds, in the order of their marks."""
    module, marker = builder.module, _Marker(storage, marks_loads=builder.target.architecture == "arm")
    for function in (*module.entries, *module.helpers.values()):
        marker.block(function.body, _Scope(function.name), (), Trips(function, max_iterations))
    return tuple(bound for _, bound in marker.marks)
