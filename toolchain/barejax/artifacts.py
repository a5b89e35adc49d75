"""What the stages hand to each other after MLIR: the lowered program, and the library made from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from barejax.locations import Location
from barejax.signature import Signature

if TYPE_CHECKING:
    from barejax.hls import HardwareReport
    from barejax.registry import Board, Target


@dataclass(frozen=True)
class Placement:
    """One buffer of the workspace. It is live from step `first` to step `last` of the program."""

    offset: int
    nbytes: int
    first: int
    last: int
    location: Location | None


@dataclass(frozen=True)
class Lowered:
    """A whole program as LLVM IR that defines NAME_run, and NAME_init where there is state."""

    signature: Signature
    target: Target
    llvm_ir: str  # optimised, with line tables that point at the user's source
    workspace_bytes: int
    placements: tuple[Placement, ...] = ()
    external_functions: tuple[str, ...] = ()  # C functions that the user, or a QPU driver, supplies
    source_files: tuple[str, ...] = ()  # the paths of the files that the line tables name


@dataclass(frozen=True)
class Library:
    """The files that a user links, and what they need."""

    lowered: Lowered
    files: Mapping[str, bytes]  # NAME.h, NAME.json, and libNAME.a or NAME.c
    flash_bytes: int
    stack_bytes: int
    board: Board | None = None
    c_sources: Mapping[str, str] = field(default_factory=dict)  # file name to text: defines the external functions
    hardware: HardwareReport | None = None  # an HLS project's estimates

    @property
    def signature(self) -> Signature:
        return self.lowered.signature

    @property
    def target(self) -> Target:
        return self.lowered.target

    @property
    def workspace_bytes(self) -> int:
        return self.lowered.workspace_bytes
