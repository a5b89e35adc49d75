"""NAME.c for a scan or a convolution over a stream: the step for one sample, in a pipelined loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from barejax.backends.c.arrays import Array, braced
from barejax.backends.c.expressions import integer
from barejax.backends.c.unit import heading
from barejax.backends.circuits.nets import Net, reached, width
from barejax.backends.circuits.ports import beats, ports_of
from barejax.backends.circuits.rerolling import one_step
from barejax.backends.circuits.scheduling import PipelineSchedule
from barejax.backends.circuits.shaping import shaped
from barejax.backends.circuits.unrolling import Dataflow, unroll
from barejax.backends.hls.design import pragma, preamble, state_name
from barejax.backends.hls.operators import block_rams
from barejax.backends.hls.options import Device, HlsOptions
from barejax.backends.hls.ports import Ports
from barejax.backends.protocol import Order
from barejax.errors import CompileError
from barejax.support.signature import Signature

_SYMBOLS = {"multiply": "*", "and": "&", "or": "|", "xor": "^", "less": "<", "equal": "==", "shift_right": ">>"}


def _c_type(low: int, high: int) -> str:
    return f"int{max(8, 1 << (width(min(low, -1), high) - 1).bit_length())}_t"


def _bits_on_the_way(net: Net) -> int:
    """With a sign. A sum's terms may be wider than it is."""
    factors = net.detail[0] if net.op == "sum" else [1] * len(net.operands)
    return 1 + max([net.width, *(x.width + abs(k).bit_length() - 1 for x, k in zip(net.operands, factors))])


def _expression(net: Net, xs: Sequence[str]) -> str:
    """`xs` have a type that holds every step."""
    match net.op:
        case "sum":
            terms = [*zip(xs, net.detail[0]), *[(integer(net.detail[1]).text, 1)] * bool(net.detail[1])]
            parts = [("- " if k < 0 else "+ ") + x + f" * {integer(abs(k)).text}" * (abs(k) > 1) for x, k in terms]
            return " ".join(parts).removeprefix("+ ")
        case "drop":
            return f"{xs[0]} >> {min(net.detail, net.operands[0].width)}"
        case "wrap":
            mask, half = (integer(n).text for n in ((1 << net.detail[0]) - 1, 1 << net.detail[0] - 1))
            return f"(({xs[0]} & {mask}) ^ {half}) - {half}" if net.detail[1] else f"{xs[0]} & {mask}"
        case "join":
            return f"{xs[0]} * {integer(1 << net.detail).text} + {xs[1]}"
        case "shift_left":
            return f"{xs[0]} * (INT64_C(1) << {xs[1]})"
        case "shift_right":
            return f"(int64_t){xs[0]} >> {xs[1]}"
        case "clamp":
            low, high = (integer(n).text for n in net.detail)
            return f"{xs[0]} < {low} ? {low} : {xs[0]} > {high} ? {high} : {xs[0]}"
        case "select":
            return "{} ? {} : {}".format(*xs)
        case "choose":
            return "".join(f"{xs[0]} == {i} ? {x} : " for i, x in enumerate(xs[1:-1])) + xs[-1]
    return f"{xs[0]} {_SYMBOLS[net.op]} {xs[1]}"


