"""The kernel for filters and depthwise convolutions, where neighbouring results share most of their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from barejax.loops import intrinsics, nests
from barejax.loops.builder import Lane, lane_of
from barejax.loops.kernels.contraction import Axes, Contraction, Finish, Point
from barejax.loops.kernels.multipliers import accumulator_registers, takes_bytes
from barejax.loops.kernels.planes import Plane, only
from barejax.loops.kernels.streams import streamed_tiles
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Position, Stored
from barejax.support import affine, dtypes
from barejax.support.affine import Index

_MOST_UNROLLED_TAPS = 25
_FLOAT_TERMS_IN_LOOP = 112  # under 1 KiB of code, which a flash cache holds


def _sliding(problem: Contraction) -> Axes:
    """The axes along which the window moves, or that reach into the padding."""
    windows = [part for part in problem.lhs.index if only(part, problem.depth.symbols) != 0]
    moving = {symbol for part in windows + problem.lhs.padded_parts for symbol in affine.symbols(part)}
    return Axes(tuple(symbol for symbol in problem.rows.symbols if symbol in moving))


def applies(problem: Contraction) -> bool:
    return problem.columns.size < 4 and _sliding(problem).size > 1 and problem.depth.size > 1


@dataclass
class _Kernel:
    problem: Contraction
    plane: Plane | None
    folded: bool = False  # the weights are symmetric, so two inputs are added and then multiplied once
    outer: Point = field(default_factory=dict)

    def input(self, point: Point) -> Scalar:
        builder, plane = self.problem.builder, self.plane
        if plane is None:
            return self.problem.lhs.at({**self.outer, **point})
        index = plane.address(point)
        return builder.shared((plane, index), lambda: builder.load(plane.buffer, index, plane.lanes))

    def weight(self, tap: Point) -> Scalar:
        return self.problem.rhs.at({**self.outer, **tap})

    def add_terms(self, sums: list[Scalar], results: Sequence[Point], taps: Sequence[Point]) -> None:
        """Each input is loaded once, and used for every sum that it is part of."""
        for tap in taps:
            sides = [tap, self._mirrored(tap)] if self.folded else [tap]
            weight, inputs = self.weight(tap), [[self.input({**at, **side}) for side in sides] for at in results]
            intrinsics.load_now([weight, *(element for pair in inputs for element in pair)])
            for i, (element, *mirrored) in enumerate(inputs):
                sums[i] = intrinsics.pinned(sums[i] + self.problem.product(sum(mirrored, element), weight))

    def _mirrored(self, tap: Point) -> Point:
        last = self.problem.depth.symbols[-1]
        return {**tap, last: last.high - tap[last]}


class _PairKernel(_Kernel):
    """With SMLAD, on a plane of int16. Neighbouring weights share a register, and every load is aligned."""

    def _pair(self, taps: Sequence[Point], first: int) -> Scalar:
        low, high = (self.weight(tap).astype(dtypes.I32) for tap in taps[first : first + 2])
        return low & 0xFFFF | high << 16

    def _rows(self, taps: Sequence[Point]) -> list[Sequence[Point]]:
        length = self.problem.depth.extents[-1]
        return [taps[start : start + length] for start in range(0, len(taps), length)]

    def add_terms(self, sums: list[Scalar], results: Sequence[Point], taps: Sequence[Point]) -> None:
        builder, plane = self.problem.builder, self.plane
        assert plane is not None

        def word(index: Index) -> Scalar:
            return builder.shared((plane, index), lambda: builder.load_as(dtypes.I32, plane.buffer, 2 * index))

        for row in self._rows(taps):
            for i, result in enumerate(results):
                start = plane.address({**result, **row[0]})
                firsts = range(-affine.high(start % 2), len(row), 2)
                for first, pair in [(first, word(start + first)) for first in firsts]:
                    if first < 0:
                        total = intrinsics.add_half_product(sums[i], pair, 1, self._pair(row, 0), 0)
                    elif first + 1 == len(row):
                        total = intrinsics.add_half_product(sums[i], pair, 0, self._pair(row, first - 1), 1)
                    else:
                        total = intrinsics.add_pair_products(sums[i], pair, self._pair(row, first))
                    sums[i] = intrinsics.pinned(total)


def _takes_pairs(problem: Contraction, sliding: Axes) -> bool:
    """Whether the last axis of the window is along the last dimension of the plane, and dense."""
    if problem.builder.target.kernel != "dsp" or not takes_bytes(problem) or problem.depth.size > _MOST_UNROLLED_TAPS:
        return False
    moving = sliding.symbols + problem.depth.symbols
    last = [part for part in problem.lhs.index if only(part, moving) != 0][-1]
    tap, slide = problem.depth.symbols[-1], sliding.symbols[-1]
    return only(last, moving) == affine.of(tap) + only(last, [slide])


def generate(problem: Contraction, finish: Finish, vectors: bool) -> None:
    builder, sliding, depth = problem.builder, _sliding(problem), problem.depth
    outputs = problem.rows.symbols + problem.batch.symbols + problem.columns.symbols
    others = Axes(tuple(symbol for symbol in outputs if symbol not in sliding.symbols))
    channels, across = others[-1:], sliding[-1:]
    vectors = vectors and isinstance(problem.lhs.tensor, Stored) and problem.rhs.tensor.has_vector_form
    lanes = nests.lanes_for(builder, problem.dtype) if vectors else 1
    channel_lanes = lanes if channels.size % lanes == 0 and problem.lhs.stride(channels) == 1 else 1
    pairs = _takes_pairs(problem, sliding)
    staged = pairs or problem.lhs.filler is not None
    plane = Plane(problem, sliding.symbols + depth.symbols, channel_lanes, pairs) if staged else None
    lanes = lanes if channel_lanes == 1 and plane is None and problem.lhs.stride(across) == 1 else 1
    kernel = (_PairKernel if pairs else _Kernel)(problem, plane, _is_symmetric(problem))
    width, unrolled = (
        (across.size if across.size <= 6 else 4 - 2 * bool(across.size % 4), depth.size)
        if pairs
        else _tile_shape(kernel, max(lanes, channel_lanes))
    )

    with nests.step(builder, affine.size(problem.shape) * depth.size):
        if plane and problem.lhs.filler is not None:
            plane.clear()
        with nests.loops(builder, (*others[:-1].extents, channels.size // channel_lanes)) as (*rest, channel):
            channel = channel * channel_lanes + (affine.of(Lane(channel_lanes)) if channel_lanes > 1 else 0)
            kernel.outer = dict(zip(others.symbols, (*rest, channel)))
            if plane:
                plane.fill(kernel.outer)
            with nests.loops(builder, sliding[:-1].extents) as line:
                innermost = lanes == 1 and unrolled == depth.size
                for tile in (
                    streamed_tiles(builder, across.size, width)
                    if innermost
                    else nests.vector_tiles(builder, across.size, width, lanes)
                ):
                    results = [dict(zip(sliding.symbols, (*line, index))) for index in tile]
                    zero = builder.constant(0, problem.dtype, lanes if lane_of(tile[0]) else channel_lanes)
                    for result, total in zip(results, _sums(kernel, results, zero, unrolled)):
                        finish(problem.position({**kernel.outer, **result}), total)


def _is_symmetric(problem: Contraction) -> bool:
    """As those of a linear-phase filter are. It pays for long ones, on a core that cannot fuse the multiplication."""
    builder, depth = problem.builder, problem.depth
    if builder.strict or builder.target.fused_multiply_add or problem.dtype.kind != "f" or not problem.has_weights:
        return False
    weights = problem.rhs.values(problem.batch, problem.columns, depth[:-1], depth[-1:])
    return depth.size > _MOST_UNROLLED_TAPS and np.array_equal(weights, weights[..., ::-1])


def _tile_shape(kernel: _Kernel, lanes: int) -> tuple[int, int]:
    """How many neighbouring results are summed at once, and how many taps make one trip of the loop."""
    problem = kernel.problem
    taps, registers = problem.depth.size, accumulator_registers(problem)
    if problem.builder.tuning.unroll == 1 or not registers:
        return 1, 1
    if taps <= _MOST_UNROLLED_TAPS:
        if problem.dtype == dtypes.F32 and problem.builder.target.keeps_our_order:
            return min(_FLOAT_TERMS_IN_LOOP // taps + 1, 8), taps
        return 2 if lanes > 1 or taps > 9 else min(max((registers - taps) // 3, 1), 4), taps
    width = max(registers // 4 if kernel.folded else (registers - 2) * 2 // 5, 1)
    return (4, 2) if lanes > 1 else (width, min(max(registers // 2, 2), taps // 2))


def _sums(kernel: _Kernel, results: Sequence[Point], zero: Scalar, unrolled: int) -> list[Scalar]:
    builder, depth = kernel.problem.builder, kernel.problem.depth
    if unrolled == depth.size:
        sums = [zero] * len(results)
        kernel.add_terms(sums, results, [depth.point(k) for k in range(depth.size)])
        return sums
    variables = [builder.variable(zero) for _ in results]

    def advance(kernel: _Kernel, outer: Position, tile: Sequence[Index]) -> None:
        sums = [variable.get() for variable in variables]
        kernel.add_terms(sums, results, [dict(zip(depth.symbols, (*outer, k))) for k in tile])
        for variable, total in zip(variables, sums):
            variable.set(total)

    with nests.loops(builder, depth[:-1].extents) as outer:
        for tile in streamed_tiles(builder, depth.extents[-1] >> kernel.folded, unrolled):
            advance(kernel, outer, tile)
        if kernel.folded and depth.extents[-1] % 2:
            advance(replace(kernel, folded=False), outer, [depth.extents[-1] // 2])
    return [variable.get() for variable in variables]
