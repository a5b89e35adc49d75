"""A filter on int16 samples with SMLAD, which multiplies two samples by two taps at once.

Every load is of an even pair of samples. The results at odd places use the taps in pairs that are shifted by one, so
one load of samples and two of taps serve a whole tile.
"""

from collections.abc import Sequence

import numpy as np

from barejax.loops import intrinsics, nests
from barejax.loops.kernels.contraction import Axes, Contraction, Finish, Point
from barejax.loops.kernels.streams import Stream
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Stored
from barejax.support import dtypes
from barejax.support.affine import Index

_MOST_UNROLLED_WORDS = 24
_WORDS_IN_TRIP = 12


def applies(problem: Contraction) -> bool:
    lhs, builder = problem.lhs, problem.builder
    if builder.target.kernel != "dsp" or builder.tuning.unroll == 1 or problem.dtype != dtypes.I32:
        return False
    if not isinstance(lhs.tensor, Stored) or lhs.tensor.dtype != dtypes.I16 or lhs.filler is not None:
        return False
    is_filter = problem.has_weights and problem.columns.size == problem.batch.size == 1 and problem.depth.size >= 4
    slides = is_filter and problem.rows.size > 1 and lhs.stride(problem.depth) == lhs.stride(problem.rows[-1:]) == 1
    return slides and problem.rhs.tensor.dtype in (dtypes.I8, dtypes.I16)


def generate(problem: Contraction, finish: Finish) -> None:
    builder, others, across = problem.builder, problem.rows[:-1], problem.rows[-1:]
    width = 6 if across.size >= 24 else 4
    with nests.step(builder, problem.rows.size * problem.depth.size), builder.loop(others.size) as line:
        for tile in nests.tiles(builder, across.size, width):
            points = [others.point(line) | across.point(index) for index in tile]
            for point, total in zip(points, _Tile(problem, points).sums()):
                finish(problem.position(point), total)


class _Tile:
    def __init__(self, problem: Contraction, points: Sequence[Point]) -> None:
        assert isinstance(problem.lhs.tensor, Stored)
        self.builder, self.count, self.buffer = problem.builder, len(points), problem.lhs.tensor.buffer
        self.start = problem.lhs.address({**points[0], **problem.depth.point(0)})
        taps = problem.rhs.values(Axes(()), problem.depth)[0].astype(np.int16)
        self.taps, self.words = len(taps), len(taps) // 2 + 1
        shifted = [np.pad(taps, (odd, 2 * self.words - len(taps) - odd)).view(np.int32) for odd in (0, 1)]
        self.table = self.builder.table(np.stack(shifted, 1))

    def sums(self) -> list[Scalar]:
        builder, sums = self.builder, [self.builder.constant(0, dtypes.I32)] * self.count
        trips = 0 if self.words <= _MOST_UNROLLED_WORDS else (self.words - 2) // _WORDS_IN_TRIP
        if trips:
            variables = [builder.variable(total) for total in sums]
            with builder.loop(trips) as trip:
                first = trip * _WORDS_IN_TRIP
                totals = self._add([x.get() for x in variables], first, _WORDS_IN_TRIP, 2 * _WORDS_IN_TRIP + 1)
                for variable, total in zip(variables, totals):
                    variable.set(total)
            sums = [variable.get() for variable in variables]
        done = trips * _WORDS_IN_TRIP
        return self._add(sums, done, self.words - done, self.taps - 2 * done)

    def _add(self, sums: list[Scalar], first: Index, words: int, taps_left: int) -> list[Scalar]:
        """No sample beyond the last window is read."""
        samples = Stream(self.builder, self.buffer, self.start + 2 * first)
        taps = Stream(self.builder, self.table, 2 * first)
        pairs: dict[int, Scalar] = {}
        for word in range(words):
            active = [i for i in range(self.count) if 2 * word - i % 2 < taps_left]
            for at in sorted({word + i // 2 for i in active} - pairs.keys()):
                is_whole = 2 * at + 1 < taps_left + self.count - 1
                pairs[at] = samples.load(2 * at, dtypes.I32 if is_whole else dtypes.U16).astype(dtypes.I32)
            factors = {odd: taps.load(2 * word + odd, dtypes.I32) for odd in sorted({i % 2 for i in active})}
            for i in active:
                sums[i] = intrinsics.add_pair_products(sums[i], pairs[word + i // 2], factors[i % 2])
        return sums
