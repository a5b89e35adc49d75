"""Decision trees in one form, and the two ways to walk them: as nested branches, or through tables."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util

from barejax.frontends.models import Unsupported, require
from barejax.transforms.int8.fixed_point import Array
from barejax.transforms.int8.layers import look_up

# Beyond these, branches take too long to compile, and too much flash.
MOST_BRANCHES = 4096
DEEPEST_BRANCH = 32


class Test(NamedTuple):
    """x[feature] <= threshold. A child is the number of a test, or the complement (~) of a leaf's."""

    feature: int
    threshold: float
    nan_is_true: bool
    yes: int
    no: int


def _narrowest(numbers: Sequence[int] | np.ndarray) -> np.ndarray:
    array = np.asarray(numbers, np.int32)
    return next(
        x for x in (array.astype(t) for t in (np.uint8, np.int8, np.uint16, np.int16, np.int32)) if (x == array).all()
    )


def _entry(table: np.ndarray, index: Array) -> Array:
    """table[index], from a table of the distinct entries where that takes less flash."""
    if table.dtype.kind != "f":
        return look_up(_narrowest(table), index).astype(np.int32)
    distinct, places = np.unique(table, return_inverse=True)
    if distinct.nbytes + _narrowest(places).nbytes < table.nbytes:
        return look_up(distinct, _entry(places, index))
    return look_up(table, index)


@dataclass(frozen=True)
class Forest:
    tests: Sequence[Test]  # children come before their parents
    roots: Sequence[int]
    leaves: np.ndarray  # [distinct leaves, targets]

    def scores(self, rows: Array, aggregate: str, compact: bool) -> Array:
        def of_row(x: Array) -> Array:
            return self._combined(x, aggregate, self._by_tables if compact or self._is_large() else self._by_branches)

        return of_row(rows[0])[None] if len(rows) == 1 else lax.map(of_row, rows)

    def _is_large(self) -> bool:
        sizes: dict[int, tuple[int, int]] = {}
        for number, test in enumerate(self.tests):
            (a, a_depth), (b, b_depth) = (sizes.get(child, (0, 0)) for child in (test.yes, test.no))
            sizes[number] = min(1 + a + b, MOST_BRANCHES + 1), 1 + max(a_depth, b_depth)
        counts, depths = zip(*(sizes.get(root, (0, 0)) for root in self.roots))
        return sum(counts) > MOST_BRANCHES or max(depths) > DEEPEST_BRANCH

    def _combined(self, x: Array, aggregate: str, walk: Callable[[Array, np.ndarray], Array]) -> Array:
        leaves, (_, width) = self.leaves.astype(x.dtype), self.leaves.shape
        share = x.dtype.type(1 / len(self.roots) if aggregate == "AVERAGE" else 1)
        if aggregate in ("MIN", "MAX"):
            require(width == 1, f"the aggregate {aggregate} is supported for one target")
            return (jnp.min if aggregate == "MIN" else jnp.max)(walk(x, leaves[:, 0]))[None]
        if np.count_nonzero(leaves, 1).max() > 1:
            found = walk(x, np.arange(len(leaves)))
            total = jnp.zeros(width, x.dtype)
            return lax.scan(lambda total, leaf: (total + jnp.asarray(leaves)[leaf], None), total, found)[0] * share
        # Each leaf speaks for one target. Equal votes are counted, so that a tie stays a tie.
        targets, weights = np.argmax(leaves != 0, 1), leaves.sum(1)
        if len(votes := np.unique(weights[weights != 0])) == 1:
            chosen = walk(x, np.where(weights != 0, targets, width))
            counts = jnp.zeros(width + 1, np.int32).at[chosen].add(1, mode="clip", wrap_negative_indices=False)
            return counts[:width].astype(x.dtype) * (votes[0] * share)
        if width == 1:
            return walk(x, weights).sum()[None] * share
        found = walk(x, np.arange(len(leaves)))
        return jnp.zeros(width, x.dtype).at[_entry(targets, found)].add(_entry(weights, found), mode="clip") * share

    def _by_branches(self, x: Array, results: np.ndarray) -> Array:
        """For each tree, the entry of `results` for the leaf that `x` reaches."""
        results = results if results.dtype.kind == "f" else results.astype(np.int32)

        def walk(node: int) -> Array:
            if node < 0:
                return results[~node]
            test = self.tests[node]
            value, threshold = lax.index_in_dim(x, test.feature, keepdims=False), x.dtype.type(test.threshold)
            yes, no = test.yes, test.no
            if test.nan_is_true and math.isnan(threshold):
                holds = lax.ne(value, value)
            elif test.nan_is_true:
                holds, yes, no = lax.gt(value, threshold), no, yes
            else:
                holds = lax.le(value, threshold)
            if yes < 0 and no < 0:
                return lax.select(holds, results[~yes], results[~no])
            return lax.cond(holds, lambda: walk(yes), lambda: walk(no))

        # Each operation would otherwise record the whole of this recursion as its place in the source.
        with source_info_util.user_context(source_info_util.current().traceback):
            return jnp.stack([walk(root) for root in self.roots])

    def _by_tables(self, x: Array, results: np.ndarray) -> Array:
        if not self.tests:
            return self._by_branches(x, results)
        tests, count = list(self.tests), len(self.tests)
        if any(test.nan_is_true for test in tests):  # they become tests of -x, which NaN fails
            tests = [_mirrored(test, len(x), x.dtype) if test.nan_is_true else test for test in tests]
            x = (np.array([[1], [-1]], x.dtype) * x).ravel()
        features, thresholds, _, yes, no = map(np.array, zip(*tests))

        def numbered(nodes: np.ndarray) -> np.ndarray:
            """The leaves follow the tests."""
            return np.where(nodes < 0, count + ~nodes, nodes)

        def step(node: Array) -> Array:
            node = jnp.minimum(node, count - 1).astype(np.int32)
            holds = look_up(x, _entry(features, node)) <= _entry(thresholds.astype(x.dtype), node)
            children = numbered(np.stack([no, yes], 1).ravel())
            return _entry(children, 2 * node + holds.astype(np.int32)).astype(np.uint32)

        def walk(root: Array) -> Array:
            leaf = lax.while_loop(lambda node: node < count, step, root.astype(np.uint32))
            return _entry(results, leaf.astype(np.int32) - count)

        return lax.map(walk, _narrowest(numbered(np.array(self.roots))))


