"""Depthwise layers with one result in a row, as in streaming models. No neighbour shares a load, so channels do."""

import itertools

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8.image import Image
from barejax.loops.kernels.int8.product import padded
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.kernels.int8.thumb import Dsp
from barejax.support.dtypes import I16, I32, U8

CHANNELS = 4


def applies(layer: Layer) -> bool:
    return layer.columns.count == layer.spread == 1 and layer.channels % CHANNELS == 0 and not layer.is_padded


def weights(scaling: Scaling) -> np.ndarray:
    """[channel, pair of taps]"""
    taps = scaling.layer.weights.reshape(scaling.layer.channels, -1) << scaling.gain[:, None]
    return padded(taps, 1, 2).astype(I16, order="C").view(I32)


def routine(scaling: Scaling, image: Image) -> str:
    code, layer = Dsp(scaling), scaling.layer
    (sums, work), widen = code.allocate(CHANNELS), "uxtb16" if layer.operand_type == U8 else "sxtb16"
    a, b, low, *words = work
    rows, columns = (range(0, x.span, x.dilation) for x in (layer.rows, layer.columns))
    offsets = [y * image.strides[1] + (x - layer.columns.before) * image.strides[2] for y in rows for x in columns]
    with code.loop(layer.channels // CHANNELS, a):
        for total in sums:
            code.read(total, I32)
        for first, second in itertools.zip_longest(offsets[::2], offsets[1::2], fillvalue=offsets[-1]):
            code.load(a, I32, code.operand, first)
            code.load(b, I32, code.operand, second)
            for word in words:
                code.read(word, I32)
            code(f"pkhbt {low}, {a}, {b}, lsl #16", f"pkhtb {b}, {b}, {a}, asr #16")
            for total, word, source in zip(sums, words, (low, f"{low}, ror #8", b, f"{b}, ror #8")):
                code(f"{widen} {a}, {source}")
                code.add_pair_products(total, total, a, word)
        for channel, total in enumerate(sums):
            code.finish([total], [channel], work, channel)
        code.operand.advance(CHANNELS)
        code.results.advance(CHANNELS)
    return code.text()
