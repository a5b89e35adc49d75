"""Matches a chain of operations backwards, whatever rearrangements lie between them."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value, apply_map, axes, axis_symbols
from barejax.support import affine
from barejax.support.affine import Index


def count_uses(region: Region) -> Counter[Value]:
    uses = Counter(x for node in region.walk() for x in node.operands)
    return uses + Counter(x for inner in region.regions() for x in inner.results)


class Trail:
    """Follows a value back through rearrangements and operations with constants, while nothing else reads it."""

    def __init__(self, graph: GraphBuilder, value: Value, uses: Mapping[Value, int]) -> None:
        self._graph, self._value, self._uses = graph, value, uses
        self.shape = affine.static(value.shape)
        self.position: tuple[Index, ...] = axes(self.shape)
        self._grid = dict(zip(axis_symbols(self.shape), np.ix_(*map(np.arange, self.shape))))

    def spread_out(self, index: Index) -> np.ndarray:
        return affine.evaluate(index, self._grid)

    def next(self, *ops: str) -> Node | None:
        """The operation that made the value, if it is one of these."""
        while (node := self._value.node) and self._uses[self._value] == 1:
            if node.op != "view" or node.operands[0].size != node.result.size:
                return node if node.op in ops else None
            self.position, self._value = apply_map(node["index"], node.result.shape, self.position), node.operands[0]
        return None

    def take(self, *ops: str) -> tuple[Node, np.ndarray] | None:
        """Steps over such an operation, and gives its constant for each element of the value that was first."""
        node = self.next(*ops)
        constant = self._graph.known(node.operands[1]).constant if node else None
        if node is None or constant is None:
            return None
        self._value = node.operands[0]
        index = [self.spread_out(part) if step else 0 for part, step in zip(self.position, constant.strides)]
        return node, np.asarray(constant[tuple(index)], np.int64)

    def step_over(self, op: str) -> Node | None:
        """The same, for an operation of one operand."""
        if node := self.next(op):
            self._value = node.operands[0]
        return node
