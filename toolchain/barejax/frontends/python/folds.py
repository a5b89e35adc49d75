"""`len`, `sum`, `min`, `max`, `any`, `all`, `next` and `sorted` of run-time values."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, operators, values
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import INT, Value
from barejax.frontends.python import branches, comparisons, special
from barejax.frontends.python.choices import Choice
from barejax.frontends.python.flats import NoResultYet
from barejax.frontends.python.sequences import Filtered, Indexed
from barejax.frontends.python.sizes import is_symbolic
from barejax.support.jax_internals import core

_MISSING = object()
_SMALL = 9  # so many items are sorted by comparing each pair of neighbours in turn


def _pairs(items: Iterable[object]) -> Iterable[tuple[Any, object]]:
    return items.pairs if isinstance(items, Filtered) else ((True, item) for item in items)


def _is_line(items: object) -> TypeGuard[Array | Selection | jax.Array]:
    return isinstance(items, Array | Selection | jax.core.Tracer) and items.ndim == 1


def length(items: Any) -> object:
    if isinstance(items, Indexed):
        return items.length
    if isinstance(items, Filtered):
        return sum(is_kept for is_kept, _ in items.pairs)
    if isinstance(items, Choice):
        return branches.each(items, length)
    if isinstance(items, jax.Array | Array | Selection) and items.ndim:
        return items.shape[0]
    return len(items) if (own := special.method("__len__", items)) is NotImplemented else own


def total(items: Iterable[object], start: object = 0) -> object:
    if isinstance(items, jax.core.Tracer):
        return special.arithmetic("add", start, items.sum(axis=0))
    if isinstance(items, Array | Selection):  # each partial sum has the type of the first
        dtype = np.add(building.sample(start), items.dtype.type(0)).dtype
        return start + items.astype(dtype).sum(axis=0, dtype=dtype)
    for is_kept, item in _pairs(items):
        start = branches.pick(is_kept, special.arithmetic("add", start, item), start)
    return start


def some(items: Iterable[object]) -> bool | Value:
    if _is_line(items):
        return branches.truth(items.any())
    found: bool | Value = False
    for is_kept, item in _pairs(items):
        if (is_true := is_kept & branches.truth(item)) is True:
            return True
        found = found | is_true
    return found


def every(items: Iterable[object]) -> object:
    if _is_line(items):
        return branches.truth(items.all())
    return branches.negate(some(Filtered((is_kept, branches.negate(item)) for is_kept, item in _pairs(items))))


def _or_else(is_found: bool | Value, found: object, default: object, error: type[Exception]) -> object:
    if default is not _MISSING:
        return branches.pick(is_found, found, default)
    if is_found is False:
        raise error("there is no item")
    if is_found is not True:
        values.fails(~is_found.raw, error, "there is no item")
    return found


def first(items: Iterator[object] | Filtered, default: object = _MISSING) -> object:
    if not isinstance(items, Filtered):
        return next(items) if default is _MISSING else next(items, default)
    is_found: Any = False
    found: object = NoResultYet()
    for is_kept, item in items.pairs:
        found, is_found = branches.pick(is_found, found, item), is_kept is True or is_found | is_kept
        if is_found is True:
            break
    return _or_else(is_found, found, default, StopIteration)


def _better(builtin: Callable[[Iterable[float]], float], best: object, other: object) -> object:
    things = (best, other)
    if all(isinstance(x, int) or is_symbolic(x) for x in things) and any(map(is_symbolic, things)):
        return (core.min_dim if builtin is min else core.max_dim)(best, other)
    if all(type(x) is int or (isinstance(x, Value) and set(x.spans) == {INT}) for x in things) and arrays.is_run_time(
        things
    ):
        comparisons.pair("Gt", best, other)  # a loop then knows this limit
        return operators.elementwise(np.minimum if builtin is min else np.maximum, best, other, is_operator=True)
    result = branches.pick(comparisons.pair("Lt" if builtin is min else "Gt", other, best), other, best)
    if isinstance(result, Value) and not result.kind.is_whole and all(map(arrays.is_numeric, things)):
        bounds = [arrays.read(x).span for x in things]
        return result.given({result.key: (builtin(x.low for x in bounds), builtin(x.high for x in bounds))})
    return result


def extreme(
    builtin: Callable[[Iterable[float]], float],
    *arguments: object,
    key: Callable[[object], object] | None = None,
    default: object = _MISSING,
) -> object:
    """As in Python, the first of equal items wins, and a NaN only if it comes first."""
    items: Any = arguments[0] if len(arguments) == 1 else arguments
    if _is_line(items) and key is None and default is _MISSING:
        if isinstance(items, jax.core.Tracer):
            return jnp.where(items[0] != items[0], items[0], (jnp.nanmin if builtin is min else jnp.nanmax)(items))
        if items.dtype.kind == "f":
            items = np.where(items != items, items[0], items) if isinstance(items, Array) else items
        return items.min() if builtin is min else items.max()
    is_found: Any = False
    best: Any = NoResultYet()
    for is_kept, item in _pairs(items):
        if key is None and is_kept is True and is_found is True:
            best = (_better(builtin, best[0], item),) * 2
            continue
        entry = (item if key is None else key(item), item)
        if is_found is not False:
            beats = branches.truth(comparisons.pair("Lt" if builtin is min else "Gt", entry[0], best[0]))
            entry = branches.pick(is_kept & (beats | branches.negate(is_found)), entry, best)
        best, is_found = entry, is_kept is True or is_found is True or is_found | is_kept
    return _or_else(is_found, None if is_found is False else best[1], default, ValueError)


def in_order(
    items: Iterable[Any], *, key: Callable[[object], Any] | None = None, reverse: bool = False
) -> list[object]:
    found = list(items)
    keys = found if key is None else list(map(key, found))
    if not arrays.is_run_time(keys):
        return [found[at] for at in sorted(range(len(found)), key=keys.__getitem__, reverse=reverse)]
    if key is None and len(found) > _SMALL and all(arrays.is_numeric(x) and not np.ndim(x) for x in found):
        kinds = functools.reduce(values.merged_spans, (arrays.read(x).spans for x in found))
        if len(kinds) == 1:
            kind, line = next(iter(kinds)), np.sort(building.array(found))
            return [values.converted(x, kind) for x in (line[::-1] if reverse else line)]
    if len(found) > 8 * _SMALL:
        raise session.refusal("this list is too long to be sorted by a key\n  try: np.argsort")
    entries = list(zip(keys, found))
    for turn in range(len(entries)):
        for at in range(turn % 2, len(entries) - 1, 2):
            a, b = entries[at : at + 2]
            swaps = comparisons.pair("Gt" if reverse else "Lt", b[0], a[0])
            entries[at : at + 2] = branches.pick(swaps, (b, a), (a, b))
    return list(map(operator.itemgetter(1), entries))


def position(items: Iterable[object], wanted: object) -> object:
    """`items.index(wanted)`."""
    pairs = [(branches.truth(comparisons.pair("Eq", item, wanted)), at) for at, item in enumerate(items)]
    is_found = functools.reduce(operator.or_, (is_equal for is_equal, _ in pairs), False)
    return _or_else(is_found, first(Filtered(pairs), 0), _MISSING, ValueError)


def matches(items: Iterable[object], wanted: object) -> int | Value:
    """`items.count(wanted)`."""
    return sum(branches.truth(comparisons.pair("Eq", item, wanted)) for item in items)
