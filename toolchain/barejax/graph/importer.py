"""Walks a StableHLO module and builds its tensor graph, with every function and expansion inlined."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from barejax.errors import CompileError
from barejax.graph.builder import GraphBuilder
from barejax.graph.expansions import Operation, find_expansion
from barejax.graph.ir import Region, Value
from barejax.graph.rules import RULES, Op, Parts, calls, elementwise, recent  # noqa: F401
from barejax.support import affine, dtypes, mlir
from barejax.support.affine import Index, Shape
from barejax.support.jax_internals import enable_x64, make_ir_context, stablehlo_module

# JAX's names for the bodies of loops and of other transformations, which it traces for each use.
_WRAPPERS = re.compile(r"closed_call|checkpoint|remat|custom_|None|_?unnamed|main")
# JAX's export writes these as custom calls.
_EXPORTED_AS = {"mhlo.erf": "chlo.erf", "mhlo.tan": "stablehlo.tan", "mhlo.topk": "chlo.top_k"}
_EXPORTED_AS |= {"cpu_lgamma_ffi": "chlo.lgamma", "cpu_digamma_ffi": "chlo.digamma"}
_spec = functools.lru_cache(maxsize=1024)(jax.ShapeDtypeStruct)  # making one is slow, and few are different
_MLIR_NAMES = {dtype: name for name, dtype in dtypes.BY_MLIR_NAME.items()}


def import_module(
    module: ir.Module,
    inputs: Sequence[tuple[np.dtype, Shape]],
    sizes: Sequence[Index] = (),
    native: Collection[str] = (),
    file: str | None = None,
) -> Region:
    """The graph of `main`. Complex arguments and results get a last axis of two.

    `sizes` are the values of main's leading dimension arguments, if it has them. `native` names the CHLO
    operations that need no decomposition.
    """
    importer = Importer(native, file, GraphBuilder())
    graph = importer.graph
    block = mlir.main_function(module).regions[0].blocks[0]
    types = [mlir.tensor_type(argument.type)[0] for argument in block.arguments]

    def body(*arguments: Value) -> list[Value]:
        given = [graph.unstack(x) if dtype.kind == "c" else (x,) for x, (dtype, _) in zip(arguments, inputs)]
        tensors = [dtype for dtype in types if dtype is not None]
        leading = [(graph.index((), size, dtype),) for size, dtype in zip(sizes, tensors[: len(tensors) - len(given)])]
        remaining = iter(leading + given)
        results = importer.call(module, "main", [() if dtype is None else next(remaining) for dtype in types])
        return [graph.stack(parts) if len(parts) == 2 else parts[0] for parts in results if parts]

    with module.context:
        return graph.region([(dtypes.real_part(t), shape + (2,) * (t.kind == "c")) for t, shape in inputs], body)


class Importer:
    def __init__(self, native: Collection[str], file: str | None, graph: GraphBuilder) -> None:
        self.graph = graph
        self._native, self._lines = native, mlir.SourceMap(file)
        self._tables: dict[int, tuple[ir.Module, ir.SymbolTable]] = {}
        self._expansions: dict[str, ir.Module | None] = {}
        self._stack: list[tuple[int, str]] = []

    def call(self, module: ir.Module, name: str, arguments: Sequence[Parts]) -> list[Parts]:
        if id(module) not in self._tables:
            self._tables[id(module)] = module, ir.SymbolTable(module.operation)
        blocks = self._tables[id(module)][1][name].regions[0].blocks
        if (id(module), name) in self._stack or len(blocks) != 1:
            raise CompileError(f"the function {name} is recursive, or has no single body", self.graph.location)
        self._stack.append((id(module), name))
        results = self._block(module, blocks[0], {}, arguments)
        self._stack.pop()
        return results

    def _block(self, module: ir.Module, block: ir.Block, values: dict, arguments: Sequence[Parts]) -> list[Parts]:
        values.update(zip(block.arguments, arguments, strict=True))
        *operations, terminator = block.operations
        outer, name = self.graph.location, re.sub(r"_\d+$", "", self._stack[-1][1])
        is_users = self._stack[0][0] == id(module)
        for view in operations:
            operation = view.operation
            if is_users:
                found = self._lines.find(operation.location, None if _WRAPPERS.match(name) else name.strip("<>_"))
                self.graph.location = found or outer
            operands = [values[operand] for operand in operation.operands]
            values.update(zip(operation.results, self.operation(module, operation, values, operands), strict=True))
        self.graph.location = outer
        return [values[operand] for operand in terminator.operands]

    def operation(self, module: ir.Module, source: ir.Operation, values: dict, operands: list[Any]) -> Sequence[Any]:
        name = source.name
        attributes = {} if name == "stablehlo.constant" else _attributes(source)
        if name == "stablehlo.tuple":
            return [operands]
        if name == "stablehlo.get_tuple_element":
            return [operands[0][attributes["index"]]]
        regions: list[Callable[[Sequence[Parts]], list[Parts]]] = [
            functools.partial(self._block, module, region.blocks[0], values) for region in source.regions
        ]
        callees = [
            attributes.get("callee") or attributes.get("decomposition"),
            *attributes.get("called_computations", ()),
        ]
        regions += [functools.partial(self.call, module, callee) for callee in callees if callee]
        if name == "stablehlo.custom_call":
            name = _EXPORTED_AS.get(attributes["call_target_name"], "@" + attributes["call_target_name"])
        elif name == "stablehlo.composite" and f"@{attributes['name']}" in RULES:
            name = "@" + attributes["name"]
        types = [mlir.tensor_type(result.type, self.graph.location) for result in source.results]
        op = Op(self.graph, name, attributes, operands, types, regions, source)
        if not source.regions and (expanded := self._expand(op)) is not None:
            return expanded
        if name in RULES:
            return RULES[name](op)
        if (
            name.startswith("chlo.")
            and len(types) == 1
            and all(parts[0].shape == operands[0][0].shape for parts in operands)
        ):
            return self._decompose(op)
        raise calls.refusal(op)

    def _expand(self, op: Op) -> list[Parts] | None:
        """Splice in the operation's JAX expansion, if it has one."""
        if not op.operands or not all(op.operands) or any(dtype is None for dtype, _ in op.types):
            return None
        given = [(_dtype_of(parts), parts[0].shape) for parts in op.operands]
        bounded = not all(affine.is_static(shape) for _, shape in given)
        elementwise_op = all(shape == given[0][1] for _, shape in given) and not op.name.startswith("@")

        def specs(types: Sequence[mlir.TensorType]) -> tuple[jax.ShapeDtypeStruct, ...]:
            return tuple(_spec(() if bounded else shape, dtype) for dtype, shape in types)

        if any(None in shape for _, shape in op.types) and not bounded:
            return None
        if bounded and (not elementwise_op or op.name in ("stablehlo.fft", "chlo.top_k")):
            if op.name not in RULES and not op.name.startswith("chlo.") or op.name == "chlo.top_k":
                raise op.refuse("with a bounded dimension: use variants= for it")
            return None
        operation = Operation(op.name.lstrip("@"), op.attributes, specs(given), specs(op.types))
        function = find_expansion(operation)
        if function is None:
            return None
        key = repr(operation)
        if key not in self._expansions:
            with (
                enable_x64(),
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
            ):
                traced = jax.jit(lambda *xs: function(*xs), keep_unused=True).trace(*operation.operands)
                self._expansions[key] = stablehlo_module(traced)
        results = self.call(self._expansions[key], "main", op.operands)
        return self._broadcast(results, given[0][1]) if bounded else results

    def _decompose(self, op: Op) -> list[Parts]:
        """Use upstream's StableHLO for an elementwise CHLO operation. It is made for scalars and used on tensors."""
        if op.name.removeprefix("chlo.") in self._native and all(len(parts) == 1 for parts in op.operands):
            return list(elementwise.on_reals(op))
        try:
            module = _legalized(op.name, tuple(map(_dtype_of, op.operands)), op.dtype)
        except ir.MLIRError:
            raise calls.refusal(op) from None
        return self._broadcast(self.call(module, "main", op.operands), op.operands[0][0].shape)

    def _broadcast(self, results: Sequence[Parts], shape: Shape) -> list[Parts]:
        return [tuple(self.graph.broadcast(x, shape) for x in parts) for parts in results]


