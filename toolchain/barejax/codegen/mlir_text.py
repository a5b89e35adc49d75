"""Prints planned loops as MLIR: func, scf, arith, math, vector and memref, with a core's intrinsics from llvm."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from barejax.errors import CompileError
from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.entry import OnStruct
from barejax.loops.memory import MemoryPlan
from barejax.loops.operators import CONVERSIONS
from barejax.loops.scalar import Scalar
from barejax.support import dtypes
from barejax.support.artifacts import WORKSPACE_ALIGNMENT
from barejax.support.timing import Marked

_INTERNAL = "llvm.linkage = #llvm.linkage<internal>"
_NOWHERE = ' loc("barejax":0:0)'  # LLVM wants a location on every call, and line 0 stands for none
# Of a location, all but its mark, which holds for all that share the code.
_PLACE = re.compile(r' loc\((?:callsite\()?"[^"]*":\d+:(?:0\b.*)?')
_WORD = 4
_LARGE_TABLE = 1024


def print_module(module: ir.Module, plan: MemoryPlan, one_workspace: bool) -> str:
    """Without `one_workspace`, each buffer is a local array. Entries that return a status were planned."""
    printer = _ModulePrinter(module, plan, one_workspace)
    entries = [printer.function(f, takes_workspace=one_workspace and f.result is not None) for f in module.entries]
    helpers = [printer.function(function, private=True) for function in module.helpers.values()]
    tables = [
        _table(table, printer.table_type(table)) for table in module.tables.values() if table in printer.used_tables
    ]
    parts = [*tables, *printer.declarations.values(), *helpers, *printer.kernel_texts, *entries]
    return "module {\n" + "\n".join(parts) + "\n}\n"


class _Name(NamedTuple):
    text: str
    type: str

    def __str__(self) -> str:
        return self.text


def _attributes(inline: bool | None = None, is_pure: bool = False) -> str:
    """An unwinder is not linked. A loop that copies stays a loop: a small C library's memcpy moves single bytes."""
    inlining = {True: ', "alwaysinline"', False: ', "noinline"', None: ""}[inline]
    purity = ', "barejax-pure"' * is_pure
    return f'passthrough = ["nounwind", "no-builtins"{inlining}{purity}]'


def _memref(buffer: ir.Buffer) -> str:
    return f"memref<{buffer.capacity}x{'i8' if buffer.dtype == dtypes.BOOL else ir.register_type(buffer.dtype)}>"


def _aligned(name: str, operands: Sequence[_Name], result: str, alignment: int, *attributes: str) -> str:
    """In the generic form, because the releases of MLIR spell an alignment in different ways."""
    values, types = ", ".join(x.text for x in operands), ", ".join(x.type for x in operands)
    return f'"{name}"({values}) {{{", ".join([f"alignment = {alignment}", *attributes])}}} : ({types}) -> {result}'


def _table(table: ir.Buffer, type_: str) -> str:
    assert table.data is not None
    facts = f'sym_name = "{table.name}", sym_visibility = "private", constant, type = {type_}'
    contents = f'initial_value = dense<"0x{table.data.tobytes().hex()}"> : {type_.replace("memref", "tensor")}'
    return _aligned("memref.global", (), "()", max(table.dtype.itemsize, _WORD), facts, contents)


def _literal(value: Scalar) -> str:
    number = np.asarray(value.constant)
    if value.dtype == dtypes.BOOL:
        text = "true" if number else "false"
    elif value.dtype in (dtypes.F32, dtypes.F64):
        text = f"0x{int(number.view(dtypes.unsigned(value.dtype))):X}"
    else:
        text = str(number.view(dtypes.signed(value.dtype)))
    if value.lanes > 1:
        return f"dense<{text}> : {value.type}"
    return text if value.dtype == dtypes.BOOL else f"{text} : {value.type}"


def _operation(op: ir.Op, names: Sequence[str]) -> str:
    operator, values, types = op.operator, ", ".join(names), [x.type for x in op.operands]
    result = "()" if op.result is None else op.result.type
    match operator.name:
        case "llvm.call_intrinsic":
            rest = f'"{operator.intrinsic}"({values}) : ({", ".join(types)}) -> {result}'
        case "llvm.inline_asm":
            rest = f'has_side_effects "", "{operator.constraints}" {values} : ({", ".join(types)}) -> {result}'
        case "vector.extract":
            rest = f"{values}[{operator.lane}] : {result} from {types[0]}"
        case "arith.cmpi" | "arith.cmpf":
            rest = f"{operator.predicate}, {values} : {types[0]}"
        case "arith.select" if op.operands[0].lanes > 1:
            rest = f"{values} : {types[0]}, {result}"
        case name if name in CONVERSIONS:
            rest = f"{values} : {types[0]} to {result}"
        case _:
            flags = f" overflow<{operator.no_wrap}>" if operator.no_wrap else " fastmath<contract>" * operator.contract
            rest = f"{values}{flags} : {result}"
    return f"{operator.name} {rest}"


