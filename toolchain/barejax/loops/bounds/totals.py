"""Sum the trips of a loop whose count follows the loops around it, as in a triangle or a sparse matrix."""

import math
from collections.abc import Iterator, Mapping, Sequence

from barejax.loops import ir
from barejax.loops.bounds.slicing import is_followed
from barejax.loops.bounds.terms import Interval, hull, result_interval, short_name
from barejax.loops.bounds.trips import Trips
from barejax.loops.scalar import Scalar

_MOST_POINTS = 2048


def _operands(source: ir.Op | ir.Access | None) -> tuple[Scalar, ...]:
    """Of an integer operation, or of a load from a table of integers."""
    if isinstance(source, ir.Op):
        return source.operands if is_followed(source) and source.operands[-1].dtype.kind != "f" else ()
    is_lookup = source and source.buffer.data is not None and source.value.dtype == source.buffer.dtype
    return (source.address,) if source and is_lookup and source.value.lanes == 1 and not source.through else ()


def _interval(scalar: Scalar, known: dict[Scalar, Interval], trips: Trips) -> Interval:
    if scalar not in known:
        source = trips.slice.definitions.get(scalar)
        operands, found = [_interval(x, known, trips) for x in _operands(source)], None
        if operands and isinstance(source, ir.Op):
            name = short_name(source.operator)
            sides = [side for side, value in zip(operands[1:], (1, 0)) if value in operands[0]]
            found = hull(sides) if name == "select" else result_interval(name, scalar.dtype, operands)
        elif operands and isinstance(source, ir.Access) and source.buffer.data is not None:
            elements = source.buffer.data[max(int(operands[0][0]), 0) : int(operands[0][1]) + 1]
            found = (int(elements.min()), int(elements.max())) if elements.size else None
        known[scalar] = found or (scalar.low, scalar.high)
    return known[scalar]


def _sources(scalar: Scalar, trips: Trips) -> set[Scalar]:
    found, pending = set(), [scalar]
    while pending:
        if (scalar := pending.pop()) not in found:
            found.add(scalar)
            pending += _operands(trips.slice.definitions.get(scalar))
    return found


def _counts(nest: Sequence[ir.For], counters: Mapping[Scalar, Interval], trips: Trips) -> Iterator[int]:
    """The count of the innermost loop, each time that it is entered."""
    count = min(int(_interval(nest[0].count, dict(counters), trips)[1]), trips.of(nest[0]) or 0)
    if len(nest) == 1:
        yield count
    for i in range(count) if len(nest) > 1 else ():
        yield from _counts(nest[1:], {**counters, nest[0].counter.value: (i, i)}, trips)


def summed_repeats(nest: Sequence[ir.For], trips: Trips) -> tuple[int, int] | None:
    """For the last loop of `nest`: an outer loop's position, and its trips after each first, per entry to that."""
    sources = _sources(nest[-1].count, trips)
    for outer, loop in enumerate(nest[:-1]):
        most = [trips.of(inner) for inner in nest[outer:]]
        if loop.counter.value in sources and None not in most and math.prod(filter(None, most[:-1])) <= _MOST_POINTS:
            return outer, sum(max(count - 1, 0) for count in _counts(nest[outer:], {}, trips))
    return None
