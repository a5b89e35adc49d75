"""One C file's worth of functions, with the constants and helpers that they need."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from barejax.backends.c import expressions as c
from barejax.backends.c.analysis import Analysis
from barejax.backends.c.arrays import Array
from barejax.backends.c.ir import Function, Value, size_of
from barejax.backends.c.parser import parse
from barejax.backends.c.statements import Line, Statement, mentioned, render
from barejax.backends.c.writer import FunctionWriter, Names
from barejax.deploy.library.c_header import comment_text
from barejax.support.artifacts import Lowered
from barejax.support.names import c_names

_ELEMENT_TYPES = ("i8", "i16", "i32", "i64", "float", "double")
_ASSIGNED_NAME = re.compile(r"(?:\w+\.)?([A-Za-z]\w*) *[-+*/]?=(?!=)")

REQUIREMENTS = """\
#if defined(__FAST_MATH__)
#error "compile this file without -ffast-math: its arithmetic is exact only in the order written"
#elif defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "this file needs a little-endian machine"
#elif defined(__SYNTHESIS__)
#elif defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif

/* What C leaves to the compiler: int has 32 bits, >> keeps the sign, and a cast to a signed type wraps. */
typedef char bj_requirements[sizeof(int) >= 4 && -1 >> 1 == -1 && (int8_t)200 == -56 ? 1 : -1];"""


@dataclass
class Definition:
    """A translated function."""

    name: str
    analysis: Analysis
    arrays: Mapping[Value, Array]  # everything that it reaches, by root
    parameters: list[str]  # their names
    body: list[Statement]

    @property
    def local_arrays(self) -> list[Array]:
        return [array for root, array in self.arrays.items() if root.opcode == "alloca"]

    def text(self, heading: str, preamble: Sequence[str] = (), after_arrays: Sequence[str] = ()) -> str:
        used = mentioned(self.body)
        lines = [heading + " {", *preamble]
        lines += [f"    {array.declarator};{_origin(array)}" for array in self.local_arrays]
        lines += after_arrays
        lines += [f"    (void){name};" for name in self.parameters if name not in used]
        is_bare_return = isinstance(self.body[-1], Line) and self.body[-1].text == "return"
        statements = list(render(self.body[: len(self.body) - is_bare_return]))
        return "\n".join([*lines, *statements[len(lines) == 1 and statements[:1] == [""] :], "}"])

    def scalar_heading(self) -> str:
        function = self.analysis.function
        parameters = [f"{c.c_type(value.type)} {name}" for value, name in zip(function.arguments, self.parameters)]
        return f"static {c.c_type(function.result)} {self.name}({', '.join(parameters) or 'void'})"


def _origin(array: Array) -> str:
    return f" /* {comment_text(str(array.location))} */" if array.location else ""


def _role(access: Value, analysis: Analysis) -> str:
    """A name for a constant array, from how it is used."""
    if access.opcode != "load":
        return "table"
    if not all(map(analysis.follows_counters, analysis.inputs(access))):
        return "lookup"
    user = analysis.users[access][0]
    user = analysis.users[user][0] if user.opcode in ("sext", "zext") else user
    return {"mul": "weights", "add": "bias"}.get(user.opcode.removeprefix("f"), "table")


def heading(start: str, parameters: Sequence[str]) -> str:
    line = f"{start}({', '.join(parameters) or 'void'})"
    return line if len(line) <= 100 else f"{start}(\n    " + ",\n    ".join(parameters) + ")"


class Unit:
    def __init__(self, lowered: Lowered, reserved: Iterable[str]) -> None:
        self.module = parse(lowered.llvm_ir, lowered.source_files)
        self._program = lowered.signature.name
        self.names = Names([*reserved, *self.module.functions])
        self.tables: dict[Value, Array] = {}
        self.subroutines: list[Definition] = []  # each after those that it calls
        self.external: dict[str, Function] = {}
        self._callees: dict[str, str] = {}

    def translate(self, name: str, parameters: Sequence[Array | str]) -> Definition:
        """`parameters` has an array for each pointer of the function, and a name for each scalar."""
        function = self.module.functions[name]
        analysis = Analysis(function, self.module)
        for value in function.instructions():
            if value.opcode == "call" and value.name not in self._callees:
                self._add_callee(self.module.functions[value.name])
        arrays = {v: p for v, p in zip(function.arguments, parameters, strict=False) if isinstance(p, Array)}
        scalars = {v: p for v, p in zip(function.arguments, parameters, strict=False) if isinstance(p, str)}
        arrays |= self._internal_arrays(analysis)
        writer = FunctionWriter(analysis, arrays, scalars, self._callees, Names(self.names.taken))
        names = [p if isinstance(p, str) else p.name for p in parameters]
        return Definition(self._callees.get(name, name), analysis, arrays, names, writer.body())

    def _add_callee(self, function: Function) -> None:
        if not function.blocks:
            self._callees[function.name], self.external[function.name] = function.name, function
            return
        self._callees[function.name] = self.names.like(f"{self._program}_{c_names([function.name])[0]}")
        parameters = [f"x{index}" for index in range(len(function.arguments))]
        self.subroutines.append(self.translate(function.name, parameters))

    def _internal_arrays(self, analysis: Analysis) -> dict[Value, Array]:
        users: dict[Value, list[Value]] = collections.defaultdict(list)
        for access, address in analysis.accesses():
            for root in address.roots.values():
                if root.opcode != "argument":
                    users[root].append(access)
        found = {
            root: self.tables.get(root) or self._array(root, accesses, analysis) for root, accesses in users.items()
        }
        self.tables |= {root: array for root, array in found.items() if root.opcode == "global"}
        return found

    def _array(self, root: Value, accesses: list[Value], analysis: Analysis) -> Array:
        used = [v.type if v.opcode == "load" else v.operands[1].type for v in accesses if v.opcode in ("load", "store")]
        candidates = [root.element] * (root.element in used or not used) + [
            t for t, _ in collections.Counter(used).most_common()
        ]
        type_ = next((t for t in candidates if t in _ELEMENT_TYPES), "i8")
        location = next((access.location for access in accesses if access.location), None)
        if root.opcode == "global":
            name = self.names.numbered(f"{self._program}_{_role(accesses[0], analysis)}")
        else:
            assigned = _ASSIGNED_NAME.match(location.text) if location else None
            name = self.names.numbered(c_names([assigned[1] if assigned else "buffer"])[0] + "_")
        array = Array(name, type_, c.c_type(type_), -(-root.number // size_of(type_)), location=location)
        return array.holding(root.data) if root.opcode == "global" else array

    def table_definitions(self) -> list[str]:
        return [f"static const {a.declarator} ={_origin(a)} {a.initialiser()};" for a in self.tables.values()]
