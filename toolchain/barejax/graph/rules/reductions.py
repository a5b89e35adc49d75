"""Operations that fold or order elements with a region of the user's."""

from collections.abc import Sequence

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Region, Value, axes
from barejax.graph.rules.elementwise import convert_parts
from barejax.graph.rules.sizes import sizes
from barejax.graph.rules.table import Op, Parts, flat, regroup, rule
from barejax.support import affine, dtypes
from barejax.support.affine import Index


def scalar_region(op: Op, number: int, like: Sequence[Parts]) -> Region:
    """A region whose arguments are elements of tensors like these."""
    types = [(x.dtype, ()) for x in flat(like)]
    return op.graph.region(types, lambda *arguments: flat(op.regions[number](regroup(arguments, like))))


def reduce(
    graph: GraphBuilder, xs: Sequence[Value], initials: Sequence[Value], count: int, combine: Region
) -> Sequence[Value]:
    shape = xs[0].shape[: len(xs[0].shape) - count]
    if 0 in xs[0].shape:
        return [graph.broadcast(initial, shape) for initial in initials]
    return graph.node("reduce", [*xs, *initials], [(x.dtype, shape) for x in xs], [combine], count=count)


def promoted(op: Op, operands: Sequence[Parts]) -> list[Parts]:
    """An operand for each result, in its type: a region may accumulate in a wider one than it is given."""
    return [convert_parts(op.graph, parts, dtype) for parts, (dtype, _) in zip(operands, op.types)]


def _inputs(op: Op) -> tuple[list[Value], list[Value], Region]:
    xs, initials = promoted(op, op.operands), promoted(op, op.operands[len(op.types) :])
    return flat(xs), flat(initials), scalar_region(op, 0, xs * 2)


@rule("reduce")
def _reduce(op: Op) -> list[Parts]:
    xs, initials, combine = _inputs(op)
    reduced = sorted(op["dimensions"])
    order = [d for d in range(len(xs[0].shape)) if d not in reduced] + reduced
    graph = op.graph
    if _is_largest_magnitude(xs, initials, combine):
        # Magnitudes are ordered as their bits are, with NaN above the rest. Integers compare in half the time.
        assert xs[0].node is not None
        bits = graph.transpose(graph.apply("and", graph.bitcast(xs[0].node.operands[0], dtypes.U32), 2**31 - 1), order)
        greater = graph.region([(dtypes.U32, ())] * 2, lambda a, b: [graph.apply("maximum", a, b)])
        (largest,) = reduce(graph, [bits], [graph.constant(0, dtypes.U32)], len(reduced), greater)
        return [(graph.bitcast(largest, dtypes.F32),)]
    results = reduce(graph, [graph.transpose(x, order) for x in xs], initials, len(reduced), combine)
    return regroup(results, op.operands[: len(op.types)])


def _is_largest_magnitude(xs: Sequence[Value], initials: Sequence[Value], combine: Region) -> bool:
    if len(xs) != 1 or xs[0].op != "abs" or xs[0].dtype != dtypes.F32 or affine.low(xs[0].size) < 1:
        return False
    is_maximum = [(node.op, {*node.operands}) for node in combine.nodes] == [("maximum", {*combine.arguments})]
    return is_maximum and initials[0].uniform is not None and initials[0].uniform <= 0


