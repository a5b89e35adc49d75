"""64-bit integers while `jax_enable_x64` is off.

JAX sees only their two halves. One primitive joins them, computes with that setting on, and splits the results, and
LLVM removes the splitting and joining.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from barejax.support.jax_internals import core, enable_x64

if TYPE_CHECKING:
    from jax.tree_util import PyTreeDef
    from jaxlib.mlir import ir

Plain = jax.Array | np.ndarray | np.generic


@functools.partial(jax.tree_util.register_dataclass, data_fields=["low", "high"], meta_fields=["dtype"])
@dataclass(frozen=True, eq=False)
class Wide:
    low: Plain
    high: Plain
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape


Raw = Plain | Wide


def is_split(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and jax.dtypes.canonicalize_dtype(dtype) != dtype


def _split(array: Any) -> Raw:
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        return Wide(array.astype(np.uint32), (array >> 32).astype(np.uint32), np.dtype(array.dtype))
    return array.astype({"float64": np.float32, "complex128": np.complex64}.get(array.dtype.name, array.dtype))


def _join(raw: Raw) -> Plain:
    if not isinstance(raw, Wide):
        return raw
    return raw.high.astype(raw.dtype) << 32 | raw.low.astype(raw.dtype)


def halves(raw: Raw) -> Raw:
    """As a pytree of arrays that JAX leaves as they are."""
    return _split(raw) if isinstance(raw, np.ndarray | np.generic) and is_split(raw.dtype) else raw


def moved(function: Callable[..., object], *operands: Raw) -> jax.Array | Wide:
    """Apply a function that only moves the elements of arrays of one type."""
    return jax.tree.map(function, *map(halves, operands))


def compute(function: Callable[..., object], *operands: Raw, widens: bool = False) -> Any:
    """Apply a JAX function. `widens` says that it makes a 64-bit integer from narrower operands."""
    if not widens and not any(is_split(operand.dtype) for operand in operands):
        return function(*operands)
    is_known = [isinstance(operand, np.ndarray | np.generic) for operand in operands]
    tree: PyTreeDef
    leaves, tree = jax.tree.flatten([None if known else operand for operand, known in zip(operands, is_known)])
    layouts: list[PyTreeDef] = []

    def on_halves(*arrays: jax.Array) -> list[jax.Array]:
        given = zip(tree.unflatten(arrays), operands)
        results = function(*(operand if raw is None else _join(raw) for raw, operand in given))
        flat, layout = jax.tree.flatten(jax.tree.map(_split, results))
        layouts.append(layout)
        return flat

    with enable_x64():
        results = jax.eval_shape(on_halves, *leaves)
    types = tuple(core.ShapedArray(result.shape, result.dtype) for result in results)
    return layouts[0].unflatten(_wide_p.bind(*leaves, function=on_halves, types=types))


def whole(raw: Raw) -> Plain:
    """One 64-bit array. It can be a program's result, and JAX can do nothing else with it."""
    raw = halves(raw)
    if not isinstance(raw, Wide):
        return raw
    types = (core.ShapedArray(raw.shape, raw.dtype),)
    return _wide_p.bind(raw.low, raw.high, function=lambda a, b: [_join(Wide(a, b, raw.dtype))], types=types)[0]


_wide_p = Primitive("in_64_bits")
_wide_p.multiple_results = True
Flat = Callable[..., Sequence[jax.Array]]


def _run(*operands: jax.Array, function: Flat, types: Sequence[core.ShapedArray]) -> Sequence[jax.Array]:
    with enable_x64():
        return function(*map(jnp.asarray, operands))


def _lower(
    context: mlir.LoweringRuleContext, *operands: ir.Value, function: Flat, types: Sequence[core.ShapedArray]
) -> Sequence[ir.Value]:
    with enable_x64():
        return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def _batch(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, function: Flat, types: Sequence[core.ShapedArray]
) -> tuple[Sequence[jax.Array], Any]:
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes) if axis is not None)
    types = tuple(core.ShapedArray((size, *kind.shape), kind.dtype) for kind in types)
    return _wide_p.bind(*operands, function=jax.vmap(function, tuple(axes)), types=types), [0] * len(types)


def _differentiate(
    primals: Sequence[jax.Array], _: object, *, function: Flat, types: Sequence[core.ShapedArray]
) -> tuple[Sequence[jax.Array], list[ad.Zero]]:
    return _wide_p.bind(*primals, function=function, types=types), [ad.Zero(t.to_tangent_aval()) for t in types]


_wide_p.def_impl(_run)
_wide_p.def_abstract_eval(lambda *_, function, types: types)
mlir.register_lowering(_wide_p, _lower)
batching.primitive_batchers[_wide_p] = _batch
ad.primitive_jvps[_wide_p] = _differentiate
