"""Everything that an object holds, by the path of attributes, keys and indices that leads to it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import inspect
import io
import sys
import types
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeGuard, TypeVar

import jax
import numpy as np

from barejax.frontends.numpy.values import StandIn
from barejax.frontends.objects.numbers import is_number, kind_of, shape_of
from barejax.frontends.objects.variables import assign, is_variable, unlock, unwrapped
from barejax.frontends.python.choices import Maybe, settled

Path = tuple[Hashable, ...]
Contents = dict[Path, object]
Items = list[object] | tuple[object, ...] | deque[object]
_T = TypeVar("_T")

_OPAQUE_PACKAGES = frozenset({*sys.stdlib_module_names, "numpy", "scipy", "jax", "jaxlib", "barejax"}) - {"__main__"}
_BOOKKEEPING = ("_pytree__", "_object__", "_abc_", "__")  # Flax's and Python's own


class Absent(enum.Enum):
    """The value of an attribute that does not exist."""

    ABSENT = "not set"


ABSENT = Absent.ABSENT


@dataclass(frozen=True, eq=False)
class Row:
    """A list, tuple or deque of numbers, or of arrays of one shape. It is stored as one array."""

    items: tuple[object, ...]
    kind: type[Items] = list
    maxlen: int | None = None

    def holding(self, items: list[object]) -> Items:
        return deque(items, self.maxlen) if issubclass(self.kind, deque) else self.kind(items)


@dataclass(frozen=True)
class Link:
    """The same object as at an earlier path."""

    path: Path


def text(path: Path) -> str:
    """As Python writes it, where the keys are attributes."""
    return "self" + "".join(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path)


def _attributes(value: object) -> dict[Hashable, object]:
    """With the numbers that its class has as defaults, since `self.count += 1` may start from one."""
    found: dict[Hashable, object] = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            is_slot = isinstance(member, types.MemberDescriptorType) and hasattr(value, name)
            if name not in found and (is_slot or member is None or is_number(member) or type(member) in (list, deque)):
                found[name] = getattr(value, name)
    return {name: member for name, member in found.items() if not str(name).startswith(_BOOKKEEPING)}


def _children(value: object) -> dict[Hashable, object] | None:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(zip(getattr(value, "_fields", range(len(value))), value))
    if isinstance(value, type | enum.Enum | io.IOBase | StandIn) or is_number(value):
        return None
    is_plain = type(value).__module__.partition(".")[0] not in _OPAQUE_PACKAGES or dataclasses.is_dataclass(value)
    return _attributes(value) if is_plain or isinstance(value, types.SimpleNamespace) else None


def _is_items(value: object) -> TypeGuard[Items]:
    return type(value) in (list, tuple, deque)


def _is_row(value: object) -> TypeGuard[Items]:
    if not _is_items(value) or any(is_variable(x) or not is_number(x) for x in value):
        return False
    return len(set(map(shape_of, value))) <= 1


def _row(items: Items) -> Row:
    return Row(tuple(items), type(items), getattr(items, "maxlen", None))


def _walk(value: object, path: Path, split: Collection[Path], seen: dict[int, Path]) -> Iterator[tuple[Path, object]]:
    inner = settled(unwrapped(value))
    children = _children(inner)
    is_shareable = is_variable(value) or children is not None and not isinstance(value, tuple)
    if is_shareable and seen.setdefault(id(value), path) != path:
        yield path, Link(seen[id(value)])
    elif path not in split and _is_row(inner):
        yield path, _row(inner)
    elif isinstance(inner, Maybe) and _is_row(inner.value):
        yield path, Maybe(inner.is_set, _row(inner.value))
    elif children is None:
        yield path, inner
    else:
        for key, child in children.items():
            yield from _walk(child, (*path, key), split, seen)


def contents(root: object, split: Collection[Path] = ()) -> Contents:
    """Numbers, rows, links, and whatever cannot be looked into. The rows at `split` are taken item by item."""
    return dict(_walk(root, (), split, {}))


def mixed_rows(root: object) -> frozenset[Path]:
    """The tuples, and the lists that mix kinds of number. They are records more than arrays."""
    rows = {path: row for path, row in contents(root).items() if isinstance(row, Row) and row.items}
    return frozenset(path for path, row in rows.items() if row.kind is tuple or len(set(map(kind_of, row.items))) > 1)


def at(root: object, path: Path) -> object:
    for key in path:
        root = (_children(unwrapped(root)) or {}).get(key, ABSENT)
    return root


def put(root: Any, path: Path, value: Any) -> object:
    """Returns the root, which is a new one if it is a tuple. A list is refilled, as others may refer to it."""
    if is_variable(root):
        assign(root, put(unwrapped(root), path, value))
        return root
    if not path:
        if type(root) is type(value) and type(root) in (list, deque):
            root.clear()
            root.extend(value)
            return root
        return value
    key, old = path[0], at(root, path[:1])
    if isinstance(key, str) and old is inspect.getattr_static(type(root), key, ABSENT):
        old = copy.copy(old)  # the class's own list is not ours to change
    new = put(old, path[1:], value)
    if isinstance(root, tuple):
        if hasattr(root, "_replace"):
            return root._replace(**{str(key): new})
        return tuple(new if index == key else item for index, item in enumerate(root))
    if new is ABSENT:
        with contextlib.suppress(KeyError, AttributeError):
            root.__delitem__(key) if isinstance(root, dict) else object.__delattr__(root, str(key))
    elif isinstance(root, dict | list | deque):
        root[key] = new  # type: ignore[index]
    else:
        object.__setattr__(root, str(key), new)
    return root


def _objects(value: object, found: dict[int, object]) -> dict[int, object]:
    if id(value) not in found:
        found[id(value)] = value
        for child in (_children(value) or {}).values() if not is_variable(value) else ():
            _objects(child, found)
    return found


def duplicate(root: _T) -> _T:
    """A deep copy. A closure over the object follows the copy; what cannot be copied, such as a port, is shared."""
    objects = _objects(root, {})
    memo: dict[int, Any] = {}
    cells: list[types.CellType] = []
    for key, value in objects.items():
        if isinstance(value, types.FunctionType) and value.__closure__:
            own = [_followed(cell, objects) for cell in value.__closure__]
            if new := [cell for cell, old in zip(own, value.__closure__) if cell is not old]:
                memo[key] = types.FunctionType(value.__code__, value.__globals__, None, value.__defaults__, tuple(own))
                memo[key].__kwdefaults__, cells = value.__kwdefaults__, cells + new
        elif isinstance(value, jax.Array | types.ModuleType | io.IOBase) or not _can_be_copied(value):
            memo[key] = value
    with jax.core.eval_context():  # or Flax's copies of its arrays would be traced
        result = copy.deepcopy(root, memo)
    for cell in cells:
        cell.cell_contents = copy.deepcopy(cell.cell_contents, memo)
    unlock(_objects(result, {}).values())
    return result


def _followed(cell: types.CellType, objects: dict[int, object]) -> types.CellType:
    with contextlib.suppress(ValueError):  # an empty cell
        if id(cell.cell_contents) in objects:
            return types.CellType(cell.cell_contents)
    return cell


def _can_be_copied(value: object) -> bool:
    if isinstance(value, np.ndarray) or callable(value) or is_variable(value) or _children(value) is not None:
        return True
    try:
        copy.deepcopy(value)
    except Exception:
        return False
    return True
