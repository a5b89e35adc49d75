"""Straight-line code for a formula. `scheduling` puts it in a good order afterwards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from barejax.graph.formulas.terms import Formula, Term, invariants, reachable
from barejax.graph.ir import Node, Region, Value
from barejax.loops import arithmetic, mathlib
from barejax.loops.builder import Builder
from barejax.loops.context import Context
from barejax.loops.mathlib.trigonometry import sin_and_cos
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Registers, Stored, Tensor
from barejax.support import affine, dtypes

_MOST_HELD = 12  # elements of a tensor that stay in registers through a loop that reads them


def _element(source: Tensor, index: int) -> Scalar:
    position = tuple(map(int, np.unravel_index(index, affine.static(source.shape))))
    if isinstance(source, Stored):
        return source.builder.load(source.buffer, source.address(position))
    is_outer = isinstance(source, Registers) and source.block is not source.builder.block
    if isinstance(source, Registers) and is_outer and source.dtype.kind == "f":
        computed = {x for x in source.elements if x.constant is None}
        if len(computed) > max(_MOST_HELD, len(source.elements) // 2):
            return source.builder.load(source.spilled(), index)
    return source.at(position)


def forget_loads(scalars: dict[Term, Scalar], small: int) -> None:
    """Before a loop. Loading again costs less than spilling, but a large tensor must not live longer for it."""
    for term in [x for x in scalars if x.place and affine.high(x.place[0].size) <= small]:
        del scalars[term]


def _tests_last(terms: Sequence[Term]) -> Iterator[Term]:
    """Each comparison of floats just before its first use."""
    waiting: dict[Term, None] = {}
    for term in terms:
        for operand in term.operands:
            if operand in waiting:
                del waiting[operand]
                yield operand
        if term.dtype == dtypes.BOOL and term.operands and term.operands[0].dtype.kind == "f":
            waiting[term] = None
        else:
            yield term
    yield from waiting


def hoist(context: Context, body: Region) -> dict[Term, Scalar]:
    """Computes, ahead of a loop, the terms that are the same in every trip."""
    scalars: dict[Term, Scalar] = {}
    for node in (node for node in body.nodes if node.op == "formula"):
        formula: Formula = node["formula"]
        outer = {key: x for key, x in zip(formula.sources, node.operands) if x in body.captures}
        wanted = [term for term in invariants(reachable(formula.terms), outer) if term.operands]
        _compute(context.builder, wanted, {key: context.tensor(x) for key, x in outer.items()}, scalars)
    return {term: x for term, x in scalars.items() if term.operands}


def generate(builder: Builder, node: Node, operands: Sequence[Tensor], scalars: dict[Term, Scalar]) -> Tensor:
    """`scalars` has the terms that the region has computed so far."""
    formula: Formula = node["formula"]
    _compute(builder, formula.terms, dict(zip(formula.sources, operands)), scalars)
    return Registers(builder, node.result.shape, [scalars[term] for term in formula.terms])


def _compute(
    builder: Builder, roots: Sequence[Term], sources: dict[Value, Tensor], scalars: dict[Term, Scalar]
) -> None:
    terms, location = reachable(roots, scalars), builder.location
    # Calls come first, since few registers survive one.
    calls = [term for term in terms if term.op in mathlib.FUNCTIONS and term.op != "sqrt"]
    angles: dict[Term, dict[str, Term]] = defaultdict(dict)
    for term in calls if builder.target.fpu != "none" and not builder.math else ():
        if term.op in ("sine", "cosine") and term.dtype == dtypes.F32:
            angles[term.operands[0]][term.op] = term
    for term in _tests_last([*reachable(calls, scalars), *terms]):
        if term in scalars:
            continue
        if term.node:
            builder.location = term.node.location
            if len(pair := angles.get(term.operands[0], {})) == 2 and term.op in pair:
                scalars[pair["sine"]], scalars[pair["cosine"]] = sin_and_cos(scalars[term.operands[0]])
                continue
            scalars[term] = arithmetic.compute(term.node, [scalars[x] for x in term.operands])
        elif term.place:
            scalars[term] = _element(sources[term.place[0]], term.place[1])
        else:
            scalars[term] = builder.constant(term.number, term.dtype)
    builder.location = location
