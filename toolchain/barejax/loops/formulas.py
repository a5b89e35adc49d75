"""Straight-line code for a formula. `scheduling` puts it in a good order afterwards."""

from collections.abc import Sequence

import numpy as np

from barejax.graph.formulas.terms import Formula, Term, reachable
from barejax.graph.ir import Node
from barejax.loops import arithmetic, mathlib
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Registers, Tensor
from barejax.support import affine


def generate(builder: Builder, node: Node, operands: Sequence[Tensor], scalars: dict[Term, Scalar]) -> Tensor:
    """`scalars` has the terms that the region has computed so far."""
    formula: Formula = node["formula"]
    sources, terms = dict(zip(formula.sources, operands)), reachable(formula.terms, scalars)
    # Calls come first, since few registers survive one.
    calls = [term for term in terms if term.op in mathlib.FUNCTIONS and term.op != "sqrt"]
    for term in dict.fromkeys([*reachable(calls, scalars), *terms]):
        if term.node:
            builder.location = term.node.location
            scalars[term] = arithmetic.compute(term.node, [scalars[x] for x in term.operands])
        elif term.place:
            source = sources[term.place[0]]
            scalars[term] = source.at(tuple(map(int, np.unravel_index(term.place[1], affine.static(source.shape)))))
        else:
            scalars[term] = builder.constant(term.number, term.dtype)
    builder.location = node.location
    return Registers(builder, node.result.shape, [scalars[term] for term in formula.terms])
