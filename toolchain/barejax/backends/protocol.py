"""What the driver asks of a back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from barejax.codegen.llvm import Passes
from barejax.frontends.captured import Captured
from barejax.loops import ir
from barejax.loops.memory import MemoryPlan
from barejax.loops.tuning import Tuning
from barejax.options import Options
from barejax.registry import Board, Target
from barejax.support.artifacts import Estimates, Library, Lowered
from barejax.support.signature import Signature


@dataclass(frozen=True)
class Order:
    """What the user asked for, beside the code."""

    captured: Captured
    options: Options
    board: Board | None
    c_sources: Mapping[str, str]  # file name to text
    loops: Callable[[], tuple[ir.Module, MemoryPlan]]  # lowers the program again, for a back end that reads the loop IR


class Backend(Protocol):
    @property
    def caller_owns_memory(self) -> bool:
        """Whether the caller passes a workspace and the state. Otherwise they are arrays of the design."""

    def tuning(self, asked: Tuning) -> Tuning:
        """How much code the loops may spend on speed."""

    def runtime_modules(self, signature: Signature) -> Sequence[str]:
        """LLVM IR to link in."""

    def llvm_passes(self) -> Passes: ...

    def machine_code(self, llvm_ir: str, target: Target) -> bytes:
        """This is cached. Source text is left to `deliver`, because its comments quote the user's files."""

    def deliver(self, lowered: Lowered, code: bytes, order: Order) -> Library: ...

    def listings(self, library: Library) -> Mapping[str, Callable[[], str]]:
        """The last stages of `Program.stages`."""


class FpgaBackend(Backend, Protocol):
    def synthesize(self, library: Library, folder: Path, announce: Callable[[str], None]) -> Estimates:
        """Run the tools on the files that were saved in `folder`."""
