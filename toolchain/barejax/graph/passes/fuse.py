"""Decides which values of a region are kept, and which are computed where they are read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from barejax.graph import ir
from barejax.graph.ir import Node, Region, Value, keeps_order, repeats, updated_in_place
from barejax.graph.settings import Settings
from barejax.support import affine

_MOST_NODES = 400  # in one loop body; it also bounds the depth of recursion
_MOST_ROOTS = 6
_LIBRARY_LENGTH = 24  # instructions of a function that LLVM inlines
_BY_ELEMENT = ("view", "index", "gather", "pad")


@dataclass(eq=False, kw_only=True)
class Step(ir.Step):
    """A step while it is being planned."""

    position: int
    shared: bool = False  # a loop over elements, which other roots and one contraction can join
    promised: Node | None = None  # the contraction that may join
    nodes: int = 1
    is_costly: bool = False  # it calls the math library, which is too much code to repeat for each sum of a tile
    merged_into: Step | None = None

    def current(self) -> Step:
        return self.merged_into.current() if self.merged_into else self


class Use(NamedTuple):
    step: Step
    path: tuple = ()  # the rearrangements on the way; with none, the step reads each element at its own position
    repeated: bool = False
    kept: bool = False  # the whole value is wanted in memory or in registers


def is_by_element(node: Node) -> bool:
    return node.is_elementwise or node.op in _BY_ELEMENT


def fuse(region: Region, settings: Settings) -> Region:
    for inner in region.regions():
        inner.steps = [*_Planner(inner, settings).steps()]
    return region


def _size(value: Value) -> float:
    return value.size if isinstance(value.size, int) and value.size else float("inf")


def _terms(node: Node) -> float:
    extents = (*node.result.shape, *node["reduced"])
    return affine.high(affine.size(extents)) if affine.is_static(extents) else float("inf")


class _Planner:
    def __init__(self, region: Region, settings: Settings) -> None:
        self.region, self.limits, self.library = region, settings, settings.library
        self.uses: dict[Value, set[Use]] = defaultdict(set)
        self.updated_at = {x: i for i, node in enumerate(region.nodes) for x in updated_in_place(node)}
        self.narrowings, self.parts, self.long_chains = self._narrowings(), self._parts(), self._long_chains()

    def steps(self) -> list[Step]:
        end = Step([], position=len(self.region.nodes))
        for i, value in enumerate(self.region.results):
            self.uses[value].add(Use(end, (i,), kept=True))
        steps = []
        for position, node in reversed(list(enumerate(self.region.nodes))):
            uses = self._uses(node.results[0]) if len(node.results) == 1 else set()
            inherited = self._fuse(node, uses, position) if uses else None
            if inherited is None:
                straight = self._is_straight(node, uses)
                shared = not straight and (node.is_elementwise or node.op == "gather")
                contraction = node if node.op == "contract" else None
                steps.append(Step([node], straight, contraction, position=position, shared=shared))
                steps[-1].kept = any(use.kept for use in uses)
                inherited = {Use(steps[-1])}
            for use in inherited if node.op in self.library else ():
                use.step.is_costly = True
            self._pass_on(node, inherited)
        return [step for step in reversed(steps) if not step.merged_into]

    def _uses(self, value: Value) -> set[Use]:
        return {use._replace(step=use.step.current()) for use in self.uses[value]}

    def _is_straight(self, node: Node, uses: set[Use]) -> bool:
        limits, size = self.limits, max(map(_size, node.results), default=0)
        if node.op == "formula" or "unrolled" in node.attributes:
            return node.op == "formula"
        if node.op == "contract":
            largest = max(size, *map(_size, node.operands))
            short = _terms(node) <= 2 * limits.tiny * size
            return _terms(node) <= limits.straight_terms and largest <= limits.small and short
        if node.op in ("reduce", "cumulate"):
            return _size(node.operands[0]) <= 2 * limits.tiny and len(node.regions[0].nodes) * limits.tiny <= 64
        if node.op == "scatter":
            return size <= limits.tiny and _size(node.operands[-1]) <= limits.tiny
        if is_by_element(node) or node.op == "concatenate":
            is_short = size <= limits.small and node not in self.long_chains
            return size <= limits.tiny or is_short and all(use.step.straight for use in uses)
        return False

    def _fuse(self, node: Node, uses: set[Use], position: int) -> set[Use] | None:
        """The uses in which the node is computed, or None if it is a root."""
        if self._outlives_its_source(node, uses, position):
            return None
        kept = any(use.kept for use in uses)
        widens = node.op == "convert" and node.result.dtype.itemsize > node.operands[0].dtype.itemsize
        if node.op == "view" or (node.op == "index" or widens and _size(node.result) > self.limits.small) and not kept:
            return uses
        if _size(node.result) <= self.limits.tiny:
            return None
        if contraction := self.narrowings.get(node):
            # If the contraction cannot be fused any further, this is the cheapest place to store its result.
            if len(uses) > 1 or kept or not self._can_host(next(iter(uses)), contraction):
                return None
            next(iter(uses)).step.promised = contraction
        if len(uses) > 1:
            return self._join(node, uses) if node.is_elementwise else None
        (use,) = uses
        pads_windows = node.op == "pad" and any(root.op == "reduce" for root in use.step.roots)
        if kept or use.step.nodes >= _MOST_NODES or use.repeated and not pads_windows:
            return None
        if use.step.straight and node in self.long_chains:
            return None
        if node.op == "contract":
            if self._is_straight(node, uses):
                hosted = use.step.kept and self._can_host(use, node)
                return {Use(Step([node], straight=True, position=use.step.position))} if hosted else None
            if not self._can_host(use, node):
                return None
            use.step.contraction = use.step.promised = node
        elif not is_by_element(node) and (node.op != "reduce" or use.step.straight or _size(node.result) <= 16):
            return None
        use.step.nodes += 1
        return uses

    def _long_chains(self) -> set[Node]:
        """Elementwise work that, with all that would be fused into it, is too much code to repeat for each element."""
        lengths: dict[Node | None, int] = {}
        most = self.limits.straight_terms
        for node in self.region.nodes:
            if is_by_element(node) and _size(node.result) > self.limits.tiny:
                own = _LIBRARY_LENGTH if node.op in self.library else node.is_elementwise
                lengths[node] = min(own + sum(lengths.get(x.node, 0) for x in set(node.operands)), most)
        return {node for node, n in lengths.items() if node and node.is_elementwise and n * _size(node.result) > most}

    def _parts(self) -> dict[Value, set[Node]]:
        """The parts of tensors that are updated in place, from which each value follows element by element."""
        parts: dict[Value, set[Node]] = {}
        for node in self.region.nodes:
            if node.op in ("view", "gather") and (source := node.operands[0]) in self.updated_at:
                parts[node.result] = {node} if affine.high(node.result.size) < affine.high(source.size) else set()
            elif node.is_elementwise and any(x in parts for x in node.operands):
                parts[node.result] = set().union(*(parts.get(x, ()) for x in node.operands))
        return parts

    def _outlives_its_source(self, node: Node, uses: set[Use], position: int) -> bool:
        """A part of a tensor that is read after the tensor's update would force a copy of the whole.

        What is computed from several parts, as a stencil is, is kept in place of them all.
        """
        last = max(use.step.position for use in uses)
        late = [x for x in self.parts.get(node.result, ()) if self.updated_at[x.operands[0]] <= last]
        if not node.is_elementwise:
            return bool(late)
        return sum(position < self.updated_at[x.operands[0]] for x in late) > 1

    def _join(self, node: Node, uses: set[Use]) -> set[Use] | None:
        """Make one loop, at the place of the last, of all the loops that read the node at their own position."""
        steps = sorted({use.step for use in uses if use.step.shared and not use.path}, key=lambda step: step.position)
        if not steps:
            return None
        last, roots = steps[-1], [root for step in steps for root in step.roots]

        def is_inside(use: Use) -> bool:
            return use.step in steps and not use.path

        every_use = uses.union(*(self._uses(root.result) for root in roots))
        contractions = list(dict.fromkeys(step.promised for step in steps if step.promised))
        too_large = len(roots) >= _MOST_ROOTS or sum(step.nodes for step in steps) >= _MOST_NODES
        if (
            too_large
            or len(contractions) > 1
            or any(not is_inside(u) and u.step.position <= last.position for u in every_use)
        ):
            return None
        last.roots = roots + [node] * any(not is_inside(use) for use in uses)
        last.nodes, last.promised = 1 + sum(step.nodes for step in steps), next(iter(contractions), None)
        last.contraction = next((step.contraction for step in steps if step.contraction), None)
        for step in steps[:-1]:
            step.merged_into, last.is_costly = last, last.is_costly or step.is_costly
        return {Use(last)}

    def _pass_on(self, node: Node, uses: set[Use]) -> None:
        in_order = node.is_elementwise or node.op == "view" and keeps_order(node)
        for i, value in enumerate(node.inputs):
            if in_order or node.op == "gather" and i > 0:
                self.uses[value] |= {use._replace(kept=use.kept and node.op == "view") for use in uses}
            else:
                repeated = self._repeats(node, i)
                self.uses[value] |= {Use(use.step, (*use.path, node, i), use.repeated or repeated) for use in uses}

    def _repeats(self, node: Node, operand: int) -> bool:
        """Whether the node may read an element of this input more than once."""
        if node.op == "view":
            return repeats(node["index"], node.result.shape, node.operands[0])
        if node.op == "formula" or "unrolled" in node.attributes:
            return True
        if node.op == "contract":
            index, space = node[("lhs", "rhs")[operand]], (*node.result.shape, *node["reduced"])
            return node.result.dtype.kind != "f" or repeats(index, space, node.operands[operand])
        if node.op == "gather":
            return affine.high(node.result.size) > affine.high(node.operands[0].size)
        return operand >= len(node.operands)

    def _narrowings(self) -> dict[Node, Node]:
        """The conversions to a narrower type that follow from a contraction, each with that contraction."""
        origins: dict[Value, Node] = {}
        for node in self.region.nodes:
            if node.op == "contract" and not self._is_straight(node, set()):
                origins[node.result] = node
            elif node.is_elementwise or node.op == "view" and keeps_order(node):
                for operand in filter(origins.__contains__, node.operands):
                    origins[node.result] = origins[operand]
        converts = [value.node for value in origins if value.node and value.op == "convert"]
        return {
            x: origins[x.result] for x in converts if x.result.dtype.itemsize < origins[x.result].result.dtype.itemsize
        }

    def _can_host(self, use: Use, contraction: Node) -> bool:
        step = use.step
        is_cheap = not (step.is_costly and self.limits.kernels)
        return step.shared and not use.path and is_cheap and (step.promised or contraction) is contraction
