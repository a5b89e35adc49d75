"""A run-time number or array that never changes, with the type that it has in CPython."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import spans, wide
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.wide import Raw
from barejax.frontends.session import Facts
from barejax.support.jax_internals import convert_element_type
from barejax.transforms.failures import fail_if

if TYPE_CHECKING:
    from jax.typing import ArrayLike

I32, U32, I64, U64 = WIDTHS = tuple(map(np.dtype, ("int32", "uint32", "int64", "uint64")))
NEAR = Span(-(2**29), 2**29)
_keys = itertools.count()


@dataclass(frozen=True)
class Kind:
    """A NumPy type, or one of Python's with the dtype that NumPy would give it."""

    dtype: np.dtype
    is_python: bool = False

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "biu"

    @property
    def is_elastic(self) -> bool:
        """Whether it is kept in as few bits as its bounds need."""
        return self.dtype in (I64, U64)

    @property
    def code(self) -> int:
        return 2 * self.dtype.num + self.is_python

    @property
    def one(self) -> Number:
        return self.dtype.type(1).item() if self.is_python else self.dtype.type(1)


BOOL, INT, FLOAT, COMPLEX = (Kind(np.dtype(name), True) for name in ("bool", "int64", "float64", "complex128"))
NUMPY_BOOL = Kind(np.dtype(bool))


class StandIn:
    """What converted code has in place of a run-time value. `methods` gives it Python's operators and NumPy's."""

    __array_priority__ = 200

    def read(self) -> Value:
        raise NotImplementedError

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __array__(self) -> np.ndarray: ...

        def __len__(self) -> int: ...

        def __iter__(self) -> Iterator[StandIn]: ...

        def __setitem__(self, index: object, value: object) -> None: ...

        # The result may be a stand-in, a real number, or what the other operand's library makes.
        def _operator(self, other: object = ..., /) -> Any: ...

        __getitem__ = __neg__ = __abs__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
        __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __and__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = __rand__ = _operator


Number = complex | np.generic
NdArray = StandIn | np.ndarray  # what converted code has where CPython has an array
Numeric = NdArray | Number


@dataclass(frozen=True, eq=False, repr=False)
class Value(StandIn):
    """After a branch it can have one of several integer kinds. `tag` then has the code of the one that it has."""

    raw: Any  # a `Raw` or a Python int. Its readers know which from the kind and the span.
    spans: Mapping[Kind, Span]
    tag: jax.Array | np.ndarray | np.int8 | None = None
    key: int = field(default_factory=lambda: next(_keys))  # values with one key are equal
    facts: tuple[Facts, Facts] | None = None  # what follows if it is false, and if it is true
    offset: tuple[int, int] | None = None  # unless it wrapped, it is the value of this key plus this constant
    # Cheaper forms of a 64-bit integer that was made from a float:
    clipped: jax.Array | None = None  # an int32 that equals it within NEAR, and is beyond that where it is
    rounded: jax.Array | None = None  # the same number as a float

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.raw, "shape", ())

    @property
    def kind(self) -> Kind:
        return next(iter(self.spans)) if len(self.spans) == 1 else Kind(storage(self.spans))

    @property
    def span(self) -> Span:
        return spans.hull(*self.spans.values())

    @property
    def is_known(self) -> bool:
        return isinstance(self.raw, int | np.ndarray | np.generic) and self.tag is None

    def read(self) -> Value:
        return self.given(session.current().facts)

    def given(self, facts: Facts) -> Value:
        bounds = facts.get(self.key)
        if not isinstance(bounds, tuple):
            return self
        return replace(self, spans={kind: span.within(*bounds) for kind, span in self.spans.items()})

    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> Value:
        raw, tag = jax.tree.map(function, (self.raw, self.tag))
        return replace(self, raw=raw, tag=tag, clipped=None, rounded=None)

    def only(self, *kinds: Kind) -> Value:
        """For code whose result matters only where the value has one of these kinds."""
        return replace(self, spans={kind: self.spans[kind] for kind in kinds}, tag=self.tag if len(kinds) > 1 else None)

    def has(self, kind: Kind) -> Any:
        return True if self.tag is None else self.tag == kind.code


class _Identity(TypedDict, total=False):
    key: int
    facts: tuple[Facts, Facts] | None


def key_for(*parts: Hashable) -> int:
    return session.current().keys.setdefault(parts, next(_keys))