@functools.lru_cache(maxsize=256)
def _location(location: Location | None) -> str:
    """Only the file's name: the same program must give the same bytes wherever it is built."""
    if location is None:
        return _NOWHERE
    name = re.sub(rb"[^A-Za-z0-9._ -]", _escaped, Path(location.file).name.encode(errors="replace"))
    # Upstream gives an operation its own file in the line tables only if its location is a call site.
    column = location.mark if isinstance(location, Marked) else 0
    return f' loc(callsite("{name.decode()}":{location.line}:{column} at "":0:0))'


def _escaped(byte: re.Match[bytes]) -> bytes:
    return b"\\%02X" % byte[0][0]


class _ModulePrinter:
    def __init__(self, module: ir.Module, plan: MemoryPlan, one_workspace: bool) -> None:
        self.external_functions, self.plan, self.one_workspace = module.external_functions, plan, one_workspace
        self._as_bytes = module.large_tables_as_bytes
        self.used_tables: set[ir.Buffer] = set()
        self.declarations: dict[str, str] = {}
        self.kernel_texts: list[str] = []
        self._kernels: dict[str, str] = {}

    def storage(self, buffer: ir.Buffer) -> ir.Buffer:
        return self.plan.storage.get(buffer, buffer)

    def table_type(self, table: ir.Buffer) -> str:
        return f"memref<{table.nbytes}xi8>" if self._as_bytes and table.capacity > _LARGE_TABLE else _memref(table)

    def alignment(self, buffer: ir.Buffer) -> int:
        """The caller's arrays have only their element's."""
        return max(buffer.dtype.itemsize, _WORD if self.storage(buffer).space in ("workspace", "table") else 1)

    def declare(self, symbol: str, signature: str, location: Location | None) -> None:
        declaration = f"func.func private @{symbol}{signature} attributes {{{_attributes()}}}"
        if self.declarations.setdefault(symbol, declaration) != declaration:
            raise CompileError(f"the C function {symbol} is called with different types", location)

    def function(self, function: ir.Function, private: bool = False, takes_workspace: bool = False) -> str:
        body = _FunctionPrinter(self)
        parameters = [body.struct(function)] if isinstance(function, OnStruct) else []
        parameters += [body.parameter(value) for value in function.parameters if not body.knows(value)]
        if takes_workspace:
            handles = sum(isinstance(x, ir.Buffer) and x.space == "handle" for x in function.parameters)
            attributes = f"{{llvm.noalias, llvm.align = {WORKSPACE_ALIGNMENT}}}"
            workspace = f"%$workspace: memref<{self.plan.workspace_bytes}xi8> {attributes}"
            parameters.insert(len(parameters) - handles, workspace)
        body.block(function.body)
        flags = [_attributes(function.inline, is_pure=private and function.inline is False), *[_INTERNAL] * private]
        return f"func.func {'private ' * private}@{function.name}" + body.text(parameters, flags, function.result)

    def kernel(self, group: ir.Group) -> tuple[str, list[Scalar | ir.Buffer]]:
        """The function for an outlined group, and the values to call it with. Equal groups share one."""
        body = _FunctionPrinter(self, captures=True)
        body.block(group.body)
        text = body.text(body.captured_parameters, [_attributes(inline=False), _INTERNAL], None)
        key = _PLACE.sub("", text)
        if key not in self._kernels:
            self._kernels[key] = f"kernel{len(self._kernels)}"
            self.kernel_texts.append(f"func.func private @{self._kernels[key]}{text}")
        return self._kernels[key], body.captured


