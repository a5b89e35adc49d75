"""Operations on values in registers."""

import functools
import re
from collections.abc import Sequence

from jaxlib.mlir import ir

from barejax.codegen.llvm_ir.body import Body, Rule
from barejax.codegen.llvm_ir.types import Type, Untranslatable, Value, constant, parse_type
from barejax.support.mlir import FLOAT_TESTS, INTEGER_TESTS

_INSTRUCTIONS = {
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "divsi": "sdiv",
    "divui": "udiv",
    "remsi": "srem",
    "remui": "urem",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "shli": "shl",
    "shrsi": "ashr",
    "shrui": "lshr",
    "addf": "fadd",
    "subf": "fsub",
    "mulf": "fmul",
    "divf": "fdiv",
    "negf": "fneg",
}
_CASTS = {
    "extsi": "sext",
    "extui": "zext",
    "trunci": "trunc",
    "extf": "fpext",
    "truncf": "fptrunc",
    "index_cast": "sext",
    "index_castui": "zext",
    **{name: name for name in ("fptosi", "fptoui", "sitofp", "uitofp", "bitcast")},
}
_INTRINSICS = {
    "arith.minsi": "smin",
    "arith.maxsi": "smax",
    "arith.minui": "umin",
    "arith.maxui": "umax",
    "math.absf": "fabs",
    **{f"math.{name}": name for name in ("sqrt", "copysign", "ctpop", "ctlz", "cttz", "fma")},
}


@functools.cache
def _flags(attribute: str) -> str:
    """From #arith.overflow<nsw, nuw> or #arith.fastmath<contract>."""
    return "".join(f" {word}" for word in re.findall(r"\w+", attribute.partition("<")[2]) if word != "none")


def _instruction(name: str, body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    flags = _flags(body.attribute(op, "fastmath" if name[0] == "f" else "overflowFlags"))
    type_ = operands[0].type
    return [body.value(f"{name}{flags} {type_.text} {', '.join(x.name for x in operands)}", type_)]


def _cast(name: str, body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    (x,), type_ = operands, body.result_type(op)
    if x.type.text == type_.text:
        return [Value(x.name, type_)]
    narrows = name in ("sext", "zext") and type_.bits < x.type.bits  # an index_cast goes either way
    return [body.value(f"{'trunc' if narrows else name} {x} to {type_.text}", type_)]


def _standard_intrinsic(name: str, body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    defined_at_zero = [Value("false", parse_type("i1"))] * (name in ("ctlz", "cttz"))
    return body.intrinsic(f"llvm.{name}.{operands[0].type.suffix}", operands + defined_at_zero, operands[0].type)


def _named_intrinsic(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    """LLVM's parser adds the suffixes of an overloaded intrinsic to a call that has no declaration."""
    return body.call("@" + body.attribute(op, "intrin"), operands, body.result_type(op))


def _inline_assembly(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    effects = "sideeffect " * ("has_side_effects" in op.attributes)
    code = f"asm {effects}{body.attribute(op, 'asm_string')}, {body.attribute(op, 'constraints')}"
    return body.call(code, operands, body.result_type(op))


def _compare(name: str, tests: Sequence[str], body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    test = tests[ir.IntegerAttr(op.attributes["predicate"]).value]
    return [body.value(f"{name} {test} {operands[0]}, {operands[1].name}", body.result_type(op))]


def _select(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    return [body.value(f"select {', '.join(map(str, operands))}", operands[1].type)]


def _constant(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    type_ = body.result_type(op)
    return [Value(constant(op.attributes["value"], type_), type_)]


def _vector_of(body: Body, elements: Sequence[Value], type_: Type) -> Value:
    vector = Value("poison", type_)
    for lane, element in enumerate(elements):
        vector = body.value(f"insertelement {vector}, {element}, i64 {lane}", type_)
    return vector


def _broadcast(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    if operands[0].type.shape:
        raise Untranslatable("a broadcast of a vector")
    type_ = body.result_type(op)
    lanes = f"<{type_.shape[0]} x i32> zeroinitializer"
    return [body.value(f"shufflevector {_vector_of(body, operands, type_)}, {type_.text} poison, {lanes}", type_)]


def _extract(body: Body, op: ir.Operation, operands: list[Value]) -> Sequence[Value]:
    lane = operands[1].name if len(operands) > 1 else ir.DenseI64ArrayAttr(op.attributes["static_position"])[0]
    return [body.value(f"extractelement {operands[0]}, i64 {lane}", body.result_type(op))]


RULES: dict[str, Rule] = {
    **{f"arith.{ours}": functools.partial(_instruction, name) for ours, name in _INSTRUCTIONS.items()},
    **{f"arith.{ours}": functools.partial(_cast, name) for ours, name in _CASTS.items()},
    **{ours: functools.partial(_standard_intrinsic, name) for ours, name in _INTRINSICS.items()},
    "arith.cmpi": functools.partial(_compare, "icmp", INTEGER_TESTS),
    "arith.cmpf": functools.partial(_compare, "fcmp", FLOAT_TESTS),
    "arith.select": _select,
    "arith.constant": _constant,
    "ub.poison": lambda body, op, _: [Value("poison", body.result_type(op))],
    "vector.broadcast": _broadcast,
    "vector.splat": _broadcast,
    "vector.bitcast": functools.partial(_cast, "bitcast"),
    "vector.from_elements": lambda body, op, operands: [_vector_of(body, operands, body.result_type(op))],
    "vector.extract": _extract,
    "llvm.call_intrinsic": _named_intrinsic,
    "llvm.inline_asm": _inline_assembly,
    "llvm.inttoptr": functools.partial(_cast, "inttoptr"),
}
