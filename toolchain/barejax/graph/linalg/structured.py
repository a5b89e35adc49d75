"""Reads one `linalg` operation as elementwise nodes, a contraction or a reduction."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import TypeAlias

from jaxlib.mlir import ir

from barejax.graph.contraction import Factor, contract
from barejax.graph.ir import Value, axes
from barejax.graph.linalg.notation import AffineMap
from barejax.graph.linalg.scalars import Scalar, Scalars, as_type, unsupported
from barejax.graph.rules.reductions import reduce
from barejax.support import affine, dtypes

Item: TypeAlias = Value | Scalar
Items: TypeAlias = MutableMapping[ir.Value, Item]
# Reads these operations, and adds their results to the items.
Evaluate: TypeAlias = Callable[[Sequence[ir.Operation], Scalars], None]


def structured(op: ir.Operation, items: Items, outer: Scalars, evaluate: Evaluate) -> list[Value]:
    graph, attributes, count = outer.graph, op.attributes, len(op.results)
    if "indexing_maps" not in attributes:
        raise unsupported(graph, op.name, 'end with the pass "linalg-generalize-named-ops"')
    maps = [AffineMap(str(map_)) for map_ in attributes["indexing_maps"]]
    tensors = [x if isinstance(x, Value) else outer.whole(x) for x in (items[x] for x in op.operands)]
    extents = {loop: n for map_, x in zip(maps, tensors) for loop, n in zip(map_.plain, x.shape)}
    is_elementwise = "iterator_types" in attributes and "reduction" not in str(attributes["iterator_types"])
    parallel = [loop for loop in maps[-1].plain if loop is not None]
    parallel += [loop for loop in range(len(maps[0].inputs)) if loop not in parallel and is_elementwise]
    written = [
        [loop for loop, n in zip(map_.plain, x.shape) if loop is not None or n != 1] for map_, x in zip(maps, tensors)
    ]
    if not count or any(
        None in x or len({*x}) < len(x) or not is_elementwise and {*x} != {*parallel} for x in written[-count:]
    ):
        raise unsupported(graph, f"a {op.name} whose results are not indexed by the same loops")
    order = parallel + [loop for loop in range(len(maps[0].inputs)) if loop not in parallel]
    space = tuple(extents[loop] for loop in order)
    counters = [axes(space)[order.index(loop)] for loop in range(len(order))]
    scalars, block = Scalars(graph, space, counters), op.regions[0].blocks[0]
    items.update(zip(block.arguments, (Factor(x, map_(counters)) for x, map_ in zip(tensors, maps))))
    *body, ending = (view.operation for view in block.operations)

    if len(order) == len(parallel):
        evaluate(body, scalars)
        results = [scalars.whole(_scalar(items[x])) for x in ending.operands]
    else:
        so_far = list(block.arguments)[-count:]
        results = _Fold(scalars, len(parallel), items, so_far, body, list(ending.operands), evaluate).results()

    def placed(result: Value, map_: AffineMap, like: Value) -> Value:
        """Fusion may leave a result that some loops do not index. Their last trip writes it."""
        own = dict(zip(map_.plain, axes(like.shape)))
        return graph.view(result, like.shape, [own.get(loop, extents[loop] - 1) for loop in parallel])

    return list(map(placed, results, maps[-count:], tensors[-count:]))


def _scalar(item: Item) -> Scalar:
    assert not isinstance(item, Value)
    return item


class _Fold:
    """What does not depend on the results so far is computed on whole tensors. The rest combines their elements."""

    def __init__(
        self,
        scalars: Scalars,
        rank: int,
        items: Items,
        so_far: list[ir.Value],
        body: Sequence[ir.Operation],
        yielded: list[ir.Value],
        evaluate: Evaluate,
    ) -> None:
        self.scalars, self.graph, self.items, self.evaluate = scalars, scalars.graph, items, evaluate
        self.shape, self.reduced = scalars.space[:rank], scalars.space[rank:]
        self.so_far, self.yielded, self.body = so_far, yielded, body
        self.dependent = set(so_far)
        self.combining: list[ir.Operation] = []
        for op in body:
            if not self.dependent.isdisjoint(op.operands):
                self.combining.append(op)
                self.dependent.update(op.results)
        evaluate([op for op in body if self.dependent.isdisjoint(op.results)], scalars)

    def _factor(self, x: ir.Value) -> Factor:
        return self.scalars.factor(_scalar(self.items[x]))

    def results(self) -> list[Value]:
        starts = [self.graph.view(x.value, self.shape, x.index) for x in map(self._factor, self.so_far)]
        if self.yielded == self.so_far:  # as when the terms were zeros
            return starts
        terms = [
            x
            for x in dict.fromkeys([*(x for op in self.combining for x in op.operands), *self.yielded])
            if x not in self.dependent
        ]
        is_sum = [op.name for op in self.combining] in (["arith.addf"], ["arith.addi"]) and len(terms) == len(
            starts
        ) == 1
        if not (is_sum and self.yielded == [self.combining[0].result]):
            return self._folded([x for x in terms if self._factor(x).index], starts)
        start = starts[0]
        product = next(
            (op for op in self.body if terms[0] in list(op.results) and op.name in ("arith.mulf", "arith.muli")), None
        )
        if product is not None and start.dtype != dtypes.BOOL:
            total = self._contracted(*map(self._factor, product.operands))
        elif _repeated(start) is None:
            (total,) = self._folded(terms, [self.graph.full((), 0, start.dtype)])
        else:
            return self._folded(terms, starts)
        zero = _repeated(start)
        is_zero = zero is not None and zero.uniform == 0
        return [total if is_zero else self.graph.apply("add", as_type(self.graph, start, total.dtype), total)]

    def _contracted(self, lhs: Factor, rhs: Factor) -> Value:
        """Padding with zeros goes back into the product, which then needs no padded copy."""
        pad = lhs.value.node
        padded = bool(pad and pad.op == "pad" and pad.operands[1].uniform == 0 and not any(pad["interior"]))
        if pad and padded:
            lhs = Factor(pad.operands[0], tuple(part - low for part, low in zip(lhs.index, pad["low"])))
        return contract(self.graph, lhs, rhs, self.shape, self.reduced, lhs.value.dtype, padded)

    def _folded(self, terms: list[ir.Value], starts: Sequence[Value]) -> list[Value]:
        graph, initials = self.graph, [x for x in map(_repeated, starts) if x is not None]
        matched = []
        for total in self.so_far:
            matched += [x for x in terms if x.type == total.type and x not in matched][:1]
        if not len(terms) == len(matched) == len(initials) == len(starts):
            raise unsupported(graph, "a reduction that does not combine one term with each result, from one number")
        xs = [self.scalars.whole(self._factor(x)) for x in matched]

        def combine(*arguments: Value) -> list[Value]:
            inner = Scalars(graph)
            self.items.update(zip(self.so_far + matched, (Factor(x, ()) for x in arguments)))
            self.evaluate(self.combining, inner)
            return [as_type(graph, inner.whole(_scalar(self.items[y])), x.dtype) for x, y in zip(xs, self.yielded)]

        outside = {x: self.items[x] for x in matched}
        region = graph.region([(x.dtype, ()) for x in xs * 2], combine)
        self.items.update(outside)
        initials = [as_type(graph, initial, x.dtype) for initial, x in zip(initials, xs)]
        return list(reduce(graph, xs, initials, len(self.reduced), region))


def _repeated(x: Value) -> Value | None:
    """The tensor of rank 0 that fills this one."""
    if x.uniform is not None and x.constant is not None:
        return Value(x.dtype, (), constant=x.constant[(0,) * len(x.shape) + (...,)])
    source = x.node.operands[0] if x.node and x.op == "view" else x
    return source if affine.size(source.shape) == 1 and not source.shape else None
