"""RV32IM."""

import re
from collections.abc import Sequence

import numpy as np

from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.assembler import Assembler, Pointer, Register
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.support.dtypes import I8, I16, I32, U8, U16

_SAVED = [*(f"s{n}" for n in range(12)), "ra"]
_LOADS = {I8: "lb", U8: "lbu", I16: "lh", U16: "lhu", I32: "lw"}
_REACH = range(-2048, 2048)
SPARE, _LEVELS = "a3", "t6"  # the second holds 256


class RiscV(Assembler):
    pointers = ("a0", "a1", "a2")
    pool = ("a4", "a5", "a6", "a7", *(f"t{n}" for n in range(6)), *_SAVED)
    finishing_registers = 2
    loop_lines = 360

    def text(self) -> str:
        used = set(re.findall(r"\w+", " ".join(self.lines)))
        saved = list(enumerate((register for register in _SAVED if register in used), self.slots))
        frame = ((self.slots + len(saved)) // 4 + 1) * 16
        entry = [f"addi sp, sp, {-frame}", *(f"sw {r}, {4 * i}(sp)" for i, r in saved), f"li {_LEVELS}, 256"]
        leaving = [*(f"lw {r}, {4 * i}(sp)" for i, r in saved), f"addi sp, sp, {frame}", "ret"]
        return "\n".join(entry + self.lines + leaving)

    def constant(self, register: Register, number: int) -> None:
        self(f"li {register}, {number}")

    def add_constant(self, register: Register, number: int) -> None:
        if number in _REACH:
            return self(f"addi {register}, {register}, {number}")
        return self(f"li {SPARE}, {number}", f"add {register}, {register}, {SPARE}")

    def save(self, register: Register, slot: int) -> None:
        self(f"sw {register}, {slot}(sp)")

    def restore(self, register: Register, slot: int) -> None:
        self(f"lw {register}, {slot}(sp)")

    def count_down(self, counter: Register, slot: int | None = None) -> None:
        self.add_constant(counter, -1)
        if slot is not None:
            self.save(counter, slot)

    def repeat(self, head: str, counter: Register, distance: int) -> None:
        self(f"bnez {counter}, {head}")

    def skip_if_zero(self, register: Register, label: str) -> None:
        self(f"beqz {register}, {label}")

    def load(self, register: Register, dtype: np.dtype, pointer: Pointer, offset: int = 0) -> None:
        self(f"{_LOADS[dtype]} {register}, {pointer.offset(offset, _REACH)}({pointer.register})")

    def move(self, result: Register, source: Register) -> None:
        self(f"mv {result}, {source}")

    def add(self, result: Register, other: Register) -> None:
        self(f"add {result}, {result}, {other}")

    def multiply(self, result: Register, other: Register) -> None:
        self(f"mul {result}, {result}, {other}")

    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        self(f"mul {SPARE}, {a}, {b}", f"add {result}, {addend}, {SPARE}")

    def add_upper_half(self, result: Register, other: Register) -> None:
        self(f"srai {other}, {other}, 16", f"add {result}, {result}, {other}")

    def subtract_shifted(self, result: Register, other: Register) -> None:
        self(f"slli {SPARE}, {other}, 16", f"sub {result}, {result}, {SPARE}")

    @staticmethod
    def choose_scaling(plain: Scaling) -> Scaling:
        layer = plain.layer
        shared = scalings.search(layer, scalings.shared_shift(layer))
        return shared or scalings.search(layer, scalings.own_shifts(layer)) or plain

    @staticmethod
    def constants(scaling: Scaling) -> np.ndarray:
        """Results are counted from the lower limit."""
        if scaling.addend is None:
            return np.stack([scaling.multiplier, scaling.shift], 1)
        addend = scaling.addend - (scaling.layer.limits[0] << scaling.shift)
        return np.stack([scaling.multiplier, addend, *[scaling.shift] * bool(np.ptp(scaling.shift))], 1)

    def finish(self, sums: Sequence[Register], offsets: Sequence[int], work: Sequence[Register], channel: int) -> None:
        assert self.scaling
        (self._scale_quickly if self.scaling.is_quick else self._round_twice)(self.scaling, sums, work, channel)
        self.pass_constants()
        for x, offset in zip(sums, offsets):
            self._clamp(x, *self.scaling.layer.limits)
            self(f"sb {x}, {self.results.offset(offset, _REACH)}({self.results.register})")

    def _scale_quickly(
        self, scaling: Scaling, sums: Sequence[Register], work: Sequence[Register], channel: int
    ) -> None:
        multiplier, other = work[:2]
        self.fetch(multiplier, channel, 0)
        self.fetch(other, channel, 1)
        for x in sums:
            self(f"mulh {x}, {x}, {multiplier}", f"add {x}, {x}, {other}")
        if np.ptp(scaling.shift):
            self.fetch(other, channel, 2)
        self(
            *(f"sra {x}, {x}, {other}" if np.ptp(scaling.shift) else f"srai {x}, {x}, {scaling.shift[0]}" for x in sums)
        )

    def _round_twice(self, scaling: Scaling, sums: Sequence[Register], work: Sequence[Register], channel: int) -> None:
        layer, (multiplier, other, *_) = scaling.layer, work
        self.fetch(multiplier, channel, 0)
        for x in sums:
            self(f"mul {other}, {x}, {multiplier}", f"mulh {SPARE}, {x}, {multiplier}", f"srli {other}, {other}, 31")
            self(f"add {x}, {x}, {SPARE}", f"add {x}, {x}, {other}")
            if layer.has_negative_results:
                self(f"srai {other}, {x}, 31", f"add {x}, {x}, {other}")
        self.fetch(other, channel, 1)
        for x in sums:
            self(f"sra {x}, {x}, {other}", f"addi {x}, {x}, {1 + 2 * (layer.zero - layer.limits[0])}")
            self(f"srai {x}, {x}, 1")

    def _clamp(self, x: Register, low: int, high: int) -> None:
        if high - low == 255:  # either way takes three instructions and one jump, so the time is always the same
            outside, done = self.label(), self.label()
            self(f"bgeu {x}, {_LEVELS}, {outside}", f"addi {x}, {x}, {low}", f"j {done}")
            return self(f"{outside}:", f"srai {x}, {x}, 31", f"xori {x}, {x}, {high}", f"{done}:")
        self(f"srai {SPARE}, {x}, 31", f"or {x}, {x}, {SPARE}", f"sub {x}, {x}, {SPARE}")
        self(f"addi {x}, {x}, {low - high}", f"srai {SPARE}, {x}, 31", f"and {x}, {x}, {SPARE}")
        return self(f"addi {x}, {x}, {high}")
