"""The exported functions: NAME_run and NAME_init."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.errors import Status
from barejax.graph.ir import Region
from barejax.loops import ir, nests
from barejax.loops.builder import Builder
from barejax.loops.emitter import Emitter
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Constant, Stored, Tensor
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Symbol
from barejax.support.signature import Leaf, Signature


@dataclass(frozen=True)
class Version:
    """The graph for one choice of each dimension that has variants. A bounded dimension is a symbol."""

    sizes: Mapping[str, Index]
    graph: Region


def _parameter(leaf: Leaf, space: ir.Space) -> ir.Buffer:
    dtype = dtypes.real_part(leaf.dtype)
    return ir.Buffer(dtype, leaf.nbytes // dtype.itemsize, space, leaf.name)


def define_run(builder: Builder, signature: Signature, versions: Sequence[Version]) -> None:
    """The workspace becomes a parameter when the function is printed."""
    sizes = {dimension.name: Scalar(builder, dtypes.I32) for dimension in signature.dimensions}
    inputs = [_parameter(leaf, "state" if leaf.is_state else "input") for leaf in signature.inputs]
    outputs = [_parameter(leaf, "output") for leaf in signature.outputs]
    qpu = None if signature.qubits is None else ir.Buffer(dtypes.I8, 1, "handle", "qpu")
    function = ir.Function(f"{signature.name}_run", (*sizes.values(), *inputs, *outputs, *([qpu] if qpu else [])), [])
    with builder.inside(function.body, isolated=True):
        status = builder.variable(builder.constant(Status.SIZE if sizes else Status.OK, dtypes.I32))
        for version in versions:
            can_fail = any(node.op == "call" for node in version.graph.walk())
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

    pairs = [(place, settled(place, tensor)) for place, tensor in zip(places, results)]
    for place, tensor in sorted(pairs, key=lambda pair: pair[0].space == "state"):
        nests.assign(Stored(builder, place, tensor.shape), tensor)


def define_init(builder: Builder, signature: Signature, state: Sequence[np.ndarray]) -> None:
    places = [_parameter(leaf, "output") for leaf in signature.states]
    function = ir.Function(f"{signature.name}_init", tuple(places), [])
    with builder.inside(function.body, isolated=True):
        for place, array in zip(places, state, strict=True):
            tensor = Constant(builder, np.ascontiguousarray(array).reshape(-1).view(place.dtype))
            nests.assign(Stored(builder, place, tensor.shape), tensor)
    builder.module.entries.append(function)
