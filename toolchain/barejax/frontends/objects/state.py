"""The fields of one instance of a compiled object, as the host keeps them between calls."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from barejax.errors import RunError
from barejax.frontends.objects.attributes import ABSENT, Link, Path, Row, text
from barejax.frontends.objects.capture import CapturedObject
from barejax.frontends.objects.fields import UNSET, describe
from barejax.frontends.objects.storage import Numbers


class AttributeProblem(RunError, AttributeError):
    """No such attribute, or one that cannot take the value."""


def _plain(value: object) -> object:
    return value.items if isinstance(value, Row) else value


class ObjectState:
    def __init__(self, captured: CapturedObject) -> None:
        self._model, self._captured = captured.model, captured
        self.methods = [method.signature.method or "" for method in captured.methods]
        self.arrays = [np.array(array) for array in captured.initial_state]

    def flatten(
        self, method: str, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> tuple[list[np.ndarray], dict[str, int], int]:
        """The inputs, the sizes and the entry of a call."""
        if method not in self.methods:
            raise RunError(f"the compiled methods are {', '.join(self.methods)}, and not {method!r}")
        entry = self.methods.index(method)
        captured = self._captured.methods[entry]
        count = len(captured.examples) - 1
        try:
            bound = inspect.signature(getattr(self._model.template, method)).bind(*arguments, **keywords)
        except TypeError as error:
            raise RunError(f"{method}: {error}") from None
        given = set(bound.arguments)
        bound.apply_defaults()
        if len(arguments) > count or given & set(list(bound.arguments)[count:]) or len(bound.args) < count:
            raise RunError(f"{method} was compiled for {count} argument{'s' * (count != 1)}")
        return *captured.flatten((self.arrays, *bound.args[:count])), entry

    def call(
        self, method: str, call: Callable[..., Any], arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> object:
        inputs, sizes, entry = self.flatten(method, arguments, keywords)
        results = call(inputs, sizes, entry).results
        self.arrays = list(results[: len(self.arrays)])
        return self._captured.methods[entry].unflatten(results)[1]

    def _resolved(self, path: Path) -> Path:
        for end in range(len(path) + 1):
            if isinstance(link := self._model.initial.get(path[:end]), Link):
                return self._resolved(link.path + path[end:])
        return path

    def names(self, path: Path) -> list[Hashable]:
        path, known = self._resolved(path), (*self._model.initial, *(field.path for field in self._model.fields))
        return list(dict.fromkeys(x[len(path)] for x in known if len(x) > len(path) and x[: len(path)] == path))

    def read(self, path: Path) -> object:
        """An array is the state itself until the next call, so assigning to its elements writes them."""
        path = self._resolved(path)
        for field, arrays in self._model.by_field(self.arrays):
            if field.path == path:
                form, array = field.form_in(arrays), arrays[0]
                if form == UNSET:
                    return self._constant(path)
                if isinstance(field.type, Numbers | None) and array.ndim:
                    return array[:form] if field.row else array
                return _plain(field.value(array, form, field.type and field.type.in_python))
        return self._constant(path)

    def _constant(self, path: Path) -> object:
        fields = {field.path: field for field in self._model.fields}
        value = fields[path].unset[0] if path in fields else self._model.initial.get(path, ABSENT)
        if value is ABSENT:
            raise AttributeProblem(f"the compiled object has no {text(path).removeprefix('self.')}")
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return _plain(value)

    def write(self, path: Path, value: object) -> None:
        path, start = self._resolved(path), 0
        name = text(path).removeprefix("self.")
        for field, arrays in self._model.by_field(self.arrays):
            if field.path == path:
                if field.row and isinstance(value, list | tuple | deque | np.ndarray):
                    value = Row(tuple(value), field.row.kind, field.row.maxlen)
                elif isinstance(value, list | tuple):
                    value = np.asarray(value)
                form = field.form(value)
                if form is None or not field.varies and form != field.form_in(arrays):
                    raise AttributeProblem(f"{name} is {field.leaves[0].type_text}, and cannot take {describe(value)}")
                self.arrays[start : start + len(arrays)] = field.arrays(value)
                return
            start += len(arrays)
        if self.names(path):
            raise AttributeProblem(f"assign to the parts of {name} one by one")
        self._constant(path)
        raise AttributeProblem(f"{name} was compiled in as a constant\n  try: parameters=({name!r},)")
