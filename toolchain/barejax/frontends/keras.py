"""A Keras 3 model as a JAX function. Keras's JAX back end does the work."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import jax
import numpy as np

from barejax.errors import CompileError, summary
from barejax.frontends.models import Model, name_layers, require_packages, result_types
from barejax.support.jax_internals import inlined
from barejax.support.names import c_names
from barejax.support.signature import Leaf

if TYPE_CHECKING:
    from keras import KerasTensor
    from numpy.typing import ArrayLike


_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _keras(subject: str) -> ModuleType:
    require_packages(subject, "keras", "keras")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "jax"
    import keras

    if keras.backend.backend() != "jax":
        raise CompileError(
            f"{subject} needs Keras's JAX back end, and this process has chosen {keras.backend.backend()}\n"
            "  try: set KERAS_BACKEND=jax before Keras is imported, or compile the saved file on the command line"
        )
    return keras


def _in_scope(call: Callable[_Parameters, _Result], number: int) -> Callable[_Parameters, _Result]:
    return jax.named_scope(f"layer:{number}:")(call)


def _shape(port: KerasTensor, example: ArrayLike | None, name: str) -> tuple[int, ...]:
    if example is None and None in port.shape[1:]:
        raise CompileError(f"{name}: the input {port.name!r} has the open shape {port.shape}, so it needs an example")
    shape = tuple(n or 1 for n in port.shape) if example is None else tuple(np.shape(example))
    if len(shape) != len(port.shape) or any(wanted not in (None, n) for wanted, n in zip(port.shape, shape)):
        raise CompileError(f"{name}: the input {port.name!r} has the shape {port.shape}, and its example has {shape}")
    return shape


def load_keras(path: Path, examples: Sequence[object]) -> Model:
    keras = _keras(path.name)
    if not path.is_file():
        raise CompileError(f"cannot read {path}: there is no such file")
    try:
        with jax.core.eval_context():
            model = keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
        ports = model.inputs
    except Exception as error:  # Keras raises anything
        raise CompileError(f"Keras cannot load {path.name}: {summary(error)}") from error
    if stateful := [layer.name for layer in model._flatten_layers() if getattr(layer, "stateful", False)]:
        raise CompileError(f"{path.name}: {stateful[0]} is stateful\n  try: initial_state and return_state=True")
    given = jax.tree.leaves(examples) or [None] * len(ports)
    if len(given) != len(ports):
        raise CompileError(f"{path.name} takes {len(ports)} inputs, and there are {len(given)} examples")
    for number, layer in enumerate(model.layers):
        layer.call = _in_scope(layer.call, number)

    def function(*arguments: jax.Array) -> jax.Array | tuple[jax.Array, ...]:
        nested = keras.tree.pack_sequence_as(getattr(model, "_functional", model).input, list(arguments))
        results = tuple(keras.tree.flatten(model(nested, training=False)))
        return results[0] if len(results) == 1 else results

    jitted = inlined(function)
    names = c_names([port.name for port in ports] + getattr(model, "output_names", ["output"]))
    inputs = [
        Leaf(name, _shape(port, example, path.name), np.dtype(jax.dtypes.canonicalize_dtype(port.dtype)))
        for name, port, example in zip(names, ports, given)
    ]
    results = result_types(jitted, inputs)
    names = c_names([*names, *["output"] * len(results)])[len(ports) :]
    outputs = [Leaf(name, x.shape, x.dtype) for name, x in zip(names, results)]
    file = name_layers(str(path), [f"{type(layer).__name__} {layer.name}" for layer in model.layers])
    return Model(jitted, tuple(inputs), tuple(outputs), file=file)
