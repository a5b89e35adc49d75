"""Makes a function, with named inputs and outputs, from a model file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from barejax.errors import CompileError
from barejax.frontends.models import Model, describe_types, name_layers, result_types
from barejax.frontends.tflite.adaptation import adapted, flipped
from barejax.frontends.tflite.interpreter import Interpreter
from barejax.frontends.tflite.reader import Tensor, read_subgraphs
from barejax.support.jax_internals import inlined
from barejax.support.signature import Leaf


def load_tflite(path: str | os.PathLike[str]) -> Model:
    """Reads a .tflite file. Whatever is damaged or unsupported in it is a CompileError, here and not later."""
    path = Path(path)
    stored = read_subgraphs(path)
    subgraphs = adapted(stored)
    main = subgraphs[0]
    if not main.outputs:
        raise CompileError(f"{path.name} has no outputs")

    def ports(indices: Sequence[int]) -> list[Tensor]:
        """Those of a uint8 model stay uint8, though its layers are int8."""
        return [(stored[0] if main.tensors[i].dtype == np.int8 else main).tensors[i] for i in indices]

    interpreter = Interpreter(path, subgraphs)
    initial_state = tuple(interpreter.initial_state())
    inputs = _leaves("state", interpreter.variables.tensors, path)
    inputs += _leaves("input", ports(main.inputs), path)
    outputs = _leaves("output", ports(main.outputs), path)

    def model(*arguments: jax.Array | np.ndarray) -> object:
        if describe_types(arguments) != describe_types(inputs):
            raise TypeError(f"{path.name} takes {describe_types(inputs)}, not {describe_types(arguments)}")
        state = list(arguments[: len(initial_state)])
        given = [flipped(x, main.tensors[i].dtype) for x, i in zip(arguments[len(state) :], main.inputs)]
        values = [flipped(x, leaf.dtype) for x, leaf in zip(interpreter.run(given, state), outputs)]
        results = (*state, *values)
        return results[0] if len(results) == 1 else results

    function = inlined(model)
    result_types(function, inputs)
    file = name_layers(str(path), [operator.name for operator in main.operators])
    return Model(function, inputs, outputs, initial_state, file)


def _leaves(role: str, tensors: Sequence[Tensor], path: Path) -> tuple[Leaf, ...]:
    """The role and the position make each name valid and unique in C, whatever the file calls the tensor."""
    leaves = []
    for position, tensor in enumerate(tensors):
        if tensor.dtype.itemsize > 4:
            raise CompileError(f"{path.name} has an {role} of type {tensor.dtype}, which is not supported")
        words = re.findall("[A-Za-z0-9]+", re.sub(r"^serving_default_|:\d+$", "", tensor.name)[-32:])
        name = role if len(tensors) == 1 else "_".join([f"{role}{position}", *words])
        scale, zero_point = None, None
        if tensor.dtype.kind in "iu" and len(tensor.scales) == len(tensor.zero_points) == 1:
            scale, zero_point = float(tensor.scales[0]), int(tensor.zero_points[0])
            if not np.isfinite(scale):
                raise CompileError(f"{path.name} is damaged: tensor {tensor.name!r} has a scale of {scale}")
        leaves.append(Leaf(name, tensor.shape, tensor.dtype, role == "state", scale=scale, zero_point=zero_point))
    return tuple(leaves)
