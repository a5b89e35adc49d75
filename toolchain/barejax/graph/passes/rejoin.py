"""Makes one view of a concatenation of evenly spaced views of one tensor, such as the parts of a complex number."""

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value, apply_map, axes
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import affine


def rejoin(region: Region, settings: Settings) -> Region:
    return rewrite(region, _as_view, needs=["concatenate"])


def _as_view(graph: GraphBuilder, node: Node) -> Value | None:
    if node.op != "concatenate":
        return None
    pieces, dimension, shape = node.operands, node["dimension"], node.result.shape
    views = [piece.node for piece in pieces if piece.node and piece.op == "view" and piece.shape[dimension] == 1]
    if len(views) != len(pieces) or any(view.operands != views[0].operands for view in views):
        return None
    source = views[0].operands[0]
    starts = [affine.flatten(view["index"], source.shape) for view in views]
    step = starts[1] - starts[0]
    if not isinstance(step, int) or any(start != starts[0] + step * i for i, start in enumerate(starts)):
        return None
    position = list(axes(shape))
    along, position[dimension] = position[dimension], 0
    (first,) = apply_map(starts[:1], pieces[0].shape, position)
    flat = affine.assume(first + along * step, 0, affine.high(source.size) - 1)
    return graph.view(source, shape, affine.unflatten(flat, source.shape))
