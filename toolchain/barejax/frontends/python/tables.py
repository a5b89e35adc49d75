"""Lists, tuples and dicts that are indexed by a run-time value."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, values
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import I32, INT, Value
from barejax.frontends.python import branches, choices, comparisons, flats, regions
from barejax.frontends.python.choices import Choice
from barejax.frontends.python.flats import Flat
from barejax.frontends.python.regions import RESULT
from barejax.frontends.python.state import is_users_object

if TYPE_CHECKING:
    import jax

MISSING = object()
_DENSE = 256  # integer keys that lie this close together index a table of places


def _entry(entries: Sequence[object], place: jax.Array | np.ndarray | np.int32) -> object:
    """Entries of one structure become a table for each leaf. With others, each use is a branch."""
    paths: list[regions.Path] = [{RESULT: flats.flatten(entry)} for entry in entries]
    merged = functools.reduce(flats.join, (path[RESULT] for path in paths))
    if not isinstance(merged, Flat) or any(is_users_object(x) for entry in entries for x in arrays.parts(entry)):
        session.give_up_trial("a list of unlike items is indexed at run time")
        return choices.settled(Choice(place, dict(enumerate(entries))))
    if any(buffer for path in paths for buffer in path[RESULT].buffers):  # type: ignore[union-attr]
        session.give_up_trial("a list of arrays or lists is indexed at run time")
    layout = {RESULT: merged}
    columns = zip(*(regions.packed(layout, path) for path in paths))
    raws = [jnp.asarray((jnp if arrays.is_run_time(column) else np).stack(column))[place] for column in columns]
    return regions.assign(layout, regions.typed(layout, raws), regions.sharing(layout, paths))


def _place(index: object, length: int) -> Value:
    value = arrays.read(index)
    if value.shape or not value.kind.is_whole:
        raise TypeError(f"the index of a list must be one integer, not {value.kind.dtype}{list(value.shape)}")
    if not Span(-length, length - 1).holds(value.span):
        session.may_raise(IndexError)
    raw = values.cast(value, I32) if value.clipped is None else value.clipped
    raw = raw if value.span.low >= 0 else jnp.where(raw < 0, raw + length, raw)
    return values.make(raw, INT)


def item(sequence: Sequence[object], index: object) -> object:
    if not sequence:
        raise IndexError("the list is empty")
    return _entry(list(sequence), _place(index, len(sequence)).raw)


def _place_of_key(mapping: Mapping[Any, object], key: object) -> jax.Array | np.int32:
    """Its position among the keys, or their number if it is not one."""
    keys = list(mapping)
    value = arrays.read(key) if arrays.is_numeric(key) and getattr(key, "is_integer", True) is not False else None
    if value is not None and value.kind.is_whole and keys and all(isinstance(one, int) for one in keys):
        low, high = int(min(keys)), int(max(keys))
        if high - low < max(_DENSE, 4 * len(keys)):
            places = np.full(high - low + 3, len(keys), np.min_scalar_type(len(keys)))
            places[np.array(keys) - low + 1] = range(len(keys))
            near = np.clip(values.converted(value, INT), low - 1, high + 1) - (low - 1)
            return jnp.asarray(places)[values.cast(near, I32)].astype(I32)
    place: jax.Array | np.int32 = np.int32(len(keys))
    for at, one in enumerate(keys):
        is_equal = branches.truth(comparisons.pair("Eq", key, one))
        place = jnp.where(is_equal if isinstance(is_equal, bool) else is_equal.raw, np.int32(at), place)
    return place


def lookup(mapping: Mapping[object, object], key: object, default: object = MISSING) -> object:
    if isinstance(key, Choice) and all(option in mapping for option in key.remaining().values()):
        default = MISSING
    elif default is MISSING and hasattr(mapping, "__missing__"):
        raise session.refusal("this dict would gain a key at run time\n  try: .get(key, default)")
    place = _place_of_key(mapping, key)
    if default is not MISSING:
        return _entry([*mapping.values(), default], place)
    values.fails(place == len(mapping), KeyError, "the dict has no such key")
    return _entry(list(mapping.values()), place)


def chosen(container: Sequence[object] | Mapping[object, object], index: object) -> Choice:
    """The item itself, where it is going to be changed."""
    session.give_up_trial("an item that is chosen at run time is changed")
    if not isinstance(container, Mapping):
        return Choice(_place(index, len(container)).raw, dict(enumerate(container)))
    place = _place_of_key(container, index)
    values.fails(place == len(container), KeyError, "the dict has no such key")
    return Choice(place, dict(enumerate(container.values())))


def assign(container: Any, index: object, value: object) -> None:
    session.give_up_trial("a list or dict is assigned to at a changing index")
    if isinstance(container, Mapping):
        place, keys = values.make(_place_of_key(container, index), INT), list(container)
        values.fails(place.raw == len(keys), KeyError, "a dict cannot gain a key at run time")
    else:
        place, keys = _place(index, len(container)), list(range(len(container)))
    for at, key in enumerate(keys):
        container[key] = branches.pick(place == at, value, container[key])  # type: ignore[index]
