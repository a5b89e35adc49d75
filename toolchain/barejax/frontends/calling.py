"""Between the pytrees of a Python call and the flat arrays of the C one."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from barejax.errors import RunError
from barejax.frontends.numpy.values import StandIn
from barejax.frontends.python import choices
from barejax.support import affine, dtypes
from barejax.support.signature import Leaf, Signature

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from jax.tree_util import PyTreeDef


_Layout = tuple[type[object], tuple[str, ...]]  # a dataclass, and the names of its fields


def is_array(leaf: object) -> bool:
    if isinstance(leaf, StandIn | enum.Enum):
        return True
    return isinstance(leaf, bool | int | float | complex) or hasattr(leaf, "shape") and hasattr(leaf, "dtype")


def is_key(leaf: object) -> bool:
    return (
        not isinstance(leaf, StandIn)
        and hasattr(leaf, "dtype")
        and not hasattr(leaf, "requires_grad")  # PyTorch's types are unknown to JAX
        and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    )


def without_key_type(leaf: Any) -> object:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


@jax.tree_util.register_pytree_with_keys_class
class _Record:
    """A dataclass that JAX does not know, as a pytree. It unflattens to that class, which stays unregistered."""

    def __init__(self, record: DataclassInstance) -> None:
        self.record = record

    def tree_flatten_with_keys(self) -> tuple[list[tuple[jax.tree_util.GetAttrKey, object]], _Layout]:
        names = tuple(member.name for member in dataclasses.fields(self.record))
        children = [(jax.tree_util.GetAttrKey(name), _opened(getattr(self.record, name))) for name in names]
        return children, (type(self.record), names)

    @classmethod
    def tree_unflatten(cls, layout: _Layout, children: Sequence[object]) -> object:
        record = object.__new__(layout[0])
        for name, child in zip(layout[1], children):
            object.__setattr__(record, name, child)
        return record


def _is_record(leaf: object) -> bool:
    return dataclasses.is_dataclass(leaf) and not isinstance(leaf, type) and not callable(leaf) and not is_array(leaf)


def _opened(tree: object) -> object:
    if not any(map(_is_record, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map(lambda leaf: _Record(leaf) if _is_record(leaf) else leaf, tree)


def _options(leaf: object) -> Mapping[int, object] | None:
    if isinstance(leaf, choices.Choice):
        kinds = {type(option) for option in leaf.options.values()}
        return _options(next(iter(leaf.options.values()))) if len(kinds) == 1 and kinds != {str} else leaf.options
    if isinstance(leaf, enum.Enum) and choices.is_option(leaf):
        return choices.members(type(leaf))
    return {choices.code_of(leaf): leaf} if isinstance(leaf, str) else None


def _numbered(leaf: object) -> object:
    return np.int32(choices.code_of(leaf)) if isinstance(leaf, enum.Enum | str) else leaf


@dataclass(frozen=True)
class Tree:
    """A pytree's structure. Leaves that are not arrays, such as an Equinox module's functions, are part of it."""

    structure: PyTreeDef
    fixed: Mapping[int, Any]
    paths: tuple[tuple[Any, ...], ...]  # of the arrays
    options: Mapping[int, Mapping[int, object]] = field(
        default_factory=dict
    )  # for the arrays that number enums' members

    @classmethod
    def split(cls, tree: Any, static: Collection[int] = (), strings: bool = False) -> tuple[Tree, list[Any]]:
        """`static` names the top-level items that are fixed whatever their type. `strings` numbers those too."""
        whole = tuple(x if i in static else _opened(x) for i, x in enumerate(tree)) if static else _opened(tree)
        items, structure = jax.tree.flatten_with_path(whole)
        varies = [is_array(x) or (strings and isinstance(x, str)) for _, x in items]
        fixed = {i: x for i, (path, x) in enumerate(items) if not varies[i] or static and path[0].idx in static}
        arrays = [item for i, item in enumerate(items) if i not in fixed]
        options = {i: found for i, (_, x) in enumerate(arrays) if (found := _options(x))}
        return cls(structure, fixed, tuple(path for path, _ in arrays), options), [_numbered(x) for _, x in arrays]

    def join(self, arrays: Sequence[object]) -> Any:
        rest = (
            self.options[i].get(int(x), x) if i in self.options and isinstance(x, np.ndarray | np.generic) else x
            for i, x in enumerate(arrays)
        )
        leaves = [self.fixed[i] if i in self.fixed else next(rest) for i in range(self.structure.num_leaves)]
        return jax.tree.unflatten(self.structure, leaves)

    def arrays_of(self, arguments: Sequence[object]) -> list[Any]:
        try:
            leaves = self.structure.flatten_up_to(self._opened(tuple(arguments)))
        except (ValueError, TypeError):
            wanted, given = len(self.structure.children()), len(arguments)
            if wanted != given:
                raise RunError(f"the program takes {wanted} argument{'s' * (wanted != 1)}, and got {given}") from None
            found = jax.tree.structure(tuple(arguments))
            raise RunError(f"the arguments have the structure {found}, not {self.structure}") from None
        for i, value in self.fixed.items():
            if leaves[i] is not value and not np.array_equal(leaves[i], value):
                raise RunError(f"the program was compiled with the static argument {value!r}, and got {leaves[i]!r}")
        return [
            _numbered(leaf) if isinstance(leaf, enum.Enum) else leaf
            for i, leaf in enumerate(leaves)
            if i not in self.fixed
        ]

    def _opened(self, arguments: tuple[object, ...]) -> tuple[object, ...]:
        is_static = [
            any(x is value or (_is_record(x) and type(x) is type(value)) for value in self.fixed.values())
            for x in arguments
        ]
        return tuple(x if static else _opened(x) for x, static in zip(arguments, is_static))


def _words(path: Sequence[object]) -> list[str]:
    return [jax.tree_util.keystr((key,), simple=True) for key in path]


def input_names(function: Callable[..., object], tree: Tree) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = {i: p.name for i, p in enumerate(parameters) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)}
    return ["_".join([names.get(first.idx, f"arg{first.idx}"), *_words(rest)]) for first, *rest in tree.paths]


def result_names(tree: Tree) -> list[str]:
    names = ["_".join(_words(path)) or "0" for path in tree.paths]
    return [f"result{'' if name[0].isdigit() else '_'}{name}" for name in names]


def _as_array(value: object, leaf: Leaf) -> np.ndarray:
    """Python numbers take the leaf's type, and 64-bit arrays may be narrowed, as JAX does. Nothing else converts."""
    try:
        array = np.asarray(without_key_type(value))
    except (TypeError, ValueError):
        raise RunError(f"{leaf.name} is a {type(value).__name__}, not an array") from None
    if array.dtype == leaf.dtype:
        return array
    kinds = ["f" if dtypes.is_float(dtype) else dtype.kind for dtype in (array.dtype, leaf.dtype)]
    if not hasattr(value, "dtype"):
        allowed = kinds[1] in {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}.get(kinds[0], "")
    else:
        widest = dtypes.real_part(array.dtype).itemsize == 8 and array.dtype.itemsize == 2 * leaf.dtype.itemsize
        allowed = kinds[0] == kinds[1] and (widest or array.dtype.newbyteorder() == leaf.dtype)
    if not allowed:
        raise RunError(f"{leaf.name} is {array.dtype}, and the program takes {leaf.dtype}")
    converted = array.astype(leaf.dtype)
    if dtypes.is_integer(leaf.dtype) and not np.array_equal(converted, array):
        raise RunError(f"{leaf.name} has a value that {leaf.dtype} cannot hold")
    return converted


