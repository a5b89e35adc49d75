"""The Python state that a branch or a loop body can change: variables, items and attributes.

Tracing runs both sides of an `if`, and a loop's body once, whatever the program does later. So we note
everything that the code can reach, look afterwards at what it changed, and put that back.
"""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import arrays
from barejax.frontends.numpy.arrays import Buffer, Unusable
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.python.choices import Choice, Maybe

UNSET = Unusable("has no value yet")

Container = list[object] | deque[object] | dict[object, object] | set[object] | bytearray | np.ndarray


@dataclass(frozen=True)
class Slot:
    """A variable's cell, an item of a list or dict, an attribute, or the content of a buffer."""

    owner_id: int
    key: Any
    owner: object = field(compare=False)
    name: str = field(compare=False)

    @property
    def is_variable(self) -> bool:
        return isinstance(self.owner, types.CellType)

    @property
    def is_memory(self) -> bool:
        return isinstance(self.owner, Buffer)

    def get(self) -> object:
        try:
            if isinstance(self.owner, dict | type):
                return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.key, UNSET)
            if isinstance(self.owner, list | deque):
                return self.owner[self.key]
            return getattr(self.owner, self.key)
        except (ValueError, AttributeError):
            return UNSET

    def set(self, value: object) -> None:
        if value is UNSET and self.get() is UNSET:
            return
        if isinstance(self.owner, dict | list | deque):
            if value is UNSET:
                del self.owner[self.key]
            else:
                self.owner[self.key] = value
        elif isinstance(self.owner, type):
            setattr(self.owner, self.key, value)
        elif value is UNSET:
            object.__delattr__(self.owner, self.key)
        else:
            object.__setattr__(self.owner, self.key, value)


def variable(cell: types.CellType, name: str) -> Slot:
    return Slot(id(cell), "cell_contents", cell, name)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


