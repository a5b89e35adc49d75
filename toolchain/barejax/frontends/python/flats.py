"""Python values as lists of leaves, and the merged value that can be either of two."""

from __future__ import annotations

import copy
import enum
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import jax

from barejax import locations
from barejax.frontends.numpy import arrays, rotation
from barejax.frontends.numpy.arrays import Buffer, Unusable
from barejax.frontends.python import choices, forms, state
from barejax.frontends.python.choices import Maybe
from barejax.frontends.python.forms import ABSENT, ChoiceForm, Form, Leaf

if TYPE_CHECKING:
    from jax.typing import ArrayLike

    from barejax.support.jax_internals import core

_MERGED = object()


class NoResultYet:
    """A function's result before it has returned. Nothing reads it, so it merges with anything."""


@dataclass(frozen=True)
class Node:
    """The structure of a container or an object. That of a leaf is None."""

    label: tuple[object, ...]
    build: Callable[[list[Any]], object] = field(compare=False)
    children: tuple[Node | None, ...] = ()


def _maybe(inner: Node | None) -> Node:
    return Node((Maybe,), lambda parts: Maybe(*parts).settled(), (None, inner))


def _opened(value: object) -> tuple[Node, Sequence[object]] | None:
    kind: type = type(value)
    if isinstance(value, Maybe):
        return _maybe(None), (value.is_set, value.value)
    if rotation.is_scipys(value):
        return _opened(rotation.Rotation.of(value))
    if isinstance(value, deque):
        return Node((kind, value.maxlen), lambda items: kind(items, value.maxlen)), list(value)
    if value is None or isinstance(value, enum.Enum | NoResultYet) or arrays.is_numeric(value):
        return None
    structure: Any
    items, structure = jax.tree.flatten(value, is_leaf=lambda item: item is not value)
    if structure.num_nodes > 1 or not items:
        return Node((jax.tree, structure), structure.unflatten), items
    if not state.is_users_object(value):
        return None
    slots, template = state.attributes(value, ""), copy.copy(value)

    def build(attributes: list[object]) -> object:
        built = copy.copy(template)
        for slot, attribute in zip(slots, attributes):
            object.__setattr__(built, slot.key, attribute)
        return built

    return Node((kind, [slot.key for slot in slots]), build), [slot.get() for slot in slots]


def _sizes(tree: Node | None) -> tuple[int, int]:
    """How many leaves there are, and how many leaves and nodes."""
    if tree is None:
        return 1, 1
    inner = list(map(_sizes, tree.children))
    return sum(leaves for leaves, _ in inner), 1 + sum(parts for _, parts in inner)


@dataclass(frozen=True, eq=False)
class Flat:
    """In a merged value, a leaf that differs between the paths is a `Form`."""

    tree: Node | None
    leaves: Sequence[Leaf | Form]
    buffers: Sequence[Buffer | None] = ()  # of each leaf and node, children first
    value: object = _MERGED

    @property
    def types(self) -> list[core.ShapedArray]:
        return [kind for leaf in self.leaves if not isinstance(leaf, Leaf) for kind in leaf.types()]

    @property
    def tracers(self) -> list[jax.Array]:
        return [tracer for leaf in self.leaves if isinstance(leaf, Leaf) for tracer in leaf.tracers]

    def mapped(self, function: Callable[[object], object]) -> Flat:
        return replace(
            self, leaves=[x.mapped(function) if isinstance(x, Leaf) and x.tracers else x for x in self.leaves]
        )

    def fill(self, raws: Iterator[jax.Array], made: list[object] | None = None) -> object:
        """The value, with the next arrays in the places that vary. `made` gets each part, or None if it is not new."""
        leaves, made = iter(self.leaves), [] if made is None else made
        if self.value is not _MERGED:
            made += [None] * _sizes(self.tree)[1]
            return self.value

        def build(tree: Node | None) -> object:
            leaf = None if tree else next(leaves)
            if isinstance(leaf, Leaf):
                made.append(None)
                return leaf.thing
            made.append(tree.build(list(map(build, tree.children))) if tree else leaf.unpack(raws))  # type: ignore[union-attr]
            return made[-1]

        return build(self.tree)

    def aligned(self, tree: Node | None) -> Flat:
        """With the structure of a merged value that holds it."""
        leaves, parts = _sizes(tree)
        if isinstance(self.value, NoResultYet):
            return Flat(tree, [ABSENT] * leaves, [None] * parts)
        if tree == self.tree:
            return self
        if self.value is None:
            return Flat(tree, [Leaf.of(False), *[ABSENT] * (leaves - 1)], [None] * parts)
        return Flat(tree, [Leaf.of(True), *self.leaves], [None, *self.buffers, None])

    def describe(self) -> str:
        texts = iter(_Text(_describe(leaf)) for leaf in self.leaves)

        def build(tree: Node | None) -> str | tuple[object, ...]:
            if tree is None:
                return next(texts)
            parts = list(map(build, tree.children))
            return _Text(f"{parts[1]} or None") if tree.label[0] is Maybe else tuple(parts)

        return repr(build(self.tree))


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def _describe(leaf: Leaf | Form) -> str:
    form = forms.form_of(leaf)
    if isinstance(form, ChoiceForm):
        return " or ".join(map(repr, form.options.values()))
    return form.types()[0].str_short() if form else repr(leaf.thing)  # type: ignore[union-attr]


