"""NAME.c for synthesis: the translated function, with its state, its labels and its pragmas."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import replace

from barejax import __version__
from barejax.backends.c.addresses import roots_of
from barejax.backends.c.analysis import MEMORY_INTRINSICS
from barejax.backends.c.arrays import Array
from barejax.backends.c.expressions import Expression
from barejax.backends.c.helpers import helpers_for
from barejax.backends.c.ir import Function, Value, size_of, unsupported
from barejax.backends.c.statements import If, Line, Loop, Statement, blocks_of, walk
from barejax.backends.c.unit import REQUIREMENTS, Definition, Unit
from barejax.backends.hls.nests import LONGEST_IN_REGISTERS, Nest
from barejax.backends.hls.options import Device, HlsOptions
from barejax.backends.hls.ports import Ports
from barejax.backends.hls.schedule import Partition, Schedule
from barejax.errors import CompileError
from barejax.support.artifacts import Lowered

_QUIET = """\
#if defined(__GNUC__) && !defined(__SYNTHESIS__)
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wunused-label"
#endif"""


def state_name(program: str, leaf: str) -> str:
    return f"{program}_state_{leaf}"


class Design:
    def __init__(self, lowered: Lowered, options: HlsOptions, device: Device, initial_state: Sequence[bytes]) -> None:
        signature, name = lowered.signature, lowered.signature.name
        self.name, self.options = name, options
        self.ports = ports = Ports(signature, options.interface)
        self.interval = self._choose_interval()
        states = {
            leaf.name: replace(Array.of_leaf(leaf), name=state_name(name, leaf.name)).holding(data)
            for leaf, data in zip(signature.states, initial_state)
        }
        self.states = list(states.values())
        self._unit = unit = Unit(lowered, [*ports.names, *(state.name for state in self.states)])
        function = unit.module.functions[f"{name}_run"]
        _check_synthesisable(function, unit)

        # A port that is not plain memory is read, or written, once: a local array stands in for it.
        self._locals = {
            port: replace(port, name=unit.names.like(f"{port.name}_local")) for port in self._staged(function)
        }
        inside = [states.get(leaf.name) or Array.of_leaf(leaf) for leaf in signature.inputs + signature.outputs]
        self._top = unit.translate(function.name, [*ports.dimensions, *(self._locals.get(x, x) for x in inside)])
        self.schedule = Schedule(self._top, unit.subroutines, device.cycle)
        if self.interval:
            self._check_unrollable()
            self.schedule.pipeline_function(self.interval, options.reuse)
        else:
            are_memories = ports.dimensions or options.interface == "axi-lite"
            kept = [*self.states, *(self._locals.values() if are_memories else ports.arrays)]
            in_registers = [array for array in kept if array.length <= LONGEST_IN_REGISTERS]
            self.schedule.pipeline_loops(
                in_registers,
                [x for x in ports.arrays if x not in in_registers],
                device.capacity.dsp_slices if device.capacity else None,
            )
        self._labels: collections.Counter[str] = collections.Counter()
        self._index = unit.names.like("i")
        self.source = self._source()

    def _choose_interval(self) -> int | None:
        options, longest = self.options, self.ports.transfer_cycles(self.ports.arrays)
        if options.interval and options.interval < longest:
            raise CompileError(
                f"interval={options.interval} conflicts with interface={options.interface!r}, "
                f"which takes {longest} cycles to move the longest array"
                f"\n  try: interval={longest}, or plain ports"
            )
        return options.interval or (options.reuse and max(options.reuse, longest))

    def _staged(self, function: Function) -> list[Array]:
        if self.ports.dimensions:  # a copy would pass the actual end, so these ports stay memories
            return []
        if self.options.interface == "axi-lite":
            return self.ports.arrays
        first = len(self.ports.signature.inputs)
        pointers = [value.operands[0] for value in function.instructions() if value.opcode == "load"]
        read = {root for pointer in pointers for root in roots_of(pointer)}
        return [port for port, argument in zip(self.ports.outputs, function.arguments[first:]) if argument in read]

    def _check_unrollable(self) -> None:
        if locations := self.schedule.top.variable_loops():
            setting = "reuse" if self.options.reuse else "interval"
            raise CompileError(
                f"{setting}={getattr(self.options, setting)} pipelines the whole function, which unrolls every loop, "
                "but how often this one runs depends on the data"
                f"\n  try: a fixed number of rounds, or leave out {setting}",
                locations[0],
            )

    @property
    def state_roots(self) -> list[Value]:
        return [root for root, array in self._top.arrays.items() if array in self.states]

    @property
    def constant_bytes(self) -> int:
        return sum(len(array.data or b"") for array in (*self._unit.tables.values(), *self.states))

    @property
    def array_bytes(self) -> int:
        return sum(x.length * size_of(x.type) for x in (*self._top.local_arrays, *self._locals.values()))

    def is_in_registers(self, array: Array) -> bool:
        partition = self.schedule.partitions.get(array)
        if array in self.ports.arrays and self.options.interface == "axi-lite":
            return False
        return bool(self.interval or (partition and partition.kind == "complete"))

    def _label(self, stem: str) -> str:
        self._labels[stem] += 1
        return stem if self._labels[stem] == 1 else f"{stem}_{self._labels[stem]}"

    def _annotate(self, definition: Definition, nests: Sequence[Nest]) -> None:
        by_loop = {nest.loop: nest for nest in nests}
        for statement in walk(definition.body):
            if isinstance(statement, Loop):
                nest, location = by_loop[statement.source], statement.location
                statement.label = self._label(f"line{location.line}" if location else "loop")
                styles = {"unrolled": ["UNROLL"], "pipelined": [f"PIPELINE II={nest.interval}"]}
                statement.pragmas = styles.get(nest.style, ["PIPELINE off"])
                if not nest.is_constant:
                    fewest = nest.count.fewest if nest.count and nest.counter and nest.is_bounded else 0
                    statement.pragmas.append(f"LOOP_TRIPCOUNT min={fewest} max={nest.trips}")
                    statement.note = "" if nest.is_bounded else "only the data bounds this loop: max is a guess"

    def _copy(self, stem: str, target: Array, source: Array) -> Loop:
        index = self._index
        is_parallel = self.interval or (self.is_in_registers(target) and (source.data or self.is_in_registers(source)))
        return Loop(
            f"for (int32_t {index} = 0; {index} < {source.length}; {index}++)",
            [Line(f"{target.name}[{index}] = {source.name}[{index}]")],
            label=self._label(stem),
            pragmas=["UNROLL" if is_parallel else "PIPELINE II=1"],
        )

    def _write_back(self, body: list[Statement]) -> None:
        """Copy the local arrays to the output ports before each return that may be a success."""
        for statement in list(body):
            if isinstance(statement, Line) and statement.text.startswith("return") and "return -" not in statement.text:
                staged = [port for port in self.ports.outputs if port in self._locals and port.length]
                body[-1:-1] = [self._copy(f"write_{port.name}", port, self._locals[port]) for port in staged]
            for inner in blocks_of(statement):
                self._write_back(inner)

    def _top_text(self, initial: Sequence[Array]) -> str:
        top, ports, schedule = self._top, self.ports, self.schedule
        self._write_back(top.body)
        reads = [port for port in ports.inputs if port in self._locals and port.length]
        resets: list[Statement] = [
            self._copy(f"reset_{a.name.split('_state_', 1)[1]}", a, b) for a, b in zip(self.states, initial) if a.length
        ]
        top.body[:0] = [self._copy(f"read_{port.name}", self._locals[port], port) for port in reads]
        top.body[:0] = [If(Expression(name, "bool"), resets) for name in ports.reset]
        top.parameters = ports.names

        wires = [port for port in ports.arrays if self.is_in_registers(port)]
        pragmas = [] if ports.top != f"{self.name}_run" else ports.pragmas([port.name for port in wires])
        pragmas += (
            [f"PIPELINE II={self.interval}{' style=flp' * (ports.interface == 'axi-stream')}"] if self.interval else []
        )
        pragmas += [f"ALLOCATION operation instances={name} limit={count}" for name, count in schedule.limits.items()]
        partitions = {port: Partition("complete", port.length) for port in wires}
        partitions |= {array: chosen for array, chosen in schedule.partitions.items() if array in top.arrays.values()}
        partitions = {a: chosen for a, chosen in partitions.items() if a in wires or a not in ports.arrays}
        banked = [pragma(chosen.pragma(array.name)) for array, chosen in partitions.items() if array.length]
        declared = [f"    {array.declarator};" for array in self._locals.values()]
        return top.text(ports.heading(f"{self.name}_run"), [*map(pragma, pragmas), *declared], banked)

    def _source(self) -> str:
        unit, functions = self._unit, []
        for nest in self.schedule.functions.values():
            self._annotate(nest.definition, list(nest.walk()))
        for definition in unit.subroutines:
            functions.append(definition.text(definition.scalar_heading(), [pragma("INLINE")]))
        initial = [
            replace(state, name=unit.names.like(state.name.replace("_state_", "_initial_", 1))) for state in self.states
        ]
        functions.append(self._top_text(initial))
        sections = [
            *preamble(self.name),
            *unit.table_definitions(),
            *(f"static const {array.declarator} = {array.initialiser()};" for array in initial if array.length),
            *(f"static {array.declarator} = {array.initialiser()};" for array in self.states if array.length),
            *helpers_for("\n".join(functions), for_synthesis=True),
            *functions,
        ]
        return "\n\n".join(sections) + "\n"


def preamble(name: str) -> list[str]:
    heading = f"/* {name}, for Vitis HLS: generated by barejax {__version__}. Do not edit. */"
    return [heading, f'#include "{name}.h"', _QUIET, REQUIREMENTS]


def pragma(text: str) -> str:
    return f"#pragma HLS {text}"


def _check_synthesisable(function: Function, unit: Unit) -> None:
    for value in function.instructions():
        if value.opcode in MEMORY_INTRINSICS:
            raise unsupported(f"{value.opcode} for synthesis", value.location)
        if value.opcode == "call" and not unit.module.functions[value.name].blocks:
            raise CompileError(f"a call to the C function {value.name} cannot be synthesised", value.location)
