"""The hardware of a state machine. Each clock of each block is one flip-flop of a one-hot state."""

from collections import defaultdict
from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Signal, Value, signed

from barejax.backends.circuits import delays
from barejax.backends.circuits.nets import Net, reached
from barejax.backends.circuits.ports import Port
from barejax.backends.circuits.scheduling import Schedule, Time
from barejax.backends.circuits.sums import Speller, gathered
from barejax.backends.verilog.logic import Core, Facts, Logic, fitted, one_of, shape_of, stem_of
from barejax.backends.verilog.machine import Block, Machine, Ram

_SHARING = 2.0  # ns, to choose between the operands of all that use one multiplier or RAM
_Request = tuple[Value, list[Value]]  # when, and with which operands


def _roots(block: Block) -> list[Net]:
    return [*block.writes.values(), *block.accesses, *([block.condition] if block.condition else [])]


def _rebuild(block: Block, new: dict[Net, Net]) -> None:
    block.writes = {leaf: new[net] for leaf, net in block.writes.items()}
    block.accesses, block.condition = [new[net] for net in block.accesses], block.condition and new[block.condition]


def _resource(net: Net) -> Ram | str | None:
    return net.detail[0] if net.op in ("read", "write") else net.op if net.op == "multiply" else None


class _BlockSchedule(Schedule):
    """The multiplier and each RAM take one request a clock, and answer in the next."""

    def __init__(self, block: Block, period: float) -> None:
        super().__init__(period)
        earlier = {}
        last: dict[Ram, Net] = {}
        for access in block.accesses:
            earlier[access], last[access.detail[0]] = last.get(access.detail[0]), access
        multiplying: set[int] = set()
        self.nets: dict[Net, None] = {}
        for root in (*block.accesses, *_roots(block)):  # a rewritten access may be newer than those that follow it
            self.nets |= dict.fromkeys(reached([root], known=self.nets))
        for net in self.nets:
            if not _resource(net):
                self.place(net, period - _SHARING / 2, is_fed_back=True)
                continue
            start = self.start(net)
            clock = start.clock + (start.nanoseconds > max(period - delays.REGISTER - _SHARING, 0))
            if before := earlier.get(net):
                clock = max(clock, self.times[before].clock + 1)
            while net.op == "multiply" and clock in multiplying:
                clock += 1
            multiplying.update([clock] * (net.op == "multiply"))
            self.times[net] = Time(clock, 0.0)
        self.length = 1 + max((self.ready(net).clock for net in self.nets), default=0)

    def ready(self, net: Net) -> Time:
        time = self.times[net]
        later = {"multiply": delays.MULTIPLIER, "read": delays.BLOCK_RAM}.get(net.op)
        return Time(time.clock + 1, later) if later else time


