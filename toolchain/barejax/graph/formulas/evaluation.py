"""Runs nodes of the graph on arrays of terms."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from barejax.graph import folding
from barejax.graph.formulas.terms import Algebra, Term
from barejax.graph.ir import Node, Region, Value, axis_symbols, counter_of
from barejax.support import affine, dtypes
from barejax.support.affine import Index

Terms: TypeAlias = Any  # a NumPy array of `Term` objects, for which NumPy has no type
Lookup: TypeAlias = Callable[[Value], Terms]

LARGEST = 1024  # elements of a tensor
_MOST_PRODUCTS = 16 * LARGEST
_MOST_TRIPS = 32
_HOPELESS = 2  # times what may be spent, if a loop whose trips get no cheaper goes on as it began
_MOST_NODES = 30_000
_MOST_PLACES = 16  # that a run-time index may choose from


class Unsuitable(Exception):
    """The node has no form as terms, or it would be too long."""


def each(function: Callable[..., object], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def is_small(value: Value) -> bool:
    return isinstance(value.size, int) and 0 < value.size <= LARGEST


def positions(index: Sequence[Index], shape: Sequence[Index]) -> tuple[np.ndarray, ...]:
    """Where an index points, for every position of `shape`."""
    if not all({*affine.symbols(part)} <= {*axis_symbols(shape)} for part in index):
        raise Unsuitable
    grid = folding.grid(affine.static(shape))
    return tuple(np.broadcast_to(affine.evaluate(part, grid), affine.static(shape)) for part in index)


def factors(node: Node, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The two sides of a contraction's products, with a row for each sum."""
    space = (*node.result.shape, *node["reduced"])
    if node["filler"] is not None or not affine.is_static(space) or affine.high(affine.size(space)) > _MOST_PRODUCTS:
        raise Unsuitable
    sides = [x[positions(node[side], space)] for x, side in zip(operands, ("lhs", "rhs"))]
    return [np.broadcast_to(x, affine.static(space)).reshape(affine.high(node.result.size), -1) for x in sides]


def _offsets(node: Node) -> Sequence[Value]:
    count = len(node.results)
    return node.operands[1:] if node.op == "gather" else node.operands[count + 1 : -count] * (node.op == "scatter")


