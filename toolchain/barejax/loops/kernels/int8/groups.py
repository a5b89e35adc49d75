"""Sums of two products at once, in the halves of a word.

A few terms at a time are summed so, and then the halves are parted. A half holds 128 times 255, so the magnitudes of a
group's weights must not total more than 255. The weights that would are taken out, and listed for each channel.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from barejax.loops.kernels.int8.assembler import Assembler, Pointer, Register, as_bytes
from barejax.loops.kernels.int8.product import padded
from barejax.loops.tuning import Tuning
from barejax.support.dtypes import I16, I32, U16

MIDDLE = 1 << 15  # added to the lower half, so that it never borrows from the upper
MOST_OFFSET = 1 << 16  # of a listed term
_MOST_MAGNITUDE = 255
_SIZES = (2, 3, 4, 5, 6, 8, 12, 16)
_LIST_INSTRUCTIONS = 3  # to pass over an empty one


class Groups:
    """`weights` is [channel, term], and the sum of `grouped` and `listed`."""

    def __init__(self, weights: np.ndarray, size: int) -> None:
        groups = padded(weights, 1, size).reshape(-1, size)
        while len(over := np.flatnonzero(np.abs(groups).sum(1) > _MOST_MAGNITUDE)):
            groups[over, np.abs(groups[over]).argmax(1)] = 0
        self.size, self.count = size, len(groups) // len(weights)
        self.grouped = groups.reshape(len(weights), -1)[:, : weights.shape[1]]
        self.listed = weights - self.grouped
        self.most_listed = int(np.count_nonzero(self.listed, axis=1).max())

    @classmethod
    def cheapest(cls, weights: np.ndarray, parting: float, listing: float, tuning: Tuning) -> "Groups":
        choices = (cls(weights, size) for size in (_SIZES if tuning.unroll > 1 else _SIZES[:3]))
        return min(choices, key=lambda groups: groups.cost(parting, listing))

    def cost(self, parting: float, listing: float) -> float:
        """Instructions for a channel, given those that end a group and those of a listed term."""
        listed = np.count_nonzero(self.listed) / len(self.listed)
        return parting * self.count + listing * listed + _LIST_INSTRUCTIONS * bool(listed)

    def list_of(self, listed: np.ndarray, pitch: int) -> list[np.ndarray]:
        """For one channel's table: a count, and then the place and the weight of each term."""
        terms = np.flatnonzero(listed)
        entries = np.stack([terms * pitch, listed[terms]], 1)
        return [as_bytes(np.array([len(terms)]), I32), as_bytes(entries, I16)] if self.most_listed else []

    def each_listed(self, code: Assembler, work: Sequence[Register]) -> Iterator[tuple[Register, Register, Pointer]]:
        """Inside a loop over the table's next list, yields a free register, the weight, and where its term is."""
        if not self.most_listed:
            return
        (free, weight, count, place), done = work[:4], code.label()
        code.read(count, I32)
        code.table.settle()
        code.operand.settle()
        code.skip_if_zero(count, done)
        start, head = len(code.lines), code.loop_head(self.most_listed)
        code.read(place, U16)
        code.read(weight, I16)
        code.add(place, code.operand.register)
        yield free, weight, Pointer(code, place)
        code.table.settle()
        code.count_down(count)
        code.repeat(head, count, len(code.lines) - start)
        code(f"{done}:")
