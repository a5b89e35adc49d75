"""The exported functions: NAME_run or one for each method, and NAME_init."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from barejax.errors import Status
from barejax.graph.ir import Region
from barejax.loops import ir, nests
from barejax.loops.builder import Builder
from barejax.loops.emitter import Emitter
from barejax.loops.memory import MemoryPlan
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Constant, Stored, Tensor
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Symbol
from barejax.support.signature import Leaf, Signature
from barejax.support.structs import struct_of


@dataclass(frozen=True)
class Version:
    """The graph for one choice of each dimension that has variants. A bounded dimension is a symbol."""

    sizes: Mapping[str, Index]
    graph: Region


@dataclass(eq=False)
class OnStruct(ir.Function):
    """Printed with one pointer, first, in place of the parameters that are fields of the struct."""

    struct_bytes: int = 1
    offsets: Mapping[ir.Buffer, int] = field(default_factory=dict)


def _function(
    builder: Builder, name: str, signature: Signature, parameters: Sequence[Scalar | ir.Buffer]
) -> ir.Function:
    """Portable C keeps a pointer for each field, and leaves the struct's layout to its compiler."""
    if not (signature.method or signature.methods) or not builder.target.has_machine_code:
        return ir.Function(name, tuple(parameters), [])
    struct, buffers = struct_of(signature.states), [x for x in parameters if isinstance(x, ir.Buffer)]
    offsets = {buffer: place.offset for buffer, place in zip(buffers, struct.places)}
    return OnStruct(name, tuple(parameters), [], struct_bytes=struct.root.nbytes, offsets=offsets)


def _parameter(leaf: Leaf, space: ir.Space) -> ir.Buffer:
    dtype = dtypes.real_part(leaf.dtype)
    return ir.Buffer(dtype, leaf.nbytes // dtype.itemsize, space, leaf.name)


def define_run(builder: Builder, signature: Signature, versions: Sequence[Version]) -> None:
    """The workspace becomes a parameter when the function is printed."""
    sizes = {dimension.name: Scalar(builder, dtypes.I32) for dimension in signature.dimensions}
    inputs = [_parameter(leaf, "state" if leaf.is_state else "input") for leaf in signature.inputs]
    outputs = [_parameter(leaf, "output") for leaf in signature.outputs]
    qpu = None if signature.qubits is None else ir.Buffer(dtypes.I8, 1, "handle", "qpu")
    parameters: list[Scalar | ir.Buffer] = [*sizes.values(), *inputs, *outputs, *([qpu] if qpu else [])]
    function = _function(builder, signature.symbol, signature, parameters)
    with builder.inside(function.body, isolated=True):
        status = builder.variable(builder.constant(Status.SIZE if sizes else Status.OK, dtypes.I32))
        for version in versions:
            can_fail = version.graph.has("call")
            emitter = Emitter(builder, status if can_fail else None, qpu)
            if not sizes:
                _body(emitter, version.graph, inputs, outputs)
                continue
            applies = builder.constant(True, dtypes.BOOL)
            for name, size in version.sizes.items():
                applies &= (sizes[name] >= affine.low(size)) & (sizes[name] <= affine.high(size))
            with builder.if_(applies):
                status.set(Status.OK)
                for name, size in version.sizes.items():
                    for symbol in affine.symbols(size):
                        _bind(symbol, sizes[name])
                _body(emitter, version.graph, inputs, outputs)
        function.result = status.get()
    builder.module.entries.append(function)


def _bind(symbol: Symbol, size: Scalar) -> None:
    symbol.value = size.builder.within(size, symbol.low, symbol.high)


def _body(emitter: Emitter, graph: Region, inputs: Sequence[ir.Buffer], outputs: Sequence[ir.Buffer]) -> None:
    builder = emitter.builder
    places = [buffer for buffer in inputs if buffer.space == "state"] + list(outputs)
    for buffer, value in [*zip(places, graph.results, strict=True), *zip(inputs, graph.arguments, strict=True)]:
        buffer.length = value.size
    results = emitter.region(graph, [Stored(builder, x, value.shape) for x, value in zip(inputs, graph.arguments)])

    def settled(place: ir.Buffer, tensor: Tensor) -> Tensor:
        """A new state may read the old ones, so it is evaluated before any of them changes."""
        is_safe = isinstance(tensor, Stored) and tensor.buffer.space != "state"
        return tensor if is_safe or place.space == "output" else nests.copy_of(tensor)

    unchanged = dict(set(zip(inputs, graph.arguments)) & set(zip(places, graph.results)))
    pairs = [(place, settled(place, tensor)) for place, tensor in zip(places, results) if place not in unchanged]
    for place, tensor in sorted(pairs, key=lambda pair: pair[0].space == "state"):
        nests.assign(Stored(builder, place, tensor.shape), tensor)


def define_init(builder: Builder, signature: Signature, state: Sequence[np.ndarray]) -> None:
    places = [_parameter(leaf, "output") for leaf in signature.states]
    function = _function(builder, f"{signature.name}_init", signature, places)
    with builder.inside(function.body, isolated=True):
        for place, array in zip(places, state, strict=True):
            tensor = Constant(builder, np.ascontiguousarray(array).reshape(-1).view(place.dtype))
            nests.assign(Stored(builder, place, tensor.shape), tensor)
    builder.module.entries.append(function)


def shared_plan(plans: Sequence[MemoryPlan]) -> MemoryPlan:
    """Entries never run at once, so each has the whole workspace. Their steps are numbered one after another."""
    whole = plans[0]
    for plan in plans[1:]:
        start = max((placement.last + 1 for placement in whole.placements), default=0)
        later = [replace(x, first=x.first + start, last=x.last + start) for x in plan.placements]
        whole = replace(
            whole,
            storage=whole.storage | plan.storage,
            offsets=whole.offsets | plan.offsets,
            placements=(*whole.placements, *later),
            workspace_bytes=max(whole.workspace_bytes, plan.workspace_bytes),
        )
    return whole