class _FunctionPrinter:
    def __init__(self, module: _ModulePrinter, captures: bool = False) -> None:
        self.module, self.captures = module, captures
        self.captured: list[Scalar | ir.Buffer] = []
        self.captured_parameters: list[str] = []
        self._names: dict[object, _Name] = {}
        self._pointers: dict[Scalar, _Name] = {}  # of the present region
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._indent = "  "
        self._last_location: tuple[Location | None, str] = None, _NOWHERE

    def text(self, parameters: Sequence[str], attributes: Sequence[str], result: Scalar | None) -> str:
        returned = "" if result is None else f" {self.name(result)} : {result.type}"
        head = f"({', '.join(parameters)}){'' if result is None else ' -> ' + result.type}"
        lines = [f"{head} attributes {{{', '.join(attributes)}}} {{", *self._prologue, *self._lines]
        return "\n".join([*lines, f"  return{returned}{_NOWHERE}", "}" + _NOWHERE])

    def _fresh(self, key: object, type_: str, text: str = "") -> _Name:
        self._names[key] = _Name(f"%{text or len(self._names)}", type_)
        return self._names[key]

    def parameter(self, value: Scalar | ir.Buffer) -> str:
        if isinstance(value, Scalar):
            return f"{self._fresh(value, value.type)}: {value.type}"
        # A kernel's result may overlap its operand on purpose. Nothing else overlaps.
        alone = value.space in ("table", "input") or not self.captures and value.space != "handle"
        name = self._fresh(value, _memref(value), "" if self.captures else value.name)
        return f"{name}: {name.type}{' {llvm.noalias}' * alone}"

    def knows(self, value: Scalar | ir.Buffer) -> bool:
        return value in self._names

    def struct(self, function: OnStruct) -> str:
        type_ = f"memref<{function.struct_bytes}xi8>"
        for field, offset in function.offsets.items():
            view = f"memref.view %$self[{self.index(offset)}][] : {type_} to {_memref(field)}"
            self._hoisted(field, _memref(field), view)
        return f"%$self: {type_} {{llvm.noalias}}"

    def _hoisted(self, key: object, type_: str, definition: str, location: Location | None = None) -> _Name:
        name = self._fresh(key, type_)
        self._prologue.append(f"  {name} = {definition}{_location(location)}")
        return name

    def index(self, number: int) -> _Name:
        return self._names.get(number) or self._hoisted(number, "index", f"arith.constant {number} : index")

    def name(self, value: Scalar | ir.Buffer) -> _Name:
        value = self.module.storage(value) if isinstance(value, ir.Buffer) else value
        if value in self._names:
            return self._names[value]
        if isinstance(value, Scalar) and value.constant is not None:
            return self._hoisted(value, value.type, f"arith.constant {_literal(value)}")
        if self.captures:
            self.captured.append(value)
            self.captured_parameters.append(self.parameter(value))
            return self._names[value]
        assert isinstance(value, ir.Buffer), "a scalar is used where it was not computed"
        type_, plan = _memref(value), self.module.plan
        if value.space == "table":
            self.module.used_tables.add(value)
            stored = self.module.table_type(value)
            table = self._hoisted(
                value if stored == type_ else object(), stored, f"memref.get_global @{value.name} : {stored}"
            )
            view = f"memref.view {table}[{self.index(0)}][] : {stored} to {type_}"
            return table if stored == type_ else self._hoisted(value, type_, view)
        if not self.module.one_workspace:
            return self._local(value)
        view = f"memref.view %$workspace[{self.index(plan.offsets[value])}][] : memref<{plan.workspace_bytes}xi8>"
        return self._hoisted(value, type_, f"{view} to {type_}", value.location)

    def _local(self, buffer: ir.Buffer) -> _Name:
        no_operands = "operandSegmentSizes = array<i32: 0, 0>"
        definition = _aligned("memref.alloca", (), _memref(buffer), self.module.alignment(buffer), no_operands)
        return self._hoisted(buffer, _memref(buffer), definition, buffer.location)

    def _line(self, text: str, location: Location | None) -> None:
        if location is not self._last_location[0]:
            self._last_location = location, _location(location)
        self._lines.append(f"{self._indent}{text}{self._last_location[1]}")

    def _temporary(self, type_: str, definition: str, location: Location | None) -> _Name:
        name = self._fresh(object(), type_)
        self._line(f"{name} = {definition}", location)
        return name

    def _define(self, result: Scalar | None, definition: str, location: Location | None) -> None:
        self._line(definition if result is None else f"{self._fresh(result, result.type)} = {definition}", location)

    def _nested(self, opening: str, block: ir.Block) -> None:
        self._lines.append(f"{self._indent}{opening} {{")
        outer = self._indent, self._pointers
        self._indent, self._pointers = self._indent + "  ", {}
        self.block(block)
        self._indent, self._pointers = outer

    def block(self, block: ir.Block) -> None:
        for statement in block:
            match statement:
                case ir.Op(result, _, operands, location):
                    self._define(result, _operation(statement, [self.name(x).text for x in operands]), location)
                case ir.Access():
                    self._access(statement)
                case ir.AddressOf(result, buffer, location):
                    name = self.name(buffer)
                    extract = f"memref.extract_aligned_pointer_as_index {name} : {name.type} -> index"
                    pointer = self._temporary("index", extract, location)
                    self._define(result, f"arith.index_cast {pointer} : index to i32", location)
                case ir.Call(result, callee, arguments, _, location):
                    self._call(result, callee, arguments, location)
                case ir.Define(buffer) if buffer.space == "stack":
                    self._local(buffer)
                case ir.For(counter, count, body, location):
                    zero, limit, one = map(self.name, (count.like(0), count, count.like(1)))
                    counted = f"{self._fresh(counter.value, 'i32')} = {zero} to {limit} step {one}"
                    self._nested(f"scf.for {counted} : i32", body)
                    self._line("}", location)
                case ir.While(before, condition, body, location):
                    self._nested("scf.while : () -> ()", before)
                    self._line(f"  scf.condition({self.name(condition)})", location)
                    self._nested("} do", body)
                    self._line("  scf.yield", location)
                    self._line("}", location)
                case ir.If(condition, then, otherwise, location):
                    self._nested(f"scf.if {self.name(condition)}", then)
                    if otherwise:
                        self._nested("} else", otherwise)
                    self._line("}", location)
                case ir.Group(copy=(a, b)) if self.module.storage(a) is self.module.storage(b):
                    pass
                case ir.Group(body, location, outlined):
                    if outlined and not self.captures:
                        self._call(None, *self.module.kernel(statement), location)
                    else:
                        self.block(body)

    def _call(
        self, result: Scalar | None, callee: str, arguments: Sequence[Scalar | ir.Buffer], location: Location | None
    ) -> None:
        is_external = callee in self.module.external_functions
        names = [
            self._pointer(self.name(x), location) if is_external and isinstance(x, ir.Buffer) else self.name(x)
            for x in arguments
        ]
        signature = f"({', '.join(name.type for name in names)}) -> {'()' if result is None else result.type}"
        if is_external:
            self.module.declare(callee, signature, location)
        self._define(result, f"func.call @{callee}({', '.join(map(str, names))}) : {signature}", location)

    def _pointer(self, buffer: _Name, location: Location | None) -> _Name:
        """One C function may get arrays of any size, so it is declared to take their first elements."""
        one = f"memref<1x{buffer.type.partition('x')[2]}"
        layout = "to offset: [0], sizes: [1], strides: [1]"
        return self._temporary(one, f"memref.reinterpret_cast {buffer} {layout} : {buffer.type} to {one}", location)

    def _place(self, access: ir.Access) -> tuple[str, list[_Name]]:
        """The dialect that makes an access, and the operands that say where."""
        value, buffer, location = access.value, self.name(access.buffer), access.location
        if access.through:
            base, offset = access.through
            if base not in self._pointers:
                cast = f"llvm.inttoptr {self.name(base)} : i32 to !llvm.ptr"
                self._pointers[base] = self._temporary("!llvm.ptr", cast, location)
            moved = f"llvm.getelementptr {self._pointers[base]}[{offset}] : (!llvm.ptr) -> !llvm.ptr, i8"
            return "llvm", [self._temporary("!llvm.ptr", moved, location)]
        if access.address.constant is not None:
            index = self.index(int(access.address.constant))
        else:
            index = self._temporary("index", f"arith.index_cast {self.name(access.address)} : i32 to index", location)
        if value.dtype.itemsize > access.buffer.dtype.itemsize:
            word = f"memref<1x{value.type}>"
            buffer = self._temporary(word, f"memref.view {buffer}[{index}][] : {buffer.type} to {word}", location)
            index = self.index(0)
        return "memref" if value.lanes == 1 else "vector", [buffer, index]

    def _access(self, access: ir.Access) -> None:
        value, itemsize, at = access.value, access.buffer.dtype.itemsize, access.index
        dialect, place = self._place(access)
        name = f"{dialect}.{'store' if access.is_store else 'load'}"
        stored = [self.name(value)] if access.is_store else []
        if dialect == "memref" and access.nbytes == itemsize:
            text = f"{name} {''.join(f'{x}, ' for x in stored)}{place[0]}[{place[1]}] : {place[0].type}"
        else:
            steps = [at] if isinstance(at, int) else [at.constant, *at.terms.values()]
            widest = self.module.alignment(access.buffer) if access.nbytes > itemsize else itemsize
            alignment = math.gcd(widest, *(step * itemsize for step in steps))
            flags = ["volatile_"] * access.is_volatile
            text = _aligned(name, stored + place, "()" if access.is_store else value.type, alignment, *flags)
        self._define(None if access.is_store else value, text, access.location)
