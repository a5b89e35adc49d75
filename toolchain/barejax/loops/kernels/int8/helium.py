"""Helium. A register holds four channels, and its own instructions round as the reference does."""

from collections.abc import Sequence

import numpy as np

from barejax.loops.kernels.int8.assembler import Pointer, Register
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.kernels.int8.thumb import Thumb
from barejax.support.dtypes import I32, U8

_SPARE, _ZERO = "q7", "r7"


class Helium(Thumb):
    """The even registers are left to VMLADAV, which can sum into no others."""

    pointers = ("r3", "r1", "r5")
    pool = tuple(f"q{n}" for n in range(7))
    counters = ("r9", "r11")
    finishing_registers = 2
    looks_up = False
    lanes = 4

    def text(self) -> str:
        assert self.scaling
        entry = ["push {r4-r11, lr}", "vpush {d8-d15}", "mov r3, r0", "mov r5, r2"]
        zero = self.scaling.layer.zero
        entry.append(f"mvn {_ZERO}, #{~zero}" if zero < 0 else f"mov {_ZERO}, #{zero}")
        return "\n".join([*entry, *self._with_frame(), "vpop {d8-d15}", "pop {r4-r11, pc}"])

    def prepare_loop(self, first_read: int = 0) -> None:
        """A trip ends with the table's pointer at the last vector that it read."""
        super().prepare_loop(first_read)
        self.table.settle(4 * self.lanes)

    def vector_access(self, mnemonic: str, register: Register, pointer: Pointer, offset: int, unit: int = 1) -> None:
        """Offsets are short, so the pointer follows each access."""
        step = pointer.offset(offset, range(-127 * unit, 128 * unit, unit))
        self(f"{mnemonic} {register}, [{pointer.register}, #{step}]" + "!" * bool(step))
        pointer.ahead -= step

    def load(self, register: Register, dtype: np.dtype, pointer: Pointer, offset: int = 0) -> None:
        mnemonic = "vldrw.u32" if dtype == I32 else f"vldrb.{'u' if dtype == U8 else 's'}32"
        self.vector_access(mnemonic, register, pointer, offset, dtype.itemsize)

    def save(self, register: Register, slot: int) -> None:
        self(f"{'vstrw.32' if register in self.pool else 'str'} {register}, [sp, #{slot}]")

    def restore(self, register: Register, slot: int) -> None:
        self(f"{'vldrw.u32' if register in self.pool else 'ldr'} {register}, [sp, #{slot}]")

    def move(self, result: Register, source: Register) -> None:
        self(f"vmov {result}, {source}")

    def add(self, result: Register, other: Register) -> None:
        self(f"vadd.i32 {result}, {result}, {other}")

    def add_constant(self, register: Register, number: int) -> None:
        if register not in self.pool:
            return super().add_constant(register, number)
        return self(f"movw r2, #{abs(number)}", f"v{'add' if number > 0 else 'sub'}.i32 {register}, {register}, r2")

    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        self(f"vmul.i32 {_SPARE}, {a}, {b}", f"vadd.i32 {result}, {addend}, {_SPARE}")

    @staticmethod
    def choose_scaling(plain: Scaling) -> Scaling:
        return plain

    @staticmethod
    def constants(scaling: Scaling) -> np.ndarray:
        return np.stack([scaling.layer.multiplier, -scaling.layer.shift], 1)

    def finish(
        self, sums: Sequence[Register], offsets: Sequence[int], work: Sequence[Register], channel: int, lanes: int = 4
    ) -> None:
        assert self.scaling
        layer, (multiplier, shift, *_) = self.scaling.layer, work
        self.fetch(multiplier, channel, 0)
        self.fetch(shift, channel, 1)
        self.pass_constants()
        for x, offset in zip(sums, offsets):
            self(f"vqrdmulh.s32 {x}, {x}, {multiplier}")
            if layer.has_negative_results:
                self(f"vshr.s32 {_SPARE}, {x}, #31", f"vadd.i32 {x}, {x}, {_SPARE}")
            self(f"vrshl.s32 {x}, {x}, {shift}", *[f"vadd.i32 {x}, {x}, {_ZERO}"] * bool(layer.zero))
            if layer.fills_its_type:
                self(f"vqmovnb.s32 {x}, {x}", f"vqmov{'u' * (layer.dtype == U8)}nb.s16 {x}, {x}")
            else:
                for limit, mnemonic in zip(layer.limits, ("vmax", "vmin")):
                    self(f"vmvn.i32 {_SPARE}, #{~limit}" if limit < 0 else f"vmov.i32 {_SPARE}, #{limit}")
                    self(f"{mnemonic}.s32 {x}, {x}, {_SPARE}")
            if lanes < self.lanes:
                self.results.settle(-offset)
                self(f"movw r2, #{lanes}", "vctp.32 r2", "vpst")
            self.vector_access(f"vstrb{'t' * (lanes < self.lanes)}.32", x, self.results, offset)
