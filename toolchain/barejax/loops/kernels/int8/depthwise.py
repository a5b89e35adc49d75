"""Depthwise layers, read in place. A routine makes one row, a few neighbours at a time, which share their loads.

Padding is left out, and not multiplied, so each kind of border has code of its own.
"""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.copies import Copier
from barejax.loops.kernels.int8 import one_column
from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.assembler import Assembler, Register, as_bytes
from barejax.loops.kernels.int8.helium import Helium
from barejax.loops.kernels.int8.image import Image
from barejax.loops.kernels.int8.product import padded, plain_scaling
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.kernels.int8.thumb import Dsp
from barejax.loops.routines import Span, call_routine
from barejax.support.affine import Index
from barejax.support.dtypes import I8, I16, I32

Taps = tuple[int, ...]
_WIDEST_TILE = 12
_MOST_BORDERS = 9
_MOST_LINES_A_TAP = 14


def depthwise(builder: Builder, kind: type[Assembler], image: Image, layer: Layer) -> ir.Buffer:
    if kind is Helium and (layer.spread > 1 or layer.channels % Helium.lanes):
        kind = Dsp
    scaling, starts = _scaling(kind, layer), _Starts.of(layer, builder.tuning.unroll > 1)
    rows, row_bytes = layer.rows, layer.columns.count * layer.channels
    in_words = kind is Dsp and one_column.applies(layer)
    weights = one_column.weights(scaling) if in_words else _weights(kind, layer, scaling)
    reader = kind(scaling)  # every row's routine reads the table as this one would
    parts = [starts.numbers(scaling), weights, reader.own_constants.astype(I32)]
    lanes = one_column.CHANNELS if in_words else kind.lanes
    groups = [x.reshape(len(x) // lanes, lanes, x.shape[1]).transpose(0, 2, 1) for x in parts]
    if in_words:  # `finish` takes one channel at a time
        groups[2] = groups[2].transpose(0, 2, 1)
    constants = np.hstack([as_bytes(x, x.dtype).reshape(len(x), x[0].nbytes) for x in groups])
    table = builder.table(reader.whole_table(constants))
    results = builder.buffer(layer.result_type, image.shape[0] * rows.count * row_bytes)
    width = (image.shape[2] - 1) * image.strides[2] + image.shape[3]
    lag = rows.before if layer.stays and layer.can_stay else 0  # rows wait while those in their places are needed
    waiting = builder.buffer(layer.result_type, (lag + 1) * row_bytes) if lag else None

    def place_of(number: Index, row: Index) -> Index:
        return (number * rows.count + row) * row_bytes

    def release(number: Index, row: Index) -> None:
        if waiting:
            Copier(builder, results).run(place_of(number, row), row_bytes, (waiting, row % (lag + 1) * row_bytes))

    with builder.group(), builder.loop(image.shape[0]) as number:
        for taps, run in itertools.groupby(range(rows.count), rows.taps):
            first, *others = run
            if in_words:
                text = one_column.routine(scaling, image)
            else:
                text = _Row(kind(scaling), image, layer, starts, weights, taps).text(builder.tuning.unroll > 1)
            with builder.loop(1 + len(others)) as i:
                top = (first + i) * rows.stride + taps[0] * rows.dilation - rows.before if taps else 0
                read = (len(taps) - 1) * rows.dilation * image.strides[1] + width if taps else 0
                place = (first + i) % (lag + 1) * row_bytes if waiting else place_of(number, first + i)
                spans = [Span(waiting or results, place, row_bytes, True)]
                spans += [Span(image.buffer, image.address(number, top, 0), read), Span(table, 0, table.nbytes)]
                call_routine(builder, text, spans)
                if lag <= first < rows.count - 1:
                    release(number, first + i - lag)
        if waiting:
            left = lag + (not others)  # a last row with a loop of its own has released none
            with builder.loop(left) as i:
                release(number, rows.count - left + i)
    return results


@dataclass(frozen=True)
class _Starts:
    """Where padding is not 0, each kind of border starts its sums from what the taps that it leaves out would add.

    If there are too many kinds, `centre` is taken from every pixel instead, which makes the padding 0.
    """

    borders: Sequence[tuple[Taps, Taps]] = ()  # the rows and the columns of the window that are inside the image
    centre: int = 0

    @classmethod
    def of(cls, layer: Layer, is_for_speed: bool) -> "_Starts":
        if not layer.is_padded or not layer.filler:
            return cls()
        kinds = [dict.fromkeys(map(slide.taps, range(slide.count))) for slide in (layer.rows, layer.columns)]
        borders = list(itertools.product(kinds[0], kinds[1]))
        return cls(borders) if is_for_speed and len(borders) <= _MOST_BORDERS else cls(centre=layer.filler)

    @property
    def count(self) -> int:
        return max(len(self.borders), 1)

    def place(self, rows: Taps, columns: Taps) -> int:
        return self.borders.index((rows, columns)) if self.borders else 0

    def numbers(self, scaling: Scaling) -> np.ndarray:
        """[channel, place]"""
        weights = scaling.layer.weights[..., 0]
        inside = [weights[:, list(rows)][:, :, list(columns)].sum((1, 2)) for rows, columns in self.borders]
        whole = weights.sum((1, 2))
        added = [scaling.layer.filler * (whole - part) for part in inside] or [self.centre * whole]
        return np.stack([scaling.start + (part << scaling.gain) for part in added], 1).astype(I32)


def _scaling(kind: type[Assembler], layer: Layer) -> Scaling:
    """With int16 weights, each channel can be brought to one shift."""
    scaling = None
    if kind is Dsp:
        shift = min(scalings.shared_shift(layer, 8), int(layer.shift.max()) - 1)
        scaling = scalings.search(layer, shift, (shift + 1 - layer.shift).clip(0, 8))
    return scaling or kind.choose_scaling(plain_scaling(layer))


def _weights(kind: type[Assembler], layer: Layer, scaling: Scaling) -> np.ndarray:
    """[channel, column and then row], in whole words. For SMLAD, two rows make a word."""
    weights = layer.weights[..., 0].transpose(0, 2, 1) << scaling.gain[:, None, None]
    if kind is Dsp:
        return padded(weights, 1, 1, 2).reshape(layer.channels, -1).astype(I16)
    return padded(weights.reshape(layer.channels, -1), 1, 4 // kind.lanes).astype(I8)


class _Row:
    """The routine for a row of results. `taps` are the window's rows that are inside the image."""

    def __init__(
        self, code: Assembler, image: Image, layer: Layer, starts: _Starts, weights: np.ndarray, taps: Taps
    ) -> None:
        self.code, self.image, self.layer = code, image, layer
        self.starts, self.weights, self.taps = starts, weights, taps
        self.loads = 2 if isinstance(code, Dsp) else 1  # pixels in flight
        self.column_pitch = layer.rows.size + (layer.rows.size % 2 if isinstance(code, Dsp) else 0)

    def text(self, is_for_speed: bool) -> str:
        code, columns = self.code, self.layer.columns
        most = min(code.room(self.loads + min(columns.size, 3)), _WIDEST_TILE if is_for_speed else 2)
        most = max(min(most, code.most_lines // (_MOST_LINES_A_TAP * self.layer.weights[0].size + 40)), 1)
        width = -(-columns.count // -(-columns.count // most))
        starts = range(0, columns.count, width)
        shapes = [tuple(map(columns.taps, range(start, min(start + width, columns.count)))) for start in starts]
        code.operand.advance(-columns.before * self.image.strides[2])
        for shape, run in itertools.groupby(shapes):
            self._tiles(shape, len(list(run)))
        return code.text()

    def _tiles(self, shape: Sequence[Taps], count: int) -> None:
        code, layer, depth = self.code, self.layer, self.image.shape[3]
        sums, work = code.allocate(len(shape))
        counters: list[Register | None] = [*code.counters] if isinstance(code, Helium) else [None, None]
        if len(work) > max(self.loads + min(layer.columns.size, 4), code.finishing_registers):
            counters[0] = counters[0] or work.pop()
        first = min((self._column(t, k) for t, taps in enumerate(shape) for k in taps), default=0)
        code.prepare_loop(first * self.image.strides[2])
        with code.loop(count, work[0], counters[1]):
            inner, outer = (counters[0], None) if layer.spread > 1 else (None, counters[0])
            with code.loop(depth // code.lanes, work[0], outer):
                with code.loop(layer.spread, work[0], inner):
                    self._channel(shape, sums, work)
                    code.results.advance(code.lanes)
                code.operand.advance(code.lanes)
            constants = code.own_constants.shape[1]
            code.table.advance(-self.weights.nbytes - 4 * (self.starts.count + constants) * layer.channels)
            code.operand.advance(len(shape) * layer.columns.stride * self.image.strides[2] - depth)
            code.results.advance((len(shape) - 1) * layer.channels)

    def _column(self, result: int, tap: int) -> int:
        return result * self.layer.columns.stride + tap * self.layer.columns.dilation

    def _channel(self, shape: Sequence[Taps], sums: list[Register], work: list[Register]) -> None:
        """Sums with the commonest start take it from the last of them, which holds it until its own first term."""
        code, pixels, held = self.code, work[: self.loads], work[self.loads :]
        places = [self.starts.place(self.taps, taps) for taps in shape]
        *sharing, holder = (total for total, place in zip(sums, places) if place == statistics.mode(places))
        waiting = set(sharing)
        for total, place in zip(sums, places):
            if total not in waiting:
                code.load(total, I32, code.table, 4 * code.lanes * place)
        code.table.advance(4 * code.lanes * self.starts.count)
        taps = sorted({k for taps in shape for k in taps})
        size = -(-len(taps) // -(-len(taps) // len(held))) if taps else 1
        for row, first in itertools.product(range(0, len(self.taps), self.loads), range(0, len(taps), size)):
            rows, weights = self.taps[row : row + self.loads], dict(zip(taps[first : first + size], held))
            for k, register in weights.items():
                offset = (k * self.column_pitch + rows[0]) * self.weights.itemsize * code.lanes
                code.load(register, I32 if len(rows) == 2 else self.weights.dtype, code.table, offset)
            terms = sorted((self._column(t, k), t, k) for t, own in enumerate(shape) for k in own if k in weights)
            readers = {column: list(group) for column, group in itertools.groupby(terms, lambda term: term[0])}
            columns, step = list(readers), self.loads // len(rows)
            for run in (columns[i : i + step] for i in range(0, len(columns), step)):
                self._load(pixels, [(y, x) for x in run for y in rows])
                if len(rows) == 2:
                    code(f"pkhbt {pixels[0]}, {pixels[0]}, {pixels[1]}, lsl #16")
                for pixel, column in zip(pixels, run):
                    for n, (_, t, k) in enumerate(readers[column], 1):
                        addend = self._addend(sums[t], holder, waiting)
                        if len(rows) == 2 and isinstance(code, Dsp):
                            code.add_pair_products(sums[t], addend, pixel, weights[k])
                        else:
                            code.multiply_add(sums[t], addend, pixel, weights[k], keep=n < len(readers[column]))
        self._addend(holder, holder, waiting)
        code.table.advance(self.weights[0].nbytes * code.lanes)
        code.finish(sums, [t * self.layer.channels for t in range(len(sums))], work, 0)

    def _addend(self, total: Register, holder: Register, waiting: set[Register]) -> Register:
        if total in waiting:
            waiting.remove(total)
            return holder
        if total == holder:
            for other in sorted(waiting):
                self.code.move(other, holder)
            waiting.clear()
        return total

    def _load(self, registers: Sequence[Register], places: Sequence[tuple[int, int]]) -> None:
        code, (_, row_step, column_step, _) = self.code, self.image.strides
        for register, (tap, column) in zip(registers, places):
            offset = (tap - self.taps[0]) * self.layer.rows.dilation * row_step + column * column_step
            code.load(register, self.layer.operand_type, code.operand, offset)
        for register in registers[: len(places)] if self.starts.centre else ():
            code.add_constant(register, -self.starts.centre)
