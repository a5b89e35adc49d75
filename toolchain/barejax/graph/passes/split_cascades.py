"""Runs a cascade of filters a few sections at a time over the whole block, where all would not fit the registers.

The body of a scan is cut at a value through which alone its first part reaches the rest. Each part becomes a loop that
keeps its state and its coefficients in registers, and a buffer carries that value from one loop to the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.graph import folding
from barejax.graph.builder import GraphBuilder
from barejax.graph.formulas.evaluation import LARGEST, Evaluator, Terms, Unsuitable, each, is_small
from barejax.graph.formulas.terms import Algebra, Term, reachable
from barejax.graph.ir import Node, Region, Value, counter_of
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes

_TRIPS = range(16, 1025)
_MOST_OPERATIONS = 400
_WORKING_REGISTERS = 4


def split_cascades(region: Region, settings: Settings) -> Region:
    def pattern(graph: GraphBuilder, node: Node) -> Sequence[Value] | None:
        try:
            return _Scan(node, settings).split(graph) if node.op == "while" else None
        except Unsuitable:
            return None

    applies = settings.spends_ram and settings.target.architecture in ("arm", "riscv")
    return rewrite(region, pattern, needs=["while"]) if applies else region


@dataclass
class _Stage:
    state: list[Term]
    source: Term | None  # what the stage before hands over
    sink: Term | None


class _Scan:
    """A counted loop whose state is a few scalars, and tensors that it only writes."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self.node, self.target, (condition, self.body) = node, settings.target, node.regions
        body, counter = self.body, counter_of(node)
        if counter is None or node.operands[counter].uniform != 0 or node.has_effects or len(body.nodes) > 400:
            raise Unsuitable
        limit = condition.nodes[0].operands[1].uniform
        if limit is None or int(limit) not in _TRIPS or any(inner.regions for inner in body.nodes):
            raise Unsuitable
        self.counter, self.trips = counter, int(limit)
        self.writes = {
            i: x.node for i, x in enumerate(body.results) if x.node and x.op == "scatter" and len(x.node.results) == 1
        }
        self.carried = [i for i in range(len(body.results)) if i != counter and i not in self.writes]
        hidden = {x for i in self.writes for x in (body.arguments[i], body.results[i])}
        self.algebra = Algebra(settings.strict, settings.library)
        self.evaluator, self.values = Evaluator(self.algebra), dict[Value, Terms]()
        self.evaluator.limit = _MOST_OPERATIONS
        self.values |= {body.arguments[i]: self._terms(body.arguments[i]) for i in self.carried}
        self.free: list[Node] = []  # the nodes that do not depend on the state
        for inner in body.nodes:
            if inner in self.writes.values():
                continue
            if hidden.intersection(inner.operands):
                raise Unsuitable
            if any(x in self.values for x in inner.operands):
                self.values.update(zip(inner.results, self.evaluator.node(inner, self._terms)))
            else:
                self.free.append(inner)
        for i, write in self.writes.items():
            target, *rest = write.operands
            if target is not body.arguments[i] or hidden & {*rest} or self.values.keys() & {*rest[:-1]}:
                raise Unsuitable
        if hidden.intersection(body.results[i] for i in self.carried):
            raise Unsuitable
        self.next: dict[Term, Term] = {}
        for i in self.carried:
            self.next.update(zip(self.values[body.arguments[i]].flat, self._terms(body.results[i]).flat))
        self.outputs = [term for write in self.writes.values() for term in self._terms(write.operands[-1]).flat]
        self.varying = {body.arguments[counter], *(x for inner in self.free for x in inner.results)}

    def _terms(self, value: Value) -> Terms:
        if value in self.values:
            return self.values[value]
        if not is_small(value):
            raise Unsuitable
        if (array := folding.fold(value, LARGEST)) is not None:
            return self.evaluator.constant(array)
        places = np.arange(affine.high(value.size)).reshape(affine.static(value.shape))
        return each(lambda i: self.algebra.element(value, i), places)

    def _work(self, stage: _Stage) -> list[Term]:
        roots = [*(self.next[x] for x in stage.state), *([stage.sink] if stage.sink else self.outputs)]
        return reachable(roots, [stage.source] if stage.source else [])

    def _coefficients(self, stage: _Stage) -> list[Term]:
        products = [term for term in self._work(stage) if term.op == "multiply"]
        factors = [x.operands[0] if x.op == "convert" else x for term in products for x in term.operands]
        is_fixed = lambda x: x.number is not None or x.place and x not in self.next and x.place[0] not in self.varying  # noqa: E731
        return list(dict.fromkeys(filter(is_fixed, factors)))

    def _fits(self, stage: _Stage) -> bool:
        registers = self.target.float_registers if stage.state[0].dtype.kind == "f" else self.target.integer_registers
        return len(stage.state) + len(self._coefficients(stage)) + _WORKING_REGISTERS <= registers

    def _cuts(self, whole: _Stage) -> list[tuple[_Stage, _Stage]]:
        """Shortest first part first."""
        found: dict[int, tuple[_Stage, _Stage]] = {}
        for cut in (term for term in self._work(whole) if term.operands and term.dtype.itemsize == 4):
            first = _Stage([], whole.source, cut)
            while len(state := [x for x in self._work(first) if x in self.next]) > len(first.state):
                first.state = state
            rest = _Stage([x for x in whole.state if x not in first.state], cut, None)
            needs = reachable([*(self.next[x] for x in rest.state), *self.outputs], [cut])
            if first.state and rest.state and whole.source not in needs and not {*first.state}.intersection(needs):
                found[len(first.state)] = first, rest
        return [found[count] for count in sorted(found)]

    def split(self, graph: GraphBuilder) -> Sequence[Value] | None:
        stages = [_Stage(list(self.next), None, None)]
        if not self.next or self.target.fpu == "none" and any(x.dtype.kind == "f" for x in self.next):
            return None
        is_wide = any(term.op == "multiply" and term.dtype == dtypes.I64 for term in self._work(stages[0]))
        while not self._fits(stages[-1]) and (cuts := self._cuts(stages[-1])):
            stages[-1:] = next((pair for pair in reversed(cuts) if self._fits(pair[0])), cuts[0])
        if len(stages) == 1 and not (is_wide and self._fits(stages[0])):
            return None
        finals: dict[Term, Value] = {}
        written: Sequence[Value] = ()
        for stage in stages:
            state, written = self._loop(graph, stage, written, is_wide)
            finals.update(zip(stage.state, state))
        results = dict(zip(self.writes, written))
        results[self.counter] = graph.constant(self.trips, self.node.results[self.counter].dtype)
        for i in self.carried:
            elements = self.values[self.body.arguments[i]]
            results[i] = graph.reshape(graph.stack([finals[x] for x in elements.flat]), elements.shape)
        return [results[i] for i in range(len(results))]

    def _loop(
        self, graph: GraphBuilder, stage: _Stage, before: Sequence[Value], is_wide: bool
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """The last state, and what was written. Factors of wide products go round the loop, so that they stay words."""
        node, count = self.node, len(stage.state)
        held = [x for x in self._coefficients(stage) if is_wide and _is_word(x)]
        start = _Trip(graph, (), dict(zip(self.body.arguments, node.operands)))
        initials = [*map(start.scalar, stage.state), *(graph.convert(start.scalar(x), dtypes.I32) for x in held)]
        targets = [node.operands[i] for i in self.writes]
        if stage.sink:
            targets = [*graph.node("uninitialized", (), [(stage.sink.dtype, (self.trips,))], tag=object())]
        operands = [node.operands[self.counter], *initials, *targets]

        def body(counter: Value, *arguments: Value) -> list[Value]:
            place = {0: graph.convert(counter, dtypes.I32)}
            trip = _Trip(graph, self.free, {self.body.arguments[self.counter]: counter})
            trip.scalars.update(zip(stage.state, arguments))
            trip.words.update(zip(held, arguments[count:]))
            if stage.source:
                trip.loads[stage.source] = lambda: graph.gather(before[0], (), (0,), place)
            written = list(arguments[len(initials) :])
            if stage.sink:
                written = [*graph.scatter(written, [trip.scalar(stage.sink)], (0,), place, graph.constant(True))]
            for i, write in enumerate(() if stage.sink else self.writes.values()):
                terms = self._terms(write.operands[-1])
                update = graph.reshape(graph.stack([trip.scalar(x) for x in terms.flat]), terms.shape)
                given = [written[i], *map(trip.value, write.operands[1:-1]), update]
                types = [(update.dtype, write.result.shape)]
                (written[i],) = graph.node("scatter", given, types, **write.attributes)
            following = [trip.scalar(self.next[x]) for x in stage.state]
            return [graph.apply("add", counter, 1), *following, *trip.words.values(), *written]

        types = [(x.dtype, x.shape) for x in operands]
        condition = graph.region(types, lambda counter, *_: [graph.apply("lt", counter, self.trips)])
        _, *results = graph.node("while", operands, types, [condition, graph.region(types, body)])
        return results[:count], results[len(initials) :]


def _is_word(term: Term) -> bool:
    return (
        term.dtype == dtypes.I32
        or term.dtype == dtypes.I64
        and term.number is not None
        and abs(int(term.number)) < 2**31
    )


class _Trip:
    """Makes terms into nodes of the graph again, each when it is first needed."""

    def __init__(self, graph: GraphBuilder, free: Sequence[Node], values: dict[Value, Value]) -> None:
        self.graph, self._free, self._values = graph, set(free), values
        self.scalars: dict[Term, Value] = {}
        self.loads: dict[Term, Callable[[], Value]] = {}
        self.words: dict[Term, Value] = {}  # the factors that go round the loop
        self._used: set[Term] = set()

    def value(self, old: Value) -> Value:
        if old not in self._values and (node := old.node) and node in self._free:
            operands, types = list(map(self.value, node.operands)), [(x.dtype, x.shape) for x in node.results]
            self._values.update(zip(node.results, self.graph.node(node.op, operands, types, **node.attributes)))
        return self._values.get(old, old)

    def scalar(self, term: Term) -> Value:
        graph = self.graph
        if term in self.words:
            if term in self._used:  # or LLVM adds the factor's two partners first, which takes 33 bits
                self.words[term] = graph.apply("opaque", self.words[term])
            self._used.add(term)
            return graph.convert(self.words[term], term.dtype)
        if term not in self.scalars:
            self.scalars[term] = self.loads[term]() if term in self.loads else self._computed(term)
        return self.scalars[term]

    def _computed(self, term: Term) -> Value:
        if term.node:
            operands = list(map(self.scalar, term.operands))
            self.graph.location = term.node.location
            return self.graph.apply(term.op, *operands, dtype=term.dtype, **term.node.attributes)
        if term.place is None:
            return self.graph.constant(term.number, term.dtype)
        value, index = term.place
        return self.graph.view(self.value(value), (), affine.unflatten(index, value.shape))