def _attributes(operation: ir.Operation) -> dict[str, Any]:
    given = operation.attributes
    named = [given[i] for i in range(len(given))]
    attributes = {item.name: mlir.to_python(item.attr) for item in named if not item.name.endswith("_layouts")}
    for name in ("backend_config", "mhlo.backend_config", "mhlo.attributes"):
        if isinstance(attributes.get(name), dict):
            attributes |= attributes.pop(name)
    return attributes


def _dtype_of(parts: Parts) -> np.dtype:
    return np.dtype(f"c{2 * parts[0].dtype.itemsize}") if len(parts) == 2 else parts[0].dtype


@functools.cache
def _legalized(name: str, operands: tuple[np.dtype, ...], result: np.dtype) -> ir.Module:
    *types, result_type = (f"tensor<{_MLIR_NAMES[dtype]}>" for dtype in (*operands, result))
    names = [f"%x{i}" for i in range(len(types))]
    text = f"""func.func @main({", ".join(map(": ".join, zip(names, types)))}) -> {result_type} {{
      %y = "{name}"({", ".join(names)}) : ({", ".join(types)}) -> {result_type}
      return %y : {result_type}
    }}"""
    stablehlo.register_stablehlo_passes()
    with make_ir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))").run(module.operation)
    if any(view.operation.name == name for view in mlir.main_function(module).regions[0].blocks[0].operations):
        raise CompileError(f"{name} is not supported")
    return module
