"""Reads and writes of variables, attributes and items.

JAX's arrays cannot change, so assigning to an item of one puts a new array where the old one was.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, indexing
from barejax.frontends.numpy.arrays import Unusable
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import StandIn
from barejax.frontends.python import branches, choices, source, special, tables
from barejax.frontends.python.choices import Choice, Maybe
from barejax.frontends.python.state import is_users_class

_VIEW_ATTRIBUTES = {"T", "mT"}


def load(value: object, name: str) -> object:
    """Check a value as it is read."""
    if reason := value.reason if isinstance(value, Unusable) else arrays.why_unreadable(value):
        raise session.refusal(f"{name} {reason}")
    return arrays.current(choices.settled(value))


def note_view(view: object, base: object, index: object = ...) -> None:
    """Record that a JAX array would be `base[index]` itself in NumPy."""
    are_jax = isinstance(view, jax.Array) and isinstance(base, jax.Array) and view is not base
    if are_jax and (part := arrays.buffer_of(view)) and (whole := arrays.buffer_of(base)):
        for other in list(whole.partners):
            other.pair(part)
        whole.pair(part, index)


def _property(owner: object, name: str) -> object:
    return inspect.getattr_static(type(owner), name, None) if is_users_class(type(owner)) else None


def get_attribute(owner: object, name: str) -> object:
    if isinstance(owner, Choice):
        return (
            branches.each(owner, lambda option: get_attribute(option, name))
            if not any(callable(getattr(option, name, None)) for option in owner.options.values())
            else Choice(owner.code, {code: getattr(x, name) for code, x in owner.remaining().items()}, owner.key)
        )
    if isinstance(owner, Maybe):
        owner.read()
    if isinstance(member := _property(owner, name), property) and (getter := special.users(member.fget)):
        return getter(owner)
    value = load(getattr(owner, name), f".{name}")
    if name in _VIEW_ATTRIBUTES:
        note_view(value, owner)
    return value


def set_attribute(owner: object, name: str, value: object) -> object:
    if isinstance(owner, Choice):
        return branches.each(owner, lambda option: set_attribute(option, name, value))
    if isinstance(member := _property(owner, name), property) and (setter := special.users(member.fset)):
        return setter(owner, value)
    setattr(owner, name, value if is_plain_class(type(owner)) else arrays.for_jax(value))
    special.note_write(owner)
    return None


def is_plain_class(kind: type) -> bool:
    """Whether no library's code looks at the attributes of its objects."""
    return all(is_users_class(base) or base.__module__ in sys.stdlib_module_names for base in kind.__mro__)


class Attributes:
    """`Attributes(x).a = v` is the converted `x.a = v`."""

    def __init__(self, owner: object) -> None:
        vars(self)["owner"] = owner

    def __setattr__(self, name: str, value: object) -> None:
        set_attribute(vars(self)["owner"], name, value)


def _is_plain(array: jax.Array) -> bool:
    return isinstance(array.dtype, np.dtype)


def _from_jax(array: jax.Array, index: object) -> object:
    parts = list(arrays.parts(index))
    if _is_plain(array) and any(
        isinstance(x, StandIn) or (isinstance(x, jax.core.Tracer) and x.dtype == bool) for x in parts
    ):
        value = indexing.get(array, index)
        value = value if isinstance(value, Selection) else arrays.for_jax(value)
    else:
        value = array[
            np.asarray(index) if isinstance(index, list) and not arrays.is_run_time(index) else arrays.for_jax(index)
        ]
    if all(np.ndim(part) == 0 for part in parts) and not isinstance(index, list):
        note_view(value, array, index)
    return value


def get_item(container: object, index: object) -> object:
    container, varies = arrays.current(container), arrays.is_run_time(index)
    if isinstance(container, Choice):
        return branches.each(container, lambda option: get_item(option, index))
    if isinstance(container, jax.Array):
        return _from_jax(container, index)
    if isinstance(container, StandIn) or (isinstance(container, np.ndarray) and _is_symbolic(index, varies)):
        return branches.outcome(indexing.get(container, index))
    if (result := special.method("__getitem__", container, index)) is not NotImplemented:
        return result
    if not varies:
        return load(container[index], "this item")
    if isinstance(container, Mapping):
        return tables.lookup(container, index)
    if isinstance(container, list | tuple | deque | str | bytes | bytearray | range):
        if isinstance(index, slice):
            raise session.refusal("the length of this slice of a list is known only at run time\n  try: an array")
        return tables.item(container, index)
    if container is np.r_ or container is np.c_:
        pieces = [building.array(piece, ndmin=1) for piece in (index if isinstance(index, tuple) else (index,))]
        return (np.concatenate if container is np.r_ else np.column_stack)(pieces)
    return container[arrays.for_jax(index)]


def _is_symbolic(index: object, varies: bool) -> bool:
    return varies or any(map(jax.export.is_symbolic_dim, arrays.parts(index)))


def _may_overlap(array: jax.Array | np.ndarray, first: object, second: object) -> bool:
    axes = zip(array.shape, *(index if isinstance(index, tuple) else (index,) for index in (first, second)))
    for size, *parts in axes:
        if any(part is None or part is Ellipsis or getattr(part, "ndim", 0) > 1 for part in parts):
            return True  # later parts no longer line up with axes
        is_known = isinstance(size, int) and not _is_symbolic(parts, arrays.is_run_time(parts))
        if is_known and not np.intersect1d(*(np.arange(size)[part] for part in parts)).size:
            return False
    return True


