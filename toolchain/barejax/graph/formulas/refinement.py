"""Identities that change rounding, applied where they save work: shared reciprocals, and constants that merge.

A term is rebuilt as a constant times a term. Products then multiply their constants at compile time, and a sum of
equally scaled terms is scaled once. The constant stays within `_REACH` of 1, which bounds how much nearer to overflow
an intermediate value can come.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Literal, NamedTuple

from barejax.graph.formulas.terms import Algebra, Term, invariants, reachable
from barejax.graph.ir import Value
from barejax.support import dtypes

_REACH = 1024
_DIVISION_COST = 14
# An error in the last bit of a quotient would show as a whole step after these.
STEPS = {"floor", "ceil", "round_nearest_even", "round_nearest_afz", "convert", "remainder"}
STEPS |= {"eq", "ne", "lt", "le", "gt", "ge"}

_Reach = Literal["none", "one user", "all users"]  # how far a constant factor is carried


def refined(roots: Sequence[Term], algebra: Algebra, fixed: Container[Value]) -> list[Term]:
    """Constants are moved only if that saves a fair share, so a short formula stays as it was written.

    The `fixed` tensors do not change in a loop around the formulas, so all its trips share a reciprocal of theirs.
    """
    terms = reachable(roots)
    hoisted = invariants(terms, fixed)

    def cost(results: Sequence[Term]) -> int:
        return sum(_DIVISION_COST if x.op == "divide" else algebra.cost(x) for x in reachable(results))

    plain = _Refinement(terms, roots, algebra, "none", hoisted).results()
    if sum(x.op == "multiply" and x.operands[1].number is not None for x in terms) < 4:
        return plain
    best = min(
        (_Refinement(terms, roots, algebra, reach, hoisted).results() for reach in ("one user", "all users")), key=cost
    )
    return best if cost(best) <= 0.98 * cost(plain) - 4 else plain


class _Scaled(NamedTuple):
    factor: float
    term: Term


def _is_near_one(factor: float) -> bool:
    return 1 / _REACH <= abs(factor) <= _REACH


class _Refinement:
    def __init__(
        self, terms: Sequence[Term], roots: Sequence[Term], algebra: Algebra, reach: _Reach, hoisted: Iterable[Term]
    ) -> None:
        self.algebra, self.roots, self.reach = Algebra(algebra.strict, algebra.library), roots, reach
        self.uses = Counter([*set(roots), *(x for term in terms for x in term.operands)])
        self.exact = {x for term in terms if term.op in STEPS for x in term.operands}
        self.divisions = Counter(x.operands[1] for x in terms if x.op == "divide" and x not in self.exact)
        self.divisions.update(x for x in hoisted if x in self.divisions)
        self.users: Counter[Term] = Counter()  # of the new terms
        self.scaled: dict[Term, _Scaled] = {}
        for term in terms:
            self.algebra.location = term.node.location if term.node else None
            result = self._rebuilt(term)
            self.users[result.term] = max(self.users[result.term], self.uses[term])
            if reach == "none" or reach == "one user" and self.uses[term] > 1:
                result = self._signed(result)
                self.users[result.term] = max(self.users[result.term], self.uses[term])
            self.scaled[term] = result

    def results(self) -> list[Term]:
        results = []
        for root in self.roots:
            self.algebra.location = root.node.location if root.node else None
            results.append(self._plain(self.scaled[root]))
        return results

    def _has_shared_side(self, term: Term) -> bool:
        if term.op != "multiply" or self.users[term] > 1 or self.reach == "none" or term.operands[1].number is not None:
            return False
        fewer, more = sorted(map(self.users.__getitem__, term.operands))
        return more > max(fewer, 2)

    def _times(self, term: Term, factor: float) -> Term:
        """A factor of a product that only this needs goes to the side that other products share."""
        algebra = self.algebra
        if self._has_shared_side(term):
            a, b = sorted(term.operands, key=self.users.__getitem__)
            return algebra.apply("multiply", a, algebra.apply("multiply", b, algebra.constant(factor, b.dtype)))
        return algebra.apply("multiply", term, algebra.constant(factor, term.dtype))

    def _signed(self, x: _Scaled) -> _Scaled:
        return x if abs(x.factor) == 1 else _Scaled(1 if x.factor > 0 else -1, self._times(x.term, abs(x.factor)))

    def _plain(self, x: _Scaled) -> Term:
        sign, term = self._signed(x)
        if sign < 0 and term.op == "multiply" and term.operands[1].number is not None:
            return self.algebra.apply("multiply", term.operands[0], self.algebra.apply("negate", term.operands[1]))
        return term if sign > 0 else self.algebra.apply("negate", term)

    def _rebuilt(self, term: Term) -> _Scaled:
        algebra, operands = self.algebra, [self.scaled[x] for x in term.operands]
        if term.node is None:
            return _Scaled(1, term if term.number is None else algebra.constant(term.number, term.dtype))
        if term.dtype in (dtypes.F32, dtypes.F64):
            a, b = operands[0], operands[-1]
            if term.op == "negate":
                return _Scaled(-a.factor, a.term)
            if term.op in ("add", "subtract"):
                return self._sum(a, b if term.op == "add" else _Scaled(-b.factor, b.term))
            if term.op == "multiply":
                return self._product(a, b)
            if term.op == "divide" and term not in self.exact:
                return self._quotient(a, b, self.divisions[term.operands[1]])
            if term.op == "sqrt" and a.factor > 0 and self.reach == "all users":
                return _Scaled(a.factor**0.5, algebra.apply("sqrt", a.term))
            if term.op == "select" and operands[1].factor == b.factor:
                return _Scaled(b.factor, algebra.select(a.term, operands[1].term, b.term))
        attributes = tuple(term.node.attributes.items())
        return _Scaled(1, algebra.apply(term.op, *map(self._plain, operands), dtype=term.dtype, attributes=attributes))

    def _sum(self, a: _Scaled, b: _Scaled) -> _Scaled:
        if abs(a.factor) != abs(b.factor):
            a, b = (b, a) if abs(a.factor) == 1 else (a, b)
            is_free = self.reach == "all users" and (b.term.number is not None or self._has_shared_side(b.term))
            if abs(b.factor) == 1 and not is_free or not _is_near_one(b.factor / a.factor):
                a, b = self._signed(a), self._signed(b)
            else:
                sign, term = self._signed(_Scaled(b.factor / a.factor, b.term))
                b = _Scaled(sign * a.factor, term)
        if a.factor == b.factor:
            return _Scaled(a.factor, self.algebra.apply("add", a.term, b.term))
        a, b = (a, b) if a.factor > 0 else (b, a)
        return _Scaled(a.factor, self.algebra.apply("subtract", a.term, b.term))

    def _product(self, a: _Scaled, b: _Scaled) -> _Scaled:
        if b.term.number is not None and _is_near_one(a.factor * float(b.term.number)):
            return _Scaled(a.factor * float(b.term.number), a.term)
        if not _is_near_one(a.factor * b.factor):
            a, b = self._signed(a), self._signed(b)
        return _Scaled(a.factor * b.factor, self.algebra.apply("multiply", a.term, b.term))

    def _quotient(self, a: _Scaled, b: _Scaled, sharing: int) -> _Scaled:
        algebra, b = self.algebra, b if _is_near_one(a.factor / b.factor) else self._signed(b)
        if sharing == 1:
            return _Scaled(a.factor / b.factor, algebra.apply("divide", a.term, b.term))
        reciprocal = algebra.apply("divide", algebra.constant(1, b.term.dtype), b.term)
        self.users[reciprocal] = sharing
        return _Scaled(a.factor / b.factor, algebra.apply("multiply", a.term, reciprocal))
