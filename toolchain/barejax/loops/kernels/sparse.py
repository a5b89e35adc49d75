"""A product with a constant matrix that is almost all zeros, such as a mel filter bank."""

import numpy as np

from barejax.loops import nests
from barejax.loops.kernels.contraction import Contraction, Finish
from barejax.loops.tensors import Constant
from barejax.support import dtypes


def applies(problem: Contraction) -> bool:
    if not problem.has_weights or problem.builder.strict or problem.batch.size > 1 or problem.lhs.filler is not None:
        return False
    # A term costs a few times a dense one in float, and far more than one with int8 instructions.
    share = 0.2 if problem.dtype.kind == "f" else 0.02
    weights = problem.rhs.values(problem.columns, problem.depth)
    return problem.lhs.stride(problem.depth) is not None and int(np.count_nonzero(weights)) < share * weights.size


def generate(problem: Contraction, finish: Finish) -> None:
    builder, rows, columns = problem.builder, problem.rows, problem.columns
    weights = problem.rhs.values(columns, problem.depth)
    column_of, depth_of = np.nonzero(weights)
    counts = np.bincount(column_of, minlength=columns.size)
    tables = (counts.cumsum() - counts, counts, depth_of)
    starts, lengths, depths = (Constant(builder, table.astype(dtypes.I32)) for table in tables)
    factors = Constant(builder, weights[column_of, depth_of])
    with (
        nests.step(builder, rows.size * weights.size),
        nests.loops(builder, (rows.size, columns.size)) as (row, column),
    ):
        point = rows.point(row) | columns.point(column)
        total, start = builder.variable(builder.constant(0, problem.dtype)), builder.index(starts.at((column,)))
        with builder.loop(lengths.at((column,))) as i:
            element = problem.lhs.at(point | problem.depth.point(builder.index(depths.at((start + i,)))))
            total.set(total.get() + problem.product(element, factors.at((start + i,))))
        finish(problem.position(point), total.get())