def _updated(array: Any, index: object, value: object) -> jax.Array:
    """Other names for the old array would have seen the change in NumPy, so reading them afterwards is refused."""
    if _is_plain(array):
        copy = arrays.Array(arrays.Buffer(arrays.read(array)), array.shape)
        indexing.assign(copy, index, value)
        result = jnp.asarray(arrays.for_jax(copy))
    else:
        result = array.at[arrays.for_jax(index)].set(value)
    old, new = arrays.buffer_of(array), arrays.buffer_of(result)
    if old and new and old is not new and not session.current().arrays_are_values:
        old.written(lambda part: not _may_overlap(array, index, part))
        old.spoil()
        for partner, part in old.partners.items():
            if not isinstance(partner.content, Unusable):
                new.pair(partner, part)
    return result


def _with_item(container: Any, index: object, value: object) -> object:
    """Set an item, and return the container that has it."""
    varies = arrays.is_run_time(index)
    if isinstance(container, np.ndarray) and (varies or arrays.is_run_time(value) or arrays.is_followed(container)):
        if session.current().arrays_are_values:
            return _updated(container, index, value)
        indexing.assign(container, index, value)
    elif isinstance(container, jax.Array):
        return _updated(container, index, value)
    elif isinstance(container, Choice):
        branches.each(container, lambda option: temporary(option).__setitem__(index, value))
    elif special.method("__setitem__", container, index, value) is NotImplemented:
        if varies and isinstance(container, arrays.CONTAINERS):
            tables.assign(container, index, value)
        else:
            container[index] = value
        if isinstance(container, arrays.CONTAINERS):
            special.note_write(container)
    return container


@dataclass(frozen=True)
class Place:
    """A value, and how to put another where it came from. `place[i] = v` is the converted `x[i] = v`."""

    read: Callable[[], object]
    replace: Callable[[object], None]

    def item(self, index: object) -> Place:
        container = self.read()
        if isinstance(container, list | tuple | deque | dict) and arrays.is_run_time(index):
            return temporary(tables.chosen(container, index))
        row = container[arrays.for_jax(index)] if isinstance(container, jax.Array) else get_item(container, index)
        return Place(lambda: load(row, "this item"), lambda value: self.__setitem__(index, value))

    def __setitem__(self, index: object, value: object) -> None:
        container = self.read()
        result = _with_item(container, index, value)
        if result is not container:
            self.replace(result)

    def updating(self, index: object, operation: str) -> Callable[[object], None]:
        """Read an item now, and return the function that combines it with a value and stores it."""
        old = get_item(self.read(), index)
        is_copy = isinstance(self.read(), jax.Array | np.ndarray | StandIn) and not isinstance(self.read(), Choice)
        return lambda value: self.__setitem__(index, _combined(operation, old, value, is_copy))


def _combined(operation: str, old: Any, value: object, is_copy: bool) -> object:
    """NumPy updates the item in place and then assigns it to itself. One write does for both."""
    if not is_copy or not arrays.is_numeric(old):
        return special.arithmetic(operation, old, value, in_place=True)
    result = special.arithmetic(operation, old, value)
    if np.ndim(old) and not isinstance(old, jax.Array) and not np.can_cast(result.dtype, old.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {result.dtype} to {old.dtype} with casting rule 'same_kind'")
    return result


def _refusing(description: str) -> Callable[[object], None]:
    def replace(_: object) -> None:
        raise session.refusal(
            f"cannot assign to an item of {description}\n  try: a copy in a local variable, or pass it in and return it"
        )

    return replace


def variable(read: types.FunctionType) -> Place:
    """The place of a variable, from `lambda: x`, which shares the variable's cell."""
    code = read.__code__
    name = (code.co_freevars or code.co_names)[0]
    if not read.__closure__:
        return Place(lambda: load(read(), name), _refusing(f"the global array {name}"))
    cell: types.CellType = read.__closure__[0]
    if any(cell is outer for cells in source.outer_cells.values() for outer in cells):
        return Place(lambda: load(read(), name), _refusing(f"{name}, which was made outside the function"))
    return Place(lambda: load(read(), name), functools.partial(setattr, cell, "cell_contents"))


def attribute(owner: object, name: str) -> Place:
    def replace(value: object) -> None:
        try:
            set_attribute(owner, name, value)
        except AttributeError:
            _refusing(f".{name}, because a {type(owner).__name__} cannot be changed")(value)

    return Place(lambda: get_attribute(owner, name), replace)


def temporary(value: object) -> Place:
    return Place(lambda: load(value, "this array"), _refusing("an array that no variable holds"))


def updating_attribute(owner: object, name: str, operation: str) -> Callable[[object], object]:
    old = get_attribute(owner, name)
    return lambda value: set_attribute(owner, name, special.arithmetic(operation, old, value, in_place=True))


class _Index:
    """`INDEX[1:2, 3]` is that subscript as a value."""

    def __getitem__(self, index: object) -> object:
        return index


INDEX = _Index()
