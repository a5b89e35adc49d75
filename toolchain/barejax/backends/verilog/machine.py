"""The loop IR as a state machine: one block runs at a time, on one multiplier, with long arrays in RAM."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from barejax.backends.circuits import delays
from barejax.backends.circuits.nets import Net, Range
from barejax.backends.circuits.ports import Port
from barejax.backends.circuits.unrolling import Cell, Evaluator
from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.scalar import Scalar
from barejax.support import dtypes

_LONGEST_IN_REGISTERS = 16


@dataclass(frozen=True, eq=False)
class Register:
    """The detail of a leaf."""

    name: str
    is_steady: bool = False  # it does not change while a scalar that holds it is in use


@dataclass(frozen=True, eq=False)
class Ram:
    name: str
    within: Range
    depth: int
    contents: Sequence[int] = ()


@dataclass(eq=False)
class Block:
    """Registers change at its end. `runs` is the most times that a call runs it, if that is known."""

    runs: int | None
    location: Location | None
    writes: dict[Net, Net] = field(default_factory=dict)
    accesses: list[Net] = field(default_factory=list)  # reads and writes of RAM, in order
    condition: Net | None = None
    targets: tuple[Block, ...] = ()  # the first if the condition holds. With none, the results are ready


class Machine(Evaluator):
    def __init__(self, module: ir.Module, storage: Mapping[ir.Buffer, ir.Buffer], ports: Sequence[Port]) -> None:
        super().__init__(module.helpers)
        entry, self._storage = module.entries[0], storage
        self.buffers = dict(zip(ports, (x for x in entry.parameters if isinstance(x, ir.Buffer)), strict=True))
        self._ports = {buffer: port for port, buffer in self.buffers.items()}
        self.leaves: dict[Cell, Net] = {}
        self.rams: dict[ir.Buffer, Ram] = {}
        self.blocks: list[Block] = []
        self._homes: dict[Scalar, Block] = {}
        self._carried: dict[tuple[Block, Net], Net] = {}
        self._runs: int | None = 0
        self.block = self.restart = self._new_block()
        self._restore_state()
        self._end()
        self._runs = 1
        self.block = self.start = self._new_block()
        self.run(entry.body)
        self._end()
        self.finish = self.block

    def _new_block(self) -> Block:
        self.blocks.append(Block(self._runs, self.circuit.location))
        return self.blocks[-1]

    def _end(self, *targets: Block, condition: Net | None = None) -> None:
        """Go on in the first of the targets."""
        self.block.writes |= {self.leaf(cell): net for cell, net in self.cells.items() if net is not self.leaf(cell)}
        self.cells = collections.ChainMap()
        if condition is not None and condition.is_constant:
            self.block.targets = (targets[not condition.low],)
        else:
            self.block.targets, self.block.condition = targets, condition
        self.block = targets[0] if targets else self.block

    def _register(self, name: str, within: Range, is_steady: bool = False) -> Net:
        return self.circuit.net("leaf", (), within, Register(name, is_steady))

    def _describe(self, buffer: ir.Buffer) -> tuple[str, Range]:
        if port := self._ports.get(buffer):
            # Until it is finished, a result's place may hold any value of its type.
            within = port.limits if port.role == "input" else dtypes.limits(buffer.dtype)
            return f"state_{port.name}" if port.role == "state" else f"{port.name}_held", within
        return f"line{buffer.location.line}_array" if buffer.location else "variable", dtypes.limits(buffer.dtype)

    def leaf(self, cell: Cell) -> Net:
        if cell not in self.leaves:
            name, within = self._describe(cell[0])
            self.leaves[cell] = self._register(f"{name}_{cell[1]}", within, cell[0].space == "input")
        return self.leaves[cell]

    def ram(self, buffer: ir.Buffer) -> Ram | None:
        if buffer.data is not None:
            is_long = buffer.capacity * dtypes.bits(buffer.dtype) > delays.LARGEST_LOGIC_TABLE
        else:
            is_long = buffer.capacity > _LONGEST_IN_REGISTERS and buffer.space not in ("input", "output")
        if is_long and buffer not in self.rams:
            name, within = self._describe(buffer)
            numbers = () if buffer.data is None else self.numbers(buffer)
            within = (min(numbers), max(numbers)) if numbers else within
            self.rams[buffer] = Ram(
                name.replace("array", "table") if numbers else name, within, buffer.capacity, numbers
            )
        return self.rams.get(buffer)

    def cell(self, cell: Cell) -> Net:
        return self.cells.get(cell) or self.leaf(cell)

    def define(self, x: Scalar, net: Net) -> None:
        self.scalars[x], self._homes[x] = net, self.block

    def value(self, x: Scalar) -> Net:
        """A value of an earlier block comes in a register."""
        net = super().value(x)
        if net.is_constant or self._homes[x] is self.block or (net.op == "leaf" and net.detail.is_steady):
            return net
        if (key := (self._homes[x], net)) not in self._carried:
            name = f"line{net.location.line}_value" if net.location else "value"
            self._carried[key] = self._register(name, (net.low, net.high), is_steady=True)
            self._homes[x].writes[self._carried[key]] = net
        return self._carried[key]

    def access(self, access: ir.Access, buffer: ir.Buffer) -> None:
        buffer = self._storage.get(buffer, buffer)
        if not (ram := self.ram(buffer)):
            return super().access(access, buffer)
        index = self.value(access.address)
        if access.is_store:
            return self._write(ram, index, self.value(access.value))
        if ram.contents and index.is_constant:
            return self.define(access.value, self.circuit.table(index, ram.contents))
        return self.define(access.value, self._read(ram, index))

    def _read(self, ram: Ram, index: Net) -> Net:
        number = self.circuit.net("read", (index,), ram.within, (ram, object()))
        self.block.accesses += [] if number.is_constant else [number]
        return number

    def _write(self, ram: Ram, index: Net, value: Net) -> None:
        self.block.accesses.append(self.circuit.net("write", (index, value), (0, 0), (ram, object())))

    def _is_plain(self, block: ir.Block) -> bool:
        """Whether running it where it does not apply costs no clock and changes no RAM."""
        return not any(
            isinstance(x, ir.For | ir.While | ir.Call)
            or (isinstance(x, ir.Access) and self.ram(self._storage.get(x.buffer, x.buffer)))
            for x in ir.walk(block)
        )

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Group(copy=(a, b)) if self._storage.get(a, a) is self._storage.get(b, b):
                pass
            case ir.For(counter, count, body):
                index, loop = self._enter(self.value(count))
                self.define(counter.value, index)
                self.run(body)
                self._leave(index, self.value(count), *loop)
            case ir.While(before, condition, body):
                runs, after, self._runs = self._runs, self._new_block(), None
                self._end(head := self._new_block())
                self.run(before)
                self._end(self._new_block(), after, condition=self.value(condition))
                self.run(body)
                self._end(head)
                self.block, self._runs = after, runs
            case ir.If(condition, then, otherwise) if not self._is_plain(then + otherwise):
                yes, no, after = self._new_block(), self._new_block(), self._new_block()
                self._end(yes, no, condition=self.value(condition))
                for block, body in ((yes, then), (no, otherwise)):
                    self.block = block
                    self.run(body)
                    self._end(after)
            case _:
                super().statement(statement)

    def _enter(self, count: Net) -> tuple[Net, tuple[Block, Block]]:
        location, zero = self.circuit.location, self.circuit.constant(0)
        name = f"line{location.line}_counter" if location else "counter"
        index, after = self._register(name, (0, max(count.high - 1, 1)), is_steady=True), self._new_block()
        self._runs = self._runs and self._runs * max(count.high, 1)
        self.block.writes[index] = zero
        self._end(head := self._new_block(), after, condition=self.circuit.less(zero, count))
        return index, (head, after)

    def _leave(self, index: Net, count: Net, head: Block, after: Block) -> None:
        circuit = self.circuit
        self.block.writes[index] = circuit.sum([(index, 1)], 1)
        self._end(after, head, condition=circuit.equal(index, circuit.sum([(count, 1)], -1)))
        self._runs = after.runs

    def _restore_state(self) -> None:
        """After a reset. Registers need no code for that."""
        for port, buffer in self.buffers.items():
            if port.role == "state" and (ram := self.ram(buffer)):
                count = self.circuit.constant(port.size)
                index, loop = self._enter(count)
                initial = Ram(f"initial_{port.name}", (min(port.initial), max(port.initial)), port.size, port.initial)
                self._write(ram, index, self._read(initial, index))
                self._leave(index, count, *loop)
