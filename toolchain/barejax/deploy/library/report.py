"""The memory that a program needs, as numbers and as a table."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

from barejax.support.artifacts import Estimates, Library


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

    @classmethod
    def of(cls, library: Library) -> Report:
        signature, board = library.signature, library.board
        return cls(
            signature.name,
            library.target.name,
            library.flash_bytes,
            library.workspace_bytes,
            library.stack_bytes,
            sum(leaf.nbytes for leaf in signature.inputs + signature.outputs),
            board.name if board else None,
            board.flash_bytes if board else None,
            board.ram_bytes if board else None,
            library.hardware,
        )

    @property
    def ram_bytes(self) -> int:
        """All the RAM that one call needs."""
        return self.workspace_bytes + self.stack_bytes + self.argument_bytes

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"ram_bytes": self.ram_bytes, "hardware": self.hardware and self.hardware.as_dict()}

    @property
    def title(self) -> str:
        return f"{self.name} for {self.target}" + (f" on {self.board}" if self.board else "")

    def _rows(self) -> list[tuple[str, int, str]]:
        def share(used: int, size: int | None) -> str:
            return f"{used / size:.1%} of {size:,}" if size else ""

        return [
            ("flash", self.flash_bytes, share(self.flash_bytes, self.board_flash_bytes)),
            ("RAM", self.ram_bytes, share(self.ram_bytes, self.board_ram_bytes)),
            ("  workspace", self.workspace_bytes, ""),
            ("  stack", self.stack_bytes, "upper bound"),
            ("  arguments", self.argument_bytes, "inputs, state and outputs"),
        ]

    def __str__(self) -> str:
        if self.hardware:
            return f"{self.title}\n{self.hardware}"
        rows = [f"  {label:<12}{size:>11,} bytes  {note}".rstrip() for label, size, note in self._rows()]
        return "\n".join([self.title, *rows])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        if self.hardware:
            return f"<pre>{html.escape(str(self))}</pre>"
        rows = "".join(
            f'<tr><th style="text-align:left;white-space:pre">{label}</th>'
            f'<td style="text-align:right">{size:,} bytes</td><td style="text-align:left">{note}</td></tr>'
            for label, size, note in self._rows()
        )
        return f"<table><caption>{html.escape(self.title)}</caption>{rows}</table>"
