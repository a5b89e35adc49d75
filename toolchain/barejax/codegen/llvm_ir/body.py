"""The instructions of one function, as they are written."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from jaxlib.mlir import ir

from barejax.codegen.llvm_ir.line_tables import Metadata
from barejax.codegen.llvm_ir.types import VOID, Type, Untranslatable, Value, parse_type

# From an operation and its operands to its results.
Rule: TypeAlias = Callable[["Body", ir.Operation, list[Value]], Sequence[Value]]


@dataclass
class Shared:
    """What the functions of a module have in common. The caches spare calls to MLIR's printer."""

    rules: Mapping[str, Rule]
    metadata: Metadata = field(default_factory=Metadata)
    intrinsics: dict[str, str] = field(default_factory=dict)
    texts: dict[ir.Attribute | ir.Type, str] = field(default_factory=dict)

    def text(self, thing: ir.Attribute | ir.Type) -> str:
        if (text := self.texts.get(thing)) is None:
            text = self.texts[thing] = str(thing)
        return text

    def type(self, type_: ir.Type) -> Type:
        return parse_type(self.text(type_))


class Body:
    def __init__(self, shared: Shared, subprogram: str) -> None:
        self.shared, self._subprogram = shared, subprogram
        self.label = "entry"
        self.locals: list[str] = []  # they go first, where LLVM turns them into registers
        self.lines: list[str] = []
        self.debug = ""
        self._values: dict[ir.Value, Value] = {}
        self._numbers = itertools.count()

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def result_type(self, op: ir.Operation) -> Type:
        return self.shared.type(op.results[0].type) if op.results else VOID

    def attribute(self, op: ir.Operation, name: str) -> str:
        """Its text, or nothing."""
        attributes = op.attributes
        return self.shared.text(attributes[name]) if name in attributes else ""

    def marked(self, op: ir.Operation) -> str:
        """`debug` with the operation's mark, if it has one: see support/timing.py."""
        return f", !dbg {self.shared.metadata.location(op.location, self._subprogram, with_mark=True)}"

    def emit(self, instruction: str, debug: str = "") -> None:
        self.lines.append(f"  {instruction}{debug or self.debug}")

    def value(self, instruction: str, type_: Type, debug: str = "") -> Value:
        name = "%" + self.fresh()
        self.emit(f"{name} = {instruction}", debug)
        return Value(name, type_)

    def call(self, callee: str, arguments: Sequence[Value], type_: Type) -> list[Value]:
        instruction = f"call {type_.text} {callee}({', '.join(map(str, arguments))})"
        if type_ is not VOID:
            return [self.value(instruction, type_)]
        self.emit(instruction)
        return []

    def intrinsic(self, name: str, arguments: Sequence[Value], type_: Type) -> list[Value]:
        self.shared.intrinsics[name] = f"declare {type_.text} @{name}({', '.join(x.type.text for x in arguments)})"
        return self.call(f"@{name}", arguments, type_)

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def block(self, block: ir.Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Translate all but the terminator, and give its operands."""
        values, rules, outer, location = self._values, self.shared.rules, self.debug, None
        values.update(zip(block.arguments, arguments, strict=True))
        *views, terminator = block.operations
        for view in views:
            op = view.operation
            if location is None or op.location != location:
                location = op.location
                self.debug = f", !dbg {self.shared.metadata.location(location, self._subprogram)}"
            if (name := op.name) not in rules:
                raise Untranslatable(f"the operation {name}")
            values.update(zip(op.results, rules[name](self, op, [values[x] for x in op.operands]), strict=True))
        self.debug = outer
        return [values[x] for x in terminator.operands]
