"""What a rule is given, and the table of rules by operation name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from barejax.errors import CompileError
from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value
from barejax.support import affine
from barejax.support.affine import Shape
from barejax.support.mlir import TensorType

# A StableHLO value is one real tensor, the two halves of a complex one, or none for a token.
Parts: TypeAlias = tuple[Value, ...]


@dataclass
class Op:
    """A StableHLO operation whose operands are already in the graph."""

    graph: GraphBuilder
    name: str
    attributes: dict[str, Any]
    operands: list[Parts]
    types: list[TensorType]
    regions: list[Callable[[Sequence[Parts]], list[Parts]]]  # each imports a region for these arguments
    source: Any = None  # the operation itself

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    def get(self, name: str, default: Any) -> Any:
        return self.attributes.get(name) or default

    @property
    def values(self) -> list[Value]:
        """The operands of an operation on real numbers."""
        if any(len(parts) != 1 for parts in self.operands):
            raise self.refuse("on complex numbers")
        return [parts[0] for parts in self.operands]

    @property
    def dtype(self) -> Any:
        return self.types[0][0]

    @property
    def shape(self) -> Shape:
        """The result's, for the operations that are only used with static shapes."""
        return self.types[0][1]

    def refuse(self, detail: str = "") -> CompileError:
        return CompileError(f"{self.name} is not supported {detail}".rstrip(), self.graph.location)

    def static(self, shape: Shape) -> tuple[int, ...]:
        if not affine.is_static(shape):
            raise self.refuse("along a bounded dimension: use variants= for it")
        return affine.static(shape)


Rule: TypeAlias = Callable[[Op], Sequence[Parts]]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule. A name without a dialect is StableHLO's; a custom call's target starts with @."""

    def register(function: Rule) -> Rule:
        RULES.update({name if "." in name or "@" in name else f"stablehlo.{name}": function for name in names})
        return function

    return register


def each_part(*names: str) -> Callable[[Callable[..., Value]], Rule]:
    """Register `function(op, *operands)`, which treats both parts of a complex number alike. Real ones go to both."""

    def register(function: Callable[..., Value]) -> Rule:
        def apply(op: Op) -> list[Parts]:
            count = max(map(len, op.operands))
            return [tuple(function(op, *(parts[i % len(parts)] for parts in op.operands)) for i in range(count))]

        return rule(*names)(apply)

    return register


def flat(groups: Sequence[Parts]) -> list[Value]:
    return [value for parts in groups for value in parts]


def regroup(values: Sequence[Value], like: Sequence[Parts]) -> list[Parts]:
    remaining = iter(values)
    return [tuple(next(remaining) for _ in parts) for parts in like]
