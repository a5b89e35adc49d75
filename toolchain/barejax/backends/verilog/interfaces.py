"""The ports of the module around a core: whole arrays at once, or an element each beat."""

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from barejax.backends.circuits.ports import HANDSHAKES, Port, beats, wired
from barejax.backends.verilog.logic import Core, Facts, Logic, exactly, fitted, shape_of

Build = Callable[[Logic, Core], Facts]


class Shell:
    """`signals` are the module's ports, bar the clock and the reset."""

    def __init__(self, logic: Logic, ports: Sequence[Port], is_stream: bool) -> None:
        self.logic, self.ports = logic, ports
        self.inputs, self.outputs = ([port for port in ports if port.role == role] for role in ("input", "output"))
        self.signals = {name: Signal(name=name) for name in HANDSHAKES}
        for port in wired(ports, "input") + wired(ports, "output"):
            self.signals[port.name] = Signal(port.bits * (1 if is_stream else port.size), name=port.name)
        if is_stream:
            self.signals["out_last"] = Signal(name="out_last")

    def _drive(self, **values: Value) -> None:
        self.logic.module.d.comb += [self.signals[name].eq(value) for name, value in values.items()]

    def _elements(self, port: Port, packed: Value) -> list[Value]:
        return [fitted(packed[i : i + port.bits], shape_of(port.limits)) for i in range(0, len(packed), port.bits)]

    def _packed(self, port: Port, elements: Sequence[Value]) -> Value:
        return Cat(exactly(x, port.bits) for x in elements)

    def _is_last(self, name: str, count: int, moves: Value) -> Value:
        if count == 1:
            return Const(1)
        beat, is_last = self.logic.register(name, range(count)), self.logic.register(f"{name}_is_last")
        self.logic.update(beat, Mux(is_last, 0, beat + 1), moves, resets=True)
        return self.logic.update(is_last, beat == count - 2, moves, resets=True)

    def direct(self, build: Build) -> Facts:
        """Each transfer is one call of the core."""
        signals = self.signals
        inputs = [self._elements(port, signals.get(port.name, Cat())) for port in self.inputs]
        facts = build(self.logic, core := Core(signals["in_valid"], signals["out_ready"], inputs))
        self._drive(in_ready=core.in_ready, out_valid=core.out_valid)
        self._drive(**{port.name: self._packed(port, x) for port, x in zip(self.outputs, core.outputs) if port.size})
        if "out_last" in signals:
            moves = core.out_valid & signals["out_ready"]
            self._drive(out_last=self._is_last("out_beat", beats(self.ports, "output"), moves))
        return facts

    def buffered(self, build: Build) -> Facts:
        """The core takes a call once its elements have come, and its results leave one by one."""
        logic, signals = self.logic, self.signals
        is_full, is_sending = logic.register("inputs_are_here"), logic.register("is_sending")
        takes = signals["in_valid"] & signals["in_ready"]
        sends = is_sending & signals["out_ready"]
        count, inputs = beats(self.ports, "input"), []
        for port in self.inputs:
            # A shorter array's elements come first, and move on through the rest of the line.
            line = logic.register(f"{port.name}_line", port.bits * count * bool(port.size))
            if port.size:
                logic.update(line, Cat(line[port.bits :], signals[port.name]), takes)
            inputs.append(self._elements(port, line[: port.bits * port.size]))
        is_last = self._is_last("out_beat", beats(self.ports, "output"), sends)
        facts = build(logic, core := Core(is_full, logic.wire("has_room", ~is_sending | sends & is_last), inputs))
        logic.update(is_full, takes & self._is_last("in_beat", count, takes) | is_full & ~core.in_ready, resets=True)
        logic.update(is_sending, core.out_valid, core.out_ready, resets=True)
        for port, elements in zip(self.outputs, core.outputs):
            if port.size:
                line = logic.register(f"{port.name}_line", port.bits * port.size)
                following = Mux(core.out_ready, self._packed(port, elements), line.shift_right(port.bits))
                self._drive(**{port.name: logic.update(line, following, core.out_ready | sends)[: port.bits]})
        self._drive(in_ready=~is_full | core.in_ready, out_valid=is_sending, out_last=is_last)
        return facts
