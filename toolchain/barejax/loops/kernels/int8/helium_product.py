"""Full layers with VMLADAV, sixteen terms at a time, on tiles of 2 pixels by 4 channels or 1 by 8."""

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8.assembler import Register, as_bytes
from barejax.loops.kernels.int8.helium import Helium
from barejax.loops.kernels.int8.product import Panel, Product, padded, plain_scaling, unrolling
from barejax.loops.tuning import Tuning
from barejax.support.dtypes import I8, I32

_SUMS = ("r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr")
TERMS = 16


def helium_product(layer: Layer, weights: np.ndarray, pixels: int, tuning: Tuning) -> Product:
    weights, scaling = padded(weights, 1, TERMS), plain_scaling(layer)
    panel = Panel.of("bytes", min(pixels, 2), weights.shape[1], pixels)
    code, width, channels = Helium(scaling), len(_SUMS) // panel.height, layer.channels
    constants = padded(np.column_stack([scaling.start, code.own_constants]), 4, 1)
    pieces = []
    for first in range(0, channels, width):
        tile = weights[first : first + width]
        pieces.append(as_bytes(tile.reshape(len(tile), -1, TERMS).transpose(1, 0, 2), I8))
        pieces.append(
            as_bytes(constants[first : first + width].reshape(-1, 4, constants.shape[1]).transpose(0, 2, 1), I32)
        )
    table = np.concatenate(pieces)
    code.prepare_loop()
    with code.loop(panel.tiles, _SUMS[0]):
        for count in code.pieces(channels, width, _SUMS[0], code.counters[0]):
            _tile(code, panel, count, channels, tuning)
        code.table.advance(-len(table))
        code.operand.advance(panel.length * panel.height)
        code.results.advance(channels * (panel.height - 1))
    return Product(panel, code.text(), code.whole_table(table))


def _tile(code: Helium, panel: Panel, width: int, channels: int, tuning: Tuning) -> None:
    columns, steps = len(_SUMS) // panel.height, panel.length // TERMS
    sums = [_SUMS[i * columns : (i + 1) * columns] for i in range(panel.height)]
    lines = panel.height + width * (1 + panel.height)
    _steps(code, panel, [row[:width] for row in sums], 1, is_first=True)
    trip = unrolling(steps - 1, lines, code.loop_lines, tuning)
    for count in code.pieces(steps - 1, trip, _SUMS[0], code.counters[1]) if trip else ():
        _steps(code, panel, [row[:width] for row in sums], count)
    code.operand.advance(-panel.length)
    quads = [(first, code.pool[: panel.height] if first == 0 else code.pool[1:2]) for first in range(0, width, 4)]
    for first, vectors in quads:
        for vector, row in zip(vectors, sums):
            code(*(f"vmov {vector}[{i + 2}], {vector}[{i}], {row[first + i]}, {row[first + i + 2]}" for i in (0, 1)))
    for first, vectors in quads:
        code.read(code.pool[2], I32)
        for vector in vectors:
            code.add(vector, code.pool[2])
        offsets = [first + i * channels for i in range(panel.height)]
        code.finish(vectors, offsets, code.pool[2:], first, min(width - first, 4))
    code.results.advance(width)


def _steps(code: Helium, panel: Panel, sums: list[tuple[Register, ...]], count: int, is_first: bool = False) -> None:
    """A few steps of one pixel are loaded before those of the other, which is further than an offset reaches."""
    word, *free = code.pool
    load, unit = ("vldrw.u32", 4) if panel.height > 1 else ("vldrb.u8", 1)  # a lone pixel may be anywhere
    ahead = len(free) // panel.height
    for first in range(0, count, ahead):
        run = range(min(ahead, count - first))
        for i in range(panel.height):
            for k in run:
                code.vector_access(load, free[i * ahead + k], code.operand, i * panel.length + k * TERMS, unit)
        code.operand.advance(len(run) * TERMS)
        for k in run:
            for column in zip(*sums):
                code.vector_access("vldrw.u32", word, code.table, 0, 4)
                code.table.advance(TERMS)
                code(
                    *(
                        f"vmladav{'a' * (not is_first)}.s8 {x}, {free[i * ahead + k]}, {word}"
                        for i, x in enumerate(column)
                    )
                )
