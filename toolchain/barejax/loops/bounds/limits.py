"""`max_iterations`: a loop without a bound stops at that count, and the call then returns a status code."""

from barejax.errors import Status
from barejax.loops import ir
from barejax.loops.bounds.slicing import Loop
from barejax.loops.bounds.trips import Trips
from barejax.loops.builder import Builder, Variable
from barejax.support import dtypes


def _unproved(block: ir.Block, trips: Trips, limited: set[Loop]) -> list[tuple[ir.Block, Loop]]:
    """The outermost of them, each with the block that it stands in. A limit on one may bound those inside it."""
    found = []
    for statement in block:
        if isinstance(statement, ir.For | ir.While) and statement not in limited and trips.of(statement) is None:
            found.append((block, statement))
        elif not (isinstance(statement, ir.Group) and statement.outlined):
            found += [loop for inner in ir.blocks_of(statement) for loop in _unproved(inner, trips, limited)]
    return found


def _limit(builder: Builder, loop: Loop, most: int, was_cut: Variable) -> None:
    """The builder is just ahead of the loop."""
    if isinstance(loop, ir.For):
        was_cut.set(was_cut.get() | (loop.count > most))
        loop.count = loop.count.minimum(most)
        return
    done = builder.variable(builder.constant(0, dtypes.U32))
    with builder.inside(loop.before, isolated=True):
        may_go_on = done.get() < most
        was_cut.set(was_cut.get() | loop.condition & ~may_go_on)
        loop.condition &= may_go_on
    with builder.inside(loop.body, isolated=True):
        done.set(done.get() + 1)


def _limit_entry(builder: Builder, entry: ir.Function, most: int) -> None:
    limited: set[Loop] = set()
    opening: ir.Block = []
    with builder.inside(opening, isolated=True):
        was_cut = builder.variable(builder.constant(False, dtypes.BOOL))
    while loops := _unproved(entry.body, Trips(entry, most), limited):
        for block, loop in loops:
            ahead: ir.Block = []
            builder.location = loop.location
            with builder.inside(ahead, isolated=True):
                _limit(builder, loop, most, was_cut)
            block[block.index(loop) : block.index(loop)] = ahead
            limited.add(loop)
    builder.location = None
    if limited and entry.result is not None:
        entry.body[:0] = opening
        with builder.inside(entry.body, isolated=True):
            entry.result = builder.select(was_cut.get() & entry.result.eq(Status.OK), Status.ITERATIONS, entry.result)


def limit_iterations(builder: Builder, most: int) -> None:
    """The count starts afresh each time that a loop is entered. Another error keeps its own status."""
    for entry in builder.module.entries:
        _limit_entry(builder, entry, min(int(most), 2**31 - 1))
