"""Calls to C functions, and checks. After one fails, the rest are skipped and every loop ends."""

from collections.abc import Sequence

from barejax.errors import CompileError
from barejax.graph.ir import Node
from barejax.loops import ir, nests
from barejax.loops.context import Context
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Constant, Registers, Stored, Tensor
from barejax.support import affine, dtypes
from barejax.support.names import FAILURE_SYMBOL

_LARGEST_ON_STACK = 8


def _place(like: Tensor) -> Stored:
    on_stack = affine.high(like.size) <= _LARGEST_ON_STACK and isinstance(like.size, int)
    return Stored(
        like.builder, like.builder.buffer(like.dtype, like.size, "stack" if on_stack else "workspace"), like.shape
    )


def _pointer(tensor: Tensor) -> ir.Buffer:
    if isinstance(tensor, Constant) and tensor.array.size:
        return tensor.builder.table(tensor.array)
    if isinstance(tensor, Stored) and tensor.is_dense:
        return tensor.buffer
    place = _place(tensor)
    nests.assign(place, tensor)
    return place.buffer


def is_external(node: Node) -> bool:
    return node.op == "call" and node["symbol"] != FAILURE_SYMBOL


def call(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, status = context.builder, context.status
    assert status is not None
    if node["symbol"] == FAILURE_SYMBOL:
        failed, code = (x.at(()) for x in context.operands(node))
        with builder.if_(failed & status.get().eq(0)):
            status.set(code)
        return []
    if node["qpu"] and context.qpu is None:
        raise CompileError(f"{node['symbol']} needs a QPU, and this is not a quantum program", node.location)
    arguments: list[Scalar | ir.Buffer] = [context.qpu] if context.qpu and node["qpu"] else []
    arguments += [x.at(()) if node["by_value"] and not x.shape else _pointer(x) for x in context.operands(node)]
    places = [_place(Tensor(builder, x.dtype, x.shape)) for x in node.results[node["returns_value"] :]]
    written = tuple(place.buffer for place in places)
    for place in places:  # a skipped call must leave values, not undefined bits
        if place.buffer.space == "stack":
            for i in range(affine.high(place.size)):
                builder.store(place.buffer, i, builder.constant(0, place.dtype))
    no_status = node.attributes.get("no_status")
    returned = builder.variable(builder.constant(0, node.result.dtype if node["returns_value"] else dtypes.I32))
    with builder.if_(status.get().eq(0)):
        code = Scalar(builder, node.result.dtype if node["returns_value"] else dtypes.I32)
        result = None if no_status and not node["returns_value"] else code
        builder.block.append(ir.Call(result, node["symbol"], (*arguments, *written), written, builder.location))
        if not no_status:
            with builder.if_(code < 0):
                status.set(code)
            with builder.else_():
                returned.set(code)
        elif node["returns_value"]:
            returned.set(code)
    builder.module.external_functions[node["symbol"]] = None
    results = [Registers.of(x) if x.buffer.space == "stack" and x.size != 0 else x for x in places]
    return [Registers(builder, (), [returned.get()])] * node["returns_value"] + results
