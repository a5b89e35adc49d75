"""What a `for` loop can run over without being unrolled: ranges, arrays, and zip, enumerate and reversed of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import jax
import numpy as np
from jax import export

from barejax.frontends import session
from barejax.frontends.numpy import arrays, operators, values, wide
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import INT, Value
from barejax.frontends.python import branches, items
from barejax.support.jax_internals import core

LONGEST_IDLING = 2**14  # with a bound below this, a loop of a run-time length can be differentiated backwards
_MOST = 2**31 - 1

if TYPE_CHECKING:
    from barejax.support.jax_internals import DimensionExpression

    Whole = int | DimensionExpression | Value


@dataclass(frozen=True)
class Indexed:
    """A sequence whose items can be made from a run-time position."""

    length: Whole
    longest: float  # a bound on the length
    item: Callable[[Whole], object]

    def at(self, position: jax.Array) -> object:
        return branches.outcome(self.item(values.make(position, INT, Span(0, max(min(self.longest, _MOST) - 1, 0)))))

    def __iter__(self) -> Iterator[object]:
        if not isinstance(self.length, int):
            raise session.refusal("only a `for` statement can run over a sequence whose length is set at run time")
        return (branches.outcome(self.item(position)) for position in range(self.length))


@dataclass(frozen=True)
class Filtered:
    """A comprehension with an `if`: whether each item is kept, and the item."""

    pairs: Iterable[tuple[bool | Value, object]]

    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        is_kept, item = next(iter(self.pairs)) if isinstance(self.pairs, Iterator) else (None, None)
        if is_kept is not True:
            raise session.refusal(
                "the length of this comprehension is known only at run time"
                "\n  try: give it straight to sum, len, min, max, any, all, next or a `for` loop"
            )
        return item


def kept(tests: Callable[[], object], item: Callable[[], object]) -> tuple[bool | Value, object]:
    is_kept = branches.truth(tests())
    return is_kept, is_kept is not False and branches.choose(is_kept, item, branches.NoResultYet)


def filtered(pairs: Iterable[tuple[bool | Value, object]]) -> list[object] | Filtered:
    remaining = (pair for pair in pairs if pair[0] is not False)
    if not isinstance(pairs, list):
        return Filtered(remaining)
    found = list(remaining)
    return [item for _, item in found] if all(is_kept is True for is_kept, _ in found) else Filtered(found)


def whole_number(thing: Any) -> Any:
    """As `operator.index`."""
    if not arrays.is_run_time(thing):
        return thing if export.is_symbolic_dim(thing) else range(thing).stop
    value = arrays.read(thing)
    if value.shape or not value.kind.is_whole:
        raise session.refusal(f"a whole number is needed here, and this is {value.kind.dtype}{list(value.shape)}")
    return values.converted(value, INT)


def _extreme(ufunc: np.ufunc, a: Whole, b: Whole) -> Whole:
    if isinstance(a, Value) or isinstance(b, Value):
        return cast("int | Value", operators.elementwise(ufunc, a, b, is_operator=True))
    return (core.max_dim if ufunc is np.maximum else core.min_dim)(a, b)


def _modest(value: Value) -> Value:
    values.check_exact(value.span)
    return value.given({value.key: (-(2**61), 2**61)})


def _steps(start: Any, stop: Any, step: Any) -> Whole:
    if isinstance(step, int):
        return stop - start if step == 1 else -((start - stop) // step)
    session.may_raise(ValueError)
    return values.converted(-np.floor_divide(start - stop, step), INT)  # none, if the step is 0


def make_range(*arguments: object) -> range | Indexed:
    start, stop, step = map(whole_number, {1: (0, *arguments, 1), 2: (*arguments, 1)}.get(len(arguments), arguments))
    if all(isinstance(value, int) for value in (start, stop, step)):
        return range(start, stop, step)
    if isinstance(step, int) and step == 0:
        raise ValueError("range() arg 3 must not be zero")
    if not isinstance(step, int) or isinstance(start, Value) or isinstance(stop, Value):
        start, stop, step = (x if isinstance(x, int) else _modest(arrays.read(x)) for x in (start, stop, step))
    length = _extreme(np.maximum, _steps(start, stop, step), 0)
    length = _extreme(np.minimum, length, _MOST) if isinstance(length, Value) else length
    first, last, stride = (arrays.read(value).span for value in (start, stop, step))
    low = first.low if stride.low >= 0 else min(first.low, last.low + 1) if stride.high > 0 else last.low + 1
    high = first.high if stride.high <= 0 else max(first.high, last.high - 1) if stride.low < 0 else last.high - 1
    return Indexed(length, arrays.read(length).span.high, _counting(start, step, Span(low, max(low, high))))


def _counting(start: Any, step: Any, span: Span) -> Callable[[Whole], Whole]:
    def item(position: Whole) -> Whole:
        if not isinstance(position, Value):
            return start + position * step
        dtype = values.width_for(span)
        raw, stride, first = (values.cast(arrays.read(value), dtype) for value in (position, step, start))
        raw = raw if isinstance(step, int) and step == 1 else wide.compute(jax.lax.mul, raw, stride)
        return values.make(
            raw if isinstance(start, int) and start == 0 else wide.compute(jax.lax.add, raw, first), INT, span
        )

    return item


def _rows(array: jax.Array | np.ndarray | Array) -> Indexed:
    def item(position: Whole) -> object:
        return items.get_item(items.load(array, "the array that this loop runs over"), position)

    length = array.shape[0]
    return Indexed(length, arrays.read(length).span.high, item)


def indexed(value: Any) -> Indexed | None:
    if isinstance(value, Indexed):
        return value
    if isinstance(value, range):
        span = Span(min(value[0], value[-1]), max(value[0], value[-1])) if value else Span()
        is_short = span.fits(values.I64) and (span.high - span.low) // abs(value.step) < _MOST
        return Indexed(len(value), len(value), _counting(value.start, value.step, span)) if is_short else None
    if isinstance(value, Selection):
        return _selected(value)
    is_array = isinstance(value, jax.Array | Array) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc")
    return _rows(value) if is_array and value.ndim else None


def _selected(chosen: Selection) -> Indexed:
    mask = chosen.mask.raw
    order = values.make(jax.numpy.nonzero(mask, size=len(mask))[0], INT, Span(0, len(mask) - 1))
    return Indexed(chosen.length, len(mask), lambda position: chosen.items[order[position]])


def _enumerate(sequences: list[Indexed], start: object = 0) -> Indexed:
    (inner,) = sequences
    start = whole_number(start)
    first = arrays.read(start).span
    number = _counting(start, 1, Span(first.low, first.high + max(inner.longest - 1, 0)))
    return Indexed(inner.length, inner.longest, lambda position: (number(position), inner.item(position)))


def _reversed(sequences: list[Indexed]) -> Indexed:
    (inner,) = sequences

    def item(position: Any) -> object:
        mirrored = -position + inner.length - 1
        return inner.item(mirrored.given({mirrored.key: (0, math.inf)}) if isinstance(mirrored, Value) else mirrored)

    return Indexed(inner.length, inner.longest, item)


def _zip(sequences: list[Indexed], strict: bool = False) -> Indexed:
    length = sequences[0].length
    for other in (sequence.length for sequence in sequences[1:]):
        if strict and (isinstance(length, Value) or isinstance(other, Value) or length != other):
            raise ValueError("zip(strict=True) needs sequences that are known to have the same length")
        length = _extreme(np.minimum, length, other)
    longest = min(sequence.longest for sequence in sequences)
    return Indexed(length, longest, lambda position: tuple(sequence.item(position) for sequence in sequences))


_COMBINATORS: dict[object, Callable[..., Indexed]] = {enumerate: _enumerate, reversed: _reversed, zip: _zip}


def combinator(function: Callable[..., object]) -> Callable[..., object] | None:
    """What to call in place of `function`, when a `for` statement is all that will see the result."""
    if not any(function is known for known in _COMBINATORS):
        return None

    def combine(*arguments: object, **options: object) -> object:
        count = len(arguments) if function is zip else 1
        sequences = [indexed(argument) for argument in arguments[:count]]
        if not sequences or None in sequences:
            lazy = [rows if isinstance(x, np.ndarray) and rows else x for x, rows in zip(arguments, sequences)]
            return function(*lazy, *arguments[count:], **options)
        return _COMBINATORS[function](sequences, *arguments[count:], **options)

    return combine