def _windows(
    graph: GraphBuilder, x: Value, window: Sequence[Index], strides: Sequence[Index], dilations: Sequence[Index]
) -> Value:
    """The axes of the window's position, then those within it."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]
    counts = [affine.maximum((n - span + stride), 0) // stride for n, span, stride in zip(x.shape, spans, strides)]
    shape, rank = (*counts, *window), len(window)
    index = [axes(shape)[d] * strides[d] + axes(shape)[rank + d] * dilations[d] for d in range(rank)]
    return graph.view(x, shape, index)


@rule("reduce_window", "@stablehlo.dynamic_reduce_window")
def _reduce_window(op: Op) -> list[Parts]:
    graph, like = op.graph, op.operands[: len(op.types)]
    xs, initials, combine = _inputs(op)
    shape, ones = xs[0].shape, (1,) * len(xs[0].shape)
    if amounts := flat(op.operands[2 * len(like) :]):
        window, strides, spread, dilations, padding = (sizes(op, value) for value in amounts)
    else:
        names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
        window, strides, spread, dilations = (op.get(name, ones) for name in names)
        padding = sum(op.get("padding", [(0, 0)] * len(shape)), ())
    low, high = padding[::2], padding[1::2]
    moving = [d for d in range(len(shape)) if (window[d], low[d], high[d]) != (1, 0, 0)]
    if len(moving) == 1 and strides == spread == dilations == ones and _is_identity(combine, initials):
        (d,) = moving
        if window[d] == shape[d] and (low[d], high[d]) in ((shape[d] - 1, 0), (0, shape[d] - 1)):
            types = [(x.dtype, shape) for x in xs]
            return regroup(
                graph.node("cumulate", xs + initials, types, [combine], dimension=d, reverse=low[d] == 0), like
            )
    interior = [gap - 1 for gap in op.static(spread)]
    padded = [graph.pad(x, initial, low, high, interior) for x, initial in zip(xs, initials)]
    views = [_windows(graph, x, window, strides, dilations) for x in padded]
    return regroup(reduce(graph, views, initials, len(shape), combine), like)


def _is_identity(combine: Region, initials: Sequence[Value]) -> bool:
    """Whether the initial values are of the kind that JAX's cumulative operations use, which change no result."""
    ops = {node.op for node in combine.nodes}
    if "log_plus_one" in ops:  # cumlogsumexp, which multiplies too if it is complex
        return initials[0].uniform == -float("inf")
    if "multiply" in ops:
        return initials[0].uniform == 1 and all(x.uniform == 0 for x in initials[1:])
    if ops <= {"maximum", "minimum", "and", "or"}:
        return True
    return all(x.uniform == (0 if ops == {"add"} else -float("inf")) for x in initials[:1])


@rule("select_and_scatter")
def _select_and_scatter(op: Op) -> list[Parts]:
    graph, (x, source, initial) = op.graph, op.values
    if x.dtype != op.dtype:
        raise op.refuse("with a result of a wider type")
    rank, apply = len(x.shape), graph.apply
    low, high = zip(*op.get("padding", [(0, 0)] * rank)) if rank else ((), ())
    ones, nowhere = (1,) * rank, graph.constant(-1, dtypes.I32)

    def windows(tensor: Value, filler: Value) -> Value:
        padded = graph.pad(tensor, filler, low, high, (0,) * rank)
        return _windows(graph, padded, op.get("window_dimensions", ones), op.get("window_strides", ones), ones)

    def choose(best: Value, best_at: Value, candidate: Value, candidate_at: Value) -> list[Value]:
        ((stays,),) = op.regions[0]([(best,), (candidate,)])
        stays = apply("or", apply("lt", candidate_at, 0), apply("and", apply("ge", best_at, 0), stays))
        return [apply("select", stays, best, candidate), apply("select", stays, best_at, candidate_at)]

    positions = graph.index(x.shape, affine.flatten(axes(x.shape), x.shape))
    selector = graph.region([(x.dtype, ()), (dtypes.I32, ())] * 2, choose)
    _, chosen = reduce(graph, [windows(x, initial), windows(positions, nowhere)], [initial, nowhere], rank, selector)
    combine = scalar_region(op, 1, [(source,), (source,)])
    blank = graph.broadcast(initial, (x.size,))
    (result,) = graph.scatter([blank], [source], (0,), {0: chosen}, apply("ge", chosen, 0), combine)
    return [(graph.reshape(result, x.shape),)]


@rule("sort")
def _sort(op: Op) -> list[Parts]:
    xs, count = flat(op.operands), len(op.operands)

    def comes_first(*arguments: Value) -> list[Value]:
        sides = regroup(arguments, op.operands * 2)
        return flat(op.regions[0]([side for pair in zip(sides[:count], sides[count:]) for side in pair]))

    comparator = op.graph.region([(x.dtype, ()) for x in xs * 2], comes_first)
    dimension = op.attributes.get("dimension", -1) % len(xs[0].shape)
    results = op.graph.node("sort", xs, [(x.dtype, x.shape) for x in xs], [comparator], dimension=dimension)
    return regroup(results, op.operands)
