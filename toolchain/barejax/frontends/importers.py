"""Chooses the importer for a trained model, and captures the function that it gives."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from barejax.errors import CompileError
from barejax.frontends import estimators, keras, onnx, pytorch
from barejax.frontends.captured import Captured
from barejax.frontends.jax.functions import capture_function, with_leaves
from barejax.frontends.models import Model, types_of
from barejax.options import Options
from barejax.support.jax_internals import enable_x64
from barejax.support.signature import Leaf

SUFFIXES = (".tflite", ".onnx", ".keras")


def _suffix(source: object) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def is_model(source: object) -> bool:
    return _suffix(source) in SUFFIXES or pytorch.is_torch_module(source) or estimators.is_estimator_method(source)


def load_model(source: Any, *examples: object, optimize: str = "speed") -> Model:
    """Any model that `compile` takes, as a JAX function to use in other code. The examples are those of `compile`."""
    compact = optimize == "size"
    if not is_model(source):
        raise CompileError(
            "load_model takes a .tflite, .onnx or .keras file, a torch.nn.Module, or a method of a fitted estimator "
            f"such as forest.predict, not {source if isinstance(source, str) else f'a {type(source).__name__}'}"
        )
    if pytorch.is_torch_module(source):
        return pytorch.import_torch(source, examples, compact)
    if estimators.is_estimator_method(source):
        return estimators.import_estimator(source, examples, compact)
    if _suffix(source) == ".onnx":
        return onnx.load_onnx(source, *examples, optimize=optimize)
    if _suffix(source) == ".keras":
        return keras.load_keras(Path(source), examples)
    from barejax.frontends.tflite import load_tflite

    model = load_tflite(source)
    check_examples(Path(source), model.inputs, examples)
    return model


def check_examples(path: Path, inputs: Sequence[Leaf], examples: Sequence[object]) -> None:
    wanted = [leaf.shape for leaf in inputs]
    if examples and (given := [np.shape(x) for x in jax.tree.leaves(examples)]) != wanted:
        raise CompileError(f"{path.name} takes the shapes {wanted}, and the examples have {given}: it needs none")


def capture_model(source: Any, examples: Sequence[object], name: str, options: Options) -> Captured:
    subject = Path(source).name if _suffix(source) else name
    if options.dimensions:
        raise CompileError(f"the shapes of {subject} are fixed, so it takes neither variants nor bounds")
    if _suffix(source) == ".tflite":
        if options.state_positions:
            raise CompileError(f"{subject} says itself what its state is, so it takes no state=")
        options = replace(options, precision="f32")
    # An ONNX file keeps its own types. Other models have 64 bits if JAX has, as any function does.
    with enable_x64(not options.precision and (_suffix(source) == ".onnx" or jax.config.read("jax_enable_x64"))):
        model = load_model(source, *examples, optimize=options.optimize)
        count = len(model.initial_state)
        leaves: list[np.ndarray | jax.ShapeDtypeStruct] = [*model.initial_state, *types_of(model.inputs[count:])]
        if count:
            options = replace(options, state=tuple(range(count)))
        elif options.state_positions and examples:  # they are its first values
            given = zip(jax.tree.leaves(examples), leaves)
            leaves = [x if isinstance(x, jax.ShapeDtypeStruct) else _values(x, like.dtype) for x, like in given]
        arguments = jax.tree.unflatten(model.arguments, leaves) if model.arguments else leaves
        captured = capture_function(model.function, tuple(arguments), name, options)
    inputs = [replace(leaf, is_state=own.is_state) for leaf, own in zip(model.inputs, captured.signature.inputs)]
    outputs = model.outputs[len(model.outputs) - len(captured.signature.outputs) :]
    return with_leaves(captured, inputs, outputs, model.file)


def _values(example: object, dtype: np.dtype) -> np.ndarray:
    return np.asarray(example.detach() if hasattr(example, "detach") else example).astype(dtype)
