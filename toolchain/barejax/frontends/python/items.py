"""`x[i]`, `x[i] = v` and `x[i] += v`. Assigning to an item of an array puts a new array where the old one was."""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer

from barejax.frontends.python import aliases, integers, session, spans
from barejax.frontends.python.state import Unusable
from barejax.frontends.python.values import as_array, cast, is_traced

_VIEW_ATTRIBUTES = {"T", "mT"}

# Converted functions, with the cells that they share with code that was not converted. Those outlive the trace.
outer_cells: weakref.WeakKeyDictionary[Any, tuple[types.CellType, ...]] = weakref.WeakKeyDictionary()


def load(value: Any, name: str) -> Any:
    """Check a value as it is read."""
    if isinstance(value, Unusable):
        raise session.refusal(f"{name} {value.reason}")
    aliases.check_readable(value, name)
    return value


def get_attribute(owner: Any, attribute: str) -> Any:
    value = load(getattr(owner, attribute), f".{attribute}")
    if attribute in _VIEW_ATTRIBUTES:
        aliases.note_view(value, owner)
    return value


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _has_traced(value: Any) -> bool:
    leaves = jax.tree.leaves(value)
    return any(_has_traced([x.start, x.stop]) if isinstance(x, slice) else is_traced(x) for x in leaves)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or (isinstance(value, jax.Array) and value.shape == ())


def _window(array: Any, index: Any) -> tuple[list[Any], list[int], tuple[Any, ...]] | None:
    """For slices such as `i : i + 4` that surely lie within the array: a window, and the index within that."""
    parts = list(_parts(index))
    starts, sizes, found = [0] * array.ndim, list(array.shape), False
    for axis, part in enumerate(parts[: array.ndim]):
        if part is None or part is Ellipsis or getattr(part, "ndim", 0) > 0:
            break
        if isinstance(part, slice) and integers.is_traced_int(part.start) and integers.is_traced_int(part.stop):
            start, stop = spans.of(part.start), spans.of(part.stop)
            length = spans.subtract(stop, start).constant
            inside = start.low >= 0 and isinstance(sizes[axis], int) and stop.high <= sizes[axis]
            if length and length > 0 and inside and (part.step is None or part.step > 0):
                starts[axis], sizes[axis], parts[axis], found = part.start, length, slice(None, None, part.step), True
    return (starts, sizes, tuple(parts)) if found else None


def _select(array: Any, index: Any) -> Any:
    if isinstance(array, np.ndarray) and not _has_traced(_parts(index)):
        return array[index]
    array = jnp.asarray(array)
    if window := _window(array, index):
        return lax.dynamic_slice(array, *window[:2])[window[2]]
    return array[np.asarray(index) if isinstance(index, list) else index]


def _update(array: Any, index: Any, value: Any) -> Any:
    if window := _window(array, index):
        starts, sizes, inner = window
        return lax.dynamic_update_slice(array, lax.dynamic_slice(array, starts, sizes).at[inner].set(value), starts)
    return array.at[np.asarray(index) if isinstance(index, list) else index].set(value)


def get_item(container: Any, index: Any) -> Any:
    if isinstance(container, jax.Array | np.ndarray):
        value = _select(container, index)
        if all(getattr(part, "ndim", 0) == 0 and not isinstance(part, list) for part in _parts(index)):
            aliases.note_view(value, container, index)
        return value
    if isinstance(container, list | tuple) and is_traced(index) and container and all(map(_is_number, container)):
        if any(isinstance(item, int) and abs(item) >= 2**31 for item in container):
            raise session.refusal("an integer in this table does not fit in 32 bits")
        picked = jnp.asarray(container)[as_array(index)]
        plain = all(isinstance(item, int | float) and not isinstance(item, bool) for item in container)
        return cast(picked, jax.typeof(sum(container) * 0)) if plain and picked.shape == () else picked
    return load(container[index], "this item")


def _is_traced_mask(index: Any) -> bool:
    return isinstance(index, Tracer) and index.dtype == bool


def _masked(array: Any, mask: Any, value: Any) -> Any:
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {array.shape}")
    return jnp.where(mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim)), value, array)


