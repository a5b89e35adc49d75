"""The formats of ports, states and the variables of loops, and the arithmetic that each value is computed in."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed, Numbers
from barejax.transforms.fixed_point.calibration import Ranges
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.recursion import SMALL, Recursion, count
from barejax.transforms.inliner import Value

_PROBE = 2.0**12  # how much too large a probe makes what is fed back
_STATE_SPREAD = 5  # bits between the elements of a state, from which each has its own format


@dataclass(frozen=True)
class Format:
    fraction: np.ndarray  # one for all elements, or one for each
    bits: int


def as_pairs(array: fx.Data) -> np.ndarray:
    """In fixed point, a complex array has a last axis for its two parts."""
    return np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else np.asarray(array)


@dataclass
class Formats:
    base: Datapath
    ranges: Ranges
    recursion: Recursion
    inputs: Collection[Value]
    states: Collection[Value]
    outputs: Collection[Value]
    widened: Collection[Value]  # computed with the bits of a state
    limits: Mapping[Value, Numbers] = field(default_factory=dict)  # that the program itself keeps a holder within
    is_probing: bool = False  # for those limits: holders are far too wide, and factors are not saturated
    memory: dict[object, list[np.ndarray]] = field(default_factory=dict)  # what one walk works out for the next
    _held: dict[Value, Format] = field(default_factory=dict, init=False)

    def path(self, value: Value) -> Datapath:
        return self.base.widened() if value in self.widened else self.base

    def reach(self, value: Value, spread: int = 3) -> np.ndarray:
        """The largest magnitude to allow for, or 0 if calibration saw nothing but zeros."""
        if value not in self.ranges.peaks:
            return np.zeros(())
        return self.ranges.expected(value, spread) * self.path(value).headroom

    def held(self, holder: Value, first: Fixed | None = None) -> Format:
        """That of a port, or of what goes round a loop or leaves a branch. `first` is the first value to go in."""
        if holder not in self._held:
            self._held[holder] = self._output(holder, first) if holder in self.outputs else self._variable(holder)
        return self._held[holder]

    @property
    def _port_spread(self) -> int:
        """Callers prefer one scale for a port, so the elements must be this many bits apart to have their own."""
        return self.base.bits // 2 if self.base.is_fpga else max(self.base.bits // 2 - 3, 4)

    def _variable(self, holder: Value) -> Format:
        if self.base.is_fpga and holder in self.recursion.carried_states:  # so that a block is equal steps, and streams
            return self.held(self.recursion.carried_states[holder])
        is_port, is_recursive = holder in self.inputs, holder in self.recursion.values
        bits = self.base.state_bits if is_recursive else self.base.bits
        if not is_port and not self.base.is_fpga and (is_recursive or bits > 16):
            bits = 30  # sums of it then need no shift
        is_argument = is_port and holder not in self.states
        reach = self.reach(holder, self._port_spread if is_argument else _STATE_SPREAD if is_port else 3)
        if self.is_probing and not is_argument:
            reach = np.where(reach > 0, reach, 1) * _PROBE
        elif holder in self.limits:
            # Calibration may never have wound an integrator up to its limit, and the extra bits have room for it.
            spare = 2 if not is_recursive else 16 if self.path(holder).bits > 16 else 256
            limit = np.maximum(self.limits[holder], reach / self.path(holder).headroom)
            limit = limit if np.shape(limit) == np.shape(reach) and np.ndim(reach) else np.max(limit)
            reach = np.where((limit <= spare * reach) | (reach == 0) & (limit < _PROBE / 16), limit, reach)
        return Format(fx.compact(fx.fraction_for(reach, bits)), bits)

    def _output(self, holder: Value, x: Fixed | None) -> Format:
        """Bounds are certain where calibration is not, so only they give an element a format of its own."""
        assert x is not None
        bits, reach = self.base.bits, self.reach(holder)
        certain = x.fraction + bits - 1 - x.bits
        expected = fx.fraction_for(reach, bits) if reach else certain
        # One bit is a fair price for never saturating, where that takes several instructions.
        fraction = np.where(certain >= expected - (not self.base.saturates), certain, expected)
        fraction = fx.compact(fraction, x.is_zero)
        if np.ptp(fraction) < self._port_spread or count(holder) > SMALL:
            return Format(np.asarray(fraction.min()), bits)
        return Format(np.broadcast_to(fraction, x.data.shape), bits)
