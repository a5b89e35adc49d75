"""The part of a function that decides how often its loops run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from barejax.loops import ir
from barejax.loops.scalar import Scalar

Loop = ir.For | ir.While
_FLOAT_STEPS = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf")


def _reads_by_type(op: ir.Op) -> bool:
    """Whether an operation that is signed or unsigned reads its operands as their type does."""
    found = re.fullmatch(
        r"([su])[lg][te]|arith\.(?:div|rem|shr|min|max|ext)([su])i", op.operator.predicate or op.operator.name
    )
    sign = found and (found[1] or found[2])
    return all(x.dtype.kind == "i" if sign == "s" else x.low >= 0 for x in op.operands) if sign else True


def is_followed(op: ir.Op) -> bool:
    """A float is followed only while it could be a counter: moved by constants."""
    if op.result is None or any(x.lanes > 1 for x in (op.result, *op.operands)):
        return False
    if all(x.dtype.kind != "f" for x in (op.result, *op.operands)):
        return op.operator.name.startswith("arith.") and _reads_by_type(op)
    has_constant = any(x.constant is not None for x in op.operands)
    return has_constant and op.operator.name in (*_FLOAT_STEPS, "arith.cmpf")


class Slice:
    def __init__(self, body: ir.Block) -> None:
        self.definitions: dict[Scalar, ir.Op | ir.Access] = {}
        self._stores: dict[ir.Buffer, list[tuple[ir.Access, tuple[Scalar, ...]]]] = defaultdict(list)
        self._escaped: set[ir.Buffer] = set()
        self._needed: set[ir.Op | ir.Access] = set()
        self._changed: dict[Loop, list[ir.Buffer]] = {}
        self._blocks: dict[int, ir.Block] = {}
        self._follow(list(self._index(body, ())))

    def _index(self, block: ir.Block, conditions: tuple[Scalar, ...]) -> Iterator[Scalar]:
        """Note who defines what, and give the scalars that end loops, with the conditions that they stand under."""
        for statement in block:
            if isinstance(statement, ir.Op):
                if statement.result is not None:
                    self.definitions[statement.result] = statement
            elif isinstance(statement, ir.Access):
                if not statement.is_store:
                    self.definitions[statement.value] = statement
                elif statement.buffer.space == "stack":
                    self._stores[statement.buffer].append((statement, conditions))
            elif isinstance(statement, ir.Call):
                self._escaped.update(x for x in (*statement.arguments, *statement.written) if isinstance(x, ir.Buffer))
            elif isinstance(statement, ir.AddressOf):
                self._escaped.add(statement.buffer)
            elif isinstance(statement, ir.While):
                yield from (statement.condition, *conditions)
            elif isinstance(statement, ir.For) and statement.count.constant is None:
                yield from (statement.count, *conditions)
            if blocks := ir.blocks_of(statement):
                inner = (*conditions, statement.condition) if isinstance(statement, ir.If) else conditions
                for nested in blocks:
                    yield from self._index(nested, inner)

    def _is_variable(self, access: ir.Access) -> bool:
        buffer = access.buffer
        is_whole = buffer.capacity == 1 and access.nbytes == buffer.nbytes
        return buffer.space == "stack" and is_whole and buffer not in self._escaped

    def _follow(self, pending: list[Scalar]) -> None:
        while pending:
            source = self.definitions.get(pending.pop())
            if source is None or source in self._needed:
                continue
            if isinstance(source, ir.Op) and is_followed(source):
                self._needed.add(source)
                pending += source.operands
            elif isinstance(source, ir.Access) and self._is_variable(source):
                self._needed.add(source)
                for store, conditions in self._stores.pop(source.buffer, ()):
                    self._needed.add(store)
                    pending += (store.value, *conditions)

    def statements(self, block: ir.Block) -> ir.Block:
        """Those of the block that matter. Groups are opened."""
        if id(block) not in self._blocks:
            kept = self._blocks[id(block)] = []
            for statement in block:
                if isinstance(statement, ir.Group):
                    kept += self.statements(statement.body)
                elif (
                    statement in self._needed
                    or _varies(statement)
                    or any(self.statements(inner) for inner in ir.blocks_of(statement))
                ):
                    kept.append(statement)
        return self._blocks[id(block)]

    def _stored(self, blocks: tuple[ir.Block, ...]) -> Iterator[ir.Buffer]:
        for statement in (statement for block in blocks for statement in self.statements(block)):
            if isinstance(statement, ir.Access) and statement.is_store:
                yield statement.buffer
            yield from self._stored(ir.blocks_of(statement))

    def changed(self, loop: Loop) -> list[ir.Buffer]:
        """The variables that matter and that the loop sets."""
        if loop not in self._changed:
            self._changed[loop] = list(dict.fromkeys(self._stored(ir.blocks_of(loop))))
        return self._changed[loop]


def _varies(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.While) or isinstance(statement, ir.For) and statement.count.constant is None