class Sequencer:
    def __init__(self, machine: Machine, period: float) -> None:
        self.machine, self.schedules = machine, {}
        for block in machine.blocks:
            _rebuild(block, gathered(machine.circuit, _roots(block)))
            _rebuild(block, Speller(machine.circuit, {}).spelt(_roots(block)))
            if _roots(block) or not block.targets:
                self.schedules[block] = _BlockSchedule(block, period)
        clocks = [None if block.runs is None else block.runs * x.length for block, x in self.schedules.items()]
        self.latency = None if None in clocks else 1 + sum(filter(None, clocks))

    def build(self, logic: Logic, core: Core) -> Facts:
        self._logic, machine = logic, self.machine
        self._registers: dict[Net, Signal] = {}
        self._writes: defaultdict[Net, list[tuple[Value, Value]]] = defaultdict(list)
        self._requests: defaultdict[tuple[Ram | str, str], list[_Request]] = defaultdict(list)
        self._answers: dict[Ram | str, Signal] = {}
        self._entries: defaultdict[Block, list[Value]] = defaultdict(list)
        self._resetting: set[Net] = set()
        ports = {role: [port for port in machine.buffers if port.role == role] for role in ("input", "state", "output")}
        names = [name for port in ports["state"] for name in self._state(port)]

        core.in_ready, core.out_valid = idle, done = logic.register("is_idle"), logic.register("is_done")
        restarts = logic.update(logic.register("restarts", initial=1), 0, resets=True)
        starts = logic.wire("starts", idle & core.in_valid)
        self._enter(machine.restart, restarts)
        self._enter(machine.start, starts)
        for port, values in zip(ports["input"], core.inputs):
            for leaf, value in zip(self._leaves(port), values):
                self._writes[leaf].append((starts, value))
        states = {
            block: logic.register(f"line{block.location.line}_state" if block.location else "state", x.length)
            for block, x in self.schedules.items()
        }
        for block, state in states.items():
            self._block(block, state)
        for block, state in states.items():
            logic.update(state, Cat(Cat(self._entries[block]).any(), state[:-1]), resets=True)
        restored = Cat(
            state[-1] for block, state in states.items() if not block.targets and block is not machine.finish
        )
        logic.update(idle, restored.any() | idle & ~core.in_valid | done & core.out_ready, resets=True)
        logic.update(done, states[machine.finish][-1] | done & ~core.out_ready, resets=True)
        core.outputs = [list(map(self._register, self._leaves(port))) for port in ports["output"]]

        for leaf, register in self._registers.items():
            writes = self._writes[leaf] or [(Const(0), register)]
            logic.update(register, one_of(writes), Cat(when for when, _ in writes).any(), leaf in self._resetting)
        rams = self._resources()
        places = [name if isinstance(name, str) else f"{rams[name[0]]}[{name[1]}]" for name in names]
        longest = max(schedule.longest_path for schedule in self.schedules.values())
        interval = self.latency and self.latency + 1
        return Facts("state machine", self.latency, interval, int("multiply" in self._answers), longest, places)

    def _leaves(self, port: Port) -> list[Net]:
        return [self.machine.leaf((self.machine.buffers[port], i)) for i in range(port.size)]

    def _state(self, port: Port) -> Sequence[str | tuple[Ram, int]]:
        if ram := self.machine.ram(self.machine.buffers[port]):
            return [(ram, i) for i in range(port.size)]
        self._resetting.update(self._leaves(port))
        return [self._register(leaf, number).name for leaf, number in zip(self._leaves(port), port.initial)]

    def _register(self, leaf: Net, initial: int = 0) -> Signal:
        if leaf not in self._registers:
            self._registers[leaf] = self._logic.register(leaf.detail.name, shape_of((leaf.low, leaf.high)), initial)
        return self._registers[leaf]

    def _enter(self, block: Block, when: Value) -> None:
        seen = set()
        while block not in self.schedules and block not in seen:
            seen.add(block)
            block = block.targets[0]
        self._entries[block].append(when)

    def _block(self, block: Block, state: Signal) -> None:
        schedule, logic = self.schedules[block], self._logic
        signals: dict[Net, Value] = {}
        held: dict[Net, Value] = {}

        def at(net: Net, clock: int) -> Value:
            made = schedule.ready(net)
            if clock == made.clock or made == (0, 0.0):
                return signals[net]
            if net not in held:
                held[net] = logic.delayed(f"{stem_of(net)}_held", signals[net], state[made.clock])
            return held[net]

        for net in schedule.nets:
            clock, shape = schedule.times[net].clock, shape_of((net.low, net.high))
            operands = [at(x, clock) for x in net.operands]
            if resource := _resource(net):
                self._requests[resource, net.op].append((state[clock], operands))
                signals[net] = fitted(self._answer(resource), shape)
            elif net.operands:
                signals[net] = logic.compute(net, operands)
            else:
                signals[net] = Const(net.low, shape) if net.is_constant else self._register(net)
        for leaf, net in block.writes.items():
            self._writes[leaf].append((state[-1], fitted(at(net, schedule.length - 1), self._register(leaf).shape())))
        holds = at(block.condition, schedule.length - 1) if block.condition else Const(1)
        for target, when in zip(block.targets, (holds, ~holds)):
            self._enter(target, state[-1] & when)

    def _answer(self, resource: Ram | str) -> Signal:
        if resource not in self._answers:
            shape = shape_of(resource.within) if isinstance(resource, Ram) else signed(2 * delays.MULTIPLIER_BITS)
            name = f"{resource.name}_out" if isinstance(resource, Ram) else "product"
            self._answers[resource] = Signal(shape, name=self._logic.name(name))
        return self._answers[resource]

    def _resources(self) -> dict[Ram, str]:
        """Connect the multiplier and the RAMs, and give the names of those."""
        logic, comb, names = self._logic, self._logic.module.d.comb, {}

        def operand(requests: Sequence[_Request], position: int) -> Value:
            return one_of([(when, operands[position]) for when, operands in requests])

        for resource, answer in self._answers.items():
            if not isinstance(resource, Ram):
                requests, shape = self._requests[resource, "multiply"], signed(delays.MULTIPLIER_BITS)
                a, b = (logic.update(logic.register("factor", shape), operand(requests, i)) for i in (0, 1))
                comb += answer.eq(a * b)
                continue
            memory, names[resource] = logic.memory(resource.name, answer.shape(), resource.depth, resource.contents)
            if reads := self._requests[resource, "read"]:
                port = memory.read_port()
                comb += [
                    port.addr.eq(operand(reads, 0)),
                    port.en.eq(Cat(x for x, _ in reads).any()),
                    answer.eq(port.data),
                ]
            if writes := self._requests[resource, "write"]:
                port = memory.write_port()
                comb += [port.addr.eq(operand(writes, 0)), port.data.eq(operand(writes, 1))]
                comb += port.en.eq(Cat(when for when, _ in writes).any())
        return names
