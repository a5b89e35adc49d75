"""Goes through the steps of a region and generates the code of each."""

from collections.abc import Callable, Sequence

from barejax.graph.formulas.terms import Term
from barejax.graph.ir import Node, Region, Step, Value
from barejax.graph.settings import Settings
from barejax.loops import calls, control, elements, formulas, line_buffers, mathlib, nests, reductions, scatter, sorting
from barejax.loops.builder import Builder, Variable
from barejax.loops.context import Context
from barejax.loops.ir import Buffer
from barejax.loops.kernels import Contraction, generate_kernel, int8, structured
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Computed, Constant, Position, Registers, Tensor
from barejax.support import affine

_OWN_LOOPS: dict[str, Callable[[Context, Node, bool], Sequence[Tensor]]] = {
    "reduce": reductions.reduce,
    "cumulate": reductions.cumulate,
    "scatter": scatter.scatter,
    "sort": sorting.sort,
    "while": control.loop,
    "case": control.case,
    "call": calls.call,
    "layer": int8.layer,
    "rows": line_buffers.rows,
    "uninitialized": lambda context, node, _: [
        nests.allocate(Tensor(context.builder, node.result.dtype, node.result.shape))
    ],
}


def settings_of(builder: Builder) -> Settings:
    """For the passes over a graph that this builder will lower."""
    tuning = builder.tuning
    limits = tuning.tiny, tuning.small, tuning.straight_terms, tuning.kernels, tuning.unroll > 1
    budgets = tuning.winograd, tuning.workspace_bytes
    return Settings(builder.target, *limits, builder.strict, mathlib.FUNCTIONS, *budgets)


class Emitter:
    def __init__(self, builder: Builder, status: Variable | None = None, qpu: Buffer | None = None) -> None:
        self.builder, self.status, self.qpu = builder, status, qpu
        self._kept: dict[Value, Tensor] = {}
        self._fused: dict[Value, Tensor] = {}  # valid for one step: a root of it is computed now and kept later
        self._terms: dict[Term, Scalar] = {}  # of the region's formulas
        self._hoisted: dict[Region, dict[Term, Scalar]] = {}

    def region(self, region: Region, arguments: Sequence[Tensor]) -> list[Tensor]:
        assert region.steps is not None, "the graph has not been through the passes"
        for node in region.nodes:  # a region may be emitted more than once
            for value in node.results:
                self._kept.pop(value, None)
        self._kept.update(zip(region.arguments, arguments, strict=True))
        saved, self._terms = (self._fused, self._terms, self.builder.location), dict(self._hoisted.get(region, {}))
        for step in region.steps:
            self._fused, self.builder.location = {}, (step.contraction or step.roots[0]).location
            if not step.straight:
                formulas.forget_loads(self._terms, self.builder.tuning.small)
            results = [value for root in step.roots for value in root.results]
            self._kept.update(zip(results, self._step(step), strict=True))
        self._fused = {}
        tensors = [self.tensor(value) for value in region.results]
        self._fused, self._terms, self.builder.location = saved
        return tensors

    def scalars(self, region: Region, arguments: Sequence[Scalar]) -> list[Scalar]:
        return [x.at(()) for x in self.region(region, [Registers(self.builder, (), [x]) for x in arguments])]

    def tensor(self, value: Value) -> Tensor:
        if value.constant is not None and value not in self._kept:
            self._kept[value] = Constant(self.builder, value.constant)
        if value in self._kept:
            return self._kept[value]
        if value not in self._fused:
            assert value.node is not None
            saved, self.builder.location = self.builder.location, value.node.location
            if value.op == "reduce":
                self._fused[value] = reductions.by_element(self, value.node)
            elif value.op == "contract":
                self._fused[value] = Contraction.of(value.node, self.operands(value.node)).by_element()
            else:
                self._fused[value] = elements.by_element(self.builder, value.node, self.operands(value.node))
            self.builder.location = saved
        return self._fused[value]

    def operands(self, node: Node) -> list[Tensor]:
        return [self.tensor(value) for value in node.operands]

    def _step(self, step: Step) -> Sequence[Tensor]:
        root = step.roots[0]
        if step.contraction:
            return self._contraction(step, step.contraction)
        if root.op == "formula":
            return [formulas.generate(self.builder, root, self.operands(root), self._terms)]
        if root.op == "while":
            self._hoisted[root.regions[1]] = formulas.hoist(self, root.regions[1])
        if root.op in _OWN_LOOPS:
            return _OWN_LOOPS[root.op](self, root, step.straight)
        tensors = [self.tensor(node.result) for node in step.roots]
        if step.straight or not step.kept and all(map(nests.is_straight, tensors)):
            return [Registers.of(tensor) for tensor in tensors]
        places = [nests.allocate(tensor) for tensor in tensors]
        with nests.step(self.builder, places[0].size):
            if root.op in ("concatenate", "pad"):
                scatter.write_pieces(root, places[0], self.operands(root))
            else:
                nests.write(_in_shape(places[0].shape, places, tensors), all(map(nests.is_straight, tensors)))
        return places

    def _contraction(self, step: Step, node: Node) -> Sequence[Tensor]:
        """The roots are computed from each sum while it is still in a register."""
        builder, shape = self.builder, node.result.shape
        contraction = Contraction.of(node, self.operands(node))
        if step.straight:
            return [contraction.unrolled()]
        sums: dict[affine.Index, Scalar] = {}
        self._fused[node.result] = Computed(builder, node.result.dtype, shape, lambda p: sums[affine.flatten(p, shape)])
        tensors = [self.tensor(root.result) for root in step.roots]
        places = [nests.allocate(tensor) for tensor in tensors]
        pairs = _in_shape(shape, places, tensors)

        def finish(position: Position, total: Scalar) -> None:
            sums[affine.flatten(position, shape)] = total
            nests.store(pairs, [position])

        vectors = all(x.has_vector_form for x in tensors) and nests.lanes_for(builder, *(x.dtype for x in tensors)) > 1
        if "unrolled" in node.attributes:
            structured.generate(contraction, node["unrolled"], finish, vectors)
        else:
            generate_kernel(contraction, finish, vectors)
        return places


def _in_shape(
    shape: affine.Shape, places: Sequence[nests.Stored], tensors: Sequence[Tensor]
) -> list[tuple[nests.Stored, Tensor]]:
    return [(nests.Stored(x.builder, place.buffer, shape), x.reshape(shape)) for place, x in zip(places, tensors)]
