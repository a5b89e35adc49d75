"""Generates the loop nest of a matrix product or a convolution, for its exact shape and the target's registers."""

from dataclasses import replace

from barejax.loops import nests
from barejax.loops.kernels import paired_filter, sparse, tiled, windowed
from barejax.loops.kernels.contraction import Contraction, Finish
from barejax.support import affine

__all__ = ["Contraction", "generate_kernel"]


def generate_kernel(problem: Contraction, finish: Finish, vectors: bool) -> None:
    """`vectors` says whether `finish` can take a vector of sums."""
    extents = (*problem.shape, *problem.reduced, *problem.lhs.tensor.shape, *problem.rhs.tensor.shape)
    if not problem.builder.tuning.kernels or not affine.is_static(extents):
        return _plain(problem, finish)
    if sparse.applies(problem):
        return sparse.generate(problem, finish)
    if paired_filter.applies(problem):
        return paired_filter.generate(problem, finish)
    if windowed.applies(problem):
        return windowed.generate(problem, finish, vectors)
    if not problem.has_weights and problem.lhs.filler is None and problem.columns.size == 1:
        problem = replace(problem, lhs=problem.rhs, rhs=problem.lhs)  # tiles are wider than they are high
    return tiled.generate(problem, finish, vectors)


def _plain(problem: Contraction, finish: Finish) -> None:
    builder, work = problem.builder, affine.size((*problem.shape, *problem.reduced))
    with nests.step(builder, work), nests.loops(builder, problem.shape) as position:
        total = builder.variable(builder.constant(0, problem.dtype))
        with nests.loops(builder, problem.reduced) as inner:
            total.set(total.get() + problem.term((*position, *inner)))
        finish(position, total.get())
