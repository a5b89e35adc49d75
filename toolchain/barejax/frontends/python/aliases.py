"""Which arrays would share memory in NumPy.

`x[i] = v` gives `x` a new array. Another name for the old one, or a slice of it, would have seen the
change in NumPy and does not here, so reading it afterwards is refused.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from barejax import locations
from barejax.frontends.python import session

WHOLE = slice(None)
_SHAREABLE = (jax.Array, np.ndarray, list, dict)


def _can_share(value: Any) -> bool:
    return isinstance(value, _SHAREABLE) and getattr(value, "ndim", 1) > 0


def note_view(view: Any, base: Any, index: Any = WHOLE) -> None:
    """Record that `view` is, or may be, `base[index]`."""
    if view is not base and _can_share(view) and _can_share(base):
        state = session.current()
        state.bases.setdefault(id(view), []).append(base)
        state.views.setdefault(id(base), []).append((view, index))


def note_merge(merged: Sequence[Any], paths: Sequence[Sequence[Any]]) -> None:
    """Record that the `merged` values are, all together, those of one of the paths through the code."""
    arrays = [position for position, value in enumerate(merged) if _can_share(value)]
    for position in arrays:
        reached = [_affected(path[position], WHOLE) if _can_share(path[position]) else {} for path in paths]
        session.current().apart[id(merged[position])] = {
            id(merged[other]) for other in arrays if not any(id(p[other]) in r for p, r in zip(paths, reached))
        } - {id(merged[position])}
    for position in arrays:
        for path in paths:
            note_view(merged[position], path[position])
        session.current().bases.setdefault(id(merged[position]), []).append(merged[position])  # keeps it alive


def note_write(array: Any, index: Any, result: Any) -> None:
    """Mark whatever a write to `array[index]` would have changed. `result` is the array that has the change."""
    state = session.current()
    if state.arrays_are_values:
        return
    affected = _affected(array, index)
    location = locations.here()
    for key, value in affected.items():
        if value is not result and key not in state.returned:
            state.overwritten.setdefault(key, (value, location))
    if result is not array:
        for view, part in state.views.get(id(array), ()):
            if id(view) not in affected:
                note_view(view, result, part)


def _affected(array: Any, index: Any) -> dict[int, Any]:
    state = session.current()
    found: dict[int, Any] = {}
    pending = [array]
    while pending:
        value = pending.pop()
        if id(value) not in found:
            found[id(value)] = value
            pending += state.bases.get(id(value), ())
    spared = {other for key in found for other in state.apart.get(key, ())}
    pending = list(found.values())
    while pending:
        base = pending.pop()
        for view, part in state.views.get(id(base), ()):
            if id(view) in found or id(view) in spared or (base is array and not _may_overlap(array, index, part)):
                continue
            found[id(view)] = view
            pending.append(view)
    return found


def _may_overlap(array: Any, first: Any, second: Any) -> bool:
    if not hasattr(array, "shape") or first is WHOLE or second is WHOLE:
        return True
    axes = zip(array.shape, *(index if isinstance(index, tuple) else (index,) for index in (first, second)))
    for size, *parts in axes:
        if any(part is None or part is Ellipsis or getattr(part, "ndim", 0) > 1 for part in parts):
            return True  # later parts no longer line up with axes
        try:
            one, other = (np.arange(size)[part] for part in parts)
        except (TypeError, IndexError):  # traced or symbolic
            continue
        if not np.intersect1d(one, other).size:
            return False
    return True


def why_unreadable(value: Any) -> str | None:
    entry = session.current().overwritten.get(id(value))
    return entry and (
        f"may share memory with an array that was assigned to at {entry[1]}, and would not see that change"
        "\n  try: .copy() where the two should differ, or return the changed array and use that"
    )


def check_readable(value: Any, name: str) -> None:
    if reason := why_unreadable(value):
        raise session.refusal(f"{name} {reason}")


def check_leaves(tree: Any, name: str) -> None:
    if session.current().overwritten:
        for leaf in jax.tree.leaves(tree):
            check_readable(leaf, name)
