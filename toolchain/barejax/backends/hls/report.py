"""Estimates of what a design takes, set against its part."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from barejax.support.text import table

if TYPE_CHECKING:
    from barejax.transforms.fixed_point.report import FixedPointReport


@dataclass(frozen=True)
class HardwareReport:
    """The figures from `multipliers` to `interval_cycles` are barejax's estimates, not a synthesis tool's."""

    top: str
    part: str
    clock_ns: float
    uncertainty_ns: float
    interface: str
    requested_interval: int | None  # the II in the top function's PIPELINE pragma
    reuse: int | None
    multipliers: int
    dsp_slices: int
    bram_18k: int
    latency_cycles: int | None  # None where only the data bounds a loop
    interval_cycles: int | None
    part_dsp_slices: int | None  # None for a part that no board has
    part_bram_18k: int | None
    fixed_point: FixedPointReport | None

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def _cycles(self, count: int | None) -> tuple[str, str]:
        return ("unbounded", "") if count is None else (f"{count:,}", f"{count * self.clock_ns:,.0f} ns")

    def __str__(self) -> str:
        rows = [
            ("multipliers", f"{self.multipliers:,}", ""),
            ("DSP slices", *_share(self.dsp_slices, self.part_dsp_slices)),
            ("18 Kb block RAMs", *_share(self.bram_18k, self.part_bram_18k)),
            ("latency, cycles", *self._cycles(self.latency_cycles)),
            ("interval, cycles", *self._cycles(self.interval_cycles)),
        ]
        style = f"one pipeline, II={self.requested_interval}" if self.requested_interval else "loops in turn"
        lines = [
            f"{self.top} on {self.part}: clock {self.clock_ns:g} ns, uncertainty {self.uncertainty_ns:g} ns, "
            f"{self.interface} ports, {style}{f', reuse {self.reuse}' if self.reuse else ''}",
            table(("estimates, not from synthesis", "", ""), rows, indent="  "),
        ]
        return "\n".join(lines + [str(self.fixed_point)] * bool(self.fixed_point))


def _share(used: int, available: int | None) -> tuple[str, str]:
    return f"{used:,}", f"{used / available:.0%} of {available:,}" if available else ""
