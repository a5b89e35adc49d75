"""A matrix times a vector on RISC-V: two channels in each multiplication, as the halves of a word.

A word of the table is one term of four channels, each 128 too large, so that a mask parts them without their signs.
What the 128 adds is the same for every channel, and is taken away once for each group.
"""

import numpy as np

from barejax.loops.kernels.int8.assembler import Register, as_bytes
from barejax.loops.kernels.int8.groups import MIDDLE, Groups
from barejax.loops.kernels.int8.product import Panel, Product, padded, unrolling
from barejax.loops.kernels.int8.riscv import SPARE, RiscV
from barejax.loops.tuning import Tuning
from barejax.support.dtypes import I8, I32, U8

_WIDTH = 12
_COSTS = (2, 9)  # to end a group, and for a listed term
_SAVING = 0.8  # instructions on each term, against one product at a time


def quad_product(code: RiscV, weights: np.ndarray, tuning: Tuning) -> Product | None:
    """None where one product at a time is as quick."""
    assert code.scaling
    (channels, length), terms = weights.shape, Groups.cheapest(weights, *_COSTS, tuning)
    if channels < 2 * _WIDTH or terms.cost(*_COSTS) + 3 > _SAVING * length:
        return None
    starts, constants, pieces = padded(code.scaling.start, 4).reshape(-1, 2, 2), code.own_constants, []
    starts[:, 0] += (starts[:, 1] << 16) - terms.count * MIDDLE
    for first in range(0, channels, _WIDTH):
        tile = slice(first, first + _WIDTH)
        pieces += [as_bytes(starts.ravel()[tile], I32), as_bytes(padded(terms.grouped[tile], 4, 1).T + 128, U8)]
        for listed, own in zip(terms.listed[tile], constants[tile]):
            pieces += [*terms.list_of(listed, 1), as_bytes(own, I32)]
    all_sums, (mask, counter, *work) = code.allocate(_WIDTH)
    code.constant(mask, 0x00FF00FF)
    for width in code.pieces(channels, _WIDTH, counter):
        sums = all_sums[: width + -width % 4]
        pairs = [(sums[i], sums[i + 2]) for i in range(len(sums)) if i % 4 < 2]
        for total in sums:
            code.read(total, I32)
        trip = terms.size * unrolling(terms.count, terms.size * (2 + 2 * len(sums)), code.loop_lines, tuning)
        for count in code.pieces(length, trip, counter, counter):
            for first in range(0, count, terms.size):
                _add_group(code, pairs, min(terms.size, count - first), mask, work)
        code.operand.advance(-length)
        for pair in pairs:
            code.subtract_shifted(*pair)
        for j, total in enumerate(sums[:width]):
            for x, weight, place in terms.each_listed(code, work):
                code.load(x, I8, place)
                code.multiply_add(total, total, x, weight)
            code.finish([total], [j], work, j)
        code.results.advance(width)
    return Product(Panel("bytes", 1, length, 1), code.text(), code.whole_table(np.concatenate(pieces)))


def _add_group(
    code: RiscV, pairs: list[tuple[Register, Register]], terms: int, mask: Register, work: list[Register]
) -> None:
    excess, later, word, *partials = work
    for k in range(terms):
        x = later if k else excess
        code.load(x, I8, code.operand)
        code.operand.advance(1)
        for i, partial in enumerate(partials[: len(pairs)]):
            if i % 2:
                code(f"srli {word}, {word}, 8")
            else:
                code.read(word, I32)
            code(f"and {SPARE}, {word}, {mask}", f"mul {SPARE if k else partial}, {SPARE}, {x}")
            code(*[f"add {partial}, {partial}, {SPARE}"] * bool(k))
        code(*[f"add {excess}, {excess}, {x}"] * bool(k))
    code(f"slli {SPARE}, {excess}, 16", f"add {excess}, {excess}, {SPARE}")
    code(f"addi {excess}, {excess}, {-MIDDLE >> 7}", f"slli {excess}, {excess}, 7")
    for partial, (words, uppers) in zip(partials, pairs):
        code(f"sub {partial}, {partial}, {excess}")
        code.add(words, partial)
        code.add_upper_half(uppers, partial)
