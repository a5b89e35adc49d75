"""NAME_t: the C struct that holds an object's state and parameters, laid out as a C compiler does."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from barejax.support import dtypes
from barejax.support.names import member_names
from barejax.support.signature import Leaf


@dataclass(frozen=True)
class Member:
    """An array of numbers if it has a `leaf`, and otherwise of structs. Without `extents` there is just one."""

    name: str
    extents: tuple[int, ...]
    leaf: Leaf | None = None  # the first element's, where a list became an array
    members: tuple[Member, ...] = ()

    @property
    def alignment(self) -> int:
        if self.leaf:
            return dtypes.real_part(self.leaf.dtype).itemsize
        return max((member.alignment for member in self.members), default=1)

    @property
    def offsets(self) -> list[int]:
        """Of each member, and then of the end."""
        offsets, end = [], 0
        for member in self.members:
            offsets.append(end + -end % member.alignment)
            end = offsets[-1] + member.nbytes
        return [*offsets, max(end + -end % self.alignment, 1)]

    @property
    def nbytes(self) -> int:
        return math.prod(self.extents) * (self.alignment if self.leaf else self.offsets[-1])

    @property
    def pattern(self) -> object:
        """Equal for members that C declares alike."""
        kind = self.leaf and (self.leaf.dtype, self.leaf.shape, self.leaf.is_parameter)
        return self.extents, kind, tuple((member.name, member.pattern) for member in self.members)


@dataclass(frozen=True)
class Place:
    member: str  # as C names it, such as "stages[1].delay"
    offset: int


@dataclass(frozen=True)
class Struct:
    root: Member
    places: tuple[Place, ...]  # of each field, in order


def _extents(leaf: Leaf) -> tuple[int, ...]:
    return leaf.shape + (2,) * (leaf.dtype.kind == "c")


def _member(fields: Sequence[Leaf], depth: int) -> Member:
    """For the fields whose paths agree up to `depth`."""
    if len(fields) == 1 and len(fields[0].path) == depth:
        return Member("", _extents(fields[0]), fields[0])
    groups = [(key, list(group)) for key, group in itertools.groupby(fields, lambda field: field.path[depth])]
    keys, members = [key for key, _ in groups], [_member(group, depth + 1) for _, group in groups]
    if depth and keys == list(range(len(keys))) and len({member.pattern for member in members}) == 1:
        return replace(members[0], extents=(len(members), *members[0].extents))
    names = member_names([key if isinstance(key, str) else f"item{key}" for key in keys])
    return Member("", (), None, tuple(replace(member, name=name) for member, name in zip(members, names)))


def _places(member: Member, prefix: str, start: int) -> Iterator[Place]:
    outer = member.extents[: len(member.extents) - len(_extents(member.leaf))] if member.leaf else member.extents
    for number, index in enumerate(itertools.product(*map(range, outer))):
        name = prefix + "".join(f"[{i}]" for i in index)
        offset = start + number * member.nbytes // math.prod(outer)
        if member.leaf:
            yield Place(name, offset)
        for inner, within in zip(member.members, member.offsets):
            yield from _places(inner, f"{name}.{inner.name}".removeprefix("."), offset + within)


@functools.lru_cache(maxsize=32)
def struct_of(fields: tuple[Leaf, ...]) -> Struct:
    """Fields that belong to one attribute must be next to each other."""
    root = _member(fields, 0)
    return Struct(root, tuple(_places(root, "", 0)))
