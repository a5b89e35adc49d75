"""The kernels of int8 layers. Loops gather and dispatch, and the arithmetic is assembly, generated for the shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from barejax.graph.ir import Node
from barejax.graph.layer import instruction_set
from barejax.loops import ir, nests
from barejax.loops.builder import Builder
from barejax.loops.context import Context
from barejax.loops.kernels.int8.assembler import Assembler
from barejax.loops.kernels.int8.depthwise import depthwise
from barejax.loops.kernels.int8.full import full
from barejax.loops.kernels.int8.helium import Helium
from barejax.loops.kernels.int8.image import Image
from barejax.loops.kernels.int8.riscv import RiscV
from barejax.loops.kernels.int8.thumb import Dsp, Thumb
from barejax.loops.kernels.int8.thumb1 import Thumb1
from barejax.loops.kernels.int8.winograd import winograd
from barejax.loops.tensors import Stored, Tensor
from barejax.support import dtypes
from barejax.support.affine import Index

_ASSEMBLERS: dict[str | None, type[Assembler]] = {
    "helium": Helium,
    "dsp": Dsp,
    "thumb": Thumb,
    "thumb1": Thumb1,
    "riscv": RiscV,
}


def layer(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, image = context.builder, Image.of(context.tensor(node.operands[0]))
    whole, kind = node["layer"], _ASSEMBLERS[instruction_set(builder.target)]
    is_apart = whole.table is not None and (whole.winograd or not kind.looks_up)
    part = replace(whole, table=None) if is_apart else whole
    if whole.winograd:
        results = winograd(builder, image, part)
    else:
        results = (depthwise if whole.spread else full)(builder, kind, image, part)
    if is_apart:
        results = _looked_up(builder, results, node.result.size, whole.table)
    return [Stored(builder, results, node.result.shape)]


def _looked_up(builder: Builder, indices: ir.Buffer, count: Index, activation: np.ndarray) -> ir.Buffer:
    """The table is turned so that a result's own bits are its index. The memory plan puts this in place."""
    table, results = builder.table(np.roll(activation, 128)), builder.buffer(activation.dtype, count)
    with nests.step(builder, count):
        for tile in nests.tiles(builder, count, 2 * builder.tuning.unroll):
            places = [builder.load(indices, i).astype(dtypes.U8) for i in tile]
            for i, value in zip(tile, [builder.load(table, place) for place in places]):
                builder.store(results, i, value)
    return results
