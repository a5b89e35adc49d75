"""What the stages hand to each other: StableHLO, the lowered program, and the library made from it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from barejax.locations import Location
from barejax.support.signature import Signature
from barejax.support.timing import LoopBound, TimeBound

if TYPE_CHECKING:
    import numpy as np

    from barejax.registry import Board, Target


WORKSPACE_ALIGNMENT = 16


@dataclass(frozen=True)
class StableHlo:
    """The program for one choice of its variants. `main` takes the bounded dimensions first."""

    text: str
    sizes: Mapping[str, int]
    file: str | None = None  # the model or .mlir file that it came from
    entry: int = 0  # which of the signature's entries it is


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
    loop_bounds: tuple[LoopBound, ...] | None = None  # None where the loops carry no marks


class Estimates(Protocol):
    """What an HLS project is expected to take. It prints as a table."""

    def as_dict(self) -> dict[str, Any]: ...


class Simulator(Protocol):
    def __call__(self, inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], int]:
        """The results of a call, and the clocks until the first of them."""

    def connect(self, port: str | os.PathLike[str] | None, baud: int | None, timeout: float | None) -> Any:
        """A handle that calls the same design on its board."""


@dataclass(frozen=True)
class Library:
    """The files that a user links, and what they need."""

    lowered: Lowered
    files: Mapping[str, bytes]  # NAME.h, NAME.json, and libNAME.a or NAME.c
    flash_bytes: int
    stack_bytes: int
    board: Board | None = None
    c_sources: Mapping[str, str] = field(default_factory=dict)  # file name to text: defines the external functions
    hardware: Estimates | None = None
    host_files: Mapping[str, bytes] | None = None  # for a run, in place of `files` whose NAME_run is hardware's
    timing: Mapping[str, TimeBound] = field(default_factory=dict)  # by entry's symbol; only of machine code
    gradients: tuple[str, ...] = ()  # what made each kind of derivative, and why
    fixed_point: Estimates | None = None  # its formats and errors
    simulator: Simulator | None = None  # of a design that only a simulator of hardware can run

    @property
    def signature(self) -> Signature:
        return self.lowered.signature

    @property
    def target(self) -> Target:
        return self.lowered.target

    @property
    def workspace_bytes(self) -> int:
        return self.lowered.workspace_bytes
