"""An integer argument that is a size, as in `jnp.ones(n)`. Naming it in `bounds` or `variants` makes it a dimension.

JAX takes dimensions from shapes alone, so the argument travels as an array of n rows with nothing in them.
"""

import functools
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import export

from barejax.errors import RunError
from barejax.frontends import calling
from barejax.frontends.captured import Captured
from barejax.options import Options


def _is_integer(value: Any) -> bool:
    is_number = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_number or getattr(value, "shape", None) == () and np.dtype(value.dtype).kind in "iu"


@dataclass(frozen=True)
class _SizedTree(calling.Tree):
    sizes: tuple[tuple[int, str], ...] = ()  # the position among the arrays, and the name

    def arrays_of(self, arguments: Sequence[object]) -> list[Any]:
        arrays = super().arrays_of(arguments)
        for position, name in self.sizes:
            if getattr(size := arrays[position], "ndim", 0) != 2:
                if not _is_integer(size) or size < 1:
                    raise RunError(f"{name} is a size, so it must be a whole number of at least 1, not {size!r}")
                arrays[position] = np.zeros((int(size), 0), np.int8)
        return arrays


def with_size_arguments(
    capture: Callable[[object, Sequence[object], Options], Captured],
    source: object,
    examples: Sequence[object],
    options: Options,
) -> Captured:
    if not options.dimensions or not callable(source):
        return capture(source, examples, options)
    tree, arrays = calling.Tree.split(tuple(examples))
    wanted = {dimension.name for dimension in options.dimensions}
    sizes = {
        i: name for i, name in enumerate(calling.input_names(source, tree)) if name in wanted and _is_integer(arrays[i])
    }
    if not sizes:
        return capture(source, examples, options)
    paths = {tree.paths[i]: name for i, name in sizes.items()}

    @functools.wraps(source)
    def sized(*arguments: object) -> object:
        return source(*jax.tree.map_with_path(lambda path, x: x.shape[0] if path in paths else x, arguments))

    symbolic = [size for x in arrays for size in np.shape(x) if export.is_symbolic_dim(size)]
    scope = symbolic[0].scope if symbolic else export.SymbolicScope()
    for i, name in sizes.items():
        arrays[i] = jax.ShapeDtypeStruct(export.symbolic_shape(f"{name}, 0", scope=scope), np.int8)
    captured = capture(sized, tree.join(arrays), options)
    positions = tuple((i, paths[path]) for i, path in enumerate(captured.arguments.paths) if path in paths)
    return replace(captured, arguments=_SizedTree(**vars(captured.arguments), sizes=positions))
