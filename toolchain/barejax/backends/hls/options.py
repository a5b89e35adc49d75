"""What a user chooses about the hardware, and how a board completes that."""

from __future__ import annotations

import math
import numbers
import re
from dataclasses import dataclass

from barejax.errors import CompileError
from barejax.registry import Board, all_boards
from barejax.registry.boards import Fpga

INTERFACES = ("plain", "axi-lite", "axi-stream")
_DEFAULT_PART = "xc7z020clg400-1"
_DEFAULT_CLOCK = 10.0
_DEFAULT_MARGIN = 0.27  # of the period, as in Vitis HLS


@dataclass(frozen=True, kw_only=True)
class HlsOptions:
    """Settings for an FPGA target. Without `interval` or `reuse`, loops run one after another."""

    clock: float | None = None  # the period in ns; the default is the board's, or 10
    uncertainty: float | None = None  # in ns; the default is 27% of the period
    interval: int | None = None  # pipeline the whole function, to start a call every so many cycles
    reuse: int | None = None  # the same, and each multiplier does so many of a call's multiplications
    interface: str = "plain"  # or "axi-lite" or "axi-stream"
    part: str | None = None  # the default is the board's

    def __post_init__(self) -> None:
        for name in ("clock", "uncertainty", "interval", "reuse"):
            value, is_time = getattr(self, name), name in ("clock", "uncertainty")
            is_number = isinstance(value, numbers.Real if is_time else numbers.Integral) and not isinstance(value, bool)
            is_allowed_zero = name == "uncertainty" and is_number and value == 0
            if not (value is None or is_allowed_zero or (is_number and 0 < value < math.inf)):
                wanted = "a time in ns" if is_time else "a whole number from 1"
                raise CompileError(f"{name} must be {wanted}, not {value!r}")
        if self.interface not in INTERFACES:
            raise CompileError(f"interface must be one of {', '.join(INTERFACES)}, not {self.interface!r}")
        if self.part is not None and not (isinstance(self.part, str) and is_part_number(self.part)):
            raise CompileError(f"part must be a part number such as {_DEFAULT_PART}, not {self.part!r}")
        if self.interval and self.reuse and self.interval != self.reuse:
            raise CompileError(
                f"interval={self.interval} conflicts with reuse={self.reuse}, which sets the interval too"
                "\n  try: give only one of them"
            )


def is_part_number(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{3,63}", text))


@dataclass(frozen=True)
class Device:
    """The part and the clock in effect."""

    part: str
    capacity: Fpga | None  # known for the parts of the boards
    is_chosen: bool  # by the user, as a board or a part
    clock: float
    uncertainty: float

    @property
    def cycle(self) -> float:
        """The time that logic may take in one cycle."""
        return self.clock - self.uncertainty


def clock_period(options: HlsOptions, board: Board | None) -> float:
    return float(options.clock or (1e9 / board.clock_hz if board and board.clock_hz else _DEFAULT_CLOCK))


def choose_device(options: HlsOptions, board: Board | None) -> Device:
    fpga = board.fpga if board else None
    if board and fpga and options.part and options.part.lower() != fpga.part.lower():
        raise CompileError(f"part={options.part!r} conflicts with the board {board.name}, which has an {fpga.part}")
    part = fpga.part if fpga else options.part or _DEFAULT_PART
    if not is_part_number(part):
        raise CompileError(f"the board's part, {part!r}, is not a part number")
    known = (other.fpga for other in all_boards() if other.fpga)
    capacity = fpga or next((other for other in known if other.part.lower() == part.lower()), None)
    clock = clock_period(options, board)
    uncertainty = float(_DEFAULT_MARGIN * clock if options.uncertainty is None else options.uncertainty)
    if uncertainty >= clock:
        raise CompileError(f"an uncertainty of {uncertainty:g} ns leaves nothing of a clock period of {clock:g} ns")
    return Device(part, capacity, bool(fpga or options.part), clock, round(uncertainty, 6))
