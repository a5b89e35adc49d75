"""The arena: one block of the device's RAM with everything that a call needs, and guard bytes between the parts.

    table | inputs | workspace | outputs | states

The table has one 32-bit word for each parameter of the entry: a dimension's size, or a buffer's offset.
A method's states are the fields of one struct.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.errors import RunError, Status
from barejax.support.artifacts import WORKSPACE_ALIGNMENT
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of

GARBAGE = struct.pack("<I", 0x7FF7FFA5)  # as in barejax_link.c
_GUARD_BYTES = 8


def garbage(start: int, end: int) -> bytearray:
    """What the device fills this part of the arena with."""
    return bytearray(GARBAGE * ((end - start) // 4 + 2))[start % 4 : start % 4 + end - start]


def _round_up(offset: int, step: int) -> int:
    return -(-offset // step) * step


@dataclass(frozen=True)
class Slot:
    leaf: Leaf
    shape: tuple[int, ...]
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.leaf.dtype.itemsize


class Layout:
    """Where everything lies for one choice of sizes; the largest, without `sizes`.

    With `skewed`, arrays get their element's alignment and no more, which is all that callers promise.
    """

    def __init__(
        self, signature: Signature, workspace_bytes: int, sizes: Mapping[str, int] | None = None, skewed: bool = False
    ) -> None:
        self.signature = signature
        self._sizes, self._skewed = sizes, skewed
        dimensions = [self._size(dimension.name, dimension.bound) for dimension in signature.dimensions]
        self._end = 4 * (bool(signature.method) + len(dimensions) + len(signature.arguments + signature.outputs) + 1)
        constant = [self._place(leaf) for leaf in signature.inputs if not leaf.is_state]
        self.inputs_end = _round_up(self._end + _GUARD_BYTES, WORKSPACE_ALIGNMENT)  # the workspace starts here
        self.workspace_end = self._end = self.inputs_end + workspace_bytes
        outputs = [self._place(leaf) for leaf in signature.outputs]
        self.scratch_end = self._end = _round_up(self._end + _GUARD_BYTES, 4)
        words, states = self._place_struct() if signature.method else ([], list(map(self._place, signature.states)))
        self.end = _round_up(self._end + _GUARD_BYTES, 4) if words or states else self.scratch_end

        remaining = {False: iter(constant), True: iter(states)}
        self.inputs = [next(remaining[leaf.is_state]) for leaf in signature.inputs]
        self.results = states + outputs
        words += [*dimensions, *(slot.offset for slot in self.inputs + outputs if not slot.leaf.path), self.inputs_end]
        self._table = struct.pack(f"<{len(words)}I", *words)

    def _size(self, name: str, bound: int) -> int:
        size = bound if self._sizes is None else self._sizes.get(name)
        if size is None or not 0 <= size <= bound:
            message = f"{self.signature.name} takes the size {name} up to {bound}, and was given {size}"
            raise RunError(message, Status.SIZE)
        return size

    def _next_offset(self, alignment: int) -> int:
        step, skew = (2 * alignment, alignment) if self._skewed else (8, 0)
        return _round_up(self._end + _GUARD_BYTES - skew, step) + skew

    def _place_struct(self) -> tuple[list[int], list[Slot]]:
        """Its word of the table, and its fields."""
        fields = self.signature.states
        layout = struct_of(fields)
        start = self._next_offset(layout.root.alignment)
        self._end = start + layout.root.nbytes
        return [start], [Slot(leaf, leaf.shape, start + place.offset) for leaf, place in zip(fields, layout.places)]

    def _place(self, leaf: Leaf) -> Slot:
        offset = self._next_offset(leaf.dtype.alignment)
        slot = Slot(leaf, leaf.shape_at(self._sizes) if self._sizes else leaf.shape, offset)
        if slot.end - offset > leaf.nbytes:
            raise RunError(f"{leaf.name} would have the shape {slot.shape}, beyond {leaf.shape}", Status.SIZE)
        self._end = slot.end
        return slot

    def pieces(self, inputs: Sequence[np.ndarray]) -> list[tuple[int, bytes]]:
        """What to write before a call, as offsets and bytes: the table with the inputs, and the states."""
        if len(inputs) != len(self.inputs):
            raise RunError(f"{self.signature.name} takes {len(self.inputs)} arrays, and was given {len(inputs)}")
        front, back = garbage(0, self.inputs_end), garbage(self.scratch_end, self.end)
        front[: len(self._table)] = self._table
        for slot, array in zip(self.inputs, map(np.asarray, inputs)):
            if (array.shape, array.dtype) != (slot.shape, slot.leaf.dtype):
                wanted, given = f"{slot.leaf.dtype}{list(slot.shape)}", f"{array.dtype}{list(array.shape)}"
                raise RunError(f"{self.signature.name} takes {slot.leaf.name} as {wanted}, and was given {given}")
            piece, start = (back, self.scratch_end) if slot.leaf.is_state else (front, 0)
            piece[slot.offset - start : slot.end - start] = array.tobytes()
        return [(start, bytes(piece)) for start, piece in ((0, front), (self.scratch_end, back)) if piece]

    def unpack(self, tail: bytes) -> list[np.ndarray]:
        """The results, from the arena's bytes after the workspace. Raises RunError if a guard was written."""
        start = self.workspace_end
        slots = sorted(self.results, key=lambda slot: slot.offset)
        names = ["the workspace", *(slot.leaf.name for slot in slots)]
        gaps = zip([start, *(slot.end for slot in slots)], [*(slot.offset for slot in slots), self.end])
        for index, (low, high) in enumerate(gaps):
            if tail[low - start : high - start] != garbage(low, high):
                place = " or before the start of ".join(names[index : index + 2])
                raise RunError(f"{self.signature.name} wrote past the end of {place}")
        return [
            np.frombuffer(bytearray(tail[slot.offset - start : slot.end - start]), slot.leaf.dtype).reshape(slot.shape)
            for slot in self.results
        ]
