"""The kernels of int8 layers. Loops gather and dispatch, and the arithmetic is assembly, generated for the shape."""

from collections.abc import Sequence

from barejax.graph.ir import Node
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
from barejax.registry import Target


def _instruction_set(target: Target) -> type[Assembler]:
    if target.architecture == "riscv":
        return RiscV
    plain = Thumb if target.wide_multiply else Thumb1
    return {"helium": Helium, "dsp": Dsp}.get(target.kernel, plain)


def layer(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, image = context.builder, Image.of(context.tensor(node.operands[0]))
    if node["layer"].winograd:
        results = winograd(builder, image, node["layer"])
    else:
        kernel = depthwise if node["layer"].spread else full
        results = kernel(builder, _instruction_set(builder.target), image, node["layer"])
    return [Stored(builder, results, node.result.shape)]
