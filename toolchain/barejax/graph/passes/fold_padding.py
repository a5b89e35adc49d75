"""Lets a convolution read an image in place of its padded copy."""

from typing import Any

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value, apply_map, axes, axis_symbols
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes
from barejax.support.affine import Affine, Index

_LEAST_BYTES = 256  # a smaller copy costs less than the tests that would replace it


def fold_padding(region: Region, settings: Settings) -> Region:
    return rewrite(region, _folded, again=True, needs=["pad"])


def _unbounded(index: Index) -> Index:
    """Without what was assumed about its range."""
    return Affine(index.terms, index.constant) if isinstance(index, Affine) else index


def _folded(graph: GraphBuilder, node: Node) -> Value | None:
    if node.op != "contract" or node.operands[1].constant is None:
        return None
    x, index = node.operands[0], tuple(node["lhs"])
    if x.node and x.op == "view" and _only_transposes(x.node):
        index = tuple(map(_unbounded, apply_map(x.node["index"], x.shape, index)))
        x = x.node.operands[0]
    pad = x.node
    if pad is None or pad.op != "pad" or any(pad["interior"]) or not affine.is_static((*x.shape, *pad["low"])):
        return None
    source, filler = pad.operands[0], pad.operands[1].uniform
    is_image = sum(extent != 1 for extent in x.shape) > 1 and affine.high(x.size) * x.dtype.itemsize >= _LEAST_BYTES
    if not is_image or filler is None or node["filler"] not in (None, filler):
        return None
    if filler != 0 and not dtypes.is_integer(x.dtype):
        return None
    if not all(_slides(node, index, d) for d, extent in enumerate(x.shape) if extent != source.shape[d]):
        return None
    index = tuple(_unbounded(part - low) for part, low in zip(index, pad["low"]))
    attributes: dict[str, Any] = node.attributes | {"lhs": index, "filler": int(filler)}
    return graph.node("contract", (source, node.operands[1]), [(node.result.dtype, node.result.shape)], **attributes)[0]


def _slides(node: Node, index: tuple[Index, ...], dimension: int) -> bool:
    """Whether the dimension is read as a convolution reads one that it pads itself, which is all that kernels know."""
    own = {*affine.symbols(index[dimension])}
    others = {symbol for d, part in enumerate(index) if d != dimension for symbol in affine.symbols(part)}
    positions = own & {*axis_symbols(node.result.shape)}
    of_weights = {symbol for part in node["rhs"] for symbol in affine.symbols(part)}
    is_linear = all((affine.coefficient(index[dimension], symbol) or 0) > 0 for symbol in own)
    is_alone = not own & others and not positions & of_weights
    return is_linear and is_alone and len(positions) == 1 and len(own) == 2


def _only_transposes(view: Node) -> bool:
    """Then what is outside the view is outside its source too."""
    moved = [(part, extent) for part, extent in zip(view["index"], view.operands[0].shape) if extent != 1]
    own = [(part, extent) for part, extent in zip(axes(view.result.shape), view.result.shape) if extent != 1]
    return len(moved) == len(own) and {*moved} == {*own} and view.result.shape[1:].count(1) == 0
