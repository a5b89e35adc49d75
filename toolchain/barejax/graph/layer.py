"""What a `layer` node computes: an int8 convolution or matrix product, with its requantisation.

The operand is [batch, rows, columns, channels], and so is the result.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value
from barejax.support import dtypes

if TYPE_CHECKING:
    from barejax.registry import Target


def instruction_set(target: Target) -> Literal["helium", "dsp", "thumb", "thumb1", "riscv"] | None:
    """The family of kernels that the core can run, if any."""
    features = target.llvm_features.split(",")
    if target.architecture == "riscv":
        return "riscv" if {"+m", "+zmmul"} & {*features} and "+e" not in features else None
    if not target.llvm_triple.startswith("thumb"):
        return None
    if not target.wide_multiply or target.llvm_triple.startswith(("thumbv6m", "thumbv8m.base")):
        return "thumb1"
    return "thumb" if target.kernel == "scalar" or "+strict-align" in features else target.kernel


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis. Tap `k` of result `i` reads `i * stride + k * dilation - before`."""

    length: int = 1  # of the operand
    count: int = 1  # of the result
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        return (self.count - 1) * self.stride + self.span - self.before - self.length

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.after > 0

    def taps(self, result: int) -> tuple[int, ...]:
        """Those that are within the operand."""
        first = result * self.stride - self.before
        return tuple(k for k in range(self.size) if 0 <= first + k * self.dilation < self.length)


@dataclass(frozen=True, eq=False)
class Layer:
    """Arrays are int64, with the result's channel first."""

    rows: Slide
    columns: Slide
    weights: np.ndarray  # [channel, row, column, operand's channel]
    spread: int  # if not 0, the layer is depthwise, and this many channels in a row read one of the operand's
    filler: int  # what padding holds
    bias: np.ndarray
    multiplier: np.ndarray  # from 2**30 to 2**31 - 1
    shift: np.ndarray  # to the right, from 1 to 32
    zero: int
    limits: tuple[int, int]
    operand_type: np.dtype = dtypes.I8
    dtype: np.dtype = dtypes.I8
    winograd: bool = False
    stays: bool = False  # a depthwise result takes exactly its operand's place, and not one a few rows lower
    table: np.ndarray | None = None  # of 256 bytes: an activation, in which each int8 result is then looked up

    @property
    def channels(self) -> int:
        return len(self.weights)

    @property
    def result_type(self) -> np.dtype:
        return self.dtype if self.table is None else self.table.dtype

    @property
    def is_padded(self) -> bool:
        return self.rows.is_padded or self.columns.is_padded

    @property
    def has_one_scale(self) -> bool:
        return not (np.ptp(self.multiplier) or np.ptp(self.shift))

    @property
    def can_stay(self) -> bool:
        keeps_shape = all(x.stride == x.dilation == 1 and x.count == x.length for x in (self.rows, self.columns))
        return self.spread == 1 and keeps_shape and self.rows.before >= 0 and self.rows.count > 2 * self.rows.size

    @property
    def has_negative_results(self) -> bool:
        return self.limits[0] < self.zero

    @property
    def fills_its_type(self) -> bool:
        return self.limits == dtypes.limits(self.dtype)

    def sum_range(self, bounds: tuple[np.ndarray, np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest sum, without the bias, given bounds on each channel of the operand."""
        low, high = map(np.asarray, bounds or dtypes.limits(self.operand_type))
        if self.is_padded:
            low, high = np.minimum(low, self.filler), np.maximum(high, self.filler)
        if self.spread and bounds:
            low, high = (np.repeat(x, self.spread)[:, None] for x in (low, high))
        up, down = np.maximum(self.weights, 0).sum((1, 2)), np.minimum(self.weights, 0).sum((1, 2))
        return (up * low + down * high).sum(1), (up * high + down * low).sum(1)

    def result_of(self, sums: np.ndarray) -> np.ndarray:
        """As TensorFlow Lite Micro rounds. `sums` is [channel, any], and must not overflow with the bias."""
        high = (sums + self.bias[:, None]) * self.multiplier[:, None] + (1 << 30) >> 31
        return np.clip(((high - (high < 0) >> self.shift[:, None] - 1) + 1 >> 1) + self.zero, *self.limits)

    def only(self, channels: np.ndarray) -> Layer:
        arrays = {name: getattr(self, name)[channels] for name in ("weights", "bias", "multiplier", "shift")}
        return replace(self, **arrays)

    def less(self, amount: int) -> Layer:
        """The same layer, for an operand from which `amount` has been taken."""
        return replace(self, filler=self.filler - amount, bias=self.bias + amount * self.weights.sum((1, 2, 3)))

    def unsigned(self) -> Layer:
        """The same layer with uint8 results, each 128 greater."""
        if self.table is not None:
            return replace(self, table=(self.table.astype(int) + 128).astype(dtypes.U8))
        limits = (self.limits[0] + 128, self.limits[1] + 128)
        return replace(self, dtype=dtypes.U8, zero=self.zero + 128, limits=limits)

    def apply(self, graph: GraphBuilder, x: Value) -> Value:
        shape = (x.shape[0], self.rows.count, self.columns.count, self.channels)
        return graph.node("layer", (x,), [(self.result_type, shape)], layer=self)[0]

    def __repr__(self) -> str:
        return f"{'depthwise' if self.spread else 'full'} {self.rows.size}x{self.columns.size}"
