"""Captures a Python function."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray

from barejax.errors import CompileError
from barejax.frontends import calling
from barejax.frontends.captured import Captured
from barejax.frontends.jax import shapes
from barejax.frontends.jax.bindings import current_binding
from barejax.frontends.jax.bounded_search import bounded_search
from barejax.frontends.jax.precision import single_precision
from barejax.frontends.jax.reference import Reference
from barejax.frontends.jax.tracing import FlatFunction, stablehlo_text
from barejax.frontends.python import adopt
from barejax.options import Options
from barejax.support import dtypes, jax_internals
from barejax.support.artifacts import StableHlo
from barejax.support.names import c_names
from barejax.support.signature import Leaf, Signature
from barejax.transforms.finite import with_nan_checks


def _static_positions(function: object) -> tuple[int, ...]:
    settings = getattr(function, "compile_options", None) or getattr(function, "_jit_info", None)
    return tuple(getattr(settings, "static_argnums", None) or ())


def _type_of(example: Any, name: str) -> jax.ShapeDtypeStruct:
    if calling.is_key(example):
        return jax.eval_shape(jax.random.key_data, example)
    if not hasattr(example, "dtype"):
        return jax.ShapeDtypeStruct(
            (), jax.dtypes.canonicalize_dtype(type(example)), weak_type=not isinstance(example, bool)
        )
    dtype = np.dtype(example.dtype).newbyteorder("=") if example.dtype.kind in "iufc" else example.dtype
    if dtype not in dtypes.BY_MLIR_NAME.values():
        raise CompileError(f"{name} has the element type {dtype}, which is not supported")
    weak = getattr(example, "weak_type", False)
    return jax.ShapeDtypeStruct(tuple(example.shape), jax.dtypes.canonicalize_dtype(dtype), weak_type=weak)


def _describe(x: jax.ShapeDtypeStruct | ShapedArray) -> str:
    return f"{x.dtype}[{', '.join(map(str, x.shape))}]"


def _initial(example: object, leaf: Leaf) -> np.ndarray:
    if isinstance(example, jax.ShapeDtypeStruct):
        return np.zeros(leaf.shape, leaf.dtype)
    return np.asarray(calling.without_key_type(example)).astype(leaf.dtype)


def capture_function(
    function: Callable[..., object], examples: Sequence[object], name: str, options: Options, can_fail: bool = True
) -> Captured:
    dimensions, positions = options.dimensions, options.state_positions
    if beyond := [position for position in positions if position >= len(examples)]:
        raise CompileError(f"state names argument {beyond[0]}, and there are only {len(examples)} examples")
    tree, arrays = calling.Tree.split(tuple(examples), _static_positions(function))
    for i, value in tree.fixed.items():
        if not callable(value) and not isinstance(value, str | int | float | np.generic):
            raise CompileError(f"leaf {i} of the examples is a {type(value).__name__}, not an array or a number")
    names = calling.input_names(function, tree)
    states = [i for position in positions for i, path in enumerate(tree.paths) if path[0].idx == position]
    order = tuple(states.index(i) for i in sorted(states))
    if options.bounds:  # or its tests of a size would not be guarded, where it is installed
        adopt(function)
    flat = FlatFunction(function, tree, arrays, can_fail)
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64  # the reference keeps it, whatever the setting is later

    def precision() -> contextlib.AbstractContextManager:
        return single_precision() if options.precision else jax_internals.enable_x64(bool(x64))

    versions, result_types = [], []
    with precision():
        types = [_type_of(example, leaf_name) for example, leaf_name in zip(arrays, names)]
        flat.state_dtypes = [types[i].dtype for i in states]
        shapes.check_dimensions(names, types, dimensions)
        for sizes in shapes.choices(dimensions):
            given = [shapes.specialized(x, sizes) for x in types]
            traced = flat.trace(given, order)
            for i, new in zip(sorted(states), traced.jaxpr.out_avals):
                if _describe(new) != _describe(given[i]):
                    raise CompileError(
                        f"the state {names[i]} is {_describe(given[i])}, "
                        f"and the result that replaces it is {_describe(new)}\n"
                        "  the function must return the new state first, in the order of state="
                    )
            result_types.append(traced.jaxpr.out_avals[len(states) :])
            versions.append(StableHlo(stablehlo_text(with_nan_checks(traced) if options.checks else traced), sizes))

    assert flat.results is not None
    if flat.results.fixed and not all(map(callable, flat.results.fixed.values())):
        raise CompileError(
            f"the function returns a {type(next(iter(flat.results.fixed.values()))).__name__}, not an array"
        )
    reserved = [dimension.name for dimension in dimensions]
    unique = c_names([*reserved, *names, *calling.result_names(flat.results)[len(states) :]])[len(reserved) :]
    inputs = tuple(shapes.leaf_for(unique[i], [x], dimensions, i in states) for i, x in enumerate(types))
    outputs = tuple(shapes.leaf_for(n, xs, dimensions) for n, xs in zip(unique[len(names) :], zip(*result_types)))
    initial = tuple(_initial(example, leaf) for example, leaf in zip(arrays, inputs) if leaf.is_state)

    bound = current_binding()

    @contextlib.contextmanager
    def setting() -> Iterator[None]:
        with precision(), bound(), bounded_search():
            yield

    reference = Reference(
        flat, types, order, [leaf.dtype for leaf in (*(x for x in inputs if x.is_state), *outputs)], setting
    )
    signature = Signature(name, inputs, outputs, dimensions)
    jaxpr = None if dimensions else traced.jaxpr
    return Captured(signature, tuple(versions), tuple(examples), tree, flat.results, order, initial, reference, jaxpr)


def with_leaves(captured: Captured, inputs: Sequence[Leaf], outputs: Sequence[Leaf], file: str | None) -> Captured:
    """The same program with a model's own names and scales."""
    signature = replace(captured.signature, inputs=tuple(inputs), outputs=tuple(outputs))
    return replace(captured, signature=signature, versions=tuple(replace(v, file=file) for v in captured.versions))
