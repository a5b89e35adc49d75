"""Captures a StableHLO .mlir file."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxlib.mlir import ir

from barejax.errors import CompileError
from barejax.frontends.calling import Tree
from barejax.frontends.captured import Captured
from barejax.frontends.importers import check_examples
from barejax.frontends.models import types_of
from barejax.options import Options
from barejax.support import mlir
from barejax.support.artifacts import StableHlo
from barejax.support.jax_internals import enable_x64, is_a
from barejax.support.signature import Leaf, Signature

if TYPE_CHECKING:
    from jaxlib.xla_client import LoadedExecutable

LARGEST_MLIR_BYTES = 64 * 2**20


def _read(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > LARGEST_MLIR_BYTES:
            raise CompileError(f"{path.name} has {size:,} bytes, and the limit is {LARGEST_MLIR_BYTES:,}")
        contents = path.read_bytes()
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if contents.startswith(b"ML\xefR"):
        raise CompileError(f"{path.name} is MLIR bytecode\n  try: save the text that Exported.mlir_module() returns")
    try:
        return contents.decode("utf-16" if contents[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise CompileError(f"cannot read {path.name}: it is not text") from None


def _leaves(role: str, types: Sequence[ir.Type], path: Path) -> list[Leaf]:
    leaves: list[Leaf] = []
    for type_ in types:
        dtype, shape = mlir.tensor_type(type_)
        if None in shape or is_a(type_, ir.TupleType):
            raise CompileError(f"main in {path.name} has a {type_}\n  try: export it with flat arrays of static shapes")
        leaves += [] if dtype is None else [Leaf(f"{role}{len(leaves)}", shape, dtype)]
    return leaves


def capture_stablehlo(path: Path, examples: Sequence[object], name: str, options: Options) -> Captured:
    if options.dimensions:
        raise CompileError(f"the shapes of {path.name} are fixed, so it takes neither variants nor bounds")
    if options.precision:
        raise CompileError(f"the types of {path.name} are fixed, so it takes no precision=")
    text = _read(path)
    module = mlir.parse(text, path.name)
    function_type = ir.FunctionType(mlir.main_function(module).attributes["function_type"].value)
    inputs, results = _leaves("input", function_type.inputs, path), _leaves("result", function_type.results, path)
    check_examples(path, inputs, examples)
    states = options.state_positions
    if states != tuple(sorted(states)) or any(i >= len(inputs) for i in states):
        raise CompileError(f"state is a rising list of positions below {len(inputs)} for {path.name}, not {states}")
    if types_of([inputs[i] for i in states]) != types_of(results[: len(states)]):
        raise CompileError(f"the first results of {path.name} do not have the types of its state")
    inputs = [replace(leaf, is_state=i in states) for i, leaf in enumerate(inputs)]
    signature, examples = Signature(name, tuple(inputs), tuple(results[len(states) :])), types_of(inputs)
    result_tree = Tree.split(types_of(results)[0] if len(results) == 1 else types_of(results))[0]
    initial = tuple(np.zeros(leaf.shape, leaf.dtype) for leaf in signature.states)
    versions, order = (StableHlo(text, {}, str(path)),), tuple(range(len(states)))
    return Captured(signature, versions, examples, Tree.split(examples)[0], result_tree, order, initial, _on_xla(text))


def _on_xla(text: str) -> Callable[..., list[np.ndarray]]:
    @functools.cache
    def executable() -> LoadedExecutable:
        from jax.extend.backend import get_backend
        from jaxlib import lapack, xla_client

        lapack._lapack.initialize()  # JAX does so only when it lowers a call to LAPACK itself
        backend = get_backend("cpu")
        try:
            return backend.compile_and_load(text, xla_client.DeviceList(tuple(backend.devices()[:1])))
        except RuntimeError as error:
            raise CompileError(f"there is no reference, as XLA cannot compile the file: {str(error)[:200]}") from None

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        with enable_x64():
            return [np.asarray(result) for result in executable().execute([jax.device_put(x) for x in inputs])]

    return run
