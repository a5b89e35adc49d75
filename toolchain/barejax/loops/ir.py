"""Structured loops over flat buffers: what `lower` produces, `memory` plans and `codegen` prints as MLIR."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from barejax.locations import Location
from barejax.loops.operators import Operator
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Symbol

if TYPE_CHECKING:
    from barejax.loops.scalar import Scalar

# "handle" is a pointer that the program only passes on, such as its QPU.
Space = Literal["workspace", "input", "output", "state", "table", "stack", "handle"]


@functools.cache
def register_type(dtype: np.dtype, lanes: int = 1) -> str:
    """MLIR's type for a value. A 16-bit float is carried as its bits: few cores can compute with one."""
    name = f"{'f' if dtype in (dtypes.F32, dtypes.F64) else 'i'}{dtypes.bits(dtype)}"
    return name if lanes == 1 else f"vector<{lanes}x{name}>"


@dataclass(eq=False)
class Buffer:
    dtype: np.dtype
    length: Index
    space: Space = "workspace"
    name: str = ""
    location: Location | None = None
    data: np.ndarray | None = None  # the contents of a table
    capacity: int = field(init=False)  # a parameter keeps it while each variant sets its own length
    serial: int = field(default_factory=itertools.count().__next__)

    def __post_init__(self) -> None:
        self.capacity = max(affine.high(self.length), 1)

    @property
    def nbytes(self) -> int:
        return self.capacity * self.dtype.itemsize


@dataclass(eq=False, slots=True)
class Op:
    """An operation on values in registers."""

    result: Scalar | None
    operator: Operator
    operands: tuple[Scalar, ...]
    location: Location | None


@dataclass(eq=False, slots=True)
class Access:
    """A load into `value`, or a store of it. A vector, or a word in a buffer of bytes, covers several elements."""

    is_store: bool
    value: Scalar
    buffer: Buffer
    index: Index
    address: Scalar  # `index`, computed, or the pointer that it goes `through`
    location: Location | None
    through: tuple[Scalar, int] | None = None  # a 32-bit pointer and an offset in bytes that reach the same place
    is_volatile: bool = False  # LLVM may not merge it with another, or move it. It goes `through` a pointer

    @property
    def nbytes(self) -> int:
        return self.value.dtype.itemsize * self.value.lanes


@dataclass(eq=False, slots=True)
class AddressOf:
    result: Scalar
    buffer: Buffer
    location: Location | None


@dataclass(eq=False, slots=True)
class Call:
    """A call to a function of the module, or to a C function. A buffer is passed as a pointer."""

    result: Scalar | None
    callee: str
    arguments: tuple[Scalar | Buffer, ...]
    written: tuple[Buffer, ...]
    location: Location | None


@dataclass(eq=False, slots=True)
class Define:
    """Before this point, the buffer holds nothing."""

    buffer: Buffer


@dataclass(eq=False, slots=True)
class For:
    """`body` for each value of `counter` from 0 to `count` - 1."""

    counter: Symbol
    count: Scalar
    body: Block
    location: Location | None


@dataclass(eq=False, slots=True)
class While:
    """`before`, and then, for as long as it leaves `condition` true, `body` and `before` again."""

    before: Block
    condition: Scalar
    body: Block
    location: Location | None


@dataclass(eq=False, slots=True)
class If:
    condition: Scalar
    then: Block
    otherwise: Block
    location: Location | None


@dataclass(eq=False, slots=True)
class Group:
    """Statements that the memory plan takes as one step. An outlined group becomes a function."""

    body: Block
    location: Location | None
    outlined: bool = False
    copy: tuple[Buffer, Buffer] | None = None  # the body copies all of the second buffer to the first


Statement: TypeAlias = Op | Access | AddressOf | Call | Define | For | While | If | Group
Block: TypeAlias = list[Statement]


_NESTING = (For, While, If, Group)


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if not isinstance(statement, _NESTING):
        return ()
    if isinstance(statement, While):
        return statement.before, statement.body
    return (statement.then, statement.otherwise) if isinstance(statement, If) else (statement.body,)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, _NESTING):
            for inner in blocks_of(statement):
                yield from walk(inner)


@dataclass(eq=False)
class Function:
    name: str
    parameters: tuple[Scalar | Buffer, ...]
    body: Block
    result: Scalar | None = None
    inline: bool | None = None  # None leaves it to LLVM


@dataclass(eq=False)
class Module:
    """The exported functions, and what they share."""

    entries: list[Function] = field(default_factory=list)
    helpers: dict[str, Function] = field(default_factory=dict)
    tables: dict[tuple[np.dtype, bytes], Buffer] = field(default_factory=dict)
    large_tables_as_bytes: bool = False  # LLVM prints and parses a string far faster than a list of numbers
    external_functions: dict[str, None] = field(default_factory=dict)  # an ordered set