class Snapshot:
    """Everything mutable that some functions can reach, as it is now."""

    def __init__(self, *functions: object, name: str = "") -> None:
        self.buffers: dict[Buffer, str] = {}  # with the name by which each is reached
        self.others: list[tuple[str, object]] = []  # what it has met, and cannot look into
        self.code: list[types.CodeType] = []  # of the user's functions
        self._values: dict[Slot, object] = {}
        self._globals: dict[Slot, object] = {}
        self._containers: list[tuple[str, Container, Container]] = []  # a name, the object, and a copy
        seen: dict[int, object] = {}
        pending = deque((name, function) for function in functions)
        while pending:
            name, value = pending.popleft()
            if not isinstance(value, int | float | str) and id(value) not in seen:
                seen[id(value)] = value
                pending.extend(self._record(name, value))

    def _record_buffer(self, name: str, value: object) -> None:
        if buffer := arrays.buffer_of(value):
            self.buffers.setdefault(buffer, name)
            self._record_slots(Slot(id(one), "content", one, name) for one in (buffer, *buffer.partners))

    def _record(self, name: str, value: object) -> list[tuple[str, object]]:
        """Note one object, and return those that it leads to."""
        if isinstance(value, types.FunctionType):
            return self._record_function(value)
        if isinstance(value, Selection | Maybe):
            return [(name, value.items if isinstance(value, Selection) else value.value)]
        if isinstance(value, Choice):
            return [(name, option) for option in value.options.values()]
        if isinstance(value, property):
            return [(name, value.fget), (name, value.fset)]
        if isinstance(value, staticmethod | classmethod | functools.cached_property):
            return [(name, getattr(value, "__func__", None) or value.func)]  # type: ignore[union-attr]
        if isinstance(value, (arrays.Array, np.ndarray, jax.Array, *arrays.CONTAINERS)) or is_users_object(value):
            self._record_buffer(name, value)
        if isinstance(value, types.MethodType):
            return [(name or "self", value.__self__), (name, value.__func__)]
        if isinstance(value, types.BuiltinMethodType):
            self.others.append((name, value))
            return [(name, value.__self__)]
        if isinstance(value, functools.partial):
            return [(name, part) for part in (value.func, *value.args, *value.keywords.values())]
        if isinstance(value, tuple):
            return [(name, type(value)), *((f"{name}[{index}]", item) for index, item in enumerate(value))]
        if isinstance(value, list | deque | dict | set | bytearray | np.ndarray):
            self._containers.append((name, value, value.copy()))
            if isinstance(value, set | bytearray | np.ndarray):
                return []
            keys = value if isinstance(value, dict) else range(len(value))
            return self._record_slots(Slot(id(value), key, value, f"{name}[{key!r}]") for key in keys)
        if (
            isinstance(value, types.ModuleType)
            and (file := getattr(value, "__file__", None))
            and locations.is_users(file)
        ):
            return self._record_globals(vars(value), list(vars(value)))
        if isinstance(value, type) and is_users_class(value):
            return [] if issubclass(value, enum.Enum) else self._record_class(value)
        if is_users_object(value):
            if (own := getattr(value, "__dict__", None)) is not None:
                self._containers.append((name, own, own.copy()))
            return [*self._record_slots(attributes(value, name)), (name, type(value))]
        self.others.append((name, value))
        if (nnx := sys.modules.get("flax.nnx")) and isinstance(value, nnx.Variable):
            slots = [key for key in nnx.Variable.__slots__ if key.endswith("raw_value")]
            return self._record_slots(Slot(id(value), key, value, name) for key in slots)
        if nnx and isinstance(value, nnx.Pytree):
            return self._record_slots(attributes(value, name))
        wrapped = getattr(value, "__dict__", None) if callable(value) and not isinstance(value, type) else None
        return [(name, wrapped["__wrapped__"])] if wrapped and "__wrapped__" in wrapped else []

    def _record_slots(self, slots: Iterable[Slot]) -> list[tuple[str, object]]:
        values = {slot: slot.get() for slot in slots}
        for slot, value in values.items():
            self._values.setdefault(slot, value)
        return [(slot.name, value) for slot, value in values.items()]

    def _record_function(self, function: types.FunctionType) -> list[tuple[str, object]]:
        code, scope = function.__code__, function.__globals__
        cells = list(map(variable, function.__closure__ or (), code.co_freevars))
        if not locations.is_users(code.co_filename):  # it matters only if it wraps something of the user's
            self.others.append((function.__name__, function))
            is_ours = locations.is_ours(code.co_filename)
            return [(cell.name, cell.get()) for cell in cells if is_ours or callable(cell.get())]
        self.code.append(code)
        found = self._record_slots(cells)
        found += self._record_globals(scope, _global_names(code))
        return found + [("a default argument", value) for value in function.__defaults__ or ()]

    def _record_globals(self, scope: dict[str, object], names: Iterable[str]) -> list[tuple[str, object]]:
        slots = [Slot(id(scope), name, scope, name) for name in names if not name.startswith("__")]
        self._globals.update({slot: slot.get() for slot in slots})
        return [(slot.name, slot.get()) for slot in slots]

    def _record_class(self, kind: type) -> list[tuple[str, object]]:
        found: list[tuple[str, object]] = [(base.__name__, base) for base in kind.__bases__]
        for key, member in vars(kind).items():
            slot = Slot(id(kind), key, kind, f"{kind.__name__}.{key}")
            if not key.startswith("_") or not key.endswith("_"):
                self._globals[slot] = member
            if isinstance(member, types.FunctionType) or slot in self._globals:
                found.append((slot.name, member))
        return found

    @property
    def real_arrays(self) -> list[tuple[str, np.ndarray]]:
        return [(name, container) for name, container, _ in self._containers if isinstance(container, np.ndarray)]

    def __contains__(self, slot: Slot) -> bool:
        return slot in self._values

    def __getitem__(self, slot: Slot) -> object:
        return self._values[slot]

    def differences(self) -> list[tuple[str, object, object]]:
        """The name of everything but a buffer that has changed, with what it was and what it is."""
        slots = {**self._globals, **self._values}
        found = [(slot.name, old, slot.get()) for slot, old in slots.items() if not slot.is_memory]
        for name, container, copy in self._containers:
            if isinstance(container, dict):
                found += [(f"{name}.{key}", UNSET, container[key]) for key in container if key not in copy]
            elif not _same_layout(container, copy):
                found.append((name, copy, container))
        return [(name, old, new) for name, old, new in found if new is not old]

    def changes(self) -> dict[Slot, object]:
        """The slots that hold something else now. Other side effects cannot be compiled, and are refused."""
        for name, container, copy in self._containers:
            if not _same_layout(container, copy):
                change = "is changed in place" if isinstance(container, np.ndarray) else "gains or loses items"
                raise session.refusal(
                    f"{name} {change} in a branch or loop that depends on run-time values"
                    "\n  try: an array of a fixed size, made beforehand, and assign to its items"
                )
        for slot, value in self._globals.items():
            if slot.get() is not value:
                raise session.refusal(
                    f"the global {slot.name} is assigned to in a branch or loop that depends on run-time values"
                    "\n  try: pass it as an argument and return the new value"
                )
        return {slot: now for slot, value in self._values.items() if (now := slot.get()) is not value}

    def restore(self) -> None:
        for _, container, copy in self._containers:
            if not _same_layout(container, copy):
                _refill(container, copy)
        for slot, value in (*self._values.items(), *self._globals.items()):
            if slot.get() is not value:
                slot.set(value)


def attributes(value: object, name: str) -> list[Slot]:
    slots = [
        Slot(id(value), key, value, f"{name}.{key}")
        for kind in type(value).__mro__
        for key, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType) and not key.startswith("__")
    ]
    own = getattr(value, "__dict__", {})
    return slots + [Slot(id(own), key, own, f"{name}.{key}") for key in own]


def is_users_object(value: object) -> bool:
    is_plain = isinstance(value, types.SimpleNamespace) or is_users_class(type(value))
    return is_plain and not isinstance(value, type | enum.Enum | tuple)


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ == "__main__":  # a notebook, or a file that was run by its path
        return True
    file = getattr(module, "__file__", None)
    return file is not None and locations.is_users(file)


def _same_layout(container: Container, copy: Any) -> bool:
    if isinstance(container, np.ndarray):
        return container.tobytes() == copy.tobytes()
    if isinstance(container, list | deque):
        return len(container) == len(copy)
    return list(container) == list(copy) if isinstance(container, dict) else container == copy


def _refill(container: Container, copy: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = copy
        return
    container.clear()
    add: Callable[..., None] = container.update if isinstance(container, dict | set) else container.extend
    add(copy)
