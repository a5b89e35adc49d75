"""What is known of a module before synthesis."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from barejax.support.text import table

if TYPE_CHECKING:
    from barejax.transforms.fixed_point.report import FixedPointReport


@dataclass(frozen=True)
class VerilogReport:
    top: str
    style: str  # "state machine", "pipeline" or "streaming pipeline"
    interface: str
    clock_ns: float
    longest_path_ns: float  # by the delay model
    multipliers: int
    latency_cycles: (
        int | None
    )  # exact for a pipeline, and the most for a state machine. None if only the data bounds it
    interval_cycles: int | None
    port_bits: dict[str, int]  # of an element
    fixed_point: FixedPointReport | None

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        at_most = "at most " * (self.style == "state machine")
        rows = [
            (f"{name}, clocks", "unbounded" if count is None else f"{at_most}{count:,}")
            for name, count in (("latency", self.latency_cycles), ("interval", self.interval_cycles))
        ]
        rows += [
            ("multipliers", f"{self.multipliers:,}"),
            ("longest path, estimated", f"{self.longest_path_ns:.1f} ns"),
        ]
        title = f"{self.top}: a {self.style} with {self.interface} ports, for a clock of {self.clock_ns:g} ns"
        lines = [title, table(("before synthesis", ""), rows, indent="  ")]
        return "\n".join(lines + [str(self.fixed_point)] * bool(self.fixed_point))
