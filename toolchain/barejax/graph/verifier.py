"""Checks that a graph is well formed. A failure is a fault of the compiler, and never of the user's program."""

from collections.abc import Callable, Sequence

from barejax.graph.ir import Node, Region, Value
from barejax.support import dtypes


class InvalidGraph(AssertionError):
    pass


def verify(region: Region) -> None:
    _verify(region, set())


def _verify(region: Region, defined: set[Value]) -> None:
    own = list(region.arguments)
    defined.update(own)
    for node in region.nodes:
        _require(_are_defined(node.operands, defined), node, "uses a value before it is defined")
        _require(all(x.node is node and x not in defined for x in node.results), node, "does not own its results")
        for inner in node.regions:
            _verify(inner, defined)
        check = _same_shapes if node.is_elementwise else _CHECKS.get(node.op)
        _require(check is None or check(node), node, "has operands, regions or results that do not fit together")
        own += node.results
        defined.update(node.results)
    if not _are_defined(region.results, defined):
        raise InvalidGraph("a region returns a value that is not defined")
    defined.difference_update(own)


def _require(holds: bool, node: Node, fault: str) -> None:
    if not holds:
        raise InvalidGraph(f"{node.op} at {node.location or 'an unknown line'} {fault}")


def _are_defined(values: Sequence[Value], defined: set[Value]) -> bool:
    return all(x in defined or x.constant is not None for x in values)


def _types(values: Sequence[Value]) -> list[tuple[object, int]]:
    """Run-time sizes that are equal may be written in different ways, so only ranks are compared."""
    return [(x.dtype, len(x.shape)) for x in values]


def _same_shapes(node: Node) -> bool:
    shape = node.result.shape
    return all(x.shape == shape or _may_be_equal(x.shape, shape) for x in node.operands)


def _may_be_equal(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and not any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a, b))


def _reads(node: Node) -> bool:
    return len(node["index"]) == len(node.operands[0].shape) and node.operands[0].dtype == node.result.dtype


def _contract(node: Node) -> bool:
    return all(len(node[side]) == len(x.shape) for side, x in zip(("lhs", "rhs"), node.operands))


def _while(node: Node) -> bool:
    condition, body = node.regions
    states = (node.operands, condition.arguments, body.arguments, body.results)
    return _types(condition.results) == [(dtypes.BOOL, 0)] and all(_types(x) == _types(node.results) for x in states)


def _fold(node: Node) -> bool:
    (combine,), scalars = node.regions, [(x.dtype, 0) for x in node.results]
    return _types(combine.arguments) == scalars * 2 and _types(combine.results) == scalars


_CHECKS: dict[str, Callable[[Node], bool]] = {
    "view": _reads,
    "gather": _reads,
    "concatenate": lambda node: set(_types(node.operands)) == set(_types(node.results)),
    "contract": _contract,
    "scatter": lambda node: _types(node.operands[: len(node.results)]) == _types(node.results),
    "reduce": _fold,
    "cumulate": _fold,
    "while": _while,
    "case": lambda node: all(_types(region.results) == _types(node.results) for region in node.regions),
}
