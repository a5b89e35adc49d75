"""A loop that divides many floats by few multiplies them by the reciprocals instead."""

from barejax.graph.builder import GraphBuilder
from barejax.graph.formulas.refinement import STEPS
from barejax.graph.ir import Node, Region, Value
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes

_FEWEST_USES = 4


def share_reciprocals(region: Region, settings: Settings) -> Region:
    if settings.strict or not settings.for_speed or not region.has("divide"):
        return region
    exact = {x.node for node in region.walk() if node.op in STEPS for x in node.operands}

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        if node.op != "divide" or node.result.dtype not in (dtypes.F32, dtypes.F64) or rewriter.original in exact:
            return None
        x, view = node.operands[0], node.operands[1].node
        if not view or view.op != "view" or _FEWEST_USES * affine.high(view.operands[0].size) > affine.high(x.size):
            return None
        reciprocals = graph.apply("divide", 1, view.operands[0])
        return graph.apply("multiply", x, graph.view(reciprocals, x.shape, view["index"]))

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)
