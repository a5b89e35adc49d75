"""Runs the loop IR on nets in place of numbers. What comes out is a circuit with no loops."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from barejax.backends.circuits.nets import Circuit, Net
from barejax.backends.circuits.operations import check_integer, compute
from barejax.backends.circuits.ports import Port
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.scalar import Scalar

MOST_STATEMENTS = 2_000_000
Cell = tuple[ir.Buffer, int]


@dataclass(frozen=True)
class Dataflow:
    """One call. The nets of `inputs` and the keys of `state` are leaves."""

    circuit: Circuit
    inputs: list[list[Net]]  # by port
    outputs: list[list[Net]]
    state: dict[Net, Net]  # to its next value, in the order of the ports' elements

    @property
    def roots(self) -> list[Net]:
        return [*(net for port in self.outputs for net in port), *self.state.values()]


@dataclass(frozen=True, eq=False)
class Element:
    """The detail of a leaf."""

    port: Port
    index: int

    @property
    def name(self) -> str:
        return f"{self.port.name}_{self.index}"


class Evaluator:
    """Straight-line code, and branches whose two sides are both computed."""

    def __init__(self, helpers: Mapping[str, ir.Function]) -> None:
        self.circuit, self.helpers = Circuit(), helpers
        self.scalars: dict[Scalar, Net] = {}
        self.cells: ChainMap[Cell, Net] = ChainMap()
        self._tables: dict[ir.Buffer, list[int]] = {}
        self._line: Location | None = None

    def value(self, x: Scalar) -> Net:
        if x.constant is None:
            return self.scalars[x]
        check_integer(x.dtype, "this value", self.circuit.location)
        return self.circuit.constant(int(x.constant))

    def define(self, x: Scalar, net: Net) -> None:
        self.scalars[x] = net

    def cell(self, cell: Cell) -> Net | None:
        """None where nothing was written."""
        return self.cells.get(cell)

    def numbers(self, table: ir.Buffer) -> list[int]:
        if table not in self._tables:
            assert table.data is not None
            self._tables[table] = list(map(int, table.data.tolist()))
        return self._tables[table]

    def run(self, block: ir.Block) -> None:
        for statement in block:
            self.circuit.location = getattr(statement, "location", None) or self._line
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Op(result=Scalar() as result):
                self.define(result, compute(self.circuit, statement, list(map(self.value, statement.operands))))
            case ir.Access():
                check_integer(statement.value.dtype, "this value", statement.location)
                self.access(statement, statement.buffer)
            case ir.Group(body):
                self.run(body)
            case ir.If(condition, then, otherwise):
                self._both_sides(self.value(condition), then, otherwise)
            case ir.Call():
                self._call(statement)

    def access(self, access: ir.Access, buffer: ir.Buffer) -> None:
        circuit, index = self.circuit, self.value(access.address)
        if buffer.data is not None:
            return self.define(access.value, circuit.table(index, self.numbers(buffer)))
        positions = range(max(index.low, 0), min(index.high + 1, buffer.capacity))
        if not access.is_store:
            known = [self.cell((buffer, i)) for i in (positions if index.is_constant else range(positions.stop))]
            values = [x or circuit.constant(0) for x in known] or [circuit.constant(0)]
            return self.define(access.value, values[0] if index.is_constant else circuit.choose(index, values))
        value = self.value(access.value)
        for i in positions:
            is_here = circuit.equal(index, circuit.constant(i))
            self.cells[buffer, i] = circuit.select(is_here, value, self.cell((buffer, i)) or value)
        return None

    def _both_sides(self, condition: Net, then: ir.Block, otherwise: ir.Block) -> None:
        if condition.is_constant:
            return self.run(then if condition.low else otherwise)
        before, written, location = self.cells, [], self.circuit.location
        for block in (then, otherwise):
            self.cells = before.new_child()
            self.run(block)
            written.append(self.cells.maps[0])
        self.cells, self.circuit.location = before, location
        for cell in {**written[0], **written[1]}:
            sides = [net for side in written if (net := side.get(cell) or self.cell(cell))]
            self.cells[cell] = self.circuit.select(condition, sides[0], sides[-1])
        return None

    def _call(self, call: ir.Call) -> None:
        if call.callee not in self.helpers:
            raise CompileError(f"a call to the C function {call.callee} cannot be made into hardware", call.location)
        function, outer, self._line = self.helpers[call.callee], self._line, self.circuit.location
        for parameter, argument in zip(function.parameters, call.arguments):
            assert isinstance(parameter, Scalar) and isinstance(argument, Scalar)
            self.define(parameter, self.value(argument))
        self.run(function.body)
        assert call.result is not None and function.result is not None
        self.define(call.result, self.value(function.result))
        self._line = outer


class _Unroller(Evaluator):
    _statements = 0

    def statement(self, statement: ir.Statement) -> None:
        self._statements += 1
        if self._statements > MOST_STATEMENTS:
            raise CompileError(
                f"as one pipeline, the function unrolls to more than {MOST_STATEMENTS:,} operations\n"
                "  try: leave out interval, or compile one step of the outer loop with state=",
                self.circuit.location,
            )
        match statement:
            case ir.For(counter, count, body, location):
                for i in range(self._known(count, location)):
                    self.define(counter.value, self.circuit.constant(i))
                    self.run(body)
            case ir.While(before, condition, body, location):
                self.run(before)
                while self._known(condition, location):
                    self.run(body + before)
            case ir.Define(buffer):  # or a branch would merge what it writes here with an earlier round's
                for i in range(buffer.capacity):
                    self.cells.maps[0].pop((buffer, i), None)
            case _:
                super().statement(statement)

    def _known(self, x: Scalar, location: Location | None) -> int:
        if not (net := self.value(x)).is_constant:
            raise CompileError(
                "interval asks for a call every so many clocks, but how often this loop runs depends on the data\n"
                "  try: a fixed number of rounds, or leave out interval",
                location,
            )
        return net.low


def unroll(module: ir.Module, ports: Sequence[Port]) -> Dataflow:
    """`ports` are the parameters of the entry."""
    unroller, entry = _Unroller(module.helpers), module.entries[0]
    circuit, leaves = unroller.circuit, {}
    buffers = dict(zip(ports, (x for x in entry.parameters if isinstance(x, ir.Buffer)), strict=True))
    for port, buffer in buffers.items():
        if port.role != "output":
            leaves[port] = [circuit.net("leaf", (), port.limits, Element(port, i)) for i in range(port.size)]
            unroller.cells.update({(buffer, i): leaf for i, leaf in enumerate(leaves[port])})
    unroller.run(entry.body)
    left = {port: [unroller.cells[buffer, i] for i in range(port.size)] for port, buffer in buffers.items()}
    return Dataflow(
        circuit,
        [leaves[port] for port in ports if port.role == "input"],
        [left[port] for port in ports if port.role == "output"],
        {leaf: net for port in ports if port.role == "state" for leaf, net in zip(leaves[port], left[port])},
    )
