"""A circuit as a pipeline. A token moves along with each call, and everything waits while a result does."""

import functools
from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from barejax.backends.circuits.folding import Job
from barejax.backends.circuits.nets import Net, reached
from barejax.backends.circuits.scheduling import PipelineSchedule
from barejax.backends.circuits.shaping import shaped
from barejax.backends.circuits.unrolling import Dataflow
from barejax.backends.verilog.logic import Core, Facts, Logic, chosen, fitted, one_of, shape_of, stem_of


class Pipeline:
    def __init__(self, flow: Dataflow, period: float, interval: int) -> None:
        self.interval, self._state = interval, list(flow.state)
        self.flow = flow = shaped(flow, interval)
        self.schedule = PipelineSchedule([*flow.roots, *flow.state], flow.state, period, interval)
        self._nets = reached(flow.roots)
        self.latency = 1 + max((self.schedule.ready(net).clock for net in self.schedule.times), default=0)

    def build(self, logic: Logic, core: Core) -> Facts:
        self._logic, flow = logic, self.flow
        self._signals: dict[Net, Value] = {x: y for a, b in zip(flow.inputs, core.inputs) for x, y in zip(a, b)}
        self._held: dict[tuple[Net, int], Value] = {}
        self._sums: dict[Job, Value] = {}
        self._handshake(core)
        self._registers = {
            x: logic.register(
                f"state_{x.detail.name}", shape_of((x.low, x.high)), x.detail.port.initial[x.detail.index]
            )
            for x in self._state
        }
        self._signals |= self._registers
        self._newest = {
            x: Signal(self._registers[x].shape(), name=logic.name(f"newest_{x.detail.name}"))
            for x in self.schedule.forwarded
        }
        for net in self._nets:
            if net.operands:
                self._signals[net] = self._computed(net, self.schedule.times[net].clock)
        for leaf, net in flow.state.items():
            clock = self.schedule.writes[leaf]
            register, value = self._registers[leaf], self._at(net, clock)
            logic.update(register, value, self._enables(clock), resets=True)
            if leaf in self._newest:
                logic.module.d.comb += self._newest[leaf].eq(Mux(self._tokens[clock], value, register))
        core.outputs = [[self._at(net, self.latency) for net in port] for port in flow.outputs]
        multipliers = sum(len(net.detail.units) if net.op == "bank" else net.op == "multiply" for net in self._nets)
        names = [register.name for register in self._registers.values()]
        return Facts("pipeline", self.latency, self.interval, multipliers, self.schedule.longest_path, names)

    def _handshake(self, core: Core) -> None:
        logic = self._logic
        later = logic.register("call_at_stage", self.latency)
        core.out_valid = later[-1]
        self._advance = core.in_ready = logic.wire("advance", ~core.out_valid | core.out_ready)
        if self.interval > 1:
            wait, is_free = logic.register("clocks_to_wait", range(self.interval)), logic.register("is_free", initial=1)
            core.in_ready = self._advance & is_free
            starts = core.in_valid & is_free
            logic.update(wait, Mux(is_free, self.interval - 2, wait - 1), self._advance)
            logic.update(is_free, Mux(is_free, ~starts, wait == 0), self._advance, resets=True)
        self._tokens = Cat(core.in_valid if self.interval == 1 else starts, later)
        logic.update(later, self._tokens[:-1], self._advance, resets=True)
        self._enables = functools.cache(lambda clock: logic.wire(f"stage{clock}", self._tokens[clock] & self._advance))

    def _at(self, net: Net, clock: int) -> Value:
        """A register keeps its value until the next call reaches it, so each copy lasts for an interval."""
        if net.is_constant:
            return Const(net.low, shape_of((net.low, net.low)))
        if self.schedule.forwarded.get(net) == clock:
            return self._newest[net]
        made = self.schedule.writes.get(net, self.schedule.ready(net).clock)
        value = self._signals[net]
        for captured in range(made, clock, self.interval):
            value = self._captured(net, captured, value)
        return value

    def _captured(self, net: Net, clock: int, value: Value) -> Value:
        if (net, clock) not in self._held:
            when = self._advance if self.interval == 1 else self._enables(clock)
            self._held[net, clock] = self._logic.delayed(f"{stem_of(net)}_at{clock + 1}", value, when)
        return self._held[net, clock]

    def _computed(self, net: Net, clock: int) -> Value:
        if net.op == "result":
            return fitted(self._sums[net.detail], shape_of((net.low, net.high)))
        if net.op == "bank":
            self._bank(net, clock)
            return Const(0)
        operands = [self._at(x, clock) for x in net.operands]
        if self.schedule.ready(net).clock > clock:
            return self._logic.look_up(stem_of(net), net.detail, operands[0], self._advance)
        return self._logic.compute(net, operands)

    def _bank(self, net: Net, first: int) -> None:
        """A unit takes the operands of its step s at the clock `first` + s. `step` is s a clock before that."""
        logic, advance, tokens, stem = self._logic, self._advance, self._tokens, stem_of(net)
        step = logic.register(f"{stem}_step", range(max(self.interval, 2)))
        logic.update(step, Mux(tokens[first - 2], 0, step + 1), advance)

        def held(x: Net) -> Value:
            if x.is_constant:
                return self._at(x, first)
            operand = net.operands[net.detail.positions[x]]
            return self._captured(operand, first - 1, self._at(operand, first - 1))

        @functools.cache
        def in_turn(nets: tuple[Net, ...]) -> Value:
            distinct = {x: i for i, x in enumerate(dict.fromkeys(nets))}
            if len(distinct) == 1:
                value = held(nets[0])
            elif all(x.is_constant for x in nets):
                value = logic.look_up(f"{stem}_weights", [x.low for x in nets], step, advance)
            else:
                index = logic.look_up(f"{stem}_order", [distinct[x] for x in nets], step, advance)
                value = chosen(index, list(map(held, distinct)))
            within = min(x.low for x in nets), max(x.high for x in nets)
            return logic.delayed(f"{stem}_factor", fitted(value, shape_of(within)), advance)

        for unit in net.detail.units:
            lefts, rights = zip(*(pair for job in unit for pair in job.pairs))
            if unit[0].ring:
                assert unit[0].entering
                entering = self._registers[x] if (x := unit[0].entering) not in net.detail.positions else held(x)
                left = logic.delayed(f"{stem}_factor", self._ring(unit[0].ring, entering, first), advance)
            else:
                left = in_turn(lefts)
            product = logic.delayed(f"{stem}_product", left * in_turn(rights), advance)
            results = [x for x in self._nets if x.op == "result" and x.detail in unit]
            total = logic.register(
                f"{stem}_sum", shape_of((min([0, *(x.low for x in results)]), max([0, *(x.high for x in results)])))
            )
            starts = [
                (tokens[first + net.detail.last_step(job) - len(job.pairs) + 3], Const(job.constant)) for job in unit
            ]
            logic.update(total, one_of(starts, total) + product, advance)
            self._sums |= dict.fromkeys(unit, total)

    def _ring(self, leaves: Sequence[Net], entering: Value, first: int) -> Signal:
        """A delay line that takes its new number, and then turns once round. So no multiplexer reads it."""
        logic, tokens, ring = self._logic, self._tokens, [self._registers[x] for x in leaves]
        turns = logic.register("ring_turns")
        logic.update(turns, tokens[first - 1] | turns & ~tokens[first + len(ring)], self._advance, resets=True)
        moves = logic.wire("ring_moves", turns & self._advance)
        for register, value in zip(ring, [*ring[1:], Mux(tokens[first], entering, ring[0])]):
            logic.update(register, value, moves, resets=True)
        return ring[0]
