"""What the driver asks of a back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from barejax.frontends.captured import Captured
from barejax.loops.tuning import Tuning
from barejax.options import Options
from barejax.registry import Board, Target
from barejax.support.artifacts import Library, Lowered
from barejax.support.signature import Signature


@dataclass(frozen=True)
class Order:
    """What the user asked for, beside the code."""

    captured: Captured
    options: Options
    board: Board | None
    c_sources: Mapping[str, str]  # file name to text


class Backend(Protocol):
    @property
    def caller_owns_memory(self) -> bool:
        """Whether the caller passes a workspace and the state. Otherwise they are arrays of the design."""

    def tuning(self, asked: Tuning) -> Tuning:
        """How much code the loops may spend on speed."""

    def runtime_modules(self, signature: Signature) -> Sequence[str]:
        """LLVM IR to link in."""

    def optimize(self, llvm_ir: str, target: Target) -> str: ...

    def machine_code(self, llvm_ir: str, target: Target) -> bytes:
        """This is cached. Source text is left to `deliver`, because its comments quote the user's files."""

    def deliver(self, lowered: Lowered, code: bytes, order: Order) -> Library: ...

    def listings(self, library: Library) -> Mapping[str, Callable[[], str]]:
        """The last stages of `Program.stages`."""
