"""Builds the graph of what the user's passes made of the `linalg` module."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

from jaxlib.mlir import ir

from barejax.graph.contraction import Factor
from barejax.graph.importer import Importer
from barejax.graph.ir import Node, Region, Value, axes
from barejax.graph.linalg.scalars import Position, Scalar, Scalars, as_type, unsupported
from barejax.graph.linalg.structured import Item, structured
from barejax.graph.linalg.writer import Linalg
from barejax.graph.rewriting import Rewriter
from barejax.support import dtypes, mlir
from barejax.support.affine import Index

_DYNAMIC = -(2**63)


def read_linalg(text: str, written: Linalg, native: Collection[str]) -> Region:
    """`native` is as for `import_module`: the passes may bring in StableHLO, such as a call to C."""
    module = mlir.parse(text, "what the passes at 'linalg' left", any_dialect=True)
    reader, old = _Reader(module, written, native), written.graph

    def body(*arguments: Value) -> list[Value]:
        main = mlir.main_function(module).regions[0].blocks[0]
        shapes = [mlir.tensor_type(x.type)[1] for x in main.arguments]
        results = reader.tensors(reader.block(main, arguments)) if shapes == [x.shape for x in arguments] else None
        if results is None or [(x.shape, x.dtype.itemsize) for x in results] != [
            (x.shape, x.dtype.itemsize) for x in old.results
        ]:
            raise unsupported(reader.graph, "a function main with other arguments or results")
        return reader.like(results, old.results)

    with module.context, ir.Location.unknown():
        return reader.graph.region([(x.dtype, x.shape) for x in old.arguments], body)


class _Graph(Rewriter):
    def again(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        """A node of the graph that was written, on these inputs."""
        count, location = len(node.operands), self.location
        self._values.update(zip(node.inputs[count:], inputs[count:]))
        regions, types = list(map(self.rebuilt, node.regions)), [(x.dtype, x.shape) for x in node.results]
        self.location = location
        return self.node(node.op, inputs[:count], types, regions, node.has_effects, **node.attributes)


class _Reader:
    def __init__(self, module: ir.Module, written: Linalg, native: Collection[str]) -> None:
        self.graph = _Graph(lambda graph, node: None)
        self._module, self._stablehlo = module, Importer(native, None, self.graph)
        self._scalars = Scalars(self.graph)
        self._kept = written.kept
        self._items: dict[ir.Value, Item] = {}

    def tensors(self, items: Sequence[Item]) -> list[Value]:
        return [x if isinstance(x, Value) else self._scalars.whole(x) for x in items]

    def like(self, items: Sequence[Item], models: Sequence[Value]) -> list[Value]:
        return [as_type(self.graph, x, model.dtype) for x, model in zip(self.tensors(items), models, strict=True)]

    def block(self, block: ir.Block, arguments: Sequence[Item]) -> list[Item]:
        self._bind(block.arguments, arguments)
        *body, ending = (view.operation for view in block.operations)
        self._evaluate(body, self._scalars)
        return [self._items[x] for x in ending.operands]

    def _bind(self, names: Sequence[ir.Value], items: Sequence[Item]) -> None:
        for name, item in zip(names, items, strict=True):
            self._items[name] = Factor(item, ()) if isinstance(item, Value) and not _is_tensor(name) else item

    def _evaluate(self, body: Sequence[ir.Operation], scalars: Scalars) -> None:
        outer = self.graph.location
        for op in body:
            self.graph.location = mlir.first_line(op.location) or outer
            self._bind(op.results, self._operation(op, [self._items[x] for x in op.operands], scalars))
        self.graph.location = outer

    def _operation(self, op: ir.Operation, operands: list[Item], scalars: Scalars) -> Sequence[Item]:
        numbers = [x for x in operands if not isinstance(x, Value)]
        if op.name == "tensor.extract":
            return [scalars.extract(self.tensors(operands[:1])[0], numbers)]
        is_scalar = len(numbers) == len(operands) and not op.regions and not any(map(_is_tensor, op.results))
        if is_scalar and op.name != "func.call":
            return scalars.operation(op, numbers)
        if any(_is_tensor(x) and None in _shape(x) for x in op.results):
            raise unsupported(self.graph, "a tensor whose size is not static", "tiles that divide the sizes")
        if scalars is not self._scalars:
            raise unsupported(self.graph, f"{op.name} in the body of a linalg operation")
        if op.name in _RULES:
            return _RULES[op.name](self, op, operands)
        if op.name.startswith("linalg.") and op.regions:
            return structured(op, self._items, scalars, self._evaluate)
        if op.name.startswith(("stablehlo.", "chlo.")) and not op.regions:
            signed = [
                as_type(self.graph, x, mlir.tensor_type(name.type)[0])
                for x, name in zip(self.tensors(operands), op.operands)
            ]
            return [parts[0] for parts in self._stablehlo.operation(self._module, op, {}, [(x,) for x in signed])]
        raise unsupported(self.graph, op.name, "lower it to linalg, tensor and scf, or to a call of a c_function")

    def _call(self, op: ir.Operation, operands: list[Item]) -> Sequence[Item]:
        name = op.attributes["callee"].value
        if node := self._kept.get(name):
            return self.graph.again(node, self.like(operands, node.inputs))
        blocks = ir.SymbolTable(self._module.operation)[name].regions[0].blocks
        if len(blocks) != 1:
            raise unsupported(self.graph, f"a call of {name} with no body", "c_function(...).replace(operation)")
        return self.block(blocks[0], operands)

    def _constant(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        return [self.graph.constant(mlir.constant_array(op))]

    def _empty(self, op: ir.Operation, operands: list[Item]) -> Sequence[Value]:
        return self.graph.node("uninitialized", (), [mlir.tensor_type(op.result.type)], tag=object())

    def _fill(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        return [self.graph.broadcast(self.tensors(operands[:1])[0], _shape(op.result))]

    def _reshape(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        return [self.graph.reshape(self.tensors(operands[:1])[0], _shape(op.result))]

    def _joined(self, pieces: Sequence[Value], dimension: int) -> Value:
        model = next((x for x in pieces if x.constant is None), pieces[0])
        return self.graph.concatenate(self.like(pieces, [model] * len(pieces)), dimension)

    def _concat(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        return [self._joined(self.tensors(operands), op.attributes["dim"].value)]

    def _from_elements(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        pieces = [self.graph.reshape(x, (1,)) for x in self.tensors(operands)]
        return [self.graph.reshape(self._joined(pieces, 0), _shape(op.result))]

    def _pad(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        (x,), block = self.tensors(operands[:1]), op.regions[0].blocks[0]
        if operands[1:] or any(list(argument.uses) for argument in block.arguments):
            raise unsupported(self.graph, "a tensor.pad whose widths or filler vary")
        (filler,) = self.like(self.block(block, [Position(0)] * len(x.shape)), [x])
        return [
            self.graph.pad(x, filler, _integers(op, "static_low"), _integers(op, "static_high"), [0] * len(x.shape))
        ]

    def _window(self, op: ir.Operation, moving: Sequence[Item]) -> tuple[list[int], list[Index], dict[int, Value]]:
        """The shape of a slice, where its elements lie, and the offsets that are computed."""
        starts, shape, steps = (_integers(op, f"static_{name}") for name in ("offsets", "sizes", "strides"))
        if _DYNAMIC in shape + steps:
            raise unsupported(self.graph, "a slice whose size or stride is not static")
        offsets = zip((axis for axis, start in enumerate(starts) if start == _DYNAMIC), self.tensors(moving))
        index = [axis * step + start * (start != _DYNAMIC) for axis, step, start in zip(axes(shape), steps, starts)]
        return (
            shape,
            index,
            {axis: self.graph.broadcast(as_type(self.graph, x, dtypes.I32), shape) for axis, x in offsets},
        )

    def _extract_slice(self, op: ir.Operation, operands: list[Item]) -> list[Value]:
        window = self.graph.gather(self.tensors(operands[:1])[0], *self._window(op, operands[1:]))
        return [self.graph.reshape(window, _shape(op.result))]

    def _insert_slice(self, op: ir.Operation, operands: list[Item]) -> Sequence[Value]:
        (update, target), (shape, index, offsets) = self.tensors(operands[:2]), self._window(op, operands[2:])
        update = self.graph.reshape(as_type(self.graph, update, target.dtype), shape)
        return self.graph.scatter([target], [update], index, offsets, self.graph.constant(True))

    def _loop(
        self, initials: Sequence[Item], test: Callable[..., Item], step: Callable[..., Sequence[Item]]
    ) -> Sequence[Value]:
        state = self.tensors(initials)
        types = [(x.dtype, x.shape) for x in state]
        condition = self.graph.region(types, lambda *xs: self.tensors([test(*xs)]))
        return self.graph.node(
            "while", state, types, [condition, self.graph.region(types, lambda *xs: self.like(step(*xs), xs))]
        )

    def _while(self, op: ir.Operation, operands: list[Item]) -> Sequence[Item]:
        before, after = (region.blocks[0] for region in op.regions)
        *body, ending = (view.operation for view in before.operations)

        def passed(state: Sequence[Value]) -> list[Item]:
            """The condition's block is read again for what it hands on, but not for its calls."""
            self._bind(before.arguments, state)
            needed, kept = set(list(ending.operands)[1:]), []
            for inner in reversed(body):
                if not needed.isdisjoint(inner.results):
                    kept.append(inner)
                    needed.update(_operands_within(inner))
            self._evaluate(kept[::-1], self._scalars)
            return [self._items[x] for x in list(ending.operands)[1:]]

        return passed(
            self._loop(operands, lambda *xs: self.block(before, xs)[0], lambda *xs: self.block(after, passed(xs)))
        )

    def _for(self, op: ir.Operation, operands: list[Item]) -> Sequence[Item]:
        apply, (first, limit, stride) = self.graph.apply, self.like(operands[:3], self.tensors(operands[:1]) * 3)

        def step(i: Value, *carried: Value) -> list[Item]:
            return [apply("add", i, stride), *self.block(op.regions[0].blocks[0], [i, *carried])]

        return self._loop([first, *operands[3:]], lambda i, *_: apply("lt", i, limit), step)[1:]

    def _case(self, number: Value, regions: Sequence[ir.Region]) -> Sequence[Value]:
        built: list[Region] = []

        def branch(region: ir.Region) -> list[Value]:
            results = self.block(region.blocks[0], []) if region.blocks else []
            return self.like(results, built[0].results) if built else self.tensors(results)

        for region in regions:
            built.append(self.graph.region([], functools.partial(branch, region)))
        return self.graph.node("case", [number], [(x.dtype, x.shape) for x in built[0].results], built)

    def _if(self, op: ir.Operation, operands: list[Item]) -> Sequence[Value]:
        return self._case(self.graph.convert(self.graph.apply("not", *self.tensors(operands)), dtypes.I32), op.regions)

    def _switch(self, op: ir.Operation, operands: list[Item]) -> Sequence[Value]:
        (given,), (default, *regions), cases = self.tensors(operands), op.regions, _integers(op, "cases")
        number = given = as_type(self.graph, given, dtypes.I32)
        if cases != list(range(len(cases))):
            number = self.graph.constant(len(cases), dtypes.I32)
            for i, case in enumerate(cases):
                number = self.graph.apply("select", self.graph.apply("eq", given, case), i, number)
        return self._case(number, [*regions, default])