def _largest_below(value: float, inclusive: bool, dtype: np.dtype) -> float:
    """The largest number of that type that is below `value`, or equal to it. NaN if there is none."""
    nearest, tiny = dtype.type(value), float(np.finfo(dtype).tiny)
    if float(nearest) > value or float(nearest) == value and not inclusive:
        nearest = np.nextafter(nearest, dtype.type(-math.inf)) if nearest > -math.inf else math.nan
    return -tiny if -tiny < nearest < 0 else float(nearest)  # some processors take a subnormal number for 0


def _mirrored(test: Test, features: int, dtype: np.dtype) -> Test:
    threshold = math.inf if math.isnan(test.threshold) else _largest_below(-test.threshold, False, dtype)
    return Test(features + test.feature, threshold, False, test.no, test.yes)


class ForestBuilder:
    """Takes nodes in any order, under keys of the caller's choice."""

    def __init__(self, features: int, dtype: np.dtype) -> None:
        self._features, self._type = features, dtype
        self._branches: dict[Hashable, tuple[str, int, Sequence[float], bool, Hashable, Hashable]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._leaves: dict[tuple[float, ...], int] = {}
        self._tests: dict[Test, int] = {}

    def leaf(self, key: Hashable, weights: np.ndarray) -> None:
        self._numbers[key] = ~self._leaves.setdefault(tuple(weights.tolist()), len(self._leaves))

    def branch(
        self, key: Hashable, mode: str, feature: int, values: Sequence[float], nan: int, yes: Hashable, no: Hashable
    ) -> None:
        require(0 <= feature < self._features, f"it tests feature {feature}, and a row has {self._features}")
        self._branches[key] = mode, feature, values, bool(nan), yes, no

    def forest(self, roots: Sequence[Hashable]) -> Forest:
        try:
            order = list(graphlib.TopologicalSorter({k: b[-2:] for k, b in self._branches.items()}).static_order())
        except graphlib.CycleError:
            raise Unsupported("one of its trees has a cycle") from None
        for key in order:
            if key in self._branches:
                mode, feature, values, nan, yes, no = self._branches[key]
                require(yes in self._numbers and no in self._numbers, "one of its nodes has a child that is not there")
                self._numbers[key] = self._compare(mode, feature, values, nan, self._numbers[yes], self._numbers[no])
        require(roots and self._leaves, "it has no trees")
        return Forest(list(self._tests), [self._numbers[root] for root in roots], np.array(list(self._leaves)))

    def _compare(self, mode: str, feature: int, values: Sequence[float], nan: bool, yes: int, no: int) -> int:
        def test(value: float, inclusive: bool, nan: bool, yes: int, no: int) -> int:
            new = Test(feature, _largest_below(value, inclusive, self._type), nan, yes, no)
            return yes if yes == no else self._tests.setdefault(new, len(self._tests))

        if mode in ("BRANCH_GTE", "BRANCH_GT", "BRANCH_NEQ"):
            nan, yes, no = not nan and mode != "BRANCH_NEQ", no, yes
        if mode in ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"):
            return test(values[0], mode in ("BRANCH_LEQ", "BRANCH_GT"), nan, yes, no)
        require(mode in ("BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"), f"the mode {mode!r} is not supported")
        above = no
        for value in sorted(values, reverse=True):
            above = test(value, True, nan, test(value, False, False, no, yes), above)
        return above