def _check_same_for_every_match(array: Any, mask: Any, value: Any) -> None:
    if np.ndim(value) > array.ndim - mask.ndim:
        raise session.refusal("the number of items under this mask is known only at run time\n  try: jnp.where")


def _with_item(container: Any, index: Any, value: Any) -> Any:
    """Set an item, and return the container that has it."""
    if isinstance(container, np.ndarray):
        if not session.current().regions and not _has_traced((_parts(index), value)):
            container[index] = value  # NumPy's own views do see this
            return container
    elif isinstance(container, list) and isinstance(index, Tracer):
        integers.give_up_trial("a list is assigned to at a changing index")
        raise session.refusal("a list cannot be assigned to at an index known only at run time\n  try: jnp.array")
    elif not isinstance(container, jax.Array):
        container[index] = value
        if id(container) in session.current().bases or id(container) in session.current().views:
            aliases.note_write(container, index, container)
        return container
    array = jnp.asarray(container)
    value = jnp.asarray(as_array(value)).astype(array.dtype)
    if _is_traced_mask(index):
        _check_same_for_every_match(array, index, value)
        result = _masked(array, index, value)
    else:
        result = _update(array, index, value)
    aliases.note_write(container, index, result)
    return result


@dataclass(frozen=True)
class Place:
    """A value, and how to put another where it came from. `place[i] = v` is the converted `x[i] = v`."""

    read: Callable[[], Any]
    replace: Callable[[Any], None]

    def item(self, index: Any) -> Place:
        container = self.read()
        if isinstance(container, jax.Array | np.ndarray):
            row = _select(container, index)
            return Place(lambda: row, lambda value: self.__setitem__(index, value))
        return Place(lambda: get_item(container, index), lambda value: self.__setitem__(index, value))

    def __setitem__(self, index: Any, value: Any) -> None:
        container = self.read()
        result = _with_item(container, index, value)
        if result is not container:
            self.replace(result)

    def updating(self, index: Any, operation: str) -> Callable[[Any], None]:
        """Read an item now, and return the function that combines it with a value and stores it."""
        if _is_traced_mask(index):
            return lambda value: self._update_masked(index, operation, value)
        old = get_item(self.read(), index)
        in_place = not isinstance(self.read(), jax.Array | np.ndarray)
        return lambda value: self.__setitem__(index, integers.arithmetic(operation, old, value, in_place))

    def _update_masked(self, mask: Any, operation: str, value: Any) -> None:
        array = jnp.asarray(self.read())
        _check_same_for_every_match(array, mask, value)
        self[...] = _masked(array, mask, integers.arithmetic(operation, array, value))


def _refusing(description: str) -> Callable[[Any], None]:
    def replace(_: Any) -> None:
        raise session.refusal(
            f"cannot assign to an item of {description}\n  try: a copy in a local variable, or pass it in and return it"
        )

    return replace


def variable(read: Any) -> Place:
    """The place of a variable, from `lambda: x`, which shares the variable's cell."""
    code = read.__code__
    name = (code.co_freevars or code.co_names)[0]
    if not read.__closure__:
        return Place(lambda: load(read(), name), _refusing(f"the global array {name}"))
    (cell,) = read.__closure__
    if any(cell is outer for cells in outer_cells.values() for outer in cells):
        return Place(lambda: load(read(), name), _refusing(f"{name}, which was made outside the function"))
    return Place(lambda: load(read(), name), lambda value: setattr(cell, "cell_contents", value))


def attribute(owner: Any, name: str) -> Place:
    def replace(value: Any) -> None:
        try:
            setattr(owner, name, value)
        except AttributeError:
            _refusing(f".{name}, because a {type(owner).__name__} cannot be changed")(value)

    return Place(lambda: get_attribute(owner, name), replace)


def temporary(value: Any) -> Place:
    return Place(lambda: value, _refusing("an array that no variable holds"))


def updating_attribute(owner: Any, name: str, operation: str) -> Callable[[Any], None]:
    old = get_attribute(owner, name)
    return lambda value: setattr(owner, name, integers.arithmetic(operation, old, value, in_place=True))


class _Index:
    """`INDEX[1:2, 3]` is that subscript as a value."""

    def __getitem__(self, index: Any) -> Any:
        return index


INDEX = _Index()
