"""On a device each field has memory of its own. Python's sharing is refused wherever that would show."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Sequence

from barejax.errors import CompileError
from barejax.frontends.numpy.arrays import buffer_of
from barejax.frontends.objects import attributes
from barejax.frontends.objects.attributes import Contents, Path, Row, text
from barejax.frontends.objects.fields import cases
from barejax.frontends.objects.model import Run
from barejax.frontends.objects.numbers import identity, is_number, shape_of
from barejax.frontends.python import converting, may_share
from barejax.frontends.python.state import Snapshot


def is_written(run: Run, path: Path) -> bool:
    """Whether the array that the field held was changed in place."""
    value, entered = run.given[path], run.entered[path] or ()
    return any(identity(x) is not old for x, old in zip(value.items if isinstance(value, Row) else [value], entered))


def sharing(contents: Contents, paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each of `paths` whose array is also another attribute's, or another item's."""
    arrays = [
        (path, x)
        for path, held in contents.items()
        for value in cases(held)
        for x in (value.items if isinstance(value, Row) else [value])
        if shape_of(x)
    ]
    for i, (path, array) in enumerate(arrays):
        if path in paths:
            yield from ((path, other) for j, (other, x) in enumerate(arrays) if i != j and may_share(array, x))


def refuse_shared_arrays(shared: Collection[tuple[Path, Path]], in_place: Collection[Path]) -> None:
    for pair in sorted(shared, key=str):
        if written := [path for path in pair if path in in_place]:
            names = f"{text(pair[0])} and {text(pair[1])}" if pair[0] != pair[1] else f"items of {text(pair[0])}"
            raise CompileError(
                f"{names} are one array between calls, and a method changes {text(written[0])} in place. On a device "
                "each has memory of its own\n  try: .copy() where one is assigned to the other"
            )


def refuse_shared_with_globals(subject: object, fields: Sequence[Path], in_place: Collection[Path]) -> None:
    """A method that reaches the state by another name than `self` would read what it was when it was compiled."""
    paths = {path[:end] for path in fields for end in range(len(path))} | set(fields)
    held = {path: attributes.at(subject, path) for path in paths}
    kinds = {kind for value in held.values() for kind in type(value).__mro__}
    members = [x for kind in kinds for name, x in vars(kind).items() if name not in ("__init__", "__post_init__")]
    with converting():
        reached = Snapshot(*(x for x in members if inspect.isfunction(x) or isinstance(x, property))).buffers
        for path, value in held.items():
            can_change = path in in_place if is_number(value) else not isinstance(value, tuple)
            if can_change and (name := reached.get(buffer_of(value))):  # type: ignore[arg-type]
                raise CompileError(
                    f"{text(path)} is also {name}, which a method uses and which would not follow its changes\n"
                    "  try: reach it through self alone, or give the object a copy"
                )
