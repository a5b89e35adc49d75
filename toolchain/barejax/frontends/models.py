"""What the importers of models have in common."""

from __future__ import annotations

import importlib.util
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from barejax.errors import CompileError
from barejax.support.signature import Leaf
from barejax.transforms.int8.fixed_point import Array

if TYPE_CHECKING:
    from jax.tree_util import PyTreeDef

# The names of the layers of each model that has been imported, by the `file` of their Locations.
LAYER_NAMES: dict[str, Sequence[str]] = {}


@dataclass(frozen=True)
class Model:
    """`function(*inputs)` returns the new state and then the outputs: an array if there is one, or else a tuple.

    The state, if the model has any, is the first of the inputs, which are marked `is_state`.
    """

    function: Callable[..., Any]
    inputs: tuple[Leaf, ...]
    outputs: tuple[Leaf, ...]
    initial_state: tuple[np.ndarray, ...] = ()
    file: str | None = None  # of its layers' Locations
    arguments: PyTreeDef | None = None  # their structure, if the function takes pytrees

    def nested(self, examples: object, results: PyTreeDef) -> Model:
        """The same model, with arguments nested as the examples are, and results in the given structure."""

        def function(*arguments: object) -> object:
            return jax.tree.unflatten(results, jax.tree.leaves(self.function(*jax.tree.leaves(arguments))))

        return replace(self, function=function, arguments=jax.tree.structure(examples))


class Unsupported(Exception):
    """Why an operator cannot be translated. The importer says which operator it is."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Unsupported(problem)


def require_packages(subject: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise CompileError(
            f"{subject} needs packages that are not installed: {', '.join(missing)}\n"
            f"  try: install barejax or barejax-core with the extra [{extra}]"
        )


def name_layers(file: str, names: Sequence[str], is_file: bool = True) -> str:
    """Lets reports name the layers, and returns the `file` of their Locations. Models that have none get a folder."""
    file = file if is_file else f"{zlib.crc32(repr(names).encode()):08x}/{file}"
    LAYER_NAMES[file] = names
    return file


def describe_types(arrays: Sequence[Array]) -> str:
    return "(" + ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays) + ")"


def types_of(leaves: Sequence[Leaf]) -> tuple[jax.ShapeDtypeStruct, ...]:
    return tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)


def result_types(function: Any, inputs: Sequence[Leaf]) -> list[jax.ShapeDtypeStruct]:
    """Tracing checks every operator of a jitted model, and JAX keeps the trace for the compiler."""
    try:
        return jax.tree.leaves(function.eval_shape(*types_of(inputs)))
    except CompileError as error:
        raise CompileError(str(error)) from None  # without JAX's note on its own frames
