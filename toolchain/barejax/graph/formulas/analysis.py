"""Follows a region element by element, for as long as straight-line code is worth its flash.

A loop spends about as many cycles on loads, stores and counting as on its arithmetic, and does the work of every zero.
Straight-line code spends about five bytes on each operation that remains. So a node becomes formulas where few
operations remain: because it is small, because most of it is zeros and ones, or because its operands are in registers
already. A large product of a sparse and a dense matrix stays a loop over the dense one, with the sparse one unrolled.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barejax.graph import folding
from barejax.graph.formulas.evaluation import LARGEST, Evaluator, Terms, Unsuitable, each, factors, is_small
from barejax.graph.formulas.terms import LIBRARY_COST, Algebra
from barejax.graph.ir import Node, Region, Value, axis_symbols, counter_of
from barejax.graph.settings import Settings
from barejax.support import affine

MOVES = ("view", "concatenate", "pad")
_SPARSE = 0.7  # the largest share of its products that a sparse contraction keeps
_SHORTEST_LOOP = 6
_LONG_TRIP, _FEW_LONG_TRIPS = 32, 400  # operations: in one, and in all


@dataclass
class Budget:
    """The operations that the whole program may still spend."""

    left: int


class Census(NamedTuple):
    computed: int  # distinct elements
    loaded: int

    @classmethod
    def of(cls, terms: Terms) -> Census:
        distinct = set(terms.flat)
        return cls(sum(bool(x.operands) for x in distinct), sum(x.place is not None for x in distinct))


class Analysis:
    def __init__(
        self, region: Region, settings: Settings, budget: Budget, outer: Analysis | None, repeats: bool
    ) -> None:
        self.region, self.settings, self.budget, self.outer, self.repeats = region, settings, budget, outer, repeats
        self.algebra = Algebra(settings.strict, settings.library)
        self.known: dict[Value, Terms] = {}
        self.patches: dict[Value, tuple[Value, Terms]] = {}  # a large tensor, with a few elements changed
        self.unrolled: dict[Node, int] = {}  # the sparse operand of a contraction that stays a loop
        self.inner: dict[Node, list[Analysis]] = {}
        self._evaluator, self._own = Evaluator(self.algebra), set(region.nodes)
        self._read: dict[Value, Terms] = {}
        for node in region.nodes:
            if not node.is_foldable and not self._accept(node) and node.op in ("while", "case"):
                in_loop = repeats or node.op == "while"
                self.inner[node] = [Analysis(x, settings, budget, self, in_loop) for x in node.regions]

    def terms(self, value: Value) -> Terms:
        if value in self.known:
            return self.known[value]
        if not is_small(value):
            raise Unsuitable
        if value not in self._read:
            self._read[value] = self._elements(value)
        return self._read[value]

    def _elements(self, value: Value) -> Terms:
        node, element = value.node, self.algebra.element
        if (array := folding.fold(value, LARGEST)) is not None:
            return self._evaluator.constant(array)
        if node and node in self._own and node.op in MOVES and all(map(is_small, node.operands)):
            return self._evaluator.node(node, self.terms)[0]
        places = np.arange(affine.high(value.size)).reshape(affine.static(value.shape))
        owner = self.outer
        while owner and value not in owner.known:
            owner = owner.outer
        if owner is None:
            return each(lambda i: element(value, i), places)
        constant = self.algebra.constant  # the zeros of a matrix from outside a loop are zeros inside it too
        return each(
            lambda i, x: element(value, i) if x.number is None else constant(x.number, x.dtype),
            places,
            owner.known[value],
        )

    def _accept(self, node: Node) -> bool:
        """Makes the node's results known, if that is worth it."""
        is_related = any(x in self.known for x in node.inputs)
        has_floats = any(x.dtype.kind == "f" for x in node.operands + node.results)
        if not node.results or not (is_related or has_floats) or not all(map(is_small, node.operands + node.results)):
            return False
        start, read = self.algebra.spent, len(self._read)
        try:
            with self.algebra.trial() as keep:
                self._evaluator.nodes, self._evaluator.trips, self._evaluator.limit = 0, 0, start
                self._evaluator.limit += min(self._allowance(node), self.budget.left)
                results = self._evaluator.node(node, self.terms)
                if node.op == "while" and not self._is_mostly_indexing(self.algebra.spent - start):
                    raise Unsuitable
                keep()
        except Unsuitable:
            while len(self._read) > read:
                self._read.popitem()
            return False
        self.budget.left -= self.algebra.spent - start
        for value, terms in zip(node.results, results):
            if base := self._patched(node, terms):
                self.patches[value] = base, terms
            else:
                self.known[value] = terms
        return True

    def _is_mostly_indexing(self, spent: int) -> bool:
        """Such as a factorisation, whose loops find an element, do one operation and put it back.

        A long trip, such as a butterfly of an FFT, hides its loop's cost already.
        """
        if spent > max(_LONG_TRIP * self._evaluator.trips, _FEW_LONG_TRIPS):
            return False
        return spent <= self.settings.small or 2 * spent <= self._evaluator.nodes

    def _patched(self, node: Node, terms: Terms) -> Value | None:
        for operand in node.operands if terms.size > self.settings.small and node.op not in ("while", "case") else ():
            same = sum(term.place == (operand, i) for i, term in enumerate(terms.flat))
            if operand.shape == terms.shape and 4 * same >= 3 * terms.size:
                return operand
        return None

    def _allowance(self, node: Node) -> int:
        """The most operations that the node may become."""
        settings, size = self.settings, affine.high(node.operands[0].size if node.op == "reduce" else node.result.size)
        if node.op == "while":
            counter, body = counter_of(node), node.regions[1]
            uses = (
                []
                if counter is None
                else [x for inner in body.nodes for x in inner.inputs if x is body.arguments[counter]]
            )
            return settings.small if len(uses) == 1 else 5 * settings.straight_terms  # equal trips gain nothing
        if node.op == "contract":
            return self._product_allowance(node)
        known = [self.known[x] for x in node.operands if x in self.known]
        constants = [x for x in node.operands if x.constant is not None or x.node and x.node.is_foldable]
        if node.op in MOVES:
            if not known and not constants:
                raise Unsuitable  # it is followed only if a formula reads it
            return 0
        known = [terms for terms in known if any(term.place is None for term in terms.flat)]  # x + 0 is only x
        has_vectors = settings.target.kernel == "helium"
        few = settings.tiny * (1 if has_vectors else 4 if self.repeats else 2)
        if node.op in settings.library:
            if size > few and not known:
                raise Unsuitable
            return settings.tiny * LIBRARY_COST
        if size > few and not known and all(x.uniform is not None and x.uniform != 0 for x in constants):
            raise Unsuitable
        if node.op == "gather":  # beyond a few choices, loads at a computed address are cheaper
            return few
        held = sum(x.computed + min(x.loaded, few) for x in map(Census.of, known))
        steps = len(node.regions[0].nodes) if node.regions else 1
        return max(few * steps, min(size // 4, settings.small), min(2 * held * steps, 4 * settings.small))

    def _product_allowance(self, node: Node) -> int:
        most, operands = self.settings.straight_terms, [self.terms(x) for x in node.operands]
        strict, size = self.settings.strict, affine.high(node.result.size)
        sides = factors(node, [each(lambda x: strict or x.number != 0, x).astype(bool) for x in operands])
        products = int(np.count_nonzero(sides[0] & sides[1]))
        is_sparse = products <= _SPARSE * sides[0].size
        if products > max(20 * size, 32):
            raise Unsuitable
        held = sum(Census.of(self.known[x]).computed for x in node.operands if x in self.known)
        is_square = node.operands[0] is node.operands[1]  # half of its sums may be the other half's
        if products <= most * (1 + is_square) and (size <= self.settings.small or is_sparse or 2 * held >= size):
            return 2 * most + size
        if not is_sparse:
            raise Unsuitable
        for side, name in enumerate(("lhs", "rhs")):
            used = {symbol for part in node[name] for symbol in affine.symbols(part)}
            trips = np.prod([x.high + 1 for x in axis_symbols(node.result.shape) if x not in used], dtype=int)
            is_other_dense = products >= 0.8 * np.count_nonzero(sides[side])
            if trips >= _SHORTEST_LOOP and is_other_dense and products <= most * trips:
                self.unrolled[node] = side
                raise Unsuitable
        return 8 * most
