"""The one type that holds a leaf from either of two paths, and the arrays in which it passes through `lax`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, spans, values, wide
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import INT, Kind, Value
from barejax.frontends.python import choices
from barejax.frontends.python.choices import Choice
from barejax.support.jax_internals import convert_element_type, core, dtypes

if TYPE_CHECKING:
    from jax.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Leaf:
    """An object, and what it was at the end of a path: a `Value`, a `Choice`, a JAX array or just itself."""

    thing: object
    now: Any
    memory: arrays.Buffer | None = None  # of a NumPy array that is the whole of its buffer

    @classmethod
    def of(cls, thing: object) -> Leaf:
        if isinstance(thing, Choice):
            return cls(thing, replace(thing, options=thing.remaining()))
        if isinstance(thing, jax.Array | Selection) or choices.is_option(thing) or not arrays.is_numeric(thing):
            return cls(thing, thing)
        buffer = arrays.buffer_of(thing)
        is_whole = buffer is not None and (not thing.lenses if isinstance(thing, Array) else buffer.owner is thing)
        return cls(thing, arrays.read(thing), buffer if is_whole else None)

    def mapped(self, function: Callable[[object], Any]) -> Leaf:
        if isinstance(self.now, Choice):
            return replace(self, now=replace(self.now, code=function(self.now.code)))
        return replace(self, now=self.now.mapped(function) if isinstance(self.now, Value) else function(self.now))

    @property
    def tracers(self) -> list[jax.Array]:
        found: list[jax.Array] = []
        self.mapped(lambda raw: found.append(raw) if isinstance(raw, jax.core.Tracer) else None)
        return found

    def is_same(self, other: Leaf) -> bool:
        a, b = self.thing, other.thing
        is_equal = type(a) is type(b) and isinstance(a, int | float | str | np.generic) and repr(a) == repr(b)
        return a is b or is_equal or (self.memory is not None and self.memory is other.memory)


ABSENT = Leaf(None, None)  # on a path where nothing will read it


def typed(raw: ArrayLike, kind: core.ShapedArray) -> jax.Array:
    if dtypes.issubdtype(kind.dtype, dtypes.extended):
        return cast(jax.Array, raw)  # only JAX has keys
    return convert_element_type(raw, kind.dtype, weak_type=kind.weak_type)


@dataclass(frozen=True)
class JaxForm:
    kind: core.ShapedArray

    def types(self) -> list[core.ShapedArray]:
        return [self.kind]

    def pack(self, now: Any) -> list[ArrayLike]:
        now = arrays.read(now) if isinstance(now, Choice | int) else now
        return [values.cast(now, np.dtype(self.kind.dtype)) if isinstance(now, Value) else now]

    def unpack(self, raws: Iterator[jax.Array]) -> jax.Array:
        return next(raws)


@dataclass(frozen=True)
class NumberForm:
    shape: tuple[int, ...]
    spans: Mapping[Kind, Span]
    is_mutable: bool = False
    is_packed: bool = True

    def types(self) -> list[core.ShapedArray]:
        dtype = values.storage(self.spans)
        parts = [values.U32] * 2 if wide.is_split(dtype) else [dtype]
        tag = [core.ShapedArray((), np.dtype(np.int8))] * (len(self.spans) > 1)
        return [core.ShapedArray(self.shape, part) for part in parts] + tag

    def pack(self, now: object) -> list[ArrayLike]:
        value = now if isinstance(now, Value) else arrays.read(now)
        raws = jax.tree.leaves(wide.halves(values.cast(value, values.storage(self.spans))))
        return raws + [values.tag_of(value)] * (len(self.spans) > 1)

    def unpack(self, raws: Iterator[jax.Array]) -> Array | Value:
        dtype = values.storage(self.spans)
        raw = wide.Wide(next(raws), next(raws), dtype) if wide.is_split(dtype) else next(raws)
        if len(self.spans) > 1:
            value = Value(raw, self.spans, next(raws))
        else:
            value = values.make(raw, *next(iter(self.spans.items())))
        return arrays.fresh(value, self.is_packed) if self.is_mutable else value


@dataclass(frozen=True, eq=False)
class ChoiceForm:
    options: Mapping[int, object]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChoiceForm) and self.options.keys() == other.options.keys()

    def types(self) -> list[core.ShapedArray]:
        return [core.ShapedArray((), values.I32)]

    def pack(self, now: Any) -> list[ArrayLike]:
        return [now.code if isinstance(now, Choice) else np.int32(choices.code_of(now))]

    def unpack(self, raws: Iterator[jax.Array]) -> Choice:
        return Choice(next(raws), self.options)


Form = JaxForm | NumberForm | ChoiceForm


def form_of(leaf: Leaf | Form) -> Form | None:
    if not isinstance(leaf, Leaf):
        return leaf
    now = leaf.now
    if isinstance(now, Choice) or choices.is_option(now):
        return ChoiceForm(now.options if isinstance(now, Choice) else {choices.code_of(now): now})
    if not isinstance(now, Value):
        return JaxForm(jax.typeof(now)) if isinstance(now, jax.Array) else None
    kinds = {kind: span.unnamed() for kind, span in now.spans.items()}
    is_mutable = isinstance(leaf.thing, Array | np.ndarray) and bool(now.shape)
    form = NumberForm(now.shape, kinds, is_mutable, arrays.is_packed(leaf.thing))
    return form if session.current().stands_in else _for_jax(form)


def _for_jax(form: Form) -> Form:
    if not isinstance(form, NumberForm):
        return form
    kind = next(iter(form.spans)) if len(form.spans) == 1 else Kind(values.storage(form.spans))
    is_weak = kind.is_python and kind.dtype != bool
    return JaxForm(core.ShapedArray(form.shape, jax.dtypes.canonicalize_dtype(kind.dtype), weak_type=is_weak))


def _as_number(form: Form) -> Form:
    if isinstance(form, ChoiceForm) and Choice(None, form.options).is_integer:
        return NumberForm((), {INT: Span(min(form.options), max(form.options))})
    return form


def _is_one_integer(form: Form) -> bool:
    if isinstance(form, JaxForm):
        return not form.kind.shape and jnp.isdtype(form.kind.dtype, ("bool", "integral"))
    return isinstance(form, NumberForm) and not form.shape and all(kind.is_whole for kind in form.spans)


def join(first: Leaf | Form, second: Leaf | Form) -> Leaf | Form | None:
    """None if no type holds both."""
    if first is ABSENT or second is ABSENT:
        given = second if first is ABSENT else first
        return form_of(given) if isinstance(given, Leaf) and given.tracers else given
    if isinstance(first, Leaf) and isinstance(second, Leaf) and first.is_same(second):
        return first
    one, other = form_of(first), form_of(second)
    if one is None or other is None:
        return None
    if isinstance(one, ChoiceForm) and isinstance(other, ChoiceForm) and _agree(one.options, other.options):
        return ChoiceForm({**one.options, **other.options})
    return _join_numbers(_as_number(one), _as_number(other))


def _agree(first: Mapping[int, object], second: Mapping[int, object]) -> bool:
    pairs = [(option, second.get(code, option)) for code, option in first.items()]
    return all(a is b or (type(a) is type(b) is str and a == b) for a, b in pairs)


def _join_numbers(one: Form, other: Form) -> Form | None:
    if isinstance(one, ChoiceForm) or isinstance(other, ChoiceForm) or one.types()[0].shape != other.types()[0].shape:
        return None
    if type(one) is not type(other) and _is_one_integer(one) and _is_one_integer(other):  # so that neither wraps
        one, other = (_from_jax(form) if isinstance(form, JaxForm) else form for form in (one, other))
    if isinstance(one, NumberForm) and isinstance(other, NumberForm):
        merged = values.merged_spans(one.spans, other.spans)
        return NumberForm(one.shape, merged, one.is_mutable or other.is_mutable, one.is_packed and other.is_packed)
    kinds = [_for_jax(form).types()[0] for form in (one, other)]
    if any(dtypes.issubdtype(kind.dtype, dtypes.extended) for kind in kinds):
        return one if kinds[0].dtype == kinds[1].dtype else None
    samples = [np.zeros((), kind.dtype).item() if kind.weak_type else kind.dtype for kind in kinds]
    dtype, is_weak = dtypes.result_type(*samples, return_weak_type_flag=True)
    return JaxForm(core.ShapedArray(kinds[0].shape, dtype, weak_type=is_weak))


def _from_jax(form: JaxForm) -> NumberForm:
    dtype = np.dtype(form.kind.dtype)
    return NumberForm((), {Kind(dtype): spans.of_dtype(dtype)})


def as_numbers(leaf: Leaf | Form) -> NumberForm | None:
    form = form_of(leaf)
    form = _from_jax(form) if isinstance(form, JaxForm) else form and _as_number(form)
    return form if isinstance(form, NumberForm) else None


def pack(form: Form, leaf: Leaf) -> list[ArrayLike]:
    if leaf is ABSENT:
        return [_zeros(kind) for kind in form.types()]
    return form.pack(leaf.now)


def _zeros(kind: core.ShapedArray) -> jax.Array | np.ndarray:
    is_plain = all(isinstance(size, int) for size in kind.shape) and isinstance(kind.dtype, np.dtype)
    return (np if is_plain else jnp).zeros(kind.shape, kind.dtype)
