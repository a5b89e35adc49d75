"""A sparse matrix times a dense one: a loop over the dense direction, in which the sparse one is unrolled."""

import functools

from barejax.loops import nests
from barejax.loops.kernels.contraction import Axes, Contraction, Finish, Operand
from barejax.loops.kernels.multipliers import accumulator_registers
from barejax.loops.kernels.streams import streamed_tiles
from barejax.loops.scalar import Scalar
from barejax.support import dtypes

_WORKING_REGISTERS = 6
_MOST_TERMS = 200  # in one trip
_SHORT_TRIP = 32


def _unsigned(x: Scalar) -> Scalar:
    return x if x.negation_of is None else x.negation_of


def _split(looped: Axes, dense: Operand) -> tuple[Axes, Axes]:
    """The inner loop takes the last axes, as many as it can count through without dividing."""
    first = next((i for i in range(len(looped.symbols)) if dense.stride(looped[i:]) is not None), 0)
    return looped[:first], looped[first:]


def generate(problem: Contraction, side: int, finish: Finish, vectors: bool) -> None:
    """`side` is the sparse operand, whose zeros and ones are constants by now. `finish` may take `vectors`."""
    builder, depth = problem.builder, problem.depth
    sparse, dense = (problem.rhs, problem.lhs) if side else (problem.lhs, problem.rhs)
    outputs = [symbol for symbol in problem.symbols[: len(problem.shape)] if symbol.high]
    fixed, looped = (Axes(tuple(x for x in outputs if (x in sparse.symbols) == wanted)) for wanted in (True, False))
    rows = []
    for row in range(fixed.size):
        points = [fixed.point(row) | depth.point(k) for k in range(depth.size)]
        rows.append([(point, factor) for point in points if (factor := sparse.at(point)).constant != 0])

    # Factors that do not fit the registers are loaded in each trip, so a trip then takes several columns.
    held = {_unsigned(x) for terms in rows for _, x in terms if x.constant is None or abs(x.constant) != 1}
    widest = min(_MOST_TERMS // sum(map(len, rows)), 3) if builder.tuning.kernels else 1
    fits = len(held) + _WORKING_REGISTERS <= accumulator_registers(problem) or builder.target.fpu == "none"
    width = 1 if fits else next((n for n in range(widest, 1, -1) if looped.size % n == 0), max(min(widest, 2), 1))
    if sum(map(len, rows)) <= _SHORT_TRIP and looped.size >= 32:
        width = builder.tuning.unroll
    vectors = vectors and problem.dtype == dense.tensor.dtype == dtypes.F32 and dense.tensor.has_vector_form
    if vectors and dense.stride(looped[-1:]) == 1 and looped[-1:].size >= nests.VECTOR_LANES:
        outer, inner = looped[:-1], looped[-1:]
        tiles = nests.vector_tiles(builder, inner.size, 1, nests.VECTOR_LANES)
    else:
        outer, inner = _split(looped, dense)
        tiles = streamed_tiles(builder, inner.size, width)
    zero = builder.constant(0, problem.dtype)
    with builder.group(), builder.loop(outer.size) as i:
        for tile in tiles:
            sums = []
            for row, terms in enumerate(rows):
                for column in (outer.point(i) | inner.point(j) for j in tile):
                    products = [problem.product(factor, dense.at(point | column)) for point, factor in terms]
                    total = functools.reduce(Scalar.__add__, products, zero)
                    sums.append((problem.position(fixed.point(row) | column), total))
            for position, total in sums:  # after all the loads, so that the result can replace the operand
                finish(position, total)
