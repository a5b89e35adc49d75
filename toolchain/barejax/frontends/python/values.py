"""Python values as lists of leaves, and the one type that can hold a value from either of two paths."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax._src import dtypes
from jax._src.core import dimension_as_value
from jax._src.lax.lax import _convert_element_type
from jax.core import ShapedArray, Tracer

from barejax import locations
from barejax.frontends.python import aliases, session
from barejax.frontends.python.state import Unusable


class NoResultYet:
    """A function's result before it has returned. Nothing reads it, so it merges with anything."""


def is_traced(value: Any) -> bool:
    return isinstance(value, Tracer) or export.is_symbolic_dim(value)


def as_array(value: Any) -> Any:
    """Turn a symbolic size into the number that it is at run time."""
    return dimension_as_value(value) if export.is_symbolic_dim(value) else value


def _is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return jnp.issubdtype(leaf.dtype, np.number) or leaf.dtype == bool
    return isinstance(leaf, jax.Array | ShapedArray | bool | int | float | complex) or export.is_symbolic_dim(leaf)


def _type_of(leaf: Any) -> ShapedArray:
    if isinstance(leaf, ShapedArray):
        return leaf
    return jax.typeof(0 if export.is_symbolic_dim(leaf) else leaf)


def cast(leaf: Any, kind: Any) -> Any:
    leaf = as_array(leaf)
    if dtypes.issubdtype(kind.dtype, dtypes.extended):
        return leaf
    return _convert_element_type(leaf, kind.dtype, weak_type=kind.weak_type)


@dataclass(frozen=True, eq=False)
class Flat:
    """A value's structure and leaves. In a merged value, a leaf that differs between paths is a ShapedArray."""

    tree: Any
    leaves: list[Any]
    value: Any = field(default=None, repr=False)

    @property
    def varying(self) -> list[int]:
        return [position for position, leaf in enumerate(self.leaves) if isinstance(leaf, ShapedArray)]

    def fill(self, arrays: Iterator[Any]) -> Any:
        """The value, with the next arrays in the places that vary."""
        if not self.varying and self.value is not None:
            return self.value
        return self.tree.unflatten([next(arrays) if isinstance(leaf, ShapedArray) else leaf for leaf in self.leaves])

    def abstract(self) -> Flat:
        return Flat(self.tree, [_type_of(leaf) if isinstance(leaf, Tracer) else leaf for leaf in self.leaves])

    def describe(self) -> str:
        texts = [_Text(_type_of(leaf).str_short() if _is_numeric(leaf) else repr(leaf)) for leaf in self.leaves]
        return repr(texts[0] if jax.tree_util.treedef_is_leaf(self.tree) and texts else self.tree.unflatten(texts))


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def flatten(value: Any) -> Flat | Unusable:
    if isinstance(value, Unusable):
        return value
    leaves, tree = jax.tree.flatten(value)
    reason = next(filter(None, map(aliases.why_unreadable, [value, *leaves])), None)
    return Unusable(reason) if reason else Flat(tree, leaves, value)


def join(first: Flat | Unusable, second: Flat | Unusable) -> Flat | Unusable:
    """The merged value, which is `first` itself if that can already hold `second`."""
    for one, other in ((first, second), (second, first)):
        if isinstance(one, Unusable):
            return one
        if isinstance(one.value, NoResultYet) and isinstance(other, Flat):
            return other if other is first and other.varying else _absorbing(other)
    assert isinstance(first, Flat) and isinstance(second, Flat)
    if first.value is not None and first.value is second.value:
        return first
    leaves = list(map(_join_leaves, first.leaves, second.leaves))
    if first.tree != second.tree or any(leaf is None for leaf in leaves):
        return Unusable(
            f"is {first.describe()} on one path through the branch or loop at {locations.here()}, "
            f"and {second.describe()} on another\n  try: the same structure and shapes on every path"
        )
    return first if all(a is b for a, b in zip(leaves, first.leaves)) else Flat(first.tree, leaves)


def _absorbing(flat: Flat) -> Flat:
    return flat.abstract() if any(isinstance(leaf, Tracer) for leaf in flat.leaves) else flat


def _join_leaves(first: Any, second: Any) -> Any:
    if first is second:
        return first
    if type(first) is type(second) and isinstance(first, bool | int | float | str) and repr(first) == repr(second):
        return first
    if not (_is_numeric(first) and _is_numeric(second)):
        return None
    one, other = _type_of(first), _type_of(second)
    if one.shape != other.shape:
        return None
    if any(dtypes.issubdtype(kind.dtype, dtypes.extended) for kind in (one, other)):
        joined = one if one.dtype == other.dtype else None
    else:
        samples = [np.zeros((), kind.dtype).item() if kind.weak_type else kind.dtype for kind in (one, other)]
        dtype, weak = dtypes.result_type(*samples, return_weak_type_flag=True)
        joined = ShapedArray(one.shape, dtype, weak_type=weak)
    return first if isinstance(first, ShapedArray) and first == joined else joined


def arrays_for(merged: Flat, side: Flat | Unusable | None, leaves: list[Any] | None = None) -> list[Any]:
    """What one path gives for the leaves that vary: zeros if nothing will read them."""
    kinds = [merged.leaves[position] for position in merged.varying]
    if not isinstance(side, Flat) or isinstance(side.value, NoResultYet):
        return [cast(jnp.zeros(kind.shape, kind.dtype), kind) for kind in kinds]
    return [cast((leaves or side.leaves)[position], kind) for position, kind in zip(merged.varying, kinds)]


def sources_for(merged: Flat, side: Flat | Unusable | None) -> list[Any]:
    """The objects that one path had in the places that vary, and then the whole."""
    if not isinstance(side, Flat) or isinstance(side.value, NoResultYet) or side.tree != merged.tree:
        return [None] * (len(merged.varying) + 1)
    return [*(side.leaves[position] for position in merged.varying), side.value]


def truth(value: Any) -> Any:
    """`bool(value)`, or a traced boolean where that is known only at run time."""
    if not is_traced(value):
        return bool(value)
    value = as_array(value)
    if value.size != 1:
        raise session.refusal(
            f"the truth of an array of shape {value.shape} is ambiguous\n  try: .any(), .all() or jnp.where"
        )
    if (known := value.to_concrete_value()) is not None:
        return bool(known)
    return value.reshape(()).astype(bool)