def _is_tensor(x: ir.Value) -> bool:
    return str(x.type).startswith("tensor<")


def _shape(x: ir.Value) -> tuple[int, ...]:
    return mlir.tensor_type(x.type)[1]


def _integers(op: ir.Operation, name: str) -> list[int]:
    return list(mlir.to_python(op.attributes[name]))


def _operands_within(op: ir.Operation) -> list[ir.Value]:
    inner = (view.operation for region in op.regions for block in region.blocks for view in block.operations)
    return [*op.operands, *itertools.chain.from_iterable(map(_operands_within, inner))]


_RULES: dict[str, Callable[[_Reader, ir.Operation, list[Item]], Sequence[Value | Scalar]]] = {
    "func.call": _Reader._call,
    "arith.constant": _Reader._constant,
    "tensor.empty": _Reader._empty,
    **dict.fromkeys(("linalg.fill", "tensor.splat"), _Reader._fill),
    **dict.fromkeys(("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast"), _Reader._reshape),
    "tensor.concat": _Reader._concat,
    "tensor.from_elements": _Reader._from_elements,
    "tensor.pad": _Reader._pad,
    "tensor.extract_slice": _Reader._extract_slice,
    "tensor.insert_slice": _Reader._insert_slice,
    "scf.while": _Reader._while,
    "scf.for": _Reader._for,
    "scf.if": _Reader._if,
    "scf.index_switch": _Reader._switch,
}
