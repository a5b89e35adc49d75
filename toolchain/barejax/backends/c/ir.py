"""LLVM IR as Python objects. A scalar type is its LLVM spelling: "i32", "float", "ptr"."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from barejax.errors import CompileError
from barejax.locations import Location

FLOAT_BITS = {"float": 32, "double": 64}


def is_integer(type_: str) -> bool:
    return type_[0] == "i"


def bits(type_: str) -> int:
    return FLOAT_BITS.get(type_) or int(type_[1:])


def size_of(type_: str) -> int:
    return (bits(type_) + 7) // 8


def unsupported(what: str, location: Location | None = None) -> CompileError:
    return CompileError(f"the C back end cannot translate {what}", location)


@dataclass(eq=False)
class Value:
    """An instruction, or a "constant", "argument" or "global". An intrinsic's opcode is its bare name: "smax"."""

    opcode: str
    type: str
    operands: list[Value] = field(default_factory=list)
    number: int = 0  # a constant (signed; a float's bits; 0 or 1 for i1), a GEP's offset, or an array's bytes
    name: str = ""  # of a global or a callee; a comparison's predicate
    element: str = ""  # the scalar type that an alloca or a global is declared with
    flags: frozenset[str] = frozenset()
    strides: tuple[int, ...] = ()  # a GEP's bytes per step of each operand after the first
    alignment: int = 1
    blocks: list[Block] = field(default_factory=list, repr=False)  # a branch's targets, or a phi's sources
    data: bytes = field(default=b"", repr=False)  # a global's initialiser
    parent: Block | None = field(default=None, repr=False)
    location: Location | None = None

    @property
    def is_constant(self) -> bool:
        return self.opcode == "constant"


def constant(type_: str, number: int) -> Value:
    return Value("constant", type_, number=number)


@dataclass(eq=False)
class Block:
    phis: list[Value] = field(default_factory=list)
    body: list[Value] = field(default_factory=list)  # ends with "br", "ret" or "unreachable"

    @property
    def terminator(self) -> Value:
        return self.body[-1]

    @property
    def successors(self) -> list[Block]:
        return self.terminator.blocks

    def add(self, value: Value, position: int | None = None) -> Value:
        """Append a phi or an instruction, or insert it at `position`."""
        values = self.phis if value.opcode == "phi" else self.body
        values.insert(len(values) if position is None else position, value)
        value.parent = self
        return value


@dataclass(eq=False)
class Function:
    name: str
    result: str
    arguments: list[Value]
    blocks: list[Block] = field(default_factory=list)  # none in a declaration

    def instructions(self) -> Iterator[Value]:
        for block in self.blocks:
            yield from block.phis
            yield from block.body

    def replace(self, replacements: dict[Value, Value]) -> None:
        """Make every user of a key use its value."""
        for instruction in self.instructions():
            for index, operand in enumerate(instruction.operands):
                while operand in replacements:
                    operand = replacements[operand]
                instruction.operands[index] = operand


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    constants: dict[str, Value] = field(default_factory=dict)
