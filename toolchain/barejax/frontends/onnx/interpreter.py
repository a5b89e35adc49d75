"""Applies a model's nodes in order, each through its rule or its function body, while JAX traces them."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, helper

from barejax.errors import CompileError
from barejax.frontends.models import Unsupported, require
from barejax.frontends.onnx import folding, integers, operators, reader
from barejax.frontends.onnx.operation import Op
from barejax.frontends.onnx.values import Value

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}  # a later definition may have attributes that the rules would ignore
OLDEST_OPSET = 7
MAX_NODES = 50_000  # with those of functions and subgraphs at each call
MAX_NESTING = 16
MAX_FOLDED_BYTES = 2**30


@dataclass(frozen=True)
class _Scope:
    values: MutableMapping[str, Value | None]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the function that is being expanded
    depth: int = 0


def _domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _opsets(holder: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in holder.opset_import}


def _name(node: NodeProto) -> str:
    return str(node.op_type) if _domain(node.domain) in NEWEST_OPSETS else f"{node.domain}.{node.op_type}"


def _schema(node: NodeProto, opsets: Mapping[str, int]) -> onnx.defs.OpSchema | None:
    domain = _domain(node.domain)
    try:
        return onnx.defs.get_schema(node.op_type, opsets.get(domain, 1), domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


class Interpreter:
    def __init__(self, model: onnx.ModelProto, name: str, compact: bool) -> None:
        self._model, self._name, self._compact, self._opsets = model, name, compact, _opsets(model)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._applied = self._folded = 0
        self._refuse_unknown_operators()

    def run(self, arguments: Mapping[str, Value]) -> list[Value]:
        self._applied = self._folded = 0
        scope, graph = _Scope(dict(arguments), self._opsets), self._model.graph
        with self._blame("it is damaged"):
            self._initialize(graph, scope)
        for number, node in enumerate(graph.node):
            with self._blame(_describe(number, node)), jax.named_scope(f"layer:{number}:"):
                self._node(node, scope)
        with self._blame("it is damaged"):
            return self._results([port.name for port in graph.output], scope)

    def _initialize(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        scope.values.update({tensor.name: Value(reader.array_of(tensor)) for tensor in graph.initializer})
        scope.values.update({each.values.name: Value(reader.array_of(each)) for each in graph.sparse_initializer})

    def _results(self, names: Sequence[str], scope: _Scope) -> list[Value]:
        return [self._read(name, scope) or _missing(name) for name in names]

    def _read(self, name: str, scope: _Scope) -> Value | None:
        return None if not name else scope.values[name] if name in scope.values else _missing(name)

    def _subgraph(self, graph: onnx.GraphProto, outer: _Scope, *arguments: Value) -> list[Value]:
        require(len(arguments) == len(graph.input), f"its subgraph takes {len(graph.input)} inputs")
        scope = replace(outer, values=ChainMap({}, outer.values), depth=outer.depth + 1)
        self._initialize(graph, scope)
        scope.values.update({port.name: value for port, value in zip(graph.input, arguments)})
        self._nodes(graph.node, scope)
        return self._results([port.name for port in graph.output], scope)

    def _nodes(self, nodes: Sequence[NodeProto], scope: _Scope) -> None:
        require(scope.depth <= MAX_NESTING, f"functions and subgraphs are nested more than {MAX_NESTING} deep")
        for node in nodes:
            try:
                self._node(node, scope)
            except Unsupported as error:
                reason = str(error)
                raise Unsupported(
                    reason if reason.startswith("in its") else f"in its {_name(node)}, {reason}"
                ) from None

    def _node(self, node: NodeProto, scope: _Scope) -> None:
        self._applied += 1
        require(self._applied <= MAX_NODES, f"with its functions and subgraphs, the model has over {MAX_NODES:,} nodes")
        values = [self._read(name, scope) for name in node.input]
        given = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        protos = {name: attribute for name, attribute in given.items() if attribute is not None}
        if (node.domain, node.op_type, node.overload) in self._functions or _name(node) not in operators.RULES:
            results = self._expand(node, values, protos, scope)
        else:
            attributes = {
                name: functools.partial(self._subgraph, a.g, scope) if a.HasField("g") else reader.attribute_value(a)
                for name, a in protos.items()
            }
            version = scope.opsets.get(_domain(node.domain), 1)
            results = self._apply(_name(node), values, attributes, version, [bool(name) for name in node.output])
        require(not any(node.output[len(results) :]), f"it gives only {len(results)} outputs")
        scope.values.update(zip(node.output, results))

    def _apply(
        self,
        name: str,
        values: Sequence[Value | None],
        attributes: Mapping[str, object],
        version: int,
        wanted: list[bool],
    ) -> Sequence[Value | None]:
        def apply(name: str, values: Sequence[Value | None], attributes: Mapping[str, object]) -> Value:
            return self._apply(name, values, attributes, NEWEST_OPSETS[""], [True])[0] or _missing(name)

        rule = operators.RULES[name]
        op = Op(name, version, values, attributes, wanted, rule.layout, apply, self._compact)
        with np.errstate(all="ignore"):
            results = integers.selected(op, rule) or folding.evaluate(op, rule)
            if rule.is_elementwise and results[0]:
                results = [replace(results[0], form=integers.elementwise_form(op, rule))]
        for array in jax.tree.leaves([value.array for value in results if value]):
            reader.check_shape(array.shape)
            self._folded += array.nbytes if isinstance(array, np.ndarray) and array.flags.owndata else 0
        require(self._folded <= MAX_FOLDED_BYTES, f"the constants that it computes pass {MAX_FOLDED_BYTES:,} bytes")
        return results

    def _expand(
        self, node: NodeProto, values: Sequence[Value | None], given: Mapping[str, AttributeProto], scope: _Scope
    ) -> Sequence[Value | None]:
        """Through the model's own function, or the one with which ONNX defines the operator."""
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        else:
            schema = _schema(node, scope.opsets)
            if not schema or not _has_body(schema):
                raise Unsupported("the operator is not supported")
            defaults = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
            function = _body(schema, node, values, defaults | dict(given))
        require(len(values) <= len(function.input), f"it takes only {len(function.input)} inputs")
        arguments = dict.fromkeys(function.input) | dict(zip(function.input, values))
        inner = _Scope(arguments, {**scope.opsets, **_opsets(function)}, defaults | dict(given), scope.depth + 1)
        self._nodes(function.node, inner)
        return [self._read(name, inner) if wanted else None for name, wanted in zip(function.output, node.output)]

    @contextlib.contextmanager
    def _blame(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            raise CompileError(f"{self._name}: {subject}: {error}") from None
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, AssertionError, RuntimeError) as e:
            # These are how JAX and NumPy reject operands and attributes that do not fit together.
            reason = str(e).partition("\n")[0][:400]
            raise CompileError(f"{self._name}: {subject}: it is malformed: {reason}") from e

    def _objection(self, node: NodeProto) -> str | None:
        """How to list the node's operator, if it is not supported."""
        name, schema = _name(node), _schema(node, self._opsets)
        if name not in operators.RULES:
            return None if schema and _has_body(schema) else name
        if not schema or schema.domain not in NEWEST_OPSETS:
            return None
        oldest = _schema(node, {"": OLDEST_OPSET})
        is_too_old = oldest and schema.since_version < oldest.since_version
        is_too_new = schema.since_version > NEWEST_OPSETS[schema.domain]
        return f"{name} of opset {schema.since_version}" if is_too_old or is_too_new else None

    def _refuse_unknown_operators(self) -> None:
        @functools.cache
        def unknown_in(key: tuple[str, str, str], depth: int) -> frozenset[str]:
            return unknown(self._functions[key].node, depth + 1) if depth < MAX_NESTING else frozenset()

        def unknown(nodes: Sequence[NodeProto], depth: int) -> frozenset[str]:
            names: set[str] = set()
            for node in reader.all_nodes(nodes):
                if (key := (node.domain, node.op_type, node.overload)) in self._functions:
                    names |= unknown_in(key, depth)
                elif objection := self._objection(node):
                    names.add(objection)
            return frozenset(names)

        if (count := len(self._model.graph.node)) > MAX_NODES:
            raise CompileError(f"{self._name} has {count:,} nodes, and the limit is {MAX_NODES:,}")
        uses: dict[str, list[str]] = {}
        for number, node in enumerate(self._model.graph.node):
            for name in sorted(unknown([node], 0)):
                uses.setdefault(name, []).append(_describe(number, node))
        lines = [
            f"{name}: {', '.join(at[:3])}{f' and {len(at) - 3} more' * (len(at) > 3)}" for name, at in uses.items()
        ]
        if lines:
            raise CompileError("\n  ".join([f"{self._name} has operators that are not supported:", *lines]))


def _missing(name: str) -> Value:
    raise Unsupported(f"nothing before it writes {name!r}")


def _describe(number: int, node: NodeProto) -> str:
    return f"layer {number + 1} ({_name(node)}{f' {node.name!r}' if node.name else ''})"


def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _body(
    schema: Any,
    node: NodeProto,
    values: Sequence[Value | None],
    attributes: Mapping[str, AttributeProto],
) -> onnx.FunctionProto:
    if not schema.has_context_dependent_function:
        return onnx.FunctionProto.FromString(
            schema.get_function_with_opset_version(max(schema.function_opset_versions))
        )
    inputs = [name if value else "" for name, value in zip(node.input, values)]
    call = helper.make_node(node.op_type, inputs, node.output, domain=node.domain)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    arrays = [value.in_file_order().array if value else None for value in values]
    types = [
        b""
        if x is None
        else helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape).SerializeToString()
        for x in arrays
    ]
    version = max(schema.context_dependent_function_opset_versions)
    body = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
    require(body, "its inputs and attributes do not fit together")
    return onnx.FunctionProto.FromString(body)
