"""What the code generator of one operation may ask of the emitter."""

from collections.abc import Sequence
from typing import Protocol

from barejax.graph.ir import Node, Region, Value
from barejax.loops.builder import Builder, Variable
from barejax.loops.ir import Buffer
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Tensor


class Context(Protocol):
    builder: Builder
    status: Variable | None  # the first error code, in a program that calls C functions
    qpu: Buffer | None

    def tensor(self, value: Value) -> Tensor: ...

    def operands(self, node: Node) -> list[Tensor]: ...

    def region(self, region: Region, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Generate a region's code here, and return its results."""

    def scalars(self, region: Region, arguments: Sequence[Scalar]) -> list[Scalar]:
        """The same, for a region over scalars."""
