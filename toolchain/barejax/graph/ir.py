"""The tensor graph. `index` attributes are affine in the symbols that `axes` gives for a shape.

| op | operands | attributes | result at a position |
|---|---|---|---|
| an elementwise name | tensors of one shape | its own | the operation on that position of each |
| index | | index | the index itself |
| view | x | index | x at the index: every slice, transpose, broadcast, reshape, reverse and window |
| gather | x, offsets... | index, dimensions | as view, with each offset added along its dimension |
| pad | x, filler | low, interior | |
| concatenate | pieces... | dimension | |
| contract | lhs, rhs | reduced, lhs, rhs, filler | lhs * rhs, summed over extra axes; filler is lhs outside itself |
| layer | x | layer | an int8 convolution with its requantisation: see `layer.py` |
| rows | xs... | chain | the regions in turn, a row at a time: see `chain.py` |
| scatter | xs..., valid, offsets..., updates... | index, dimensions | xs, with updates combined in where valid |
| reduce | xs..., initials... | count | the region folded, in order, over the last `count` axes |
| cumulate | xs..., initials... | dimension, reverse | the region's running fold |
| sort | xs... | dimension | a stable sort by the region |
| while | initials... | | regions: condition, body |
| case | number | | the results of that region, or of the last |
| formula | sources... | formula | its own scalar expression, over elements of the sources |
| uninitialized | | tag | anything: every element is written before it is read |
| call | arguments... | see `rules.calls` | what a C function writes |
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from barejax.locations import Location
from barejax.support import affine
from barejax.support.affine import Index, Shape, Symbol

STRUCTURAL = frozenset(
    ["index", "view", "gather", "pad", "concatenate", "contract", "scatter", "reduce", "cumulate", "sort"]
    + ["while", "case", "call", "uninitialized", "formula", "layer", "rows"]
)


@dataclass(eq=False)
class Value:
    """The result of `node`, a constant, or an argument of a region."""

    dtype: np.dtype
    shape: Shape
    node: Node | None = None
    constant: np.ndarray | None = None

    @property
    def op(self) -> str | None:
        return self.node.op if self.node else None

    @functools.cached_property
    def size(self) -> Index:
        return affine.size(self.shape)

    @functools.cached_property
    def uniform(self) -> Any:
        """The number that fills a constant, if only one does."""
        if self.constant is None or not self.constant.size:
            return None
        first, distinct = self.constant.flat[0], compact(self.constant)
        return first if distinct.tobytes() == first.tobytes() * distinct.size else None


@dataclass(eq=False, slots=True)
class Node:
    op: str
    operands: tuple[Value, ...]
    attributes: dict[str, Any]
    regions: tuple[Region, ...] = ()
    location: Location | None = None
    results: tuple[Value, ...] = ()
    has_effects: bool = False
    is_foldable: bool = False  # it depends on constants and positions alone

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def is_elementwise(self) -> bool:
        return self.op not in STRUCTURAL

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The operands, and the outer values that the regions use."""
        if not self.regions:
            return self.operands
        return self.operands + tuple(value for region in self.regions for value in region.captures)


@dataclass(eq=False)
class Step:
    """One loop nest, or one piece of straight-line code, that computes the results of `roots`."""

    roots: list[Node]
    straight: bool = False
    contraction: Node | None = None  # the roots are computed from each of its sums
    kept: bool = False  # it computes a result of the region, which ends up in memory


@dataclass(eq=False)
class Region:
    """Nodes in an order in which they can run. They may use the values of enclosing regions."""

    arguments: tuple[Value, ...]
    nodes: list[Node] = field(default_factory=list)
    results: tuple[Value, ...] = ()
    steps: list[Step] | None = None  # after fusion. A node that is the root of none is computed where it is read

    @functools.cached_property
    def captures(self) -> tuple[Value, ...]:
        own = {*self.arguments, *(result for node in self.nodes for result in node.results)}
        used = [*(value for node in self.nodes for value in node.inputs), *self.results]
        return tuple(dict.fromkeys(value for value in used if value not in own and value.constant is None))

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()

    def has(self, *ops: str) -> bool:
        return any(node.op in ops for node in self.walk())

    def regions(self) -> Iterator[Region]:
        """This region and all within it."""
        yield self
        for node in self.walk():
            yield from node.regions


@functools.cache
def _axis(position: int, extent: int) -> Symbol:
    return Symbol(f"d{position}", 0, max(extent - 1, 0))


def axis_symbols(shape: Sequence[Index]) -> tuple[Symbol, ...]:
    return tuple(_axis(position, affine.high(extent)) for position, extent in enumerate(shape))


def axes(shape: Sequence[Index]) -> tuple[Index, ...]:
    """A general position in a tensor of this shape."""
    return tuple(0 if extent == 1 else affine.of(symbol) for symbol, extent in zip(axis_symbols(shape), shape))


def apply_map(index: Sequence[Index], shape: Sequence[Index], position: Sequence[Index]) -> tuple[Index, ...]:
    """Where an index over the axes of `shape` points for one position."""
    values = dict(zip(axis_symbols(shape), position, strict=True))
    return tuple(affine.substitute(part, values) for part in index)


def keeps_order(view: Node) -> bool:
    """Whether a view is a reshape."""
    source, result = view.operands[0], view.result
    position = affine.flatten(axes(result.shape), result.shape)
    return source.size == result.size and affine.flatten(view["index"], source.shape) == position


def repeats(index: Sequence[Index], shape: Sequence[Index], source: Value) -> bool:
    """Whether a map over `shape` evidently reads elements of `source` more than once."""
    used = {symbol for part in index for symbol in affine.symbols(part)}
    ignored = any(affine.high(extent) > 1 and symbol not in used for symbol, extent in zip(axis_symbols(shape), shape))
    return ignored or affine.high(affine.size(shape)) > affine.high(source.size)


def counter_of(loop: Node) -> int | None:
    """Which of a loop's states counts up by one to a limit that does not change. That is the condition's operand."""
    condition, body = loop.regions
    test = condition.results[0].node
    if len(condition.nodes) != 1 or test is not condition.nodes[0] or test.op != "lt":
        return None
    counter, limit = test.operands
    if counter not in condition.arguments or limit in condition.arguments or counter.dtype.kind not in "iu":
        return None
    i = condition.arguments.index(counter)
    advance = body.results[i].node
    counts = advance and advance.op == "add" and advance.operands[0] is body.arguments[i]
    return i if advance and counts and advance.operands[1].uniform == 1 else None


def updated_in_place(node: Node) -> tuple[Value, ...]:
    """The operands whose memory the node takes over, if nothing needs them afterwards."""
    return node.operands[: len(node.results)] if node.op in ("scatter", "while", "sort") else ()


def compact(array: np.ndarray) -> np.ndarray:
    """An array without the repetition that broadcasting gave it."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides), ...)]
