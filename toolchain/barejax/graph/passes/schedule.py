"""Orders each region's nodes so that little is live at once."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence

from barejax.graph.ir import Node, Region, Value, updated_in_place
from barejax.graph.settings import Settings
from barejax.support import affine


def schedule(region: Region, settings: Settings) -> Region:
    for inner in list(region.regions()):
        inner.nodes = _ordered(inner.nodes, inner.results)
    return region


def _ordered(nodes: Sequence[Node], results: Sequence[Value]) -> list[Node]:
    position = {node: i for i, node in enumerate(nodes)}
    needs = {node: [x.node for x in node.inputs if x.node in position] for node in nodes}
    effects = [node for node in nodes if node.has_effects]
    for earlier, later in zip(effects, effects[1:]):
        needs[later].append(earlier)
    roots = effects + [x.node for x in results if x.node in position]
    on_demand = _depth_first(roots, needs)
    as_written = sorted(on_demand, key=position.__getitem__)
    # Work is not moved between calls with effects: their timing may matter.
    if not effects and _peak(on_demand, results) < 0.9 * _peak(as_written, results):
        return _read_before_update(on_demand, needs)
    return _read_before_update(as_written, needs)


def _depth_first(roots: Iterable[Node], needs: dict[Node, list[Node]], before: Container[Node] = ()) -> list[Node]:
    order: list[Node] = []
    done: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in done and node not in before:
            done.add(node)
            stack += [(node, True), *((needed, False) for needed in reversed(needs[node]))]
    return order


def _peak(order: Sequence[Node], results: Sequence[Value]) -> int:
    """The most bytes live between two nodes, if a view cost nothing and nothing else were fused."""

    def storage(value: Value) -> Value:
        return value.node.operands[0] if value.node and value.op == "view" else value

    uses = Counter(storage(x) for x in [*results, *(x for node in order for x in node.inputs)])
    sizes: dict[Value, int] = {}
    live = peak = 0
    for node in order:
        for value in map(storage, node.inputs):
            uses[value] -= 1
            live -= 0 if uses[value] else sizes.pop(value, 0)
        for value in node.results if node.op not in ("view", "index") else ():
            sizes[value] = affine.high(value.size) * value.dtype.itemsize * bool(uses[value])
            live += sizes[value]
        peak = max(peak, live)
    return peak


def _read_before_update(order: Sequence[Node], needs: dict[Node, list[Node]]) -> list[Node]:
    """Move reads of a tensor ahead of its update, which then needs no copy."""
    position = {node: i for i, node in enumerate(order)}
    readers = defaultdict(list)
    for node in order:
        if node.op in ("view", "gather"):
            readers[node.operands[0]].append(node)
    result: list[Node] = []
    done: set[Node] = set()
    for node in order:
        for reader in (r for x in updated_in_place(node) for r in readers[x] if position[r] > position[node]):
            moved = _depth_first([reader], needs, done)
            if all(other is not node and not other.regions and not other.has_effects for other in moved):
                result += moved
                done.update(moved)
        if node not in done:
            result.append(node)
            done.add(node)
    return result
