"""Scalar expressions. Equal ones are one object, so a symmetric matrix is computed once, and zeros and ones fold."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.graph import folding
from barejax.graph.ir import Node, Value
from barejax.locations import Location
from barejax.support import dtypes

_COMMUTATIVE = {"add", "multiply", "and", "or", "xor", "eq", "ne"}
_SPREADS_NAN = {"add", "subtract", "multiply", "divide", "negate", "sqrt"}
_MOST_OPTIONS = 16
LIBRARY_COST = 4  # the instructions around a call
_serials = itertools.count()


class Term:
    """A `number`, the element of a tensor that `place` names, or the operation of `node` on `operands`."""

    __slots__ = ("dtype", "node", "number", "op", "operands", "options", "place", "serial")

    def __init__(self, op: str, dtype: np.dtype, operands: tuple[Term, ...] = ()) -> None:
        self.op, self.dtype, self.operands, self.serial = op, dtype, operands, next(_serials)
        self.number: Any = None
        self.place: tuple[Value, int] | None = None
        self.node: Node | None = None
        self.options: frozenset[int] | None = None  # all that an integer can be, if that is few


@dataclass(frozen=True, eq=False)
class Formula:
    """The elements of a tensor, in row-major order. Each of `sources` stands for the node's operand at its place."""

    terms: tuple[Term, ...]
    sources: tuple[Value, ...]
    cost: int  # of the operations that no earlier formula of the region has
    calls_library: bool


def reachable(roots: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """All that the roots need and that is not known yet, each after its operands."""
    found = {term for term in roots if term not in known}
    stack = list(found)
    while stack:
        for operand in stack.pop().operands:
            if operand not in found and operand not in known:
                found.add(operand)
                stack.append(operand)
    return sorted(found, key=operator.attrgetter("serial"))


def invariants(terms: Iterable[Term], fixed: Container[Value]) -> dict[Term, None]:
    """Of terms in order, those that read only these tensors."""
    found: dict[Term, None] = {}
    for term in terms:
        if all(x in found for x in term.operands) and (term.place is None or term.place[0] in fixed):
            found[term] = None
    return found


class Algebra:
    """Makes terms, and counts the instructions of the new ones in `spent`."""

    def __init__(self, strict: bool, library: Collection[str]) -> None:
        self.strict, self.library, self.spent = strict, library, 0
        self.location: Location | None = None
        self._terms: dict[Hashable, Term] = {}
        self._nodes: dict[Hashable, Node] = {}

    def cost(self, term: Term) -> int:
        is_call = term.op in self.library and term.op not in ("sqrt", "rsqrt")
        return LIBRARY_COST if is_call else int(bool(term.operands) and term.op != "negate")

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Yields the function that keeps the terms made inside. Without a call to it, they are forgotten."""
        count, spent, kept = len(self._terms), self.spent, list[bool]()
        try:
            yield lambda: kept.append(True)
        finally:
            while not kept and len(self._terms) > count:
                self._terms.popitem()
            self.spent = self.spent if kept else spent

    def constant(self, number: object, dtype: np.dtype) -> Term:
        number = dtype.type(number)
        key = (dtype, number.tobytes())
        if key not in self._terms:
            term = self._terms[key] = Term("constant", dtype)
            term.number, term.options = number, frozenset([int(number)]) if dtype.kind in "iub" else None
        return self._terms[key]

    def element(self, value: Value, index: int) -> Term:
        if (value, index) not in self._terms:
            self._terms[value, index] = Term("element", value.dtype)
            self._terms[value, index].place = value, index
        return self._terms[value, index]

    def apply(self, op: str, *operands: Term, dtype: np.dtype | None = None, attributes: tuple = ()) -> Term:
        dtype = operands[-1].dtype if dtype is None else dtype
        if op in _COMMUTATIVE:
            a, b = operands
            if b.number is None and (a.number is not None or a.serial > b.serial):
                operands = b, a
        key = (op, dtype, attributes, operands)
        if (term := self._terms.get(key)) is None:
            term = self._terms[key] = self._simpler(op, operands, dtype) or self._new(op, operands, dtype, attributes)
        return term

    def select(self, condition: Term, yes: Term, no: Term) -> Term:
        return self.apply("select", condition, yes, no)

    def _new(self, op: str, operands: tuple[Term, ...], dtype: np.dtype, attributes: tuple) -> Term:
        key = (op, dtype, attributes, self.location)
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = Node(op, (), dict(attributes), location=self.location)
            node.results = (Value(dtype, (), node),)
        term = Term(op, dtype, operands)
        term.node = node
        if _are_numbers(operands):
            if (result := folding.apply(node, [np.asarray(x.number) for x in operands])) is not None:
                return self.constant(result[()], dtype)
        elif dtype.kind in "iub":
            term.options = _options(term)
            if term.options is not None and len(term.options) == 1:
                return self.constant(min(term.options), dtype)
            if op in ("minimum", "maximum") and term.options and _is_idle_clamp(term):
                return operands[0]
        self.spent += self.cost(term)
        return term

    def _simpler(self, op: str, operands: tuple[Term, ...], dtype: np.dtype) -> Term | None:
        a, b = operands[0], operands[-1]
        if op == "select":
            return (operands[1] if a.number else b) if a.number is not None else b if operands[1] is b else None
        if op in ("and", "or") and dtype == dtypes.BOOL and b.number is not None:
            return a if bool(b.number) == (op == "and") else b
        if op not in _SPREADS_NAN or _are_numbers(operands) or dtype in dtypes.HALVES:
            return None
        if op in ("multiply", "divide") and b.number is not None and abs(b.number) == 1:
            return a if b.number == 1 else self.apply("negate", a)
        if op == "negate" and a.op == "negate":
            return a.operands[0]
        if dtype.kind == "f" and self.strict:
            return None
        if b.number == 0 and op != "divide":
            return b if op == "multiply" else a
        if a.number == 0 and dtype.kind == "f":
            return a if op == "divide" else self.apply("negate", b)
        return self._before_nan(op, operands) if dtype.kind == "f" else None

    def _before_nan(self, op: str, operands: tuple[Term, ...]) -> Term | None:
        """A factorisation that fails gives NaN everywhere. That choice moves on to the few results that follow."""
        guarded = [x for x in operands if x.op == "select" and x.operands[2].number != x.operands[2].number]
        if not guarded:
            return None
        condition, _, nan = guarded[0].operands
        inner = (x.operands[1] if x in guarded and x.operands[0] is condition else x for x in operands)
        result = self.apply(op, *inner)
        self.spent -= 1  # most of these choices are dropped again
        return self.select(condition, result, nan)


def _are_numbers(terms: Sequence[Term]) -> bool:
    return terms[0].number is not None and all(x.number is not None for x in terms)


def _options(term: Term) -> frozenset[int] | None:
    given = [x.options or (frozenset([0, 1]) if x.dtype == dtypes.BOOL else None) for x in term.operands]
    known = [sorted(options) for options in given if options]
    if len(known) < len(given) or term.node is None:
        return None
    grid = np.ix_(*(np.array(options, object) for options in known))
    results = folding.apply(term.node, [axis.astype(x.dtype) for axis, x in zip(grid, term.operands)])
    options = None if results is None else frozenset(map(int, results.flat))
    return options if options and len(options) <= _MOST_OPTIONS else None


def _is_idle_clamp(term: Term) -> bool:
    x, bound = (operand.options or {0, 1} for operand in term.operands)
    return max(x) <= min(bound) if term.op == "minimum" else min(x) >= max(bound)
