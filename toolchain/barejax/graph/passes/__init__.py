"""The passes over the tensor graph, in order. Each takes a region and the settings, and returns a region."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from barejax.graph.ir import Region
from barejax.graph.passes.dead_channels import dead_channels
from barejax.graph.passes.fast_filters import fast_filters
from barejax.graph.passes.fold_padding import fold_padding
from barejax.graph.passes.fuse import fuse
from barejax.graph.passes.int8_layers import int8_layers
from barejax.graph.passes.layer_forms import layer_forms
from barejax.graph.passes.line_buffers import line_buffers
from barejax.graph.passes.narrow_products import narrow_products
from barejax.graph.passes.rejoin import rejoin
from barejax.graph.passes.schedule import schedule
from barejax.graph.passes.share_reciprocals import share_reciprocals
from barejax.graph.passes.simplify import simplify
from barejax.graph.passes.split_cascades import split_cascades
from barejax.graph.passes.unroll import unroll
from barejax.graph.passes.widen_folds import widen_folds
from barejax.graph.settings import Settings
from barejax.graph.verifier import InvalidGraph, verify

Pass: TypeAlias = Callable[[Region, Settings], Region]

PASSES: tuple[Pass, ...] = (
    widen_folds,
    rejoin,
    simplify,
    narrow_products,
    simplify,
    fold_padding,
    int8_layers,
    dead_channels,
    layer_forms,
    line_buffers,
    split_cascades,
    unroll,
    share_reciprocals,
    fast_filters,
    schedule,
    fuse,
)


def run_passes(graph: Region, settings: Settings, passes: Sequence[Pass] = PASSES) -> Region:
    """The result may share nodes with `graph`, which must not be used afterwards."""
    verified: list[object] = []
    for graph_pass in passes:
        graph = graph_pass(graph, settings)
        if (parts := [graph, *graph.walk()]) == verified:
            continue
        verified = parts
        try:
            verify(graph)
        except InvalidGraph as error:
            error.add_note(f"after the pass {graph_pass.__name__}")
            raise
    return graph
