"""Rebuilds a graph node by node, and lets a pattern replace each."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value

# It is given a node whose operands are already rewritten, and returns what replaces its results, or None.
Pattern: TypeAlias = Callable[[GraphBuilder, Node], Value | Sequence[Value] | None]


def rewrite(region: Region, pattern: Pattern, again: bool = False, needs: Collection[str] = ()) -> Region:
    """With `again`, the pattern also sees the nodes that it makes. `needs` spares a graph with none of these ops."""
    return region if needs and not region.has(*needs) else Rewriter(pattern, again).rebuilt(region)


class Rewriter(GraphBuilder):
    """A node whose inputs did not change stays the same object, so facts about the old graph can still be looked up."""

    def __init__(self, pattern: Pattern, again: bool = False) -> None:
        super().__init__()
        self._pattern, self._again, self._is_replacing = pattern, again, False
        self._values: dict[Value, Value] = {}
        self.original: Node | None = None  # the node of the old graph that is being rebuilt

    def rebuilt(self, region: Region) -> Region:
        def body(*_: Value) -> list[Value]:
            for node in region.nodes:
                self._values.update(zip(node.results, self.copy(node), strict=True))
            return [self.new(value) for value in region.results]

        result = self.region_of(region.arguments, body)
        return region if result.nodes == region.nodes and result.results == region.results else result

    def new(self, value: Value) -> Value:
        """What has become of a value of the old graph."""
        if value not in self._values:
            self._values[value] = value if value.constant is None else self.intern(value)
        return self._values[value]

    def append(self, node: Node) -> tuple[Value, ...]:
        if self._again or not self._is_replacing:
            saved, self._is_replacing = self._is_replacing, True
            replacement = self._pattern(self, node)
            self._is_replacing = saved
            if replacement is not None:
                return (replacement,) if isinstance(replacement, Value) else tuple(replacement)
        return super().append(node)

    def copy(self, node: Node) -> Sequence[Value]:
        operands, regions = tuple(map(self.new, node.operands)), tuple(map(self.rebuilt, node.regions))
        self.location, self.original = node.location, node
        if operands == node.operands and regions == node.regions:
            return self.append(node)
        if node.op == "view":
            return (self.view(operands[0], node.result.shape, node["index"]),)
        if node.op == "gather":
            offsets = dict(zip(node["dimensions"], operands[1:]))
            return (self.gather(operands[0], node.result.shape, node["index"], offsets),)
        types = [(x.dtype, x.shape) for x in node.results]
        return self.node(node.op, operands, types, regions, node.has_effects, **node.attributes)
