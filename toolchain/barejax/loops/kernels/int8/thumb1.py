"""The Cortex-M0 and M0+. Their high registers can only be added to and moved, which is enough for sums."""

from collections.abc import Sequence

import numpy as np

from barejax.loops.kernels.int8 import scaling as scalings
from barejax.loops.kernels.int8.assembler import Pointer, Register
from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.kernels.int8.thumb import Thumb
from barejax.support.dtypes import U16

_HIGH = ("r8", "r9", "r10", "r11", "r12", "lr")
_LOW = ("r3", "r4", "r5", "r6")
_SPARE = "r7"
_SHORT_BRANCH_LINES = 120


class Thumb1(Thumb):
    looks_up = False
    loop_lines = 110
    most_lines = 1000

    @classmethod
    def room(cls, work: int) -> int:
        return len(_HIGH) if work <= len(_LOW) else 0

    def allocate(self, sums: int) -> tuple[list[Register], list[Register]]:
        return list(_HIGH[:sums]), list(_LOW)

    def text(self) -> str:
        entry = ["push {r4-r7, lr}", *(f"mov r{n}, r{n + 4}" for n in range(4, 8)), "push {r4-r7}"]
        leaving = ["pop {r4-r7}", *(f"mov r{n + 4}, r{n}" for n in range(4, 8)), "pop {r4-r7, pc}"]
        return "\n".join(entry + self._with_frame() + leaving)

    def constant(self, register: Register, number: int) -> None:
        """It must not be negative."""
        low = _SPARE if register in _HIGH else register
        first, *rest = number.to_bytes(max(-(-number.bit_length() // 8), 1), "big")
        self(f"movs {low}, #{first}")
        for byte in rest:
            self(f"lsls {low}, {low}, #8", *[f"adds {low}, #{byte}"] * bool(byte))
        if low != register:
            self.move(register, low)

    def add_constant(self, register: Register, number: int) -> None:
        mnemonic = "adds" if number > 0 else "subs"
        if abs(number) > 255:
            self.constant(_SPARE, abs(number))
        self(f"{mnemonic} {register}, " + (f"{register}, {_SPARE}" if abs(number) > 255 else f"#{abs(number)}"))

    def repeat(self, head: str, counter: Register, distance: int) -> None:
        done = self.label()
        self(*([f"bne {head}"] if distance < _SHORT_BRANCH_LINES else [f"beq {done}", f"b {head}", f"{done}:"]))

    def load(self, register: Register, dtype: np.dtype, pointer: Pointer, offset: int = 0) -> None:
        low, size = _SPARE if register in _HIGH else register, dtype.itemsize
        suffix = {1: "b", 2: "h", 4: ""}[size]
        self.access(f"ldr{suffix}", low, pointer, offset, range(0, 32 * size, size))
        if suffix and dtype.kind == "i":
            self(f"sxt{suffix} {low}, {low}")
        if low != register:
            self.move(register, low)

    def multiply(self, result: Register, other: Register) -> None:
        self(f"muls {result}, {other}")

    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        product = _SPARE if keep else a
        if keep:
            self.move(product, a)
        if result != addend:
            self.move(result, addend)
        self(f"muls {product}, {b}", f"add {result}, {product}")

    def add_upper_half(self, result: Register, other: Register) -> None:
        self(f"asrs {other}, {other}, #16", f"add {result}, {other}")

    def subtract_shifted(self, result: Register, other: Register) -> None:
        self(f"mov {_SPARE}, {other}", f"lsls {_SPARE}, {_SPARE}, #16", f"rsbs {_SPARE}, {_SPARE}, #0")
        self.add(result, _SPARE)

    @staticmethod
    def choose_scaling(plain: Scaling) -> Scaling:
        return scalings.search(plain.layer, scalings.own_shifts(plain.layer)) or plain

    @staticmethod
    def constants(scaling: Scaling) -> np.ndarray:
        """Results are counted from the lower limit."""
        low = scaling.layer.limits[0]
        addends = [] if scaling.addend is None else [scaling.addend - (low << scaling.shift)]
        return np.stack([scaling.multiplier, scaling.shift, *addends], 1)

    def finish(self, sums: Sequence[Register], offsets: Sequence[int], work: Sequence[Register], channel: int) -> None:
        assert self.scaling
        layer, is_quick, (x, other, *_) = self.scaling.layer, self.scaling.is_quick, _LOW
        low, high = layer.limits
        for total, offset in zip(sums, offsets):
            self._high_product(total, channel, rounded=not is_quick)
            if is_quick:
                self.fetch(other, channel, 2)
            self.add(x, other if is_quick else total)
            if not is_quick and layer.has_negative_results:
                self(f"asrs {other}, {x}, #31", f"add {x}, {other}")
            self.fetch(other, channel, 1)
            self(f"asrs {x}, {other}")
            if not is_quick:
                self.add_constant(x, 1 + 2 * (layer.zero - low))
                self(f"asrs {x}, {x}, #1")
            self(f"asrs {other}, {x}, #31", f"bics {x}, {other}", f"subs {x}, #{high - low}")
            self(f"asrs {other}, {x}, #31", f"ands {x}, {other}", f"adds {x}, #{high & 0xFF}")
            self.access("strb", x, self.results, offset, range(32))
        self.pass_constants()

    def _high_product(self, total: Register, channel: int, rounded: bool) -> None:
        """The upper word of the product with the multiplier, from 16-bit halves, in the first low register."""
        upper, factor, lower, middle = _LOW
        self(f"mov {upper}, {total}", f"uxth {lower}, {upper}", f"asrs {upper}, {upper}, #16")
        if self.shared_slots:  # only whole words can be loaded from the stack
            self.fetch(factor, channel, 0)
            self(f"uxth {factor}, {factor}")
        else:
            self.load(factor, U16, self.table)
        self(f"mov {middle}, {lower}", f"muls {middle}, {factor}", f"lsrs {middle}, {middle}, #16")
        self(f"muls {factor}, {upper}", f"add {middle}, {factor}")
        self.fetch(factor, channel, 0)
        self(f"asrs {factor}, {factor}, #16", f"muls {lower}, {factor}", f"muls {upper}, {factor}")
        self(f"uxth {factor}, {middle}", f"add {lower}, {factor}", f"asrs {lower}, {lower}, #{16 - rounded}")
        if rounded:
            self(f"adds {lower}, #1", f"asrs {lower}, {lower}, #1")
        self(f"asrs {middle}, {middle}, #16", f"add {upper}, {middle}", f"add {upper}, {lower}")
