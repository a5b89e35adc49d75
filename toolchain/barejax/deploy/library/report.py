"""The memory and the time that a program needs, as numbers and as a table."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

from barejax.support.artifacts import Estimates, Library
from barejax.support.timing import duration_text, longest


@dataclass(frozen=True)
class Report:
    """Sizes in bytes. Those of the board are None without a board."""

    name: str
    target: str
    flash_bytes: int  # code and constants, without the C library's and the compiler's helpers
    workspace_bytes: int
    stack_bytes: int  # an upper bound
    argument_bytes: int  # inputs, state and outputs
    board: str | None = None
    board_flash_bytes: int | None = None
    board_ram_bytes: int | None = None
    hardware: Estimates | None = None  # for an FPGA: the estimates and the fixed-point formats
    gradients: tuple[str, ...] = ()  # what made each kind of derivative, and why
    fixed_point: Estimates | None = None  # on a processor: the formats and the error
    max_instructions: int | None = None  # no call takes more
    max_cycles: int | None = None  # the same in modelled cycles, where the core has a model
    unbounded: str | None = None  # why there is no `max_instructions`
    clock_hz: int | None = None
    flash_wait_states: int | None = None  # None where the board's file does not say
    board_stack_bytes: int | None = None  # what its framework gives the caller

    @classmethod
    def of(cls, library: Library) -> Report:
        signature, board = library.signature, library.board
        time = longest(list(library.timing.values()))
        return cls(
            signature.name,
            library.target.name,
            library.flash_bytes,
            library.workspace_bytes,
            library.stack_bytes,
            max(sum(leaf.nbytes for leaf in entry.inputs + entry.outputs) for entry in signature.entries),
            board.name if board else None,
            board.flash_bytes if board else None,
            board.ram_bytes if board else None,
            library.hardware,
            gradients=library.gradients,
            fixed_point=library.fixed_point,
            max_instructions=time.instructions,
            max_cycles=time.cycles,
            unbounded=time.obstacle,
            clock_hz=board.clock_hz if board else None,
            flash_wait_states=board.flash.wait_states if board and board.flash else None,
            board_stack_bytes=board.stack_bytes if board else None,
        )

    @property
    def ram_bytes(self) -> int:
        """All the RAM that one call needs."""
        return self.workspace_bytes + self.stack_bytes + self.argument_bytes

    @property
    def max_seconds(self) -> float | None:
        """`max_cycles` at the board's clock."""
        return self.max_cycles / self.clock_hz if self.max_cycles and self.clock_hz else None

    def as_dict(self) -> dict[str, Any]:
        tables = {"hardware": self.hardware, "fixed_point": self.fixed_point}
        derived = {"ram_bytes": self.ram_bytes, "max_seconds": self.max_seconds}
        return vars(self) | derived | {key: table and table.as_dict() for key, table in tables.items()}

    @property
    def title(self) -> str:
        return f"{self.name} for {self.target}" + (f" on {self.board}" if self.board else "")

    def _rows(self) -> list[tuple[str, int, str, str]]:
        def share(used: int, size: int | None) -> str:
            return f"{used / size:.1%} of {size:,}" if size else ""

        stack = ", ".join(filter(None, ["upper bound", share(self.stack_bytes, self.board_stack_bytes)]))
        rows = [
            ("flash", self.flash_bytes, "bytes", share(self.flash_bytes, self.board_flash_bytes)),
            ("RAM", self.ram_bytes, "bytes", share(self.ram_bytes, self.board_ram_bytes)),
            ("  workspace", self.workspace_bytes, "bytes", ""),
            ("  stack", self.stack_bytes, "bytes", stack),
            ("  arguments", self.argument_bytes, "bytes", "inputs, state and outputs"),
        ]
        if self.max_instructions is not None:
            rows.append(("time", self.max_instructions, "instructions", "upper bound"))
        if self.max_cycles is not None:
            waits = "without" if self.flash_wait_states is None else "with"
            clock = (
                f"{duration_text(self.max_seconds)} at {(self.clock_hz or 0) / 1e6:g} MHz, " if self.max_seconds else ""
            )
            rows.append(("", self.max_cycles, "modelled cycles", f"{clock}{waits} flash wait states"))
        return rows

    def _notes(self) -> list[str]:
        notes = [f"  no bound on the time: {self.unbounded}"] if self.unbounded else []
        notes += [f"  gradient by {method}" for method in self.gradients]
        return notes + ([str(self.fixed_point)] if self.fixed_point else [])

    def __str__(self) -> str:
        if self.hardware:
            return f"{self.title}\n{self.hardware}"
        rows = [f"  {label:<12}{size:>11,} {unit}  {note}".rstrip() for label, size, unit, note in self._rows()]
        return "\n".join([self.title, *rows, *self._notes()])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        if self.hardware:
            return f"<pre>{html.escape(str(self))}</pre>"
        rows = "".join(
            f'<tr><th style="text-align:left;white-space:pre">{label}</th>'
            f'<td style="text-align:right">{size:,} {unit}</td><td style="text-align:left">{note}</td></tr>'
            for label, size, unit, note in self._rows()
        )
        notes = "".join(f"<pre>{html.escape(note)}</pre>" for note in self._notes())
        return f"<table><caption>{html.escape(self.title)}</caption>{rows}</table>{notes}"
