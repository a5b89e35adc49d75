"""A module's tables and functions."""

import re

from jaxlib.mlir import ir

from barejax.codegen.llvm_ir import arithmetic, control, memory
from barejax.codegen.llvm_ir.body import Body, Shared
from barejax.codegen.llvm_ir.types import VOID, Untranslatable, Value, table
from barejax.support import mlir

_RULES = arithmetic.RULES | control.RULES | memory.RULES


def to_llvm_ir(text: str) -> str:
    """Not optimised, and not yet for any target."""
    module, shared = mlir.parse(text, "the loops"), Shared(_RULES)
    groups: dict[str, int] = {}
    parts = []
    for view in module.body.operations:
        if view.operation.name == "func.func":
            parts.append(_function(view.operation, shared, groups))
        elif view.operation.name == "memref.global" and "constant" in view.attributes:
            parts.append(_table(view.operation, shared))
        else:
            raise Untranslatable(f"the operation {view.operation.name}")
    attributes = [f"attributes #{number} = {{ {words} }}" for words, number in groups.items()]
    return "\n".join([*parts, *shared.intrinsics.values(), *attributes, *shared.metadata.lines(), ""])


def _symbol(op: ir.Operation) -> str:
    return str(ir.FlatSymbolRefAttr.get(op.attributes["sym_name"].value, op.context))


def _table(op: ir.Operation, shared: Shared) -> str:
    contents = table(op.attributes["initial_value"], shared.type(ir.TypeAttr(op.attributes["type"]).value))
    alignment = f", align {op.attributes['alignment'].value}" if "alignment" in op.attributes else ""
    return f"{_symbol(op)} = private constant {contents}{alignment}"


def _parameter(value: Value, attributes: str) -> str:
    alignment = re.search(r"llvm\.align = (\d+)", attributes)
    promises = " noalias" * ("llvm.noalias" in attributes) + (f" align {alignment[1]}" if alignment else "")
    return f"{value.type.text}{promises} {value.name}"


def _function(op: ir.Operation, shared: Shared, groups: dict[str, int]) -> str:
    """`groups` numbers the sets of function attributes."""
    attributes, blocks = op.attributes, op.regions[0].blocks
    type_ = ir.FunctionType(ir.TypeAttr(attributes["function_type"]).value)
    if len(type_.results) > 1 or len(blocks) > 1:
        raise Untranslatable("a function with several results or blocks")
    result = shared.type(type_.results[0]) if type_.results else VOID
    arguments = [Value(f"%a{i}", shared.type(input_)) for i, input_ in enumerate(type_.inputs)]
    promises = list(map(str, attributes["arg_attrs"])) if "arg_attrs" in attributes else [""] * len(arguments)
    passed = [word.value for word in attributes["passthrough"]] if "passthrough" in attributes else ["nounwind"]
    words = " ".join(word if word.isalpha() else f'"{word}"' for word in passed)
    # LLVM cannot see this past the empty assembly that pins a value, and would keep calls that nothing needs.
    words = words.replace('"barejax-pure"', "memory(none) willreturn")
    parameters = ", ".join(map(_parameter, arguments, promises))
    heading = f"{result.text} {_symbol(op)}({parameters}) #{groups.setdefault(words, len(groups))}"
    if not blocks:
        return f"declare {heading}"
    subprogram = shared.metadata.subprogram(str(attributes["sym_name"]))
    body = Body(shared, subprogram)
    body.debug = f", !dbg {shared.metadata.location(op.location, subprogram)}"
    returned = body.block(blocks[0], arguments)
    body.emit(f"ret {returned[0] if returned else 'void'}")
    linkage = "internal " * ("llvm.linkage" in attributes)
    return "\n".join([f"define {linkage}{heading} !dbg {subprogram} {{", "entry:", *body.locals, *body.lines, "}"])