def checked_inputs(signature: Signature, values: Sequence[object]) -> tuple[list[np.ndarray], dict[str, int]]:
    """The arrays of a call, and the sizes of the dimensions that their shapes imply."""
    arrays = [_as_array(value, leaf) for value, leaf in zip(values, signature.inputs, strict=True)]
    for array, leaf in zip(arrays, signature.inputs):
        if array.ndim != len(leaf.shape):
            raise _wrong_shape(array, leaf)
    sizes = _solve_sizes(signature, arrays)
    for array, leaf in zip(arrays, signature.inputs):
        if array.shape != leaf.shape_at(sizes):
            raise _wrong_shape(array, leaf, sizes if leaf.symbolic_shape else None)
    return arrays, sizes


def _wrong_shape(array: np.ndarray, leaf: Leaf, sizes: Mapping[str, int] | None = None) -> RunError:
    wanted = ", ".join(map(str, leaf.symbolic_shape or leaf.shape))
    given = f" with {', '.join(f'{name} = {size}' for name, size in sizes.items())}" if sizes else ""
    return RunError(f"{leaf.name} has the shape {list(array.shape)}, and the program takes [{wanted}]{given}")


def _solve_sizes(signature: Signature, arrays: Sequence[np.ndarray]) -> dict[str, int]:
    """As in jax.export, each dimension follows from an extent that is linear in it, given those already known."""
    sizes: dict[str, int] = {}
    unknown = [dimension.name for dimension in signature.dimensions]
    extents = [pair for leaf, x in zip(signature.inputs, arrays) for pair in zip(leaf.symbolic_shape or (), x.shape)]
    for text, extent in extents * len(unknown):
        missing = affine.names_in(text) - sizes.keys()
        if len(missing) == 1:
            (name,) = missing
            at_one, at_two = (affine.high(affine.parse(text, sizes | {name: size})) for size in (1, 2))
            if at_two != at_one:
                sizes[name] = 1 + (extent - at_one) // (at_two - at_one)
    if unsolved := [name for name in unknown if name not in sizes]:
        raise RunError(f"the size of {unsolved[0]} does not follow from the shapes of the arguments")
    return {name: sizes[name] for name in unknown}
