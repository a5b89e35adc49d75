"""Full layers for cores without SIMD: two pixels in each multiplication, as the halves of a word."""

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8.assembler import Assembler, Register, as_bytes, in_words
from barejax.loops.kernels.int8.groups import MIDDLE, MOST_OFFSET, Groups
from barejax.loops.kernels.int8.product import Panel, Product, affordable, plain_scaling, unrolling
from barejax.loops.kernels.int8.quad_product import quad_product
from barejax.loops.kernels.int8.riscv import RiscV
from barejax.loops.tuning import Tuning
from barejax.support.dtypes import I8, I32


def scalar_product(kind: type[Assembler], layer: Layer, weights: np.ndarray, pixels: int, tuning: Tuning) -> Product:
    code = kind(kind.choose_scaling(plain_scaling(layer)))
    heights = affordable((2,) if tuning.one_packing else (2, 4, 6), layer, 1 if tuning.workspace_bytes is None else 3)
    tiles = [
        (height // 2, width)
        for height in heights
        for width in range(1, min(len(weights), 4) + 1)
        if height * width < kind.room((height // 2 + 1) * width + 1) and 2 * height * weights.shape[1] <= MOST_OFFSET
    ]
    if pixels == 1 or not tiles:
        if isinstance(code, RiscV) and (product := quad_product(code, weights, tuning)):
            return product
        return _one_pixel(code, weights, tuning)
    pairs, width = min(tiles, key=lambda tile: -(-pixels // (2 * tile[0])) * (3 * tile[0] + 1 + tile[0] / tile[1]))
    return _Pairs(code, weights, Panel.of("pairs", 2 * pairs, weights.shape[1], pixels), width, tuning).product()


def _one_pixel(code: Assembler, weights: np.ndarray, tuning: Tuning) -> Product:
    assert code.scaling
    (channels, terms), constants = weights.shape, code.own_constants
    width = -(-channels // -(-channels // code.room(2)))
    pieces = []
    for tile in (slice(first, first + width) for first in range(0, channels, width)):
        pieces += [as_bytes(code.scaling.start[tile], I32), in_words(as_bytes(weights[tile].T, I8))]
        pieces.append(as_bytes(constants[tile], I32))
    sums, work = code.allocate(width)
    x, weight, *rest = work
    for count in code.pieces(channels, width, x):
        for total in sums[:count]:
            code.read(total, I32)
        trip = unrolling(terms, 3 * count + 1, code.loop_lines, tuning)
        for steps in code.pieces(terms, trip, x, next(iter(rest), None)):
            for _ in range(steps):
                code.load(x, I8, code.operand)
                code.operand.advance(1)
                for total in sums[:count]:
                    code.read(weight, I8)
                    code.multiply_add(total, total, weight, x, keep=False)
        code.operand.advance(-terms)
        code.table.advance(-count * terms % 4)
        for j, total in enumerate(sums[:count]):
            code.finish([total], [j], work, j)
        code.results.advance(count)
    return Product(Panel("bytes", 1, terms, 1), code.text(), code.whole_table(np.concatenate(pieces)))


class _Pairs:
    """For each pair of pixels and channel there are two sums: of the whole words, and of their upper halves."""

    def __init__(self, code: Assembler, weights: np.ndarray, panel: Panel, width: int, tuning: Tuning) -> None:
        self.code, self.panel, self.width, self.tuning, self.pairs = code, panel, width, tuning, panel.height // 2
        self.terms = Groups.cheapest(weights, 3 * self.pairs, 6 * self.pairs + 6, tuning)
        sums, self.work = code.allocate(2 * self.pairs * width + 1)
        self.middle = sums.pop()
        self.sums = np.array(sums).reshape(width, self.pairs, 2).tolist()

    def product(self) -> Product:
        code, panel, channels = self.code, self.panel, len(self.terms.grouped)
        table = np.concatenate([x for first in range(0, channels, self.width) for x in self._table(first)])
        code.constant(self.middle, MIDDLE)
        with code.loop(panel.tiles, self.work[0]):
            for width in code.pieces(channels, self.width, self.work[0]):
                self._tile(self.sums[:width])
            code.table.advance(-len(table))
            code.operand.advance(2 * panel.length * panel.height)
            code.results.advance(channels * (panel.height - 1))
        return Product(panel, code.text(), code.whole_table(table))

    def _table(self, first: int) -> list[np.ndarray]:
        scaling, tile, pieces = self.code.scaling, slice(first, first + self.width), []
        assert scaling
        for start, listed in zip(scaling.start[tile], self.terms.listed[tile]):
            middles = (self.terms.count + np.count_nonzero(listed)) * MIDDLE
            pieces.append(as_bytes(np.array([start + (start << 16) - middles, start]), I32))
            pieces += self.terms.list_of(listed, 4 * self.pairs)
        constants = self.code.own_constants[tile]
        return [*pieces, in_words(as_bytes(self.terms.grouped[tile].T, I8)), as_bytes(constants, I32)]

    def _tile(self, sums: list[list[list[Register]]]) -> None:
        code, terms, width = self.code, self.panel.length, len(sums)
        for column in sums:
            for first, *others in zip(*column):
                code.read(first, I32)
                for other in others:
                    code.move(other, first)
            for x, weight, place in self.terms.each_listed(code, self.work):
                for i, pair in enumerate(column):
                    code.load(x, I32, place, 4 * i)
                    code.multiply(x, weight)
                    code.add(x, self.middle)
                    self._part(x, *pair)
        lines = self.terms.size * (width + self.pairs + 2 * width * self.pairs) + 3 * width * self.pairs
        trip = self.terms.size * unrolling(max(terms // self.terms.size, 1), lines, code.loop_lines, self.tuning)
        unused = self.work[self.width * (self.pairs + 1) + 1 :]
        for count in code.pieces(terms, trip, self.work[0], next(iter(unused), None)):
            for first in range(0, count, self.terms.size):
                self._add_group(sums, min(self.terms.size, count - first))
        code.operand.advance(-4 * self.pairs * terms)
        code.table.advance(-width * terms % 4)
        for j, column in enumerate(sums):
            for words, uppers in column:
                code.subtract_shifted(words, uppers)
            offsets = [j + i * len(self.terms.grouped) for i in range(self.panel.height)]
            code.finish([total for pair in column for total in pair], offsets, self.work, j)
        code.results.advance(width)

    def _part(self, partial: Register, words: Register, uppers: Register) -> None:
        self.code.add(words, partial)
        self.code.add_upper_half(uppers, partial)

    def _add_group(self, sums: list[list[list[Register]]], terms: int) -> None:
        code, free = self.code, iter(self.work)
        x, weights = next(free), [next(free) for _ in sums]
        partials = [[next(free) for _ in column] for column in sums]
        for k in range(terms):
            for weight in weights:
                code.read(weight, I8)
            for i in range(self.pairs):
                code.load(x, I32, code.operand)
                code.operand.advance(4)
                for weight, column in zip(weights, partials):
                    code.multiply_add(column[i], column[i] if k else self.middle, x, weight, weight != weights[-1])
        for row, pairs in zip(partials, sums):
            for partial, pair in zip(row, pairs):
                self._part(partial, *pair)
