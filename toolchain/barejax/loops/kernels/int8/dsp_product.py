"""Full layers with SMLAD, on tiles of 2 pixels by 4 channels or 1 by 6. The first takes all 14 registers.

A word of the table holds two terms, in one of three forms:

| merged | Two channels, as `256 * odd + even` in each half. The raw word sums that, and one SXTB16 leaves the even |
| bytes | Two channels, each widened by an SXTB16. For weights or sums that the merged form has no room for |
| halves | One channel, in int16 |
"""

from typing import Literal, TypeAlias

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.assembler import Register, as_bytes
from barejax.loops.kernels.int8.product import Panel, Product, affordable, is_a_vector, padded, plain_scaling, unrolling
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.kernels.int8.thumb import Dsp
from barejax.loops.tuning import Tuning
from barejax.support.dtypes import I8, I16, I32

Form: TypeAlias = Literal["merged", "bytes", "halves"]
_WIDTHS = {1: 6, 2: 4}  # by height
_FEW_CHANNELS, _LONG_VECTOR = 36, 512  # for either, a vector is widened as it is read, and not into a panel
_FURTHEST_PIXEL = 3900  # bytes that an offset can reach, less those of a loop's trip


def dsp_product(layer: Layer, weights: np.ndarray, pixels: int, tuning: Tuning) -> Product:
    """`weights` is [channel, term], in the panel's order."""
    weights = padded(weights, 2, 2)
    heights = affordable([2] * (pixels > 1 and 2 * weights.shape[1] <= _FURTHEST_PIXEL), layer, 2)
    panel = Panel.of("halves", max(heights, default=1), weights.shape[1], pixels)
    is_worth_widening = (
        layer.channels > _FEW_CHANNELS and panel.length <= _LONG_VECTOR and tuning.workspace_bytes is None
    )
    if is_a_vector(layer, pixels) and layer.weights.shape[3] % 4 == 0 and not is_worth_widening:
        panel = Panel("bytes", 1, panel.length, 1)
    merged = merged_scaling(layer, weights)
    scaling = merged or Dsp.choose_scaling(plain_scaling(layer))
    routine = _Routine(scaling, "merged" if merged else "bytes", panel, layer.channels, tuning)
    starts, constants = padded(scaling.start, 2), routine.code.own_constants
    if merged:
        starts[1::2] += starts[::2]
        words = (256 * weights[1::2] + weights[::2]).astype(I16, order="C").view(I32)
    else:
        words = np.ascontiguousarray(weights.reshape(-1, 2, panel.length).transpose(0, 2, 1), I8)
        words = words.reshape(len(words), -1).view(I32)
    pieces, width = [], _WIDTHS[panel.height]
    for first in range(0, layer.channels, width):
        tile = slice(first, first + width)
        pieces += [starts[tile], words[first // 2 : (first + width) // 2].T, constants[tile]]
    table = np.concatenate([as_bytes(piece, I32) for piece in pieces])
    return Product(panel, routine.text(rewind=len(table)), routine.code.whole_table(table))


def merged_scaling(layer: Layer, weights: np.ndarray) -> Scaling | None:
    """None unless each pair of weights fits a half, and 256 times each odd channel's sum fits a word."""
    if (256 * weights[1::2] + weights[::2]).min() < -(2**15):
        return None
    gain = 8 * (np.arange(layer.channels) % 2)
    shifts = [scalings.shared_shift(layer.only(gain == bits), bits) for bits in (0, 8)]
    return scalings.search(layer, np.where(gain, shifts[1], shifts[0]), gain) or scalings.rounding_twice(layer, gain)


def sums_product(weights: np.ndarray, tuning: Tuning) -> Product:
    """Takes [matrix, 2, term] to int32 [matrix, 2, channel], with int16 `weights` of [matrix, channel, term]."""
    words = weights.astype(I16, order="C").view(I32)
    panel, channels = Panel("halves", 2, 2 * words.shape[2], len(words)), words.shape[1]
    pieces = [as_bytes(matrix[first : first + 4].T, I32) for matrix in words for first in range(0, channels, 4)]
    return Product(panel, _Routine(None, "halves", panel, channels, tuning).text(rewind=0), np.concatenate(pieces))


class _Routine:
    """The pointer to the results waits on the stack, while its register helps with the products."""

    def __init__(self, scaling: Scaling | None, form: Form, panel: Panel, channels: int, tuning: Tuning) -> None:
        self.code = Dsp(scaling, period=2 if form == "merged" else 1)
        self.form, self.panel, self.channels, self.tuning = form, panel, channels, tuning
        self.itemsize, self.home = scaling.layer.dtype.itemsize if scaling else 4, self.code.slot()

    def text(self, rewind: int) -> str:
        code, panel, scratch = self.code, self.panel, self.code.pool[-1]
        code.save(code.results.register, self.home)
        with code.loop(panel.tiles, scratch):
            for width in code.pieces(self.channels, _WIDTHS[panel.height], scratch):
                self._tile(width)
            if panel.tiles > 1:
                code.table.advance(-rewind)
                code.operand.advance(2 * panel.length * panel.height)
                if panel.height > 1:
                    code.restore(code.results.register, self.home)
                    self._advance_results(self.channels * (panel.height - 1))
        return code.text()

    def _advance_results(self, count: int) -> None:
        self.code.results.advance(count * self.itemsize)
        self.code.results.settle()
        self.code.save(self.code.results.register, self.home)

    def _tile(self, width: int) -> None:
        code, height = self.code, self.panel.height
        columns = width if self.form == "halves" else width + width % 2
        registers, work = code.allocate(height * columns)
        sums = [registers[j * height : (j + 1) * height] for j in range(columns)]
        work = [code.results.register, *reversed(work)]
        for column in sums if code.scaling else ():
            code.read(column[-1], I32)
        steps, lines = self.panel.length // 2, height + columns * (height + 1)
        is_rare = width < _WIDTHS[height] and self.channels > 4 * _WIDTHS[height]
        in_a_word = 2 if self.panel.form == "bytes" else 1  # steps
        trip = in_a_word * unrolling(
            steps // in_a_word, lines * in_a_word, code.loop_lines // (4 if is_rare else 1), self.tuning
        )
        starts = [column[-1] if code.scaling else None for column in sums]
        if steps >= 2 * trip:  # the first step is then like any other
            for total, start in ((total, start) for column, start in zip(sums, starts) for total in column):
                if total != start:
                    code.move(total, start or "#0")
            starts = []
        for count in code.pieces(steps, trip, work[1]):
            for step in range(count):
                self._step(sums, work, starts, is_odd=step % 2 == 1)
                starts = []
        code.operand.advance(-4 * steps // in_a_word)
        for even, odd in zip(sums[::2], sums[1:width:2]) if self.form == "merged" else ():
            code(*(f"sub {a}, {a}, {b}" for a, b in zip(odd, even)))
        code.restore(code.results.register, self.home)
        for j, column in enumerate(sums[:width] if code.scaling else ()):
            code.scale(column, work[1:], j)
        offsets = [(i * self.channels + j) * self.itemsize for j in range(width) for i in range(height)]
        code.store([total for column in sums[:width] for total in column], offsets, work[1])
        self._advance_results(width)

    def _step(
        self, sums: list[list[Register]], work: list[Register], starts: list[Register | None], is_odd: bool
    ) -> None:
        """Two terms. Loads cost less in a run, so as many come together as the registers allow."""
        code, height = self.code, self.panel.height
        pixels, free = work[:height], work[height:]
        spare = free.pop() if self.form == "bytes" else ""
        narrow = free.pop() if self.panel.form == "bytes" else ""  # four terms, for this step and the next
        if not (narrow and is_odd):
            for i, pixel in enumerate(pixels):
                code.load(narrow or pixel, I32, code.operand, 2 * self.panel.length * i)
            code.operand.advance(4)

        def accumulate(j: int, word: Register) -> None:
            for total, pixel in zip(sums[j], pixels):
                code.add_pair_products(total, starts[j] if starts else total, pixel, word)

        columns = range(0, len(sums), 1 if self.form == "halves" else 2)
        for first in range(0, len(columns), len(free)):
            run = list(zip(columns[first:], free))
            for _, word in run:
                code.read(word, I32)
            if narrow and first == 0:
                code(f"sxtb16 {pixels[0]}, {narrow}" + ", ror #8" * is_odd)
            for j, word in run:
                if self.form == "bytes":
                    code(f"sxtb16 {spare}, {word}, ror #8")
                if self.form != "halves":
                    accumulate(j + 1, spare or word)
                    code(f"sxtb16 {word}, {word}")
                accumulate(j, word)
