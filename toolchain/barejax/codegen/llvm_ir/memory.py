"""Buffers, loads and stores. A memref has a static shape and no offset, so it is just a pointer."""

import math
from collections.abc import Sequence

from jaxlib.mlir import ir

from barejax.codegen.llvm_ir.body import Body, Rule
from barejax.codegen.llvm_ir.types import Type, Untranslatable, Value, parse_type

_POINTER = parse_type("!llvm.ptr")


def _alignment(body: Body, op: ir.Operation, type_: Type) -> str:
    return body.attribute(op, "alignment").partition(" ")[0] or str(max(type_.bits // 8, 1))


def _volatile(op: ir.Operation) -> str:
    return "volatile " * ("volatile_" in op.attributes)


def _address(body: Body, base: Value, indices: Sequence[Value], accessed: Type) -> Value:
    """A vector may reach past its buffer's end, so only an element's address is known to be in bounds."""
    if not indices:
        return base
    index = indices[0]
    for extent, inner in zip(base.type.shape[1:], indices[1:]):
        index = body.value(f"add {body.value(f'mul {index}, {extent}', index.type)}, {inner.name}", index.type)
    flags = "" if accessed.shape else " inbounds nuw"
    return body.value(f"getelementptr{flags} {base.type.element}, {base}, {index}", _POINTER)


def _load(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    type_ = body.result_type(op)
    address = _address(body, operands[0], operands[1:], type_)
    load = f"load {_volatile(op)}{type_.text}, {address}, align {_alignment(body, op, type_)}"
    return [body.value(load, type_, body.marked(op))]


def _store(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    value, base, *indices = operands
    address = _address(body, base, indices, value.type)
    body.emit(f"store {_volatile(op)}{value}, {address}, align {_alignment(body, op, value.type)}", body.marked(op))
    return ()


def _alloca(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    name, type_ = f"%{body.fresh()}", body.result_type(op)
    size, alignment = math.prod(type_.shape), _alignment(body, op, type_)
    body.locals.append(f"  {name} = alloca {type_.element}, i64 {size}, align {alignment}{body.debug}")
    return [Value(name, type_)]


def _view(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [body.value(f"getelementptr i8, {operands[0]}, {operands[1]}", body.result_type(op))]


def _same_pointer(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [Value(operands[0].name, body.result_type(op))]


def _element_pointer(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    base, *variable = operands
    constant = ir.DenseI32ArrayAttr(op.attributes["rawConstantIndices"])
    if len(constant) != 1:
        raise Untranslatable("a getelementptr into an aggregate")
    element = parse_type(body.attribute(op, "elem_type")).text
    index = variable[0] if variable else f"i32 {constant[0]}"
    return [body.value(f"getelementptr {element}, {base}, {index}", _POINTER)]


def _as_index(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [body.value(f"ptrtoint {operands[0]} to i64", body.result_type(op))]


RULES: dict[str, Rule] = {
    **{f"{dialect}.load": _load for dialect in ("memref", "vector", "llvm")},
    **{f"{dialect}.store": _store for dialect in ("memref", "vector", "llvm")},
    **{f"memref.{name}": _same_pointer for name in ("reinterpret_cast", "cast", "collapse_shape", "expand_shape")},
    "memref.alloca": _alloca,
    "memref.view": _view,
    "memref.get_global": lambda body, op, _: [Value(body.attribute(op, "name"), body.result_type(op))],
    "memref.extract_aligned_pointer_as_index": _as_index,
    "llvm.getelementptr": _element_pointer,
}
