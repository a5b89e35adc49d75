"""Thumb-2: the Cortex-M3, and the cores that add the DSP extension."""

from collections.abc import Sequence

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.assembler import Assembler, Pointer, Register
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.support import dtypes
from barejax.support.dtypes import I8, I16, I32, U8, U16

LOADS = {I8: "ldrsb", U8: "ldrb", I16: "ldrsh", U16: "ldrh", I32: "ldr"}
_REACH = range(-255, 4096)


class Thumb(Assembler):
    pointers: Sequence[Register] = ("r0", "r1", "r2")
    pool: Sequence[Register] = ("lr", *(f"r{n}" for n in range(12, 2, -1)))  # the last have short encodings
    finishing_registers = 4
    looks_up = True

    def __init__(self, scaling: Scaling | None = None, period: int = 1) -> None:
        super().__init__(scaling, period)
        if scaling and scaling.layer.table is not None:
            self.head = self.whole_table(scaling.layer.table.view(np.uint8))
            self._activation = self.slot()  # the address of its entry for 0
            self.add_constant(self.table.register, 128)
            self.save(self.table.register, self._activation)
            self.add_constant(self.table.register, 128)

    def text(self) -> str:
        return "\n".join(["push {r4-r11, lr}", *self._with_frame(), "pop {r4-r11, pc}"])

    def _with_frame(self) -> list[str]:
        return [f"sub sp, #{4 * self.slots}", *self.lines, f"add sp, #{4 * self.slots}"] if self.slots else self.lines

    def constant(self, register: Register, number: int) -> None:
        self(f"movw {register}, #{number & 0xFFFF}")
        if number >> 16:
            self(f"movt {register}, #{number >> 16 & 0xFFFF}")

    def add_constant(self, register: Register, number: int) -> None:
        for mask in (0xFFF, 0xFF000, 0xFF00000, 0xF0000000):
            if abs(number) & mask:
                self(f"{'add' if number > 0 else 'sub'} {register}, {register}, #{abs(number) & mask}")

    def save(self, register: Register, slot: int) -> None:
        self(f"str {register}, [sp, #{slot}]")

    def restore(self, register: Register, slot: int) -> None:
        self(f"ldr {register}, [sp, #{slot}]")

    def count_down(self, counter: Register, slot: int | None = None) -> None:
        self(f"subs {counter}, #1")
        if slot is not None:
            self.save(counter, slot)

    def repeat(self, head: str, counter: Register, distance: int) -> None:
        self(f"bne {head}")

    def skip_if_zero(self, register: Register, label: str) -> None:
        self(f"cmp {register}, #0", f"beq {label}")

    def access(self, mnemonic: str, register: Register, pointer: Pointer, offset: int, reach: range = _REACH) -> None:
        self(f"{mnemonic} {register}, [{pointer.register}, #{pointer.offset(offset, reach)}]")

    def load(self, register: Register, dtype: np.dtype, pointer: Pointer, offset: int = 0) -> None:
        self.access(LOADS[dtype], register, pointer, offset)

    def move(self, result: Register, source: Register) -> None:
        self(f"mov {result}, {source}")

    def add(self, result: Register, other: Register) -> None:
        self(f"add {result}, {other}")

    def multiply(self, result: Register, other: Register) -> None:
        self(f"mul {result}, {result}, {other}")

    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        self(f"mla {result}, {a}, {b}, {addend}")

    def add_upper_half(self, result: Register, other: Register) -> None:
        self(f"add {result}, {result}, {other}, asr #16")

    def subtract_shifted(self, result: Register, other: Register) -> None:
        self(f"sub {result}, {result}, {other}, lsl #16")

    @staticmethod
    def choose_scaling(plain: Scaling) -> Scaling:
        return scalings.search(plain.layer, scalings.shared_shift(plain.layer)) or plain

    @staticmethod
    def constants(scaling: Scaling) -> np.ndarray:
        """A quick shift is part of the instruction, so it is the same for every channel that shares the code."""
        return np.stack([scaling.multiplier, scaling.shift if scaling.addend is None else scaling.addend], 1)

    def finish(self, sums: Sequence[Register], offsets: Sequence[int], work: Sequence[Register], channel: int) -> None:
        self.scale(sums, work, channel)
        self.store(sums, offsets, work[0])

    def scale(self, sums: Sequence[Register], work: Sequence[Register], channel: int) -> None:
        assert self.scaling
        scaling, layer, (multiplier, other, *temporaries) = self.scaling, self.scaling.layer, work
        self.fetch(multiplier, channel, 0)
        self.fetch(other, channel, 1)
        self.pass_constants()
        for x in sums:
            if scaling.is_quick:
                self._add_high_product(x, multiplier, other, temporaries)
            else:
                if scaling.gain[channel]:
                    self(f"asr {x}, {x}, #{scaling.gain[channel]}")
                self._add_rounded_product(x, multiplier, temporaries)
                if layer.has_negative_results:
                    self(f"add {x}, {x}, {x}, asr #31")
                self(f"asr {x}, {x}, {other}")
                self.add_constant(x, 1 + 2 * layer.zero)
            self._clamp(x, layer, scaling.shift[channel] if scaling.is_quick else 1, temporaries)

    def store(self, sums: Sequence[Register], offsets: Sequence[int], scratch: Register) -> None:
        layer = self.scaling and self.scaling.layer
        if layer and layer.table is not None:
            self.restore(scratch, self._activation)
            self(*(f"ldrb {x}, [{scratch}, {x}]" for x in sums))
        for x, offset in zip(sums, offsets):
            self.access("str" if not layer else "strh" if layer.dtype == I16 else "strb", x, self.results, offset)

    def _clamp(self, x: Register, layer: Layer, shift: int, work: Sequence[Register]) -> None:
        saturate = f"{'usat' if layer.dtype == U8 else 'ssat'} {x}, #{8 * layer.dtype.itemsize}, {x}"
        self(saturate + f", asr #{shift}" * bool(shift))
        for limit, widest, beyond in zip(layer.limits, dtypes.limits(layer.dtype), ("lt", "gt")):
            if limit != widest:
                if abs(limit) > 255:
                    self.constant(work[0], limit)
                bound = work[0] if abs(limit) > 255 else f"#{limit}"
                self(f"cmp {x}, {bound}", f"it {beyond}", f"mov{beyond} {x}, {bound}")

    def _add_high_product(self, x: Register, multiplier: Register, addend: Register, work: Sequence[Register]) -> None:
        self(f"smull {work[0]}, {x}, {x}, {multiplier}", f"add {x}, {addend}")

    def _add_rounded_product(self, x: Register, multiplier: Register, work: Sequence[Register]) -> None:
        low, high = work[:2]
        self(f"smull {low}, {high}, {x}, {multiplier}", f"add {x}, {high}", f"add {x}, {x}, {low}, lsr #31")


class Dsp(Thumb):
    finishing_registers = 2

    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        """Only for factors of 16 bits."""
        self(f"smlabb {result}, {a}, {b}, {addend}")

    def add_pair_products(self, result: Register, addend: Register | None, a: Register, b: Register) -> None:
        self(f"smlad {result}, {a}, {b}, {addend}" if addend else f"smuad {result}, {a}, {b}")

    def _add_high_product(self, x: Register, multiplier: Register, addend: Register, work: Sequence[Register]) -> None:
        self(f"smmla {x}, {x}, {multiplier}, {addend}")

    def _add_rounded_product(self, x: Register, multiplier: Register, work: Sequence[Register]) -> None:
        self(f"smmlar {x}, {x}, {multiplier}, {x}")
