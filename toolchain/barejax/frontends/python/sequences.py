"""What a `for` loop can run over without being unrolled: ranges, arrays, and zip, enumerate and reversed of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax
from jax.core import Tracer

from barejax.frontends.python import aliases, integers, session, spans
from barejax.frontends.python.spans import Span
from barejax.frontends.python.values import as_array, cast, is_traced


@dataclass(frozen=True)
class Indexed:
    """A sequence whose items can be made from a traced position."""

    length: Any  # an int, a symbolic size or a traced integer
    longest: float  # a bound on the length, or infinity
    item: Callable[[Any], Any]

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.length, int):
            raise session.refusal("only a `for` statement can run over a sequence whose length is set at run time")
        return map(self.item, range(self.length))


def _weak(value: Any) -> Any:
    """Give a traced bound the type of a Python int, which is what `range` yields."""
    if not isinstance(value, Tracer):
        return value if export.is_symbolic_dim(value) else range(value).stop
    if value.shape != () or not jnp.issubdtype(value.dtype, np.integer):
        raise session.refusal(f"range() needs whole numbers, and got {value.aval.str_short()}")
    return value if integers.is_traced_int(value) else cast(value, jax.typeof(0))


def make_range(*arguments: Any) -> range | Indexed:
    if not any(map(is_traced, arguments)):
        return range(*arguments)
    start, stop, step = map(_weak, {1: (0, *arguments, 1), 2: (*arguments, 1)}.get(len(arguments), arguments))
    if isinstance(step, int) and step == 0:
        raise ValueError("range() arg 3 must not be zero")
    if any(isinstance(value, Tracer) for value in (start, stop, step)) or not isinstance(step, int):
        first, last, stride = map(as_array, (start, stop, step))
        length = last - first if isinstance(stride, int) and stride == 1 else -((first - last) // stride)
        length = jnp.maximum(length, 0) if isinstance(stride, int) else jnp.where(stride == 0, 0, length)
    else:
        length = jax.core.max_dim(-((start - stop) // step), 0)
    first, last = spans.of(start), spans.of(stop)
    if isinstance(step, int) and step > 0:
        longest, values = last.high - first.low, Span(first.low, last.high - 1)
    else:
        values = Span(min(first.low, last.low + 1), max(first.high, last.high - 1))
        longest = values.high - values.low + 1
    return Indexed(length, max(longest, 0), _counting(start, step, values))


def _counting(start: Any, step: Any, values: Span) -> Callable[[Any], Any]:
    def item(position: Any) -> Any:
        value = position if isinstance(step, int) and step == 1 else position * as_array(step)
        value = value if isinstance(start, int) and start == 0 else as_array(start) + value
        if isinstance(value, Tracer):
            spans.note(value, values)
        return value

    return item


def _rows(array: Any) -> Indexed:
    def item(position: Any) -> Any:
        aliases.check_readable(array, "the array that this loop runs over")
        row = array[position] if isinstance(position, int) else lax.dynamic_index_in_dim(array, position, 0, False)
        aliases.note_view(row, array, position)
        return row

    length = array.shape[0]
    return Indexed(length, length if isinstance(length, int) else math.inf, item)


def indexed(value: Any) -> Indexed | None:
    if isinstance(value, Indexed):
        return value
    if isinstance(value, range):
        values = Span(min(value[0], value[-1]), max(value[0], value[-1])) if value else Span()
        return (
            Indexed(len(value), len(value), _counting(value.start, value.step, values)) if values.fits_int32 else None
        )
    is_array = isinstance(value, jax.Array) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc")
    return _rows(value) if is_array and value.ndim else None


def _enumerate(sequences: list[Indexed], start: Any = 0) -> Indexed:
    (inner,) = sequences
    number = _counting(start, 1, Span(spans.of(start).low, spans.of(start).high + inner.longest - 1))
    return Indexed(inner.length, inner.longest, lambda position: (number(position), inner.item(position)))


def _reversed(sequences: list[Indexed]) -> Indexed:
    (inner,) = sequences
    return Indexed(inner.length, inner.longest, lambda position: inner.item(as_array(inner.length) - 1 - position))


def _zip(sequences: list[Indexed], strict: bool = False) -> Indexed:
    length = sequences[0].length
    for other in (sequence.length for sequence in sequences[1:]):
        traced = isinstance(length, Tracer) or isinstance(other, Tracer)
        if strict and (traced or length != other):
            raise ValueError("zip(strict=True) needs sequences that are known to have the same length")
        length = jnp.minimum(as_array(length), as_array(other)) if traced else jax.core.min_dim(length, other)
    longest = min(sequence.longest for sequence in sequences)
    return Indexed(length, longest, lambda position: tuple(sequence.item(position) for sequence in sequences))


_COMBINATORS: dict[Any, Callable[..., Indexed]] = {enumerate: _enumerate, reversed: _reversed, zip: _zip}


def combinator(function: Any) -> Any:
    """What to call in place of `function`, when a `for` statement is all that will see the result."""
    if not any(function is known for known in _COMBINATORS):
        return None

    def combine(*arguments: Any, **options: Any) -> Any:
        count = len(arguments) if function is zip else 1
        sequences = [indexed(argument) for argument in arguments[:count]]
        if not sequences or None in sequences:
            return function(*arguments, **options)
        return _COMBINATORS[function](sequences, *arguments[count:], **options)

    return combine
