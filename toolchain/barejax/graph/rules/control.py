"""Loops, branches and calls."""

from collections.abc import Sequence

from barejax.graph.ir import Region, Value
from barejax.graph.rules.table import Op, Parts, flat, regroup, rule
from barejax.support import dtypes


@rule("while")
def _while(op: Op) -> list[Parts]:
    """Values that the body passes on unchanged are used from outside, so that constants stay constants."""
    block = op.source.regions[1].blocks[0]
    returned = list(block.operations)[-1].operands
    changing = [i for i, argument in enumerate(block.arguments) if returned[i] != argument]
    initials = [op.operands[i] for i in changing]

    def with_state(values: Sequence[Value]) -> list[Parts]:
        state = dict(zip(changing, regroup(values, initials)))
        return [state.get(i, parts) for i, parts in enumerate(op.operands)]

    def body(*arguments: Value) -> list[Value]:
        results = op.regions[1](with_state(arguments))
        return flat([results[i] for i in changing])

    types = [(x.dtype, x.shape) for x in flat(initials)]
    condition = op.graph.region(types, lambda *arguments: flat(op.regions[0](with_state(arguments))))
    return with_state(op.graph.node("while", flat(initials), types, [condition, op.graph.region(types, body)]))


@rule("case", "if")
def _case(op: Op) -> list[Parts]:
    graph, (number,) = op.graph, op.values
    if number.dtype == dtypes.BOOL:
        number = graph.convert(graph.apply("not", number), dtypes.I32)
    if number.uniform is not None:
        return op.regions[int(number.uniform) if 0 <= number.uniform < len(op.regions) else -1]([])
    results: list[Parts] = []

    def branch(position: int) -> Region:
        def body() -> list[Value]:
            results[:] = op.regions[position]([])
            return flat(results)

        return graph.region([], body)

    regions = [branch(position) for position in range(len(op.regions))]
    return regroup(graph.node("case", [number], [(x.dtype, x.shape) for x in flat(results)], regions), results)


@rule("map")
def _map(op: Op) -> list[Parts]:
    """The region is written for scalars, and is applied to whole tensors."""
    *operations, _ = op.source.regions[0].blocks[0].operations
    if any(inner.regions or inner.operation.name == "func.call" for inner in operations):
        raise op.refuse("with control flow in its region")
    shape = op.operands[0][0].shape
    return [tuple(op.graph.broadcast(x, shape) for x in parts) for parts in op.regions[0](op.operands)]


@rule("func.call", "composite")
def _inline(op: Op) -> list[Parts]:
    return op.regions[0](op.operands)
