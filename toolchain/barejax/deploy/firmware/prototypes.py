"""Asks clang for the prototype of a function in the user's C, so that typedefs and macros count."""

import functools
import json
import re
import struct
from typing import Any

import numpy as np

from barejax.deploy.firmware.link import clang_flags
from barejax.deploy.firmware.zig import run_zig, zig_folder
from barejax.frontends.c_prototypes import CType, Prototype
from barejax.registry import Target

_PROBE = "barejax_probe"
_SUGAR = ("QualType", "TypedefType", "ElaboratedType", "ParenType", "TypeOfExprType", "DecayedType", "AttributedType")
_STANDARD = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"


def _desugared(node: dict[str, Any]) -> dict[str, Any]:
    while (node["kind"] in _SUGAR or node["kind"] == "PredefinedSugarType") and node.get("inner"):
        node = node["inner"][-1]
    return node


def _number(node: dict[str, Any], target: Target) -> np.dtype | None:
    name = node["type"]["qualType"] if node["kind"] == "BuiltinType" else "int" if node["kind"] == "EnumType" else ""
    if name in ("float", "double", "bool", "_Bool"):
        return np.dtype({"float": "f4", "double": "f8"}.get(name, "?"))
    sizes = {"char": 1, "short": 2, "int": 4, "long": struct.calcsize("l") if target.is_host else 4, "long long": 8}
    size = sizes.get(re.sub("^(un)?signed ", "", name))
    is_unsigned = name.startswith("unsigned") or name == "char" and not target.is_host
    return np.dtype(f"{'iu'[is_unsigned]}{size}") if size else None


def _c_type(node: dict[str, Any], target: Target) -> CType:
    inner = _desugared(node)
    is_pointer = inner["kind"] == "PointerType"
    if is_pointer:
        inner = _desugared(inner["inner"][-1])
    while inner["kind"] == "ConstantArrayType":
        inner = _desugared(inner["inner"][-1])
    return CType(node["type"]["qualType"], _number(inner, target), is_pointer)


@functools.lru_cache(maxsize=256)
def read_prototype(name: str, text: str, target: Target) -> Prototype | None:
    """None if `text` does not declare it in types that can be known here. A vendor's headers may be missing."""
    if not re.search(rf"\b{name}\b", text):
        return None
    text = re.sub(r"""(?m)^\s*#\s*include\s*([<"].*?[>"])""", r"\n#if __has_include(\1)\n#include \1\n#endif\n", text)
    own_headers = ["-ffreestanding", "-nostdinc", "-idirafter", str(zig_folder() / "lib" / "include")]
    flags = own_headers if target.is_host else clang_flags(target)
    dump = ["-fsyntax-only", "-ferror-limit=0", "-Xclang", "-ast-dump=json", "-Xclang", f"-ast-dump-filter={_PROBE}"]
    source = f"{_STANDARD}{text}\n;typedef __typeof__({name}) {_PROBE};\n"
    output = run_zig(["clang", *flags, *dump, "-x", "c", "-"], text=source, may_fail=True)
    probe = json.loads(output or "{}")
    function = _desugared(probe["inner"][0]) if probe.get("inner") and not probe.get("isInvalid") else {}
    if function.get("kind") not in ("FunctionProtoType", "FunctionNoProtoType") or function.get("variadic"):
        return None
    result, *parameters = (_c_type(node, target) for node in function["inner"])
    spelt = f"{result.text} {name}({', '.join(x.text for x in parameters) or 'void'})"
    return Prototype(spelt, None if result.text == "void" else result, tuple(parameters))
