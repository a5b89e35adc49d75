"""Makes a function, with named inputs and outputs, from an ONNX graph."""

import ast
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import ArrayLike

from barejax.errors import CompileError
from barejax.frontends.models import Model, Unsupported, describe_types, name_layers, result_types
from barejax.frontends.onnx import reader
from barejax.frontends.onnx.interpreter import Interpreter
from barejax.frontends.onnx.operation import runtime_type
from barejax.frontends.onnx.values import Value
from barejax.support import dtypes
from barejax.support.jax_internals import inlined
from barejax.support.names import c_names
from barejax.support.signature import Leaf


def import_model(
    model: onnx.ModelProto, file: str, examples: Sequence[object], compact: bool, is_file: bool = True
) -> Model:
    """`file` is what errors and profiles call the model. `compact` trades speed for less code."""
    name, graph = Path(file).name, model.graph
    interpreter = Interpreter(model, name, compact)
    constants = {tensor.name for tensor in (*graph.initializer, *(x.values for x in graph.sparse_initializer))}
    ports = [port for port in graph.input if port.name not in constants]
    names = c_names([str(port.name) for port in (*ports, *graph.output)])
    try:
        inputs = _inputs(ports, names, jax.tree.leaves(examples))
    except Unsupported as error:
        raise CompileError(f"{name}: {error}") from None

    def function(*arguments: jax.Array | np.ndarray) -> jax.Array | tuple[jax.Array, ...]:
        types = [runtime_type(leaf.dtype) for leaf in inputs]
        if [x.dtype for x in arguments] != types or not all(map(_fits, ports, (x.shape for x in arguments))):
            wanted = ", ".join(f"{dtype}{_spell(port)}" for dtype, port in zip(types, ports))
            raise TypeError(f"{name} takes ({wanted}), not {describe_types(arguments)}")
        values = interpreter.run({port.name: Value(x) for port, x in zip(ports, arguments)})
        results = tuple(_result(value, port, name) for value, port in zip(values, graph.output))
        return results[0] if len(results) == 1 else results

    jitted = inlined(function)
    outputs = [Leaf(n, x.shape, x.dtype) for n, x in zip(names[len(ports) :], result_types(jitted, inputs))]
    file = name_layers(file, list(map(_layer_name, graph.node)), is_file)
    inputs = [_with_scale(leaf, port.name, graph) for leaf, port in zip(inputs, ports)]
    outputs = [_with_scale(leaf, port.name, graph) for leaf, port in zip(outputs, graph.output)]
    return Model(jitted, tuple(inputs), tuple(outputs), file=file)


def _result(value: Value, port: onnx.ValueInfoProto, name: str) -> jax.Array:
    array = value.in_file_order().array
    if isinstance(array, tuple) or array.dtype not in dtypes.BY_MLIR_NAME.values():
        kind = "a sequence" if isinstance(array, tuple) else "text" if array.dtype == object else f"of {array.dtype}"
        raise CompileError(f"{name}: the output {port.name!r} is {kind}, which is not supported")
    return jnp.asarray(array)


def _dimensions(port: onnx.ValueInfoProto) -> list[int | str] | None:
    """An open dimension is its name, which may be empty."""
    if not port.type.tensor_type.HasField("shape"):
        return None
    dimensions = port.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else str(d.dim_param) for d in dimensions]


def _spell(port: onnx.ValueInfoProto) -> str:
    dimensions = _dimensions(port)
    return "[...]" if dimensions is None else f"[{', '.join(str(d) or '?' for d in dimensions)}]"


def _fits(port: onnx.ValueInfoProto, shape: Sequence[int]) -> bool:
    wanted = _dimensions(port)
    return (
        wanted is None or len(wanted) == len(shape) and all(isinstance(d, str) or d == n for d, n in zip(wanted, shape))
    )


def _inputs(ports: Sequence[onnx.ValueInfoProto], names: Sequence[str], examples: Sequence[ArrayLike]) -> list[Leaf]:
    if examples and len(examples) != len(ports):
        wanted = ", ".join(f"{port.name}{_spell(port)}" for port in ports)
        raise Unsupported(f"it takes {len(ports)} inputs ({wanted}), and there are {len(examples)} examples")
    batches = {"", "batch", "batch_size"} | {d for port in ports for d in (_dimensions(port) or [])[:1]}
    leaves = []
    for position, (port, name) in enumerate(zip(ports, names)):
        subject, dimensions = f"the input {port.name!r}", _dimensions(port)
        if not port.type.HasField("tensor_type"):
            raise Unsupported(f"{subject} is not a tensor")
        if (dtype := reader.dtype_of(port.type.tensor_type.elem_type)) not in dtypes.BY_MLIR_NAME.values():
            raise Unsupported(f"{subject} is {'text' if dtype.kind == 'O' else f'of {dtype}'}, which is not supported")
        if examples:
            shape = tuple(np.shape(examples[position]))
            if not _fits(port, shape):
                raise Unsupported(f"{subject} has the shape {_spell(port)}, and its example has {list(shape)}")
        elif dimensions is None or any(isinstance(d, str) and (not d or d not in batches) for d in dimensions[1:]):
            raise Unsupported(
                f"{subject} has the open shape {_spell(port)}\n"
                "  try: give an example for each input, or on the command line a type such as --input f32[1,49,40]"
            )
        else:
            shape = tuple(1 if isinstance(d, str) else d for d in dimensions)
        reader.check_shape(shape)
        leaves.append(Leaf(name, shape, runtime_type(dtype)))
    return leaves


def _with_scale(leaf: Leaf, name: str, graph: onnx.GraphProto) -> Leaf:
    """An integer port has the scale of the node that reads or writes it."""
    constants = {tensor.name: tensor for tensor in graph.initializer if np.prod(tensor.dims) == 1}
    for node in graph.node if leaf.dtype.kind in "iu" else ():
        settings: Sequence[str] = []
        if node.input[:1] == [name] and node.op_type in ("DequantizeLinear", "QLinearConv", "QLinearMatMul"):
            settings = node.input[1:3]
        elif node.output[:1] == [name]:
            start = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6}.get(node.op_type)
            settings = node.input[start : start + 2] if start else []
        if settings and all(setting in constants for setting in settings):
            scale, zero, *_ = *(reader.array_of(constants[setting]).item() for setting in settings), 0
            return replace(leaf, scale=float(scale), zero_point=int(zero)) if np.isfinite(scale) else leaf
    return leaf


def _layer_name(node: onnx.NodeProto) -> str:
    name = node.name
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":  # the modules that it is in, and then its own name
            with contextlib.suppress(ValueError, SyntaxError, LookupError, TypeError):
                name = ast.literal_eval(entry.value[:4096])[-2] or name
    return " ".join(f"{node.op_type} {name}".split())