def flatten(value: object) -> Flat | Unusable:
    leaves: list[Leaf] = []
    buffers: list[Buffer | None] = []
    problems: list[Unusable] = []

    def visit(item: object, above: frozenset[int]) -> Node | None:
        item = choices.settled(item)
        if reason := item.reason if isinstance(item, Unusable) else arrays.why_unreadable(item):
            problems.append(item if isinstance(item, Unusable) else Unusable(reason))
            return None
        opened = None if id(item) in above else _opened(item)
        if opened is None:
            leaves.append(Leaf.of(item))
            buffers.append(arrays.buffer_of(item) if arrays.is_numeric(item) else None)
            return None
        tree = replace(opened[0], children=tuple(visit(child, above | {id(item)}) for child in opened[1]))
        buffers.append(arrays.buffer_of(item))
        return tree

    tree = visit(value, frozenset())
    is_bare = isinstance(value, Maybe) and not isinstance(value.settled(), Maybe)
    return problems[0] if problems else Flat(tree, leaves, buffers, choices.settled(value) if is_bare else value)


def _common_tree(first: Flat, second: Flat) -> Node | None:
    for one, other in ((first, second), (second, first)):
        is_maybe = other.tree is not None and other.tree.label[0] is Maybe
        if isinstance(one.value, NoResultYet) or (is_maybe and (one.value is None or other.tree == _maybe(one.tree))):
            return other.tree
    if (first.value is None) != (second.value is None):
        return _maybe(second.tree if first.value is None else first.tree)
    return first.tree


def join(first: Flat | Unusable, second: Flat | Unusable) -> Flat | Unusable:
    if isinstance(first, Unusable) or isinstance(second, Unusable):
        return first if isinstance(first, Unusable) else second
    for one, other in ((second, first), (first, second)):
        is_absorbed = isinstance(one.value, NoResultYet) and not other.tracers and not any(other.buffers)
        if is_absorbed or (one.value is other.value and one.value is not _MERGED):
            return other
    tree = _common_tree(first, second)
    is_optional = tree is not None and tree.label[0] is Maybe
    fits = [
        isinstance(side.value, NoResultYet)
        or side.tree == tree
        or (is_optional and side.value is None)
        or _maybe(side.tree) == tree
        for side in (first, second)
    ]
    leaves = (
        [forms.join(*pair) for pair in zip(first.aligned(tree).leaves, second.aligned(tree).leaves)]
        if all(fits)
        else [None]
    )
    if all(leaf is not None for leaf in leaves):
        return Flat(tree, leaves)  # type: ignore[arg-type]
    return Unusable(
        f"is {first.describe()} on one path through the branch or loop at {locations.here()}, "
        f"and {second.describe()} on another\n  try: the same structure and shapes on every path"
    )


def abstract(flat: Flat) -> Flat:
    joined = join(flatten(NoResultYet()), flat)
    assert isinstance(joined, Flat)
    return joined


def arrays_for(merged: Flat, side: Flat | Unusable | None) -> list[ArrayLike]:
    """What one path gives for the leaves that vary: zeros if nothing will read them."""
    leaves: Sequence[Any] = (
        side.aligned(merged.tree).leaves if isinstance(side, Flat) else [ABSENT] * len(merged.leaves)
    )
    pairs = zip(merged.leaves, leaves)
    return [raw for form, leaf in pairs if not isinstance(form, Leaf) for raw in forms.pack(form, leaf)]


def buffers_for(merged: Flat, side: Flat | Unusable | None) -> Sequence[Buffer | None]:
    return side.aligned(merged.tree).buffers if isinstance(side, Flat) else [None] * _sizes(merged.tree)[1]


def buffers_in(value: object, above: frozenset[int] = frozenset()) -> Iterator[Buffer | None]:
    yield arrays.buffer_of(value, create=False)
    if id(value) not in above and (opened := _opened(value)):
        for child in opened[1]:
            yield from buffers_in(child, above | {id(value)})
