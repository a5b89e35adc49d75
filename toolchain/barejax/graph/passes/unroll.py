"""Replaces work on small or sparse tensors with formulas for their elements. `formulas.analysis` says which."""

from collections.abc import Sequence

import numpy as np

from barejax.graph.formulas.analysis import Analysis, Budget, Census
from barejax.graph.formulas.evaluation import Terms
from barejax.graph.formulas.refinement import refined
from barejax.graph.formulas.terms import LIBRARY_COST, Formula, Term, reachable
from barejax.graph.ir import Node, Region, Value
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes

_FEWEST_TERMS = 100  # below this, the settings ask for small code
_BUDGET = 32  # times the terms of one straight product: about 50 KB for the whole program


def unroll(region: Region, settings: Settings) -> Region:
    if settings.straight_terms < _FEWEST_TERMS:
        return region
    is_soft = settings.target.fpu == "none"  # each operation is then a call, and three times as long
    budget = Budget(_BUDGET * settings.straight_terms // (3 if is_soft else 1))
    unroller = _Unroller(settings)
    unroller.plan(Analysis(region, settings, budget, None, False))
    return unroller.rebuilt(region) if unroller.formulas or unroller.unrolled else region


class _Unroller(Rewriter):
    def __init__(self, settings: Settings) -> None:
        super().__init__(lambda graph, node: None)
        self.settings = settings
        self.formulas: dict[Value, Formula] = {}
        self.patches: dict[Value, tuple[Value, np.ndarray]] = {}  # the tensor that is changed, and where
        self.unrolled: dict[Node, int] = {}

    def plan(self, analysis: Analysis) -> set[Value]:
        """Chooses the formulas of the tensors that something else reads. Returns all the values that are needed."""
        needed, sparse, seen = set(analysis.region.results), set[Value](), set[Term]()
        chosen: dict[Value, Sequence[Term]] = {}
        for node in reversed(analysis.region.nodes):
            wanted = [value for value in node.results if value in needed]
            replaced = {x: terms for x in wanted if (terms := self._terms(analysis, x, x in sparse)) is not None}
            if node.has_effects or len(replaced) < len(wanted):
                needed.update(node.operands if node in analysis.inner else node.inputs)
                for inner in analysis.inner.get(node, ()):
                    inside = self.plan(inner)
                    needed |= inside
                    sparse |= {x.operands[side] for x, side in inner.unrolled.items()}
                if node in analysis.unrolled:
                    self.unrolled[node] = analysis.unrolled[node]
                    sparse.add(node.operands[self.unrolled[node]])
                continue
            for value, terms in replaced.items():
                fresh = reachable(terms, seen)
                seen.update(fresh)
                needed.update([x.place[0] for x in fresh if x.place], self.patches.get(value, ())[:1])
                chosen[value] = terms
        self._add_formulas(analysis, dict(reversed(chosen.items())))
        return needed

    def _terms(self, analysis: Analysis, value: Value, is_sparse_factor: bool) -> Sequence[Term] | None:
        """None where the node is better left as it is: a loop moves many elements with less code."""
        if value in analysis.patches:
            base, patched = analysis.patches[value]
            places = np.array([i for i, term in enumerate(patched.flat) if term.place != (base, i)], np.int32)
            self.patches[value] = base, places
            return list(patched.flat[places])
        terms: Terms | None = analysis.known.get(value)
        if terms is None or value.node is None:
            return None
        (computed, loaded), size, small = Census.of(terms), terms.size, self.settings.small
        if value.op == "view" and size > affine.high(value.node.operands[0].size) and not is_sparse_factor:
            return None
        is_short = loaded <= max(small // 4, 2 * computed) and size <= 4 * small or 4 * computed >= size
        return list(terms.flat) if is_short or is_sparse_factor or value.op in ("while", "case") else None

    def _add_formulas(self, analysis: Analysis, chosen: dict[Value, Sequence[Term]]) -> None:
        """A formula's operands are the tensors that it reads."""
        roots = [term for terms in chosen.values() for term in terms]
        fixed = set(analysis.region.captures if analysis.repeats else ())
        remaining = iter(roots if self.settings.strict else refined(roots, analysis.algebra, fixed))
        sources: dict[Term, frozenset[Value]] = {}
        order: dict[Value, int] = {}
        for value, old in chosen.items():
            terms = tuple(next(remaining) for _ in old)
            fresh = reachable(terms, sources)
            for term in fresh:
                parts = [sources[x] for x in term.operands] or [frozenset(term.place[:1] if term.place else ())]
                largest = max(parts, key=len)
                sources[term] = largest if all(x is largest or x <= largest for x in parts) else largest.union(*parts)
                order.update({x: order.get(x, len(order)) for x in (term.place or ())[:1]})
            read = sorted(frozenset().union(*{sources[term] for term in terms}), key=order.__getitem__)
            costs = list(map(analysis.algebra.cost, fresh))
            self.formulas[value] = Formula(terms, tuple(read), sum(costs), LIBRARY_COST in costs)

    def copy(self, node: Node) -> Sequence[Value]:
        self.location = node.location
        if any(value in self.formulas for value in node.results):
            return [self._replacement(value) if value in self.formulas else value for value in node.results]
        if node in self.unrolled:
            operands, types = [self.new(x) for x in node.operands], [(node.result.dtype, node.result.shape)]
            return self.node("contract", operands, types, **node.attributes, unrolled=self.unrolled[node])
        return super().copy(node)

    def _replacement(self, value: Value) -> Value:
        if value not in self.patches:
            return self._formula(self.formulas[value], value.dtype, affine.static(value.shape))
        base, places = self.patches[value]
        if not places.size:
            return self.new(base)
        updates = self._formula(self.formulas[value], value.dtype, places.shape)
        flat, always = self.reshape(self.new(base), (value.size,)), self.constant(True, dtypes.BOOL)
        return self.reshape(self.scatter([flat], [updates], (0,), {0: self.constant(places)}, always)[0], value.shape)

    def _formula(self, formula: Formula, dtype: np.dtype, shape: tuple[int, ...]) -> Value:
        if all(term.number is not None for term in formula.terms):
            return self.constant(np.array([term.number for term in formula.terms], dtype).reshape(shape))
        return self.node("formula", [self.new(x) for x in formula.sources], [(dtype, shape)], formula=formula)[0]