class SampleLoop:
    def __init__(self, signature: Signature, step: Dataflow, options: HlsOptions, initial: Sequence[bytes]) -> None:
        self.name, self.ports, self._step = signature.name, Ports(signature, options.interface), step
        self.options = options
        self.length, self.interval = self.ports.arrays[0].length, int(options.interval or 1)
        self.cycles_a_sample, self._nets = self.interval // self.length, reached(step.roots)
        self._states = {
            leaf.name: replace(Array.of_leaf(leaf), name=state_name(self.name, leaf.name)).holding(data)
            for leaf, data in zip(signature.states, initial)
            if leaf.size
        }
        self._tables = [net for net in self._nets if net.op == "table"]
        self.constant_bytes, self.array_bytes = sum(map(len, initial)), 0
        self.multipliers = math.ceil(sum(net.op == "multiply" for net in self._nets) / self.cycles_a_sample)
        self.block_rams = sum(block_rams(len(net.detail), net.width) for net in self._tables)
        arrays = [f"{'const ' * (x in self.ports.inputs)}{replace(x, length=1).declarator}" for x in self.ports.arrays]
        self.step_heading = heading(f"void {self.name}_step", arrays + [f"bool {x}" for x in self.ports.reset])

    @classmethod
    def find(cls, signature: Signature, order: Order, initial: Sequence[np.ndarray]) -> SampleLoop | None:
        """None unless one integer step, repeated, is proved to be the whole function."""
        options = order.options.hls or HlsOptions()
        is_plain = not (signature.failures or signature.methods or order.options.passes or options.reuse)
        if options.interface != "axi-stream" or not options.interval or not is_plain:
            return None
        try:
            ports = ports_of(signature, initial, None)
            is_block = 1 < beats(ports, "input") <= options.interval
            step = one_step(unroll(order.loops()[0], ports)) if is_block else None
        except CompileError:  # floats, or a loop that depends on the data
            return None
        if step is None or max(map(_bits_on_the_way, reached((step := shaped(step)).roots))) > 63:
            return None
        return cls(signature, step, options, [state.tobytes() for state in initial])

    def cycles(self, device: Device) -> tuple[int, int]:
        """The estimated latency and interval of a block."""
        step, period = self._step, device.cycle
        schedule = PipelineSchedule([*step.roots, *step.state], step.state, period, self.cycles_a_sample)
        slower = schedule.longest_path / period if schedule.slowest_loop else 1
        interval = math.ceil(self.cycles_a_sample * slower) * self.length
        return interval + 1 + max(schedule.ready(net).clock for net in schedule.times), interval

    def _place(self, leaf: Net) -> str:
        port = leaf.detail.port
        return f"{self._states[port.name].name if port.role == 'state' else port.name}[{leaf.detail.index}]"

    def _statements(self) -> list[str]:
        names = {net: integer(net.low).text if net.is_constant else f"bj_{i}" for i, net in enumerate(self._nets)}
        lines = []
        for net in (net for net in self._nets if not net.is_constant):
            xs = [f"{'(int64_t)' * (_bits_on_the_way(net) > 31)}{names[x]}" for x in net.operands]
            if net.op == "table":
                last = len(net.detail) - 1
                value = f"bj_table{self._tables.index(net)}[{xs[0]} < {last} ? {xs[0]} : {last}]"
            else:
                value = self._place(net) if net.op == "leaf" else _expression(net, xs)
            kind, where = _c_type(net.low, net.high), f" /* line {net.location.line} */" if net.location else ""
            lines.append(f"const {kind} {names[net]} = ({kind})({value});{where}")
        for port, (net,) in zip(self.ports.outputs, self._step.outputs):
            lines.append(f"{port.name}[0] = ({port.c_type}){names[net]};")
        return lines + [f"{self._place(leaf)} = {names[net]};" for leaf, net in self._step.state.items()]

    def loop(self, before: Sequence[str], arguments: Sequence[str], after: Sequence[str]) -> list[str]:
        """Over the samples, with the counter `bj_i`."""
        call = f"{self.name}_step({', '.join([*arguments, *(f'{x} && bj_i == 0' for x in self.ports.reset)])});"
        limits = [pragma(f"ALLOCATION operation instances=mul limit={self.multipliers}")]
        return [
            f"    samples: for (int32_t bj_i = 0; bj_i < {self.length}; bj_i++) {{",
            pragma(f"PIPELINE II={self.cycles_a_sample} style=flp"),
            *limits * (self.cycles_a_sample > 1 and self.multipliers > 0),
            *(f"        {line}" for line in (*before, call, *after)),
            "    }",
        ]

    def _step_text(self) -> str:
        ports, states = self.ports, self._states.values()
        lines = [self.step_heading + " {", pragma("INLINE")]
        lines += [pragma(f"ARRAY_PARTITION variable={state.name} type=complete dim=1") for state in states]
        lines += [f"    (void){x};" for x in (*(array.name for array in ports.inputs), *ports.reset)]
        for i, state in enumerate(states):
            lines += [
                f"    if ({ports.reset[0]}) {{",
                f"        static const {replace(state, name='bj_initial').declarator} = {state.initialiser()};",
                f"        reset{i}: for (int32_t bj_i = 0; bj_i < {state.length}; bj_i++) {{",
                pragma("UNROLL"),
                f"            {state.name}[bj_i] = bj_initial[bj_i];\n        }}\n    }}",
            ]
        return "\n".join([*lines, *(f"    {line}" for line in self._statements()), "}"])

    def _run_text(self) -> str:
        """For the plain testbench, and for calls from Python."""
        one = {x: replace(x, name=f"bj_one_{x.name}", length=1) for x in self.ports.arrays}
        before = [f"{x.declarator};" for x in one.values()]
        before += [f"{one[x].name}[0] = {x.name}[bj_i];" for x in self.ports.inputs]
        after = [f"{x.name}[bj_i] = {one[x].name}[0];" for x in self.ports.outputs]
        loop = self.loop(before, [x.name for x in one.values()], after)
        return "\n".join([self.ports.heading(f"{self.name}_run") + " {", *loop, "    return 0;", "}"])

    @property
    def source(self) -> str:
        data = [f"static {state.declarator} = {state.initialiser()};" for state in self._states.values()]
        for i, table in enumerate(self._tables):
            numbers = braced(integer(n).text for n in table.detail)
            data.append(f"static const {_c_type(table.low, table.high)} bj_table{i}[{len(table.detail)}] = {numbers};")
        return "\n\n".join([*preamble(self.name), *data, self._step_text(), self._run_text()]) + "\n"
