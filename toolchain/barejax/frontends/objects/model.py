"""An object with known fields: copies of it that hold given values, and what a method leaves in one."""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np

from barejax.errors import CompileError, RunError
from barejax.frontends.objects import attributes
from barejax.frontends.objects.attributes import ABSENT, Contents, Path, Row
from barejax.frontends.objects.fields import UNSET, Field, cases, is_same
from barejax.frontends.objects.numbers import identity, is_number
from barejax.frontends.python import call
from barejax.support.signature import Leaf

Phase = tuple[int, ...]  # the form of each field
_Array = TypeVar("_Array", jax.Array, np.ndarray)


@dataclass(frozen=True)
class Run:
    """One call of a method on a copy."""

    result: object
    after: Contents
    given: Contents  # the fields' values before it
    entered: dict[Path, list[object] | None]  # the identities of those, or of their items, as they then were


def _is_frozen(subject: object) -> bool:
    is_equinox = any(kind.__module__.startswith("equinox") for kind in type(subject).__mro__)
    return (
        is_equinox
        or isinstance(subject, tuple)
        or getattr(getattr(subject, "__dataclass_params__", None), "frozen", False)
    )


def _is_unchanged(old: Any, new: Any) -> bool:
    """What cannot be looked into, such as a random generator, is compared by how it would be saved."""
    if is_same(old, new):
        return True
    if type(old) is not type(new) or is_number(old) or isinstance(old, Row):
        return False
    if callable(old) and (code := getattr(old, "__code__", None)):
        return code is new.__code__
    try:
        return pickle.dumps(old) == pickle.dumps(new)
    except Exception:
        return callable(old)


@dataclass(frozen=True)
class Model:
    template: object  # a copy of the user's object, which nothing changes
    split: frozenset[Path]
    initial: Contents
    fields: tuple[Field, ...] = ()

    @classmethod
    def of(cls, subject: object) -> Model:
        template = attributes.duplicate(subject)
        split = attributes.mixed_rows(template)
        return cls(template, split, attributes.contents(template, split))

    def with_fields(self, fields: Mapping[Path, Field]) -> Model:
        """In the object's own order, with each nested object's together."""
        ranks: dict[Path, int] = {}
        for path in (*self.initial, *fields):
            for end in range(1, len(path) + 1):
                ranks.setdefault(path[:end], len(ranks))
        paths = sorted(fields, key=lambda path: [ranks[path[:end]] for end in range(1, len(path) + 1)])
        return replace(self, fields=tuple(fields[path] for path in paths))

    @functools.cached_property
    def leaves(self) -> list[Leaf]:
        return [leaf for field in self.fields for leaf in field.leaves]

    @property
    def initial_arrays(self) -> list[np.ndarray]:
        try:
            return self.arrays(self.initial)
        except RunError as error:
            raise CompileError(f"{error}, which it starts as\n  try: a NumPy type that holds all its values") from None

    def phases(self, contents: Contents) -> Iterator[Phase]:
        """Several, where it depends on run-time values whether an attribute is None."""
        forms = ([field.form(x) or 0 for x in cases(contents.get(field.path, ABSENT))] for field in self.fields)
        return itertools.product(*forms)

    def by_field(self, arrays: Sequence[_Array]) -> Iterator[tuple[Field, list[_Array]]]:
        rest = iter(arrays)
        return ((field, list(itertools.islice(rest, 1 + field.varies))) for field in self.fields)

    def arrays(self, contents: Contents) -> list[np.ndarray]:
        return [array for field in self.fields for array in field.arrays(contents.get(field.path, ABSENT))]

    def changes(self, after: Contents) -> Contents:
        """The fields, and whatever else is no longer as it was."""
        known = {field.path for field in self.fields}
        values = {path: after.get(path, ABSENT) for path in {**self.initial, **after, **dict.fromkeys(known)}}
        return {
            path: value
            for path, value in values.items()
            if path in known or not _is_unchanged(self.initial.get(path, ABSENT), value)
        }

    def check(self, after: Contents) -> None:
        """A call must stay within what discovery saw."""
        fields = {field.path: field for field in self.fields}
        for path, value in self.changes(after).items():
            if path not in fields or None in map(fields[path].form, cases(value)):
                raise CompileError(f"{attributes.text(path)} changed in a way that tracing did not show")

    def holding(self, values: Contents) -> object:
        subject = attributes.duplicate(self.template)
        for path, value in values.items():
            is_constant = value is self.initial.get(path, ABSENT) and not isinstance(value, int | float)
            if not is_constant:  # the copy has its own
                subject = attributes.put(
                    subject, path, value.holding(list(value.items)) if isinstance(value, Row) else value
                )
        return subject

    def _finish(self, subject: object, result: object) -> tuple[object, Contents]:
        """An object that cannot change returns its successor, alone or first, as Equinox's modules do."""
        parts = result if type(result) is tuple and result else (result,)
        if parts[0] is subject or type(parts[0]) is type(subject) and _is_frozen(subject):
            subject, result = parts[0], None if len(parts) == 1 else parts[1] if len(parts) == 2 else parts[1:]
        return result, attributes.contents(subject, self.split)

    def trace(self, method: str, phase: Phase, state: Sequence[jax.Array], arguments: Sequence[object]) -> Run:
        given, entered = {}, {}
        for (field, arrays), form in zip(self.by_field(state), phase):
            given[field.path] = value = field.value(arrays[0], form, field.type and field.type.entered)
            items = value.items if isinstance(value, Row) else [value]
            entered[field.path] = None if form == UNSET else list(map(identity, items))
        subject = self.holding(given)
        return Run(*self._finish(subject, call(getattr(subject, method), *arguments)), given, entered)

    def traced_arrays(self, run: Run, state: Sequence[jax.Array]) -> list[jax.Array]:
        return [
            array
            for field, before in self.by_field(state)
            for array in field.traced_arrays(run.after.get(field.path, ABSENT), before, run.entered[field.path])
        ]

    def values(self, state: Sequence[np.ndarray]) -> Contents:
        return {
            field.path: field.value(np.asarray(arrays[0]), field.form_in(arrays), field.type and field.type.in_python)
            for field, arrays in self.by_field(state)
        }

    def run_in_python(
        self, method: str, state: Sequence[np.ndarray], arguments: Sequence[object]
    ) -> tuple[list[np.ndarray], object]:
        subject = self.holding(self.values(state))
        result, after = self._finish(subject, getattr(subject, method)(*arguments))
        self.check(after)
        return self.arrays(after), result
