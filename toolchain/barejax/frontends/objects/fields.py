"""An attribute that is state or a parameter, and the arrays that hold it.

Python lets an attribute start as None, or as a list that is still filling. Such a field has several *forms*, and a
second array that says which it is in.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from barejax.errors import CompileError, RunError
from barejax.frontends.objects.attributes import ABSENT, Link, Path, Row, text
from barejax.frontends.objects.numbers import identity, is_equal, is_number, is_run_time, shape_of
from barejax.frontends.objects.storage import NumberType, type_of
from barejax.frontends.python import as_jax
from barejax.frontends.python.choices import Maybe
from barejax.support import dtypes
from barejax.support.signature import Leaf

if TYPE_CHECKING:
    import jax

UNSET, SET = -1, 0  # the form of a row is its length


def is_same(old: object, new: object) -> bool:
    """Whether `new`, after a method, is surely still the constant `old`."""
    if isinstance(old, Row) and isinstance(new, Row):
        return old.kind is new.kind and len(old.items) == len(new.items) and all(map(is_same, old.items, new.items))
    if is_run_time(new) or type(old) is not type(new):
        return False
    if old is new or not is_number(old):
        return old is new or isinstance(old, bytes | Link | set | frozenset | bytearray) and old == new
    return is_equal(old, new)


def cases(value: object) -> tuple[object, ...]:
    """What it may be at run time."""
    return (None, value.value) if isinstance(value, Maybe) else (value,)


def describe(value: object) -> str:
    if isinstance(value, Row):
        return f"a {value.kind.__name__} of {len(value.items)}"
    if isinstance(value, Link):
        return f"the same object as {text(value.path)}"
    if value is None or value is ABSENT:
        return "None" if value is None else "not set"
    if is_number(value) and not isinstance(value, str):
        return f"an array of shape {list(shape_of(value))}" if shape_of(value) else "a number"
    return f"a {type(value).__name__}"


@dataclass(frozen=True)
class Field:
    path: Path
    type: NumberType | None = None  # of the value, or of a row's items. None until there has been one
    row: Row | None = None  # an empty one of its kind
    capacity: int = 0
    unset: tuple[object, ...] = ()  # a tuple of the constant that it holds in the form UNSET, if it has that form
    varies: bool = False
    is_parameter: bool = False

    def form(self, value: object) -> int | None:
        """None if the field cannot hold the value as it is."""
        if self.unset and is_same(self.unset[0], value):
            return UNSET
        if isinstance(value, Row) != bool(self.row) or isinstance(value, Row) and len(value.items) > self.capacity:
            return None
        items = value.items if isinstance(value, Row) else [value]
        fits = all(self.type and self.type.is_like(x) for x in items)
        return (len(items) if self.row else SET) if fits else None

    def widened(self, value: object, initial: object) -> Field:
        """The field that can also hold `value`. `initial` is the attribute when the object was compiled."""
        field = self
        if field.form(value) is None:
            field = field._reshaped(value, initial)
        if field.form(value) != UNSET:
            for item in value.items if isinstance(value, Row) else [value]:
                assert field.type
                field = replace(field, type=field.type.widened(item))
        return replace(field, varies=field.varies or field.form(value) != field.form(initial))

    def _reshaped(self, value: object, initial: object) -> Field:
        is_new = not self.type and not self.row
        if (value is None or value is ABSENT) and not self.unset:
            return replace(self, unset=(value,))
        if isinstance(value, Row) and (is_new or self.row and self.row.kind is value.kind):
            grown = replace(
                self, row=replace(value, items=()), capacity=max(self.capacity, value.maxlen or len(value.items))
            )
            grown = replace(grown, type=self.type or (type_of(value.items[0]) if value.items else None))
            if grown.form(value) is not None:
                return grown
        if is_number(value) and is_new:
            return replace(self, type=type_of(value))
        if not self.unset and value is not initial and (is_number(value) or isinstance(value, Row)):
            return Field(self.path, unset=(initial,))._reshaped(value, initial)  # as when 0.0 becomes a vector
        raise self.refusal(value, initial)

    def refusal(self, value: object, initial: object) -> CompileError:
        if isinstance(value, Link):
            advice = "assign a copy"
        elif is_number(value) or isinstance(value, Row):
            advice = "give it its final shape in __init__, and assign to its elements"
        else:
            advice = "keep state in numbers, arrays, enums, strings, and lists or deques of those"
        change = f"becomes {describe(value)}, and was {describe(initial)} at first"
        change = (
            f"is {describe(value)} that changes" if type(value) is type(initial) and not is_number(value) else change
        )
        return CompileError(f"{text(self.path)} {change}, which a device cannot hold\n  try: {advice}")

    @property
    def leaves(self) -> list[Leaf]:
        """Without their names. The value comes first, and then, if that varies, the form."""
        shape, dtype = (self.type.shape, self.type.dtype) if self.type else ((), dtypes.F32)
        path = tuple(key if isinstance(key, int | str) else str(getattr(key, "name", key)) for key in self.path)
        meaning = self.type.meaning if self.type else ""
        shape = (max(self.capacity, 1), *shape) if self.row else shape
        leaves = [Leaf("", shape, dtype, True, path=path, is_parameter=self.is_parameter, meaning=meaning)]
        if self.varies:
            name = f"{path[-1]}_length" if self.row else f"has_{path[-1]}"
            meaning = "-1 for None" * bool(self.row and self.unset)
            leaves.append(
                Leaf("", (), dtypes.I32 if self.row else dtypes.BOOL, True, path=(*path[:-1], name), meaning=meaning)
            )
        return leaves

    def flag(self, form: int) -> np.ndarray:
        return np.array(form, np.int32) if self.row else np.array(form == SET)

    def form_in(self, arrays: Sequence[np.ndarray]) -> int:
        if not self.varies:
            return self.capacity if self.row else SET
        return int(arrays[1]) if self.row else SET if arrays[1] else UNSET

    def value(self, array: jax.Array | np.ndarray, form: int, make: Any) -> object:
        """`make` turns an array into a number of this field's type."""
        if form == UNSET:
            return self.unset[0]
        return replace(self.row, items=tuple(make(array[i, ...]) for i in range(form))) if self.row else make(array)

    def arrays(self, value: object) -> list[np.ndarray]:
        """For a value of CPython's."""
        form, leaf = self.form(value), self.leaves[0]
        assert form is not None
        array = np.zeros(leaf.shape, leaf.dtype)
        if self.type and form != UNSET:
            items = value.items if isinstance(value, Row) else [value]
            places = array if self.row else array[None]
            for index, item in enumerate(items):
                if not self.type.can_hold(item):
                    raise RunError(f"{text(self.path)} is {self.type.dtype}, and cannot hold {item!r}")
                places[index] = self.type.from_python(item)
        return [array, *[self.flag(form)] * self.varies]

    def traced_arrays(
        self, value: object, before: Sequence[jax.Array], entered: Sequence[object] | None
    ) -> list[jax.Array]:
        """For a value of converted code's. `before` are the arrays from which the values `entered` were made."""
        if isinstance(value, Maybe):
            array, flag = self.traced_arrays(value.value, before, None)
            return [array, jnp.where(as_jax(value.is_set), flag, self.flag(UNSET))]
        form = self.form(value)
        assert form is not None
        if form == UNSET:
            is_kept = entered is None
            return (
                list(before) if is_kept else [jnp.zeros_like(before[0]), *[jnp.asarray(self.flag(form))] * self.varies]
            )
        items = list(value.items) if isinstance(value, Row) else [value]
        places = {id(array): i for i, array in enumerate(entered or ())}
        sources = [places.get(id(identity(item))) for item in items]
        if entered is not None and sources == list(range(len(entered))):
            return list(before)
        array = self._joined(items, sources, before[0]) if self.row else self.type.stored(value)  # type: ignore[union-attr]
        return [array, *[jnp.asarray(self.flag(form))] * self.varies]

    def _joined(self, items: list[object], sources: list[int | None], old: jax.Array) -> jax.Array:
        """Items that only moved stay slices, so a long delay line is a loop and not a statement for each item."""
        pieces = []
        numbered = list(enumerate(sources))
        for shift, group in itertools.groupby(numbered, lambda pair: None if pair[1] is None else pair[1] - pair[0]):
            run = [index for index, _ in group]
            if shift is None:
                pieces.append(jnp.stack([self.type.stored(items[index]) for index in run]))  # type: ignore[union-attr]
            else:
                pieces.append(old[run[0] + shift : run[-1] + shift + 1])
        return jnp.concatenate([*pieces, jnp.zeros_like(old[len(items) :])])