class Evaluator:
    """`limit` is the most that the algebra may have spent."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.limit, self.nodes, self.trips = algebra, 0, 0, 0
        self._positions: dict[Node, tuple[np.ndarray, ...]] = {}

    def constant(self, array: np.ndarray) -> Terms:
        return each(lambda number: self.algebra.constant(number, array.dtype), array)

    def node(self, node: Node, lookup: Lookup) -> list[Terms]:
        rule = Evaluator._elementwise if node.is_elementwise else _RULES.get(node.op)
        self.nodes += 1
        if rule is None or node.has_effects or self.nodes > _MOST_NODES or not all(map(is_small, node.results)):
            raise Unsuitable
        if any(amount.options is None for x in _offsets(node) for amount in lookup(x).flat):
            raise Unsuitable  # before terms are made for all that it could reach
        operands = [lookup(x) for x in node.operands]
        self.algebra.location = node.location
        results = rule(self, node, operands, lookup)
        if self.algebra.spent > self.limit:
            raise Unsuitable
        return [np.asarray(x, object) for x in (results if isinstance(results, list) else [results])]

    def _region(self, region: Region, arguments: Sequence[Terms | Term], outer: Lookup) -> list[Terms]:
        values = {argument: np.asarray(x, object) for argument, x in zip(region.arguments, arguments)}

        def lookup(value: Value) -> Terms:
            return values[value] if value in values else outer(value)

        for node in region.nodes:
            values.update(zip(node.results, self.node(node, lookup)))
        return [lookup(value) for value in region.results]

    def _at(self, node: Node, shape: Sequence[Index]) -> tuple[np.ndarray, ...]:
        if node not in self._positions:
            self._positions[node] = positions(node["index"], shape)
        return self._positions[node]

    def _elementwise(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        attributes, result = tuple(node.attributes.items()), node.result
        apply = functools.partial(self.algebra.apply, node.op, dtype=result.dtype, attributes=attributes)
        return each(apply, *operands) if result.shape else np.asarray(apply(*[x[()] for x in operands]), object)

    def _index(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        return self.constant(self._at(node, node.result.shape)[0].astype(node.result.dtype))

    def _view(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        if node.operands[0].size == node.result.size == 1:
            return operands[0].reshape(node.result.shape)
        return np.broadcast_to(operands[0][self._at(node, node.result.shape)], affine.static(node.result.shape))

    def _concatenate(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        return np.concatenate(operands, node["dimension"])

    def _pad(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        result = np.full(affine.static(node.result.shape), operands[1][()], object)
        spans = zip(affine.static(node["low"]), operands[0].shape, node["interior"])
        result[tuple(slice(low, low + (n - 1) * (gap + 1) + 1, gap + 1) for low, n, gap in spans)] = operands[0]
        return result

    def _contract(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        algebra, dtype = self.algebra, node.result.dtype
        sums = []

        def wide(x: Term) -> Term:
            return x if x.dtype == dtype else algebra.apply("convert", x, dtype=dtype)

        for row, column in zip(*factors(node, operands)):
            total, pairs = algebra.constant(0, dtype), list(zip(row, column))
            if dtype.kind != "f":  # the oldest values first, whose registers are then free for the newest
                pairs.sort(key=lambda pair: pair[0].serial)
            for a, b in pairs:
                if algebra.strict or a.number != 0 and b.number != 0:
                    total = algebra.apply("add", total, algebra.apply("multiply", wide(a), wide(b)))
            sums.append(total)
            if algebra.spent > self.limit:
                raise Unsuitable
        return np.array(sums, object).reshape(affine.static(node.result.shape))

    def _combine(self, node: Node, totals: Sequence[Term], terms: Sequence[Term], lookup: Lookup) -> list[Term]:
        return [x[()] for x in self._region(node.regions[0], [*totals, *terms], lookup)]

    def _reduce(self, node: Node, operands: Sequence[Terms], lookup: Lookup) -> list[Terms]:
        count, shape = len(node.results), affine.static(node.result.shape)
        results = np.empty((*shape, count), object)
        for at in np.ndindex(shape):
            totals = [initial[()] for initial in operands[count:]]
            for terms in zip(*(np.ravel(x[at]) for x in operands[:count])):
                totals = self._combine(node, totals, terms, lookup)
            results[at] = totals
        return [results[..., i] for i in range(count)]

    def _places(
        self, node: Node, shape: tuple[int, ...], offsets: Sequence[Terms], at: tuple[int, ...], within: tuple[int, ...]
    ) -> Iterator[tuple[Term, tuple[int, ...]]]:
        """Each place that a gather or a scatter may reach from a position, with the condition that it does."""
        algebra, amounts = self.algebra, [offset[at] for offset in offsets]
        options = [sorted(amount.options or ()) for amount in amounts]
        if not 0 < math.prod(map(len, options)) <= _MOST_PLACES:
            raise Unsuitable
        for choice in itertools.product(*options):
            place, condition = [int(part[at]) for part in self._at(node, shape)], algebra.constant(True, dtypes.BOOL)
            for dimension, amount, number in zip(node["dimensions"], amounts, choice):
                place[dimension] += number
                if amount.number is None:
                    is_equal = algebra.apply("eq", amount, algebra.constant(number, amount.dtype), dtype=dtypes.BOOL)
                    condition = algebra.apply("and", condition, is_equal)
            if all(0 <= i < n for i, n in zip(place, within)):
                yield condition, tuple(place)

    def _gather(self, node: Node, operands: Sequence[Terms], _: Lookup) -> Terms:
        (source, *offsets), shape = operands, affine.static(node.result.shape)
        result = np.empty(shape, object)
        for at in np.ndindex(shape):
            places = list(self._places(node, shape, offsets, at, source.shape))
            if not places or self.algebra.spent > self.limit:
                raise Unsuitable
            result[at] = source[places[0][1]]
            for condition, place in places[1:]:
                result[at] = self.algebra.select(condition, source[place], result.item(at))
        return result

    def _scatter(self, node: Node, operands: Sequence[Terms], lookup: Lookup) -> list[Terms]:
        algebra, count = self.algebra, len(node.results)
        targets, (valid, *offsets) = [x.copy() for x in operands[:count]], operands[count:-count]
        for at in np.ndindex(valid.shape):
            for condition, place in self._places(node, valid.shape, offsets, at, targets[0].shape):
                old, new = [x[place] for x in targets], [x[at] for x in operands[-count:]]
                applies = algebra.apply("and", condition, valid[at])
                for target, a, b in zip(targets, self._combine(node, old, new, lookup) if node.regions else new, old):
                    target[place] = algebra.select(applies, a, b)
            if algebra.spent > self.limit:
                raise Unsuitable
        return targets

    def _while(self, node: Node, operands: Sequence[Terms], lookup: Lookup) -> list[Terms]:
        (condition, body), state = node.regions, list(operands)
        limits = [x.uniform for test in condition.nodes[-1:] if test.op == "lt" for x in test.operands[1:]]
        if any(limit is not None and limit > 2 * _MOST_TRIPS for limit in limits):
            raise Unsuitable
        counter, spending = counter_of(node), list[int]()
        for _ in range(_MOST_TRIPS + 1):
            goes_on = self._region(condition, state, lookup)[0][()].number
            if goes_on is None:
                break
            if not goes_on:
                return state
            if counter is not None and len(spending) > 1 and spending[-1] >= spending[-2]:
                done, wanted = state[counter][()].number, limits[0]
                trips = 0 if done is None or wanted is None else int(wanted) - int(done)
                if trips * spending[-1] > _HOPELESS * (self.limit - self.algebra.spent):
                    break
            start, state = self.algebra.spent, self._region(body, state, lookup)
            spending.append(self.algebra.spent - start)
            self.trips += 1
        raise Unsuitable

    def _case(self, node: Node, operands: Sequence[Terms], lookup: Lookup) -> list[Terms]:
        number = operands[0][()].number
        if number is None:
            raise Unsuitable
        return self._region(node.regions[int(number) if 0 <= number < len(node.regions) else -1], [], lookup)


_RULES: dict[str, Callable[[Evaluator, Node, Sequence[Terms], Lookup], Terms | list[Terms]]] = {
    "index": Evaluator._index,
    "view": Evaluator._view,
    "concatenate": Evaluator._concatenate,
    "pad": Evaluator._pad,
    "contract": Evaluator._contract,
    "reduce": Evaluator._reduce,
    "gather": Evaluator._gather,
    "scatter": Evaluator._scatter,
    "while": Evaluator._while,
    "case": Evaluator._case,
}
