"""Writes a graph that no pass has touched as `linalg`, `tensor` and `scf`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from barejax.graph.contraction import Factor
from barejax.graph.ir import Node, Region, Value, axes, axis_symbols, compact, keeps_order
from barejax.graph.linalg.notation import (
    affine_map,
    element_type,
    elements,
    expression,
    is_affine,
    tensor_type,
    type_of,
)
from barejax.graph.linalg.text import Name, Text, mlir_name, texts, typed, types
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Shape, Symbol

_DYNAMIC = -(2**63)


@dataclass(frozen=True)
class Linalg:
    text: str
    graph: Region  # it has the signs of the integers that go in and out
    kept: dict[str, Node]  # what each function with no body stands for


def write_linalg(graph: Region) -> Linalg:
    writer = _Writer()
    arguments = [writer.fresh(type_of(x)) for x in graph.arguments]
    results = writer.region(graph, arguments)
    heading = f"func.func @main({typed(arguments)}) -> ({types(results)}) {{"
    return Linalg(
        "\n".join([*writer.declarations, heading, *writer.lines, "  " + _ending("return", results), "}\n"]),
        graph,
        writer.kept,
    )


def _ending(name: str, values: Sequence[Name]) -> str:
    return f"{name} {texts(values)} : {types(values)}" if values else name


def _integers(name: str, values: Sequence[Index]) -> str:
    return f"{name} = array<i64{': ' * bool(values)}{', '.join(map(str, values))}>"


def _segments(*counts: int) -> str:
    return f"operandSegmentSizes = array<i32: {', '.join(map(str, counts))}>"


def _window(offsets: Sequence[Index], sizes: Shape) -> str:
    parts = {"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}
    return ", ".join(_integers(f"static_{name}", values) for name, values in parts.items())


def _source(x: Value) -> Factor:
    """An operand of an elementwise operation, seen through its broadcasting."""
    if x.constant is not None:
        distinct = compact(x.constant)
        kept = [axis for axis, n in zip(axes(x.shape), distinct.shape) if n != 1]
        return Factor(Value(x.dtype, distinct.squeeze().shape, constant=distinct.squeeze()), tuple(kept))
    if x.node and x.op == "view" and all(part in (0, *axes(x.shape)) for part in x.node["index"]):
        return Factor(x.node.operands[0], x.node["index"])
    return Factor(x, axes(x.shape))


class _Writer(Text):
    def __init__(self) -> None:
        super().__init__()
        self._names: dict[Value, Name] = {}
        self._loops: dict[Symbol, str] = {}  # those of the `linalg` operation that is being written

    def name(self, x: Value) -> Name:
        """Views and constants are written where they are first needed."""
        if x not in self._names:
            if x.node:
                self._node(x.node)
            elif x.uniform is None and (distinct := _source(x)).value.size != x.size:
                spread = Node(
                    "view", (distinct.value,), {"index": distinct.index}, location=self.location, results=(x,)
                )
                self._node(spread)
            else:
                self._names[x] = self.op(f"arith.constant {elements(x)} : {type_of(x)}", type_of(x))
        return self._names[x]

    def region(self, region: Region, arguments: Sequence[Name]) -> list[Name]:
        outer, self._names = self._names, self._names | dict(zip(region.arguments, arguments))
        for node in region.nodes:
            if node.op != "view":
                self._node(node)
        results = list(map(self.name, region.results))
        self._names = outer
        return results

    def _node(self, node: Node) -> None:
        outer, self.location = self.location, node.location
        rule = _Writer._elementwise if node.is_elementwise else _RULES.get(node.op)
        results = rule(self, node) if rule else None
        if results is None:
            results = self.call(node, list(map(self.name, node.inputs)), list(map(type_of, node.results)))
        self._names.update(zip(node.results, results, strict=True))
        self.location = outer

    def _scalar(self, x: Value) -> Name:
        """Of a tensor of rank 0, or one that repeats such a tensor."""
        if x.uniform is not None:
            return self.constant(x.uniform)
        source = _source(x).value
        corner = [self.op("arith.constant 0 : index", "index") for _ in source.shape]
        return self.generic("tensor.extract", [self.name(source), *corner], element_type(x.dtype))

    def _empty(self, x: Value) -> Name:
        return self.generic("tensor.empty", [], type_of(x))

    def _operand(self, read: Factor, space: Shape) -> Name:
        """`linalg` wants an axis that a loop indexes as it stands to be exactly as long as the loop."""
        extents = {affine.of(symbol): n for symbol, n in zip(axis_symbols(space), space)}
        shape = tuple(extents.get(part, n) for part, n in zip(read.index, read.value.shape))  # type: ignore[arg-type]
        if shape == read.value.shape:
            return self.name(read.value)
        window = f"{_segments(1, 0, 0, 0)}, {_window([0] * len(shape), shape)}"
        return self.generic(
            "tensor.extract_slice", [self.name(read.value)], tensor_type(read.value.dtype, shape), window
        )

    def _structured(
        self,
        node: Node,
        reads: Sequence[Factor],
        body: Callable[[list[Name]], Sequence[Name]],
        reduced: Shape = (),
        initials: Sequence[Name] = (),
        name: str = "linalg.generic",
    ) -> list[Name]:
        """`body` takes an element of each of `reads`, and then of each result so far."""
        rank, space = len(node.result.shape), node.result.shape + reduced
        loops = [s for i, (s, n) in enumerate(zip(axis_symbols(space), space)) if i < rank or n != 1]
        operands = [self._operand(read, space) for read in reads]
        indices, arguments = [read.index for read in reads], [self.fresh(element_type(x.value.dtype)) for x in reads]
        if unseen := [s for s in loops[rank:] if not any(affine.of(s) in index for index in indices)]:
            operands.append(self._empty(Value(dtypes.I8, tuple(s.high + 1 for s in unseen))))  # it gives their extents
            indices.append(tuple(map(affine.of, unseen)))
        outputs = [self._filled(x, initials[i]) if initials else self._empty(x) for i, x in enumerate(node.results)]
        indices += [tuple(map(affine.of, loops[:rank]))] * len(outputs)
        self._loops = {symbol: f"d{i}" for i, symbol in enumerate(loops)}
        maps = [affine_map(len(loops), [expression(part, self._loops) for part in index]) for index in indices]
        kinds = [f"#linalg.iterator_type<{'parallel' if i < rank else 'reduction'}>" for i in range(len(loops))]
        attributes = [f"indexing_maps = [{', '.join(maps)}]", _segments(len(operands), len(outputs))]
        attributes += [f"iterator_types = [{', '.join(kinds)}]"] * (name == "linalg.generic")
        so_far = [self.fresh(element_type(x.dtype)) for x in node.results]
        every = arguments + [self.fresh("i8")] * bool(unseen) + so_far
        return self._with_body(
            name, operands + outputs, every, lambda: body(arguments + so_far), attributes, [x.type for x in outputs]
        )

    def _with_body(
        self,
        name: str,
        operands: Sequence[Name],
        arguments: Sequence[Name],
        body: Callable[[], Sequence[Name]],
        attributes: Sequence[str],
        result_types: Sequence[str],
    ) -> list[Name]:
        results, start = self.define(result_types)
        self.line(f'{start}"{name}"({texts(operands)}) ({{')
        self.line(f"^bb0({typed(arguments)}):")
        with self.indented():
            yielded = body()
            self.line(f'"{name.partition(".")[0]}.yield"({texts(yielded)}) : ({types(yielded)}) -> ()')
        self.end(f"}}) {{{', '.join(attributes)}}} : ({types(operands)}) -> ({types(results)})")
        return results

    def _filled(self, x: Value, scalar: Name) -> Name:
        arguments, operands = [self.fresh(scalar.type), self.fresh(scalar.type)], [scalar, self._empty(x)]
        return self._with_body(
            "linalg.fill", operands, arguments, lambda: arguments[:1], [_segments(1, 1)], [type_of(x)]
        )[0]

    def _position(self, index: Index) -> Name:
        counters = [self.generic("linalg.index", [], "index", f"dim = {i}") for i in range(len(self._loops))]
        map_ = affine_map(len(counters), [expression(index, self._loops)])
        return self.generic("affine.apply", counters, "index", f"map = {map_}")

    def _as_index(self, x: Name) -> Name:
        return self.op(f"arith.index_cast {x.text} : {x.type} to index", "index")

    def _elementwise(self, node: Node) -> list[Name] | None:
        if not mlir_name(node):
            return None

        def body(arguments: list[Name]) -> list[Name]:
            remaining = iter(arguments)
            operands = [next(remaining) if x.uniform is None else self.constant(x.uniform) for x in node.operands]
            return [self.elementwise(node, operands)]

        return self._structured(node, [_source(x) for x in node.operands if x.uniform is None], body)

    def _view(self, node: Node) -> list[Name] | None:
        (x,), shape = node.operands, node.result.shape
        if not keeps_order(node):
            read = Factor(x, node["index"])
            return self._structured(node, [read], lambda names: names[:1]) if all(map(is_affine, read.index)) else None
        flat, name = (x.size,) * bool(x.shape and shape), self.name(x)
        if x.shape != flat:
            groups = f"reassociation = {[list(range(len(x.shape)))] * len(flat)}"
            name = self.generic("tensor.collapse_shape", [name], tensor_type(x.dtype, flat), groups)
        if shape != flat:
            groups = (
                f"reassociation = {[list(range(len(shape)))] * len(flat)}, {_integers('static_output_shape', shape)}"
            )
            name = self.generic("tensor.expand_shape", [name], type_of(node.result), groups)
        return [name]

    def _index(self, node: Node) -> list[Name] | None:
        def body(_: list[Name]) -> list[Name]:
            return [self.op(f"arith.index_cast {self._position(node['index'][0]).text} : index to i32", "i32")]

        return self._structured(node, [], body) if is_affine(node["index"][0]) else None

    def _gather(self, node: Node) -> list[Name] | None:
        if not all(map(is_affine, node["index"])):
            return None
        table = self.name(node.operands[0])

        def body(offsets: list[Name]) -> list[Name]:
            index = list(map(self._position, node["index"]))
            for axis, offset in zip(node["dimensions"], offsets):
                index[axis] = self.op(f"arith.addi {texts([index[axis], self._as_index(offset)])} : index", "index")
            return [self.generic("tensor.extract", [table, *index], element_type(node.result.dtype))]

        return self._structured(node, list(map(_source, node.operands[1:])), body)

    def _scatter(self, node: Node) -> list[Name] | None:
        if node.regions or len(node.results) > 1:
            return None
        target, valid, *offsets, update = node.operands
        starts = [part - axis for part, axis in zip(node["index"], axes(update.shape))]
        is_window = len(target.shape) == len(update.shape) and affine.is_static(starts) and valid.uniform
        if not is_window or any(_source(x).value.shape or starts[axis] for x, axis in zip(offsets, node["dimensions"])):
            return None
        moving = [self._as_index(self._scalar(x)) for _, x in sorted(zip(node["dimensions"], offsets))]
        starts = [_DYNAMIC if axis in node["dimensions"] else start for axis, start in enumerate(starts)]
        window = f"{_segments(1, 1, len(moving), 0, 0)}, {_window(starts, update.shape)}"
        return [
            self.generic(
                "tensor.insert_slice", [self.name(update), self.name(target), *moving], type_of(target), window
            )
        ]

    def _padded(self, x: Value, filler: Name, low: Sequence[Index], shape: Shape) -> Name:
        high = [whole - n - before for whole, n, before in zip(shape, x.shape, low)]
        attributes = [_segments(1, 0, 0), _integers("static_low", low), _integers("static_high", high)]
        position = [self.fresh("index") for _ in shape]
        return self._with_body(
            "tensor.pad", [self.name(x)], position, lambda: [filler], attributes, [tensor_type(x.dtype, shape)]
        )[0]

    def _pad(self, node: Node) -> list[Name] | None:
        x, filler = node.operands
        return (
            None if any(node["interior"]) else [self._padded(x, self._scalar(filler), node["low"], node.result.shape)]
        )

    def _concatenate(self, node: Node) -> list[Name]:
        pieces = list(map(self.name, node.operands))
        return [self.generic("tensor.concat", pieces, type_of(node.result), f"dim = {node['dimension']}")]

    def _contract(self, node: Node) -> list[Name] | None:
        lhs, rhs = (Factor(x, node[side]) for x, side in zip(node.operands, ("lhs", "rhs")))
        dtype, space = node.result.dtype, axes(node.result.shape + node["reduced"])
        if not all(map(is_affine, lhs.index + rhs.index)) or not lhs.value.dtype == rhs.value.dtype == dtype:
            return None
        if node["filler"] is not None:
            low = [max(-affine.low(part), 0) for part in lhs.index]
            shape = tuple(
                max(affine.high(part) + 1, affine.high(n)) + k for part, n, k in zip(lhs.index, lhs.value.shape, low)
            )
            padded = Value(dtype, shape)
            self._names[padded] = self._padded(lhs.value, self.constant(dtypes.wrap(node["filler"], dtype)), low, shape)
            lhs = Factor(padded, tuple(part + k for part, k in zip(lhs.index, low)))
        is_matmul = len(space) == 3 and len(node["reduced"]) == 1 and 0 not in space
        is_matmul = is_matmul and (lhs.index, rhs.index) == (space[::2], space[:0:-1])

        def body(names: list[Name]) -> list[Name]:
            kind, type_ = "f" if dtype.kind == "f" else "i", element_type(dtype)
            product = self.op(f"arith.mul{kind} {texts(names[:2])} : {type_}", type_)
            return [self.op(f"arith.add{kind} {names[2].text}, {product.text} : {type_}", type_)]

        zero, name = self.constant(dtypes.wrap(0, dtype)), "linalg.matmul" if is_matmul else "linalg.generic"
        return self._structured(node, [lhs, rhs], body, node["reduced"], [zero], name)

    def _reduce(self, node: Node) -> list[Name] | None:
        (combine,), count = node.regions, len(node.results)
        xs, initials = node.operands[:count], node.operands[count:]
        if combine.captures or not all(inner.is_elementwise and mlir_name(inner) for inner in combine.nodes):
            return None

        def body(names: list[Name]) -> list[Name]:
            scalars = dict(zip(combine.arguments, names[count:] + names[:count]))
            for inner in combine.nodes:
                operands = [scalars.get(x) or self.constant(x.uniform) for x in inner.operands]
                scalars[inner.result] = self.elementwise(inner, operands)
            return [scalars.get(x) or self.constant(x.uniform) for x in combine.results]

        reduced = xs[0].shape[len(node.result.shape) :]
        return self._structured(node, list(map(_source, xs)), body, reduced, list(map(self._scalar, initials)))

    def _while(self, node: Node) -> list[Name]:
        (condition, body), initials = node.regions, list(map(self.name, node.operands))
        results, start = self.define([x.type for x in initials])
        before, after = ([self.fresh(x.type) for x in initials] for _ in node.regions)
        bindings = ", ".join(f"{x.text} = {y.text}" for x, y in zip(before, initials))
        self.line(f"{start}scf.while ({bindings}) : ({types(initials)}) -> ({types(initials)}) {{")
        with self.indented():
            test = self.generic("tensor.extract", self.region(condition, before), "i1")
            self.line(_ending(f"scf.condition({test.text})", before))
        self.line(f"}} do {{ ^bb0({typed(after)}):")
        with self.indented():
            self.line(_ending("scf.yield", self.region(body, after)))
        self.end("}")
        return results

    def _case(self, node: Node) -> list[Name]:
        number = self._as_index(self._scalar(node.operands[0]))
        results, start = self.define(list(map(type_of, node.results)))
        self.line(f"{start}scf.index_switch {number.text}" + f" -> {types(results)}" * bool(results))
        for i, region in enumerate(node.regions):
            self.line("} " * bool(i) + ("default {" if i == len(node.regions) - 1 else f"case {i} {{"))
            with self.indented():
                self.line(_ending("scf.yield", self.region(region, [])))
        self.end("}")
        return results


_RULES: dict[str, Callable[[_Writer, Node], list[Name] | None]] = {
    "view": _Writer._view,
    "index": _Writer._index,
    "gather": _Writer._gather,
    "scatter": _Writer._scatter,
    "pad": _Writer._pad,
    "concatenate": _Writer._concatenate,
    "contract": _Writer._contract,
    "reduce": _Writer._reduce,
    "while": _Writer._while,
    "case": _Writer._case,
    "uninitialized": lambda writer, node: [writer._empty(node.result)],
}
