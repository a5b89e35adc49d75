"""The general kernel: a tile of sums stays in registers while its rows and columns stream past."""

from collections.abc import Sequence

import numpy as np

from barejax.loops import nests
from barejax.loops.builder import Lane, lane_of
from barejax.loops.ir import Buffer
from barejax.loops.kernels import multipliers
from barejax.loops.kernels.contraction import Contraction, Finish, Point
from barejax.loops.kernels.multipliers import LaneMultiplier, Multiplier, Tile
from barejax.loops.kernels.streams import streamed_tiles
from barejax.support import affine, dtypes
from barejax.support.affine import Index

_FLOAT_TERMS_IN_LOOP = 64  # under 1 KiB of code, which a flash cache holds
_SMALLEST_OUTLINED = 8  # times a loop nest's: a call to a tile saves and restores the whole FPU


def _pieces(count: int, width: int) -> list[tuple[int, int]]:
    """The widths that tiles of `width` leave, each with how often it occurs."""
    return [(w, times) for w, times in ((width, count // width), (count % width, 1)) if w and times]


def _tile_shape(multiplier: Multiplier) -> tuple[int, int]:
    problem, tuning = multiplier.problem, multiplier.builder.tuning
    rows, columns = problem.rows.size, max(problem.columns.size // multiplier.lanes, 1)

    def cost(shape: tuple[int, int]) -> float:
        """Each kind of tile is code of its own, which has a price too."""
        kinds = [(r, c, m * n) for r, m in _pieces(rows, shape[0]) for c, n in _pieces(columns, shape[1])]
        time = sum(times * multiplier.cost(r, c) for r, c, times in kinds)
        return time * (1 + 0.03 * len(kinds)) if tuning.unroll > 1 else time * len(kinds)

    shapes = [shape for shape in multiplier.shapes() if tuning.unroll > 1 or shape[0] * shape[1] <= 4]
    if tuning.one_packing:
        widest = max(shapes, key=lambda shape: (min(shape), shape[0]))[1]
        shapes = [shape for shape in shapes if shape[1] == widest]
    return min(shapes, key=cost)


def generate(problem: Contraction, finish: Finish, vectors: bool) -> None:
    builder, multiplier = problem.builder, multipliers.choose(problem, vectors)
    height, width = _tile_shape(multiplier)
    multiplier.prepare(min(height, problem.rows.size))
    work = problem.batch.size * problem.rows.size * problem.columns.size * problem.depth.size
    with (
        nests.step(builder, work // _SMALLEST_OUTLINED if problem.dtype.kind == "f" else work),
        builder.loop(problem.batch.size) as batch,
    ):
        for row_tile in nests.tiles(builder, problem.rows.size, height):

            def row_point(offset: Index, first: Index = row_tile[0]) -> Point:
                return problem.batch.point(batch) | problem.rows.point(first + offset)

            if multiplier.panel:
                multiplier.panel.fill(row_point, len(row_tile))
            rows = [row_point(i) for i in range(len(row_tile))]
            for column_tile in nests.vector_tiles(builder, problem.columns.size, width, multiplier.lanes):
                _tile(multiplier, batch, rows, column_tile, finish, vectors)


class _Packed:
    """The constants of a run of equal tiles, in the order in which they are read."""

    def __init__(self, multiplier: Multiplier, batch: Index, columns: Sequence[Index]) -> None:
        problem, depth, lane = multiplier.problem, multiplier.depth, lane_of(columns[0])
        start, stop = affine.low(columns[0]), affine.high(columns[-1]) + 1
        self._width = len(columns) * (lane.lanes if lane else 1)
        weights = problem.rhs.values(problem.batch, problem.columns, problem.depth)[:, start:stop]
        weights = np.pad(weights, [(0, 0), (0, 0), (0, multiplier.length - problem.depth.size)])
        weights = weights.reshape(problem.batch.size, -1, self._width, multiplier.length // depth, depth)
        self._table = problem.builder.table(multiplier.arrange(weights).transpose(0, 1, 3, 2, 4))
        first = affine.substitute(columns[0], {lane: 0} if lane else {})
        self._start = (batch * (stop - start) + first - start) * multiplier.length
        self._offsets = [(column - first) * depth for column in columns]

    def at(self, k: Index, j: int) -> tuple[Buffer, Index]:
        return self._table, self._start + k * self._width + self._offsets[j]


def _tile(
    multiplier: Multiplier, batch: Index, rows: Sequence[Point], numbers: Sequence[Index], finish: Finish, vectors: bool
) -> None:
    problem, builder = multiplier.problem, multiplier.builder
    columns = [problem.batch.point(batch) | problem.columns.point(number) for number in numbers]
    tile = Tile(rows, columns, _Packed(multiplier, batch, numbers).at if problem.has_weights else None)
    zero = builder.constant(0, problem.dtype, multiplier.lanes if lane_of(numbers[0]) else 1)
    steps = multiplier.length // multiplier.depth
    first, unrolled = _trips(multiplier, steps, len(rows), len(columns))
    sums = [[zero] * len(columns) for _ in rows]
    for k in range(first):
        multiplier.step(sums, tile, k * multiplier.depth)
    variables = [[builder.variable(total) for total in row] for row in sums]

    is_scheduled = problem.dtype == dtypes.F32 and builder.target.keeps_our_order
    for trip in streamed_tiles(builder, steps - first, unrolled):
        sums = [[variable.get() for variable in row] for row in variables]
        for step in trip:
            multiplier.step(sums, tile, (first + step) * multiplier.depth)
            if builder.streams and not is_scheduled:
                builder.streams.fence()
        for row, totals in zip(variables, sums):
            for variable, total in zip(row, totals):
                variable.set(total)

    sums = [[variable.get() for variable in row] for row in variables]
    if vectors and isinstance(multiplier, LaneMultiplier) and len(columns) == nests.VECTOR_LANES:
        columns = [problem.columns.point(numbers[0] + affine.of(Lane(len(columns))))]
        sums = [[builder.vector(row)] for row in sums]
    for j, column in enumerate(columns):  # a column's scale and bias then serve all its rows at once
        for point, totals in zip(rows, sums):
            finish(problem.position({**point, **column}), totals[j])


def _trips(multiplier: Multiplier, steps: int, rows: int, columns: int) -> tuple[int, int]:
    """The steps before the loop, and those in each trip. Float sums start from their first products, not from zero."""
    unrolled, builder = _unrolling(multiplier, steps, rows, columns), multiplier.builder
    if multiplier.problem.dtype.kind != "f" or unrolled == 1 or builder.strict or not builder.target.keeps_our_order:
        return 0, unrolled
    if steps <= unrolled + 2:
        return steps, 1
    wanted = max(min(_FLOAT_TERMS_IN_LOOP // (rows * columns), 8), 2)
    unrolled = min(range(wanted + 1, max(wanted - 2, 1), -1), key=lambda n: (steps - 1) % n)
    return (steps - 1) % unrolled + 1, unrolled


def _unrolling(multiplier: Multiplier, steps: int, rows: int, columns: int) -> int:
    """Steps in one trip of the loop. A number that leaves no remainder is preferred."""
    if multiplier.builder.tuning.unroll == 1 or not multipliers.accumulator_registers(multiplier.problem):
        return 1
    terms = multiplier.terms_in_loop // (2 if rows == 1 and multiplier.depth == 1 else 1)  # each has a load of its own
    wanted = max(min(terms // (rows * columns * multiplier.depth), 8), 1)
    if steps <= wanted + 1:
        return steps
    return next((n for n in (wanted, wanted + 1, wanted - 1) if n > 1 and steps % n == 0), wanted)
