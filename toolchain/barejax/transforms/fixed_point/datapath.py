"""Sums and products in the arithmetic that a core has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np

from barejax.registry import Target
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Data, Fixed, Numbers

_ROUNDED_UP_TO = 22  # bits; what is dropped from a longer number is too small to pay for rounding


@dataclass(frozen=True)
class Datapath:
    """A processor works in 32-bit registers. Words of up to 16 bits get whole products, and longer ones the top half.

    An FPGA has products and sums as wide as they need to be.
    """

    bits: int
    is_fpga: bool = True
    long_multiply: bool = True  # 32 x 32 bits to 64
    long_accumulate: bool = True  # and that added to 64 bits, in the same instruction
    saturates: bool = True  # in one instruction
    is_careful: bool = False  # for a recursion, in which a bias would add up: it always rounds

    @classmethod
    def of(cls, target: Target, bits: int) -> Datapath:
        is_complete = target.wide_multiply and target.architecture != "riscv"
        return cls(bits, target.is_fpga, target.wide_multiply, is_complete, is_complete)

    def widened(self) -> Datapath:
        return replace(self, bits=self.state_bits, is_careful=True)

    @property
    def state_bits(self) -> int:
        return min(2 * self.bits, 32) if self.is_fpga else 32

    @property
    def room(self) -> int:
        """The bits of a sum, without its sign."""
        return min(2 * self.bits + 8, 61) if self.is_fpga else 31

    @property
    def keeps_top_half(self) -> bool:
        return not self.is_fpga and self.bits > 16

    @property
    def headroom(self) -> int:
        """How many times larger than in calibration a value may be."""
        return 1 if self.bits < 12 else 2 if self.bits < 24 else 4

    @property
    def slack(self) -> int:
        """The bits that a factor may give up so as to need no saturation."""
        return 0 if self.is_fpga else 1 if self.saturates or self.is_careful else 2

    def rounds(self, bits: Numbers) -> bool:
        return self.is_careful or int(np.max(bits)) <= _ROUNDED_UP_TO

    def shorten(self, x: Fixed, bits: Numbers) -> Fixed:
        return fx.shorten(x, bits, self.rounds(bits))

    def align(self, *values: Fixed, size: Numbers = 0.0) -> list[Fixed]:
        return fx.align(values, self.room, self.is_careful, size)

    def negate(self, x: Fixed) -> Fixed:
        return -(self.shorten(x, self.room - 1) if np.any(x.low <= -1 << self.room) else x)

    def add(self, left: Fixed, right: Fixed, sign: int = 1) -> Fixed:
        ends = [[np.ldexp(end.astype(np.float64), -x.fraction) for end in (x.low, x.high)] for x in (left, right)]
        lowest, highest = (a + sign * b for a, b in zip(ends[0], ends[1][::sign]))
        left, right = self.align(left, right, size=np.maximum(-lowest, highest))
        if sign > 0:
            low, high = left.low + right.low, left.high + right.high
        else:
            low, high = left.low - right.high, left.high - right.low
        a, b = (x.data.astype(np.result_type(x.data.dtype, fx.working_type(low, high))) for x in (left, right))
        return Fixed(a + b if sign > 0 else a - b, left.fraction, low, high)

    def shift(self, x: Fixed, powers: Numbers) -> Fixed:
        """Times powers of two with a sign, or zeros. It moves the binary point, so no bit is lost."""
        signs = np.sign(powers).astype(np.int64)
        x = self.shorten(x, self.room - 1) if np.any((signs < 0) & (x.low <= -1 << self.room)) else x
        ends = x.low * signs, x.high * signs
        data = x.working(*ends)
        if np.any(signs != 1) or np.broadcast_shapes(data.shape, signs.shape) != data.shape:
            data = data * fx.like(signs, data)
        return Fixed(data, x.fraction + 1 - fx.exponent_of(powers), np.minimum(*ends), np.maximum(*ends))

    def factors(self, left: Fixed, right: Fixed) -> tuple[Fixed, Fixed]:
        """The operands, cut to what the multiplier takes."""
        if self.keeps_top_half:
            return left, right
        if self.is_fpga:
            return self._slice_factor(left), self._slice_factor(right)
        left = self.shorten(left, np.maximum(30 - fx.magnitude_bits(right), 15))
        return left, self.shorten(right, 30 - fx.magnitude_bits(left))

    def _slice_factor(self, x: Fixed) -> Fixed:
        """A DSP slice takes 18 bits. Two more than the word has do as well as rounding, without its adder."""
        if self.bits > 16 or self.is_careful or x.is_constant:
            return self.shorten(x, self.bits if self.bits <= 16 else min(self.bits - 1, 30))
        return fx.rescale(x, x.fraction - np.maximum(x.bits - self.bits - 1, 0), rounds=False)

    def multiply(self, left: Fixed, right: Fixed) -> Fixed:
        is_square = left is right
        left, right = self.factors(left, right)
        low, high = _product_bounds(left, right)
        if self.keeps_top_half and fx.working_type(low, high) != np.int32:
            left, right = (fx.rescale(x, x.fraction + 31 - x.bits) for x in (left, right))
            (low, high), data = _product_bounds(left, right), self.top_half(left.working(), right.working())
            error = np.where((low == 0) & (high == 0), 0, 2)
            is_positive = (left.low >= 0) & (right.low >= 0) | (is_square and self.long_multiply)
            low = np.where(is_positive, 0, (low >> 32) - error)
            return Fixed(data, left.fraction + right.fraction - 32, low, (high >> 32) + error)
        bounds = low, high, left.low, left.high, right.low, right.high
        data = left.working(*bounds) * right.working(*bounds)
        return Fixed(data, left.fraction + right.fraction, 0 if is_square else low, high)

    def shortfall(self, terms: int) -> int:
        """What a sum of so many products loses on average, where their low halves are dropped."""
        return terms // 2 if self.keeps_top_half and self.long_multiply and not self.is_careful else 0

    def top_half(self, a: Data, b: Data) -> Data:
        """Of the product of two int32, to within two units."""
        if self.long_multiply:
            product = jnp.multiply(a.astype(np.int64), b.astype(np.int64))
            return ((product + (1 << 31) if self.is_careful else product) >> 32).astype(np.int32)
        (a_high, a_low), (b_high, b_low) = ((x >> 16, x & 0xFFFF) for x in (a, b))
        # The product of the low halves is left out, and the constant stands for its mean as well as for rounding.
        middle = (a_high * b_low >> 1) + (a_low * b_high >> 1) + 0x6000
        return a_high * b_high + (middle >> 15)


def _product_bounds(left: Fixed, right: Fixed) -> tuple[np.ndarray, np.ndarray]:
    corners = np.broadcast_arrays(*(a * b for a in (left.low, left.high) for b in (right.low, right.high)))
    return np.min(corners, axis=0), np.max(corners, axis=0)
