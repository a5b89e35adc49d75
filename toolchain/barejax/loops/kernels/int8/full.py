"""Layers in which every channel reads every channel: gather a few windows into a panel, and call a routine on it."""

from barejax.graph.layer import Layer
from barejax.loops import ir, nests
from barejax.loops.builder import Builder
from barejax.loops.copies import Copier
from barejax.loops.kernels.int8.assembler import Assembler
from barejax.loops.kernels.int8.dsp_product import dsp_product
from barejax.loops.kernels.int8.helium import Helium
from barejax.loops.kernels.int8.helium_product import helium_product
from barejax.loops.kernels.int8.image import Image, gather, only_below, widened_order, with_padding
from barejax.loops.kernels.int8.product import Panel, Product, is_a_vector
from barejax.loops.kernels.int8.scalar_product import scalar_product
from barejax.loops.kernels.int8.thumb import Dsp
from barejax.loops.routines import Span, call_routine
from barejax.support.dtypes import I8, I32


def _product(builder: Builder, kind: type[Assembler], layer: Layer, pixels: int) -> Product:
    if builder.tuning.one_packing:  # a single pixel has a packing of its own
        pixels = max(pixels, 2)
    if kind is Dsp:
        weights = layer.weights[..., widened_order(layer.weights.shape[3])]
        return dsp_product(layer, weights.reshape(layer.channels, -1), pixels, builder.tuning)
    weights = layer.weights.reshape(layer.channels, -1)
    if kind is Helium:
        return helium_product(layer, weights, pixels, builder.tuning)
    return scalar_product(kind, layer, weights, pixels, builder.tuning)


def full(builder: Builder, kind: type[Assembler], image: Image, layer: Layer) -> ir.Buffer:
    """The last tile may have more pixels than are left, so the results have room for them."""
    image, layer = with_padding(builder, image, layer)
    pixels = image.shape[0] * layer.rows.count * layer.columns.count
    product = _product(builder, kind, layer, pixels)
    panel, table = product.panel, builder.table(product.table)
    calls, block = -(-pixels // panel.pixels), panel.pixels * layer.channels
    results, terms = builder.buffer(layer.result_type, calls * block), panel.pixels * panel.length
    if panel.form == "bytes" and is_a_vector(layer, panel.pixels * calls) and terms == image.shape[3]:
        with builder.group():
            spans = [
                Span(results, 0, results.nbytes, True),
                Span(image.buffer, image.start, terms),
                Span(table, 0, table.nbytes),
            ]
            call_routine(builder, product.text, spans)
        return results
    windows = builder.buffer(I8, terms * (2 if panel.form == "halves" else 1))
    operand = builder.buffer(I32, terms // 2) if panel.form == "pairs" else windows
    copier = Copier(builder, windows, layer.filler, widened=panel.form == "halves")
    with nests.step(builder, pixels * layer.weights.size), builder.loop(calls) as call:
        with builder.loop(panel.pixels) as i, only_below(builder, call * panel.pixels + i, pixels) as pixel:
            gather(copier, i * panel.length, image, layer.rows, layer.columns, pixel)
        if panel.form == "pairs":
            _pair(builder, panel, windows, operand)
        spans = [Span(results, call * block, block * layer.dtype.itemsize, True), Span(operand, 0, operand.nbytes)]
        call_routine(builder, product.text, [*spans, Span(table, 0, table.nbytes)])
    return results


def _pair(builder: Builder, panel: Panel, windows: ir.Buffer, words: ir.Buffer) -> None:
    pairs, length = panel.height // 2, panel.length
    with builder.loop(panel.tiles) as tile:
        for terms in nests.tiles(builder, length, builder.tuning.unroll):
            for k in terms:
                for pair in range(pairs):
                    first = (tile * pairs + pair) * 2 * length + k
                    low, high = (builder.load(windows, first + offset).astype(I32) for offset in (0, length))
                    builder.store(words, (tile * length + k) * pairs + pair, low + (high << 16))
