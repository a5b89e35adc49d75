"""Symbolic dimensions: the versions to trace, and one description of a shape that fits them all."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import export

from barejax.errors import CompileError
from barejax.support import affine
from barejax.support.signature import Dimension, Leaf

if TYPE_CHECKING:
    from jax.core import ShapedArray

    from barejax.support.jax_internals import DimensionExpression


def check_dimensions(
    names: Sequence[str], types: Sequence[jax.ShapeDtypeStruct], dimensions: Sequence[Dimension]
) -> None:
    used = {d: name for name, x in zip(names, types) for n in x.shape for d in sorted(affine.names_in(str(n)))}
    given = [dimension.name for dimension in dimensions]
    for dimension, name in used.items():
        if dimension not in given:
            raise CompileError(
                f"the dimension {dimension} of {name} has no bound, so its memory cannot be planned\n"
                f'  try: bounds={{"{dimension}": 64}} for every size up to 64, or variants={{"{dimension}": [8, 16]}}'
            )
    for dimension in given:
        if dimension not in used:
            raise CompileError(
                f"no example has a dimension called {dimension}\n"
                f'  try: jax.ShapeDtypeStruct(export.symbolic_shape("{dimension}, 3"), "float32") as an example, '
                "after `from jax import export`"
            )


def choices(dimensions: Sequence[Dimension]) -> list[dict[str, int]]:
    varied = [dimension for dimension in dimensions if dimension.variants]
    return [dict(zip((d.name for d in varied), sizes)) for sizes in itertools.product(*(d.variants for d in varied))]


def specialized(example: jax.ShapeDtypeStruct, sizes: Mapping[str, int]) -> jax.ShapeDtypeStruct:
    """An example with these dimensions fixed, and the others still symbolic."""

    def extent(size: Any) -> Any:
        names = affine.names_in(str(size))
        if not names & sizes.keys():
            return size
        rest: dict[str, Any] = {name: export.symbolic_shape(name, scope=size.scope)[0] for name in names}
        return affine.parse(str(size), rest | dict(sizes))

    return jax.ShapeDtypeStruct(tuple(map(extent, example.shape)), example.dtype, weak_type=example.weak_type)


def _formula(extents: Sequence[int | DimensionExpression], sizes: Sequence[Mapping[str, int]]) -> str:
    """An expression in the dimensions that has each of `extents` at the sizes that go with it."""
    texts, names = list(map(str, extents)), list(sizes[0])
    if len(set(texts)) == 1:
        return texts[0]
    pairs = list(itertools.combinations_with_replacement(names, 2))
    terms = [*names, *(f"{a}{op}{b}" for a, b in pairs for op in ("*", " + ")), *(f"floordiv({a}, 2)" for a in names)]
    for term in terms if all(text.isdigit() for text in texts) else ():
        points = sorted({(affine.high(affine.parse(term, at)), int(text)) for at, text in zip(sizes, texts)})
        (x0, y0), (x1, y1) = points[0], points[-1]
        slope = (y1 - y0) // (x1 - x0) if x1 > x0 else 0
        if slope > 0 and all(y == y0 + slope * (x - x0) for x, y in points):
            rest, scaled = (
                y0 - slope * x0,
                term if slope == 1 else f"{slope}*({term})" if "+" in term else f"{slope}*{term}",
            )
            return f"{scaled} {'+' if rest > 0 else '-'} {abs(rest)}" if rest else scaled
    is_at = ["*".join(f"max(1 - max({name} - {k}, {k} - {name}), 0)" for name, k in at.items()) for at in sizes]
    return " + ".join(f"({text})*{test}" for text, test in zip(texts, is_at))


def leaf_for(
    name: str,
    types: Sequence[jax.ShapeDtypeStruct | ShapedArray],
    dimensions: Sequence[Dimension],
    is_state: bool = False,
) -> Leaf:
    """`types` has the leaf's type in each version, or one that is symbolic in all dimensions."""
    if len({(x.dtype, len(x.shape)) for x in types}) > 1:
        raise CompileError(f"{name} differs in type or rank between the variants")
    dtype = np.dtype(types[0].dtype)
    texts = tuple(_formula(extents, choices(dimensions)) for extents in zip(*(x.shape for x in types)))
    if not any(map(affine.names_in, texts)):
        return Leaf(name, tuple(map(int, texts)), dtype, is_state)
    bounded = {d.name: affine.of(affine.Symbol(d.name, 1, d.bound)) for d in dimensions if not d.variants}
    shapes = [[affine.high(affine.parse(text, bounded | at)) for text in texts] for at in choices(dimensions)]
    return Leaf(name, tuple(map(max, zip(*shapes))), dtype, is_state, texts)
