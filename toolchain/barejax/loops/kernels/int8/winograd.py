"""3 x 3 layers by Winograd's F(2 x 2, 3 x 3): 16 multiplications in place of 36.

With the weights' transform doubled along each axis, all is in integers, and the sums are exactly four times too large.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops import intrinsics, ir, nests
from barejax.loops.builder import Builder
from barejax.loops.copies import Copier
from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.dsp_product import sums_product
from barejax.loops.kernels.int8.image import Image, gather, only_below, widened_order
from barejax.loops.kernels.int8.thumb import Dsp
from barejax.loops.operators import Operator
from barejax.loops.routines import Span, call_routine
from barejax.loops.scalar import Scalar
from barejax.support import affine
from barejax.support.affine import Index
from barejax.support.dtypes import I8, I32, I64

_WEIGHT_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
_GAIN = 2
_POINTS = 16


def _in_halves(name: str, a: Scalar, b: Scalar) -> Scalar:
    return a.builder.op(Operator("llvm.call_intrinsic", intrinsic=f"llvm.arm.{name}"), (a, b), I32)


def _forwards(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Sequence[Scalar]:
    """On two channels at once."""
    return [_in_halves(*step) for step in (("ssub16", a, c), ("sadd16", b, c), ("ssub16", c, b), ("ssub16", b, d))]


def _backwards(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Sequence[Scalar]:
    return a + b + c, b - c - d


def _along_both(transform: Callable[..., Sequence[Scalar]], load: Callable[[int], Scalar]) -> list[Scalar]:
    columns = [transform(*(load(4 * y + x) for y in range(4))) for x in range(4)]
    return [value for row in zip(*columns) for value in transform(*row)]


def winograd(builder: Builder, image: Image, layer: Layer) -> ir.Buffer:
    weights = np.einsum("ay,nyxc,bx->abnc", _WEIGHT_TRANSFORM, layer.weights, _WEIGHT_TRANSFORM)
    weights = weights[..., widened_order(image.shape[3])]
    product = sums_product(weights.reshape(_POINTS, *weights.shape[2:]), builder.tuning)
    rows, columns = (replace(x, count=x.count // 2, size=4, stride=2) for x in (layer.rows, layer.columns))
    grid, depth, channels = (image.shape[0], rows.count, columns.count), image.shape[3], layer.channels
    tiles, table = int(np.prod(grid)), builder.table(product.table)
    results = Image.dense(
        builder.buffer(layer.dtype, 4 * tiles * channels), (*np.multiply(grid, (1, 2, 2)).tolist(), channels)
    )
    patch, panel = builder.buffer(I8, 2 * _POINTS * depth), builder.buffer(I32, _POINTS * depth)
    sums, finish = builder.buffer(I32, _POINTS * 2 * channels), _finisher(builder, layer)
    with nests.step(builder, tiles * layer.weights.size), builder.loop(-(-tiles // 2)) as call:
        with builder.loop(2) as i, only_below(builder, 2 * call + i, tiles) as tile:
            gather(Copier(builder, patch, layer.filler, widened=True), 0, image, rows, columns, tile)
            with builder.loop(depth // 2) as c:
                points = _along_both(_forwards, lambda n: builder.load_as(I32, patch, 2 * n * depth + 4 * c))
                for n, value in enumerate(points):
                    builder.store(panel, (2 * n + i) * (depth // 2) + c, value)
        call_routine(builder, product.text, [Span(x, 0, x.nbytes, x is sums) for x in (sums, panel, table)])
        with builder.loop(2) as i, only_below(builder, 2 * call + i, tiles) as tile, builder.loop(channels) as c:
            number, y, x = affine.unflatten(tile, grid)
            totals = _along_both(_backwards, lambda n: builder.load(sums, (2 * n + i) * channels + c))
            for n, value in enumerate(finish(totals, c)):
                builder.store(results.buffer, results.address(number, 2 * y + n // 2, 2 * x + n % 2) + c, value)
    return results.buffer


def _finisher(builder: Builder, layer: Layer) -> Callable[[Sequence[Scalar], Index], list[Scalar]]:
    quick = scalings.search(layer, scalings.shared_shift(layer, _GAIN), _GAIN)
    constants = [quick.start, *Dsp.constants(quick).T] if quick else [layer.bias, layer.multiplier, layer.shift - 1]
    table = builder.table(np.stack(constants, 1).astype(I32))

    def finish(totals: Sequence[Scalar], channel: Index) -> list[Scalar]:
        start, multiplier, last = (builder.load(table, 3 * channel + n) for n in range(3))

        def scaled(total: Scalar) -> Scalar:
            if quick:
                high = ((total + start).astype(I64) * multiplier.astype(I64) >> 32).astype(I32)
                return high + last >> int(quick.shift[0])
            high = intrinsics.high_multiply((total >> _GAIN) + start, multiplier, normalized=True)
            return (high + (high >> 31) >> last) + (1 + 2 * layer.zero) >> 1

        return [scaled(total).maximum(layer.limits[0]).minimum(layer.limits[1]).astype(layer.dtype) for total in totals]

    return finish