def make(raw: Raw, kind: Kind, span: Span | None = None, **more: Unpack[_Identity]) -> Value:
    if span is None or (kind.is_whole and kind != INT and not span.fits(kind.dtype)):
        span = spans.of_dtype(np.dtype(raw.dtype) if kind.is_whole else kind.dtype)
        span = span if kind == INT else spans.of_dtype(kind.dtype).within(span.low, span.high)
    is_one_integer = kind.is_whole and not getattr(raw, "shape", ())
    return Value(raw, {kind: span.named() if is_one_integer else span.unnamed()}, **more)


def constant(number: object) -> Value:
    if isinstance(number, int) and not isinstance(number, bool):
        return Value(int(number), {INT: spans.point(int(number))}, key=key_for(int(number)))
    array = np.array(number)
    if array.dtype.kind not in "biufc" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise session.refusal(f"an array of {array.dtype} cannot meet a run-time value\n  try: an array of numbers")
    kind = Kind(array.dtype.newbyteorder("="), not isinstance(number, np.ndarray | np.generic))
    is_bounded = array.dtype.kind in "biuf" and array.size and np.isfinite(array).all()
    span = Span(array.min().item() + 0, array.max().item() + 0) if is_bounded else spans.of_dtype(array.dtype)
    span = span if array.size else spans.point(0)
    return Value(array, {kind: span}, key=key_for(array.dtype, array.shape, array.tobytes()))


def width_for(span: Span) -> np.dtype:
    """If nothing fits, the low 64 bits are kept: a mask can still make the number exact."""
    return next((dtype for dtype in WIDTHS if span.fits(dtype)), I64)


def storage(kinds: Mapping[Kind, Span]) -> np.dtype:
    """The type in which a value of these kinds is held."""
    if not (first := next(iter(kinds))).is_whole:
        return np.dtype(jax.dtypes.canonicalize_dtype(first.dtype))
    span = spans.hull(*kinds.values())
    narrow = [kind.dtype for kind in kinds if not kind.is_elastic and span.fits(kind.dtype)]
    narrow = [dtype for dtype in narrow if dtype.kind != "b" or all(kind.dtype == dtype for kind in kinds)]
    return narrow[0] if narrow else width_for(span)


def check_exact(span: Span) -> None:
    if not span.fits(I64) and not span.fits(U64):
        raise session.refusal(
            "an integer here may need more than 64 bits"
            "\n  try: bound it with a mask such as & 0xFFFFFFFF, min() and max() or assert; or use np.int64 or a float"
        )


def cast(value: Value, dtype: np.dtype) -> Any:
    """The raw array in another type. Integers wrap."""
    raw = value.raw
    if dtype.kind not in "iu":
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(dtype))
    if isinstance(raw, int):
        return np.array(raw % 2**64, U64).astype(dtype) if dtype.kind in "iu" else np.array(float(raw)).astype(dtype)
    if isinstance(raw, np.ndarray | np.generic):
        with np.errstate(all="ignore"):
            raw = np.asarray(raw).astype(dtype)
        return session.current().constants.setdefault((dtype, raw.shape, raw.tobytes()), raw)
    if value.rounded is not None and dtype.kind in "fc":
        raw = value.rounded
    elif value.clipped is not None and NEAR.holds(value.span):
        raw = value.clipped
    elif dtype.kind not in "iu" and INT in value.spans:
        check_exact(value.span)
    if raw.dtype == dtype:
        return raw
    if isinstance(raw, wide.Wide) and dtype.kind in "iu":
        return replace(raw, dtype=dtype) if dtype.itemsize == 8 else raw.low.astype(dtype)
    return wide.compute(lambda array: lax.convert_element_type(array, dtype), raw, widens=wide.is_split(dtype))


def held(value: Value) -> Any:
    return cast(value, storage(value.spans))


def fails(condition: ArrayLike, kind: type[Exception], message: str) -> None:
    """Where Python would raise, the call ends with a status code."""
    session.may_raise(kind)
    fail_if(condition, f"{kind.__name__}: {message}")


def checked(value: Value, bounds: Span, what: str) -> Value:
    """The value, in a program that fails unless it is within these bounds."""
    if bounds.holds(span := value.span):
        return value
    if max(span.high - bounds.low, bounds.high - span.low) >= 2**64:  # a wrapped value could pass for a true one
        check_exact(span)
    dtype = width_for(span)
    limits = spans.of_dtype(dtype).within(bounds.low, bounds.high)
    low, high = (np.array(limit, dtype) for limit in (limits.low, limits.high))
    fails(wide.compute(lambda raw: (raw < low) | (raw > high), cast(value, dtype)), OverflowError, what)
    return value.given({value.key: (bounds.low, bounds.high)})


def merged_spans(first: Mapping[Kind, Span], second: Mapping[Kind, Span]) -> dict[Kind, Span]:
    """What a value is that has either. Integers keep their kinds apart, and a float takes everything in."""
    kinds = {**first, **second}
    if all(kind.is_whole for kind in kinds):
        return {kind: spans.hull(*(side[kind] for side in (first, second) if kind in side)).unnamed() for kind in kinds}
    span = spans.hull(*first.values(), *second.values())
    dtype = functools.reduce(_promoted, kinds).dtype
    return {Kind(dtype, all(kind.is_python for kind in kinds)): spans.of_floats("positive", span)}


def _promoted(first: Kind, second: Kind) -> Kind:
    if first.is_python == second.is_python and first.dtype == second.dtype:
        return first
    return Kind(np.result_type(first.one, second.one), first.is_python and second.is_python)


def tag_of(value: Value) -> jax.Array | np.ndarray | np.int8:
    return np.int8(value.kind.code) if value.tag is None else value.tag


def select(condition: ArrayLike, if_true: Value, if_false: Value) -> Value:
    kinds = merged_spans(if_true.spans, if_false.spans)
    dtype = storage(kinds)
    raw = wide.moved(functools.partial(jnp.where, condition), cast(if_true, dtype), cast(if_false, dtype))
    if len(kinds) == 1:
        return make(raw, *next(iter(kinds.items())))
    return Value(raw, kinds, jnp.where(condition, tag_of(if_true), tag_of(if_false)))


def for_jax(value: Value) -> jax.Array | np.ndarray:
    """As JAX takes the value that this stands for: it narrows 64-bit types, and a Python number is weakly typed."""
    kind = value.kind
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(kind.dtype))
    if INT in value.spans and not value.span.fits(dtype):
        if value.span.low >= 0 and value.span.high == 2**32 - 1:
            return cast(value, U32)
        value = checked(value, spans.of_dtype(dtype), f"JAX takes a Python int as {dtype}, and this one does not fit")
    raw = cast(value, dtype)
    is_weak = kind.is_python and kind != BOOL
    return raw if getattr(raw, "weak_type", False) == is_weak else convert_element_type(raw, dtype, weak_type=is_weak)


def count(shape: tuple[int, ...]) -> int:
    """A bound on the number of elements, also where a size is symbolic."""
    return math.prod(shape) if all(isinstance(size, int) for size in shape) else 2**24


def converted(value: Value, kind: Kind) -> Value:
    """As `astype`, `int` or `float` gives it."""
    span, source = value.span, value.kind
    if set(value.spans) == {kind}:
        return value
    if source.is_whole and kind.is_whole and (kind == INT or span.fits(kind.dtype)):
        span = span.named() if not value.shape else span
        return replace(value, raw=cast(value, storage({kind: span})), spans={kind: span}, tag=None)
    if kind.dtype.kind not in "iu":
        return make(cast(value, kind.dtype), kind, None if kind.is_whole else spans.of_floats("positive", span))
    if source.is_whole:
        return make(cast(value, kind.dtype), kind)
    raw = jnp.real(held(value))
    if kind == INT and not span.fits(I32):
        limit = 2.0 ** (53 if raw.dtype == np.float64 else 40)
        fails(~(jnp.abs(raw.astype(jnp.promote_types(raw.dtype, np.float32))) <= limit), OverflowError, _TOO_LARGE)
        span = span.within(-limit, limit)
    span = Span(int(span.low), int(span.high)) if span.fits(kind.dtype) else spans.of_dtype(kind.dtype)
    dtype = storage({kind: span})
    result = make(cast(replace(value, raw=raw), dtype), kind, span)
    if dtype.itemsize < 8:
        return result
    return replace(result, clipped=jnp.clip(raw.astype(I32), -(2**30), 2**30), rounded=jnp.trunc(raw))


_TOO_LARGE = "a float is NaN, or too large to become an integer"
