"""Nets as Amaranth's signals, under names that lead back to the function."""

import collections
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory

from barejax.backends.circuits import delays
from barejax.backends.circuits.nets import Net, Range, limits, width

_BINARY = {
    **{name: getattr(operator, f"__{name}__") for name in ("and", "or", "xor")},
    "multiply": operator.mul,
    "equal": operator.eq,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
}


def shape_of(within: Range) -> Shape:
    return Shape(width(*within), within[0] < 0)


def exactly(x: Value, bits: int) -> Value:
    """The low bits of `x`. Amaranth copies an expression for each use, so the sign is not repeated by hand."""
    if len(x) < bits:
        x = x | Const(0, Shape(bits, True)) if x.shape().signed else Cat(x, Const(0, bits - len(x)))
    return x[:bits]


def fitted(x: Value, shape: Shape) -> Value:
    """`x` wrapped to this shape. It may come out narrower."""
    if len(x) + (shape.signed > x.shape().signed) <= shape.width and shape.signed >= x.shape().signed:
        return x
    return exactly(x, shape.width).as_signed() if shape.signed else exactly(x, shape.width)


def chosen(index: Value, values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    bit = (len(values) - 1).bit_length() - 1
    return Mux(index[bit], chosen(index, values[1 << bit :]), chosen(index, values[: 1 << bit]))


def one_of(options: Sequence[tuple[Value, Value]], otherwise: Value | None = None) -> Value:
    """The value whose condition holds. At most one does."""
    result = options[-1][1] if otherwise is None else otherwise
    for condition, value in options[:-1] if otherwise is None else options:
        result = Mux(condition, value, result)
    return result


def _below(x: Value, number: int) -> Value:
    """A test against a power of two needs no carry chain."""
    sign, position = x[-1] if x.shape().signed else Const(0, 1), abs(number).bit_length() - 1
    if abs(number).bit_count() > 1 or position >= len(x):
        return x < number
    return sign if number == 0 else sign | ~x[position:].any() if number > 0 else sign & ~x[position:].all()


def _sum(terms: Sequence[tuple[Value, int]], constant: int) -> Value:
    """Each factor is a signed power of two."""
    if len(terms) == 2 and not constant:
        (low, j), (high, k) = sorted(terms, key=lambda term: abs(term[1]))
        if j == 1 and 0 < (count := abs(k).bit_length() - 1) < len(low):
            # The low bits pass by. Synthesis then keeps this adder apart from the one before, which is faster.
            upper = low.shift_right(count) + high if k > 0 else low.shift_right(count) - high
            return Cat(low[:count], upper).as_signed() if upper.shape().signed else Cat(low[:count], upper)
    parts = [(x.shift_left(abs(k).bit_length() - 1), k > 0) for x, k in terms]
    parts += [(Const(abs(constant)), constant > 0)] * bool(constant)
    (total, is_added), *others = sorted(parts, key=lambda part: not part[1])
    total = total if is_added else -total
    for x, is_added in others:
        total = total + x if is_added else total - x
    return total


@dataclass
class Core:
    """What a pipeline and a state machine have in common: the handshakes, and one number for each element."""

    in_valid: Value
    out_ready: Value
    inputs: list[list[Value]]
    in_ready: Value = field(init=False)
    out_valid: Value = field(init=False)
    outputs: list[list[Value]] = field(init=False)


@dataclass(frozen=True)
class Facts:
    style: str
    latency: int | None  # clocks from taking the inputs to offering the results. None where the data bounds a loop
    interval: int | None
    multipliers: int
    longest_path: float  # ns, by the model
    state_names: list[str]  # where each element of the state is kept, for a simulation


class Logic:
    """One flat module."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.module = Module()
        self.reset = Signal(name="rst")
        self._names = collections.Counter(dict.fromkeys(taken, 1))

    def name(self, stem: str) -> str:
        name = stem
        while self._names[name]:
            self._names[stem] += 1
            name = f"{stem}_{self._names[stem]}"
        self._names[name] += 1
        return name

    def wire(self, stem: str, value: Value, shape: Shape | None = None) -> Signal:
        signal = Signal(value.shape() if shape is None else shape, name=self.name(stem))
        self.module.d.comb += signal.eq(value)
        return signal

    def register(self, stem: str, shape: Shape | int = 1, initial: int = 0) -> Signal:
        return Signal(shape, name=self.name(stem), init=initial, reset_less=True)

    def update(self, register: Signal, value: Value | int, when: Value | None = None, resets: bool = False) -> Signal:
        value = fitted(Value.cast(value), register.shape())
        value = value if when is None else Mux(when, value, register)
        self.module.d.sync += register.eq(
            Mux(self.reset, Const(register.init, register.shape()), value) if resets else value
        )
        return register

    def delayed(self, stem: str, value: Value, when: Value | None = None) -> Signal:
        return self.update(self.register(stem, value.shape()), value, when)

    def memory(self, stem: str, shape: Shape, depth: int, contents: Sequence[int] = ()) -> tuple[Memory, str]:
        is_large = depth * shape.width >= delays.LARGEST_LOGIC_TABLE and contents
        memory = Memory(shape=shape, depth=depth, init=contents, attrs={"rom_style": "block"} if is_large else {})
        self.module.submodules[name := self.name(stem)] = memory
        return memory, name

    def look_up(self, stem: str, numbers: Sequence[int], index: Value, when: Value | None = None) -> Value:
        """With `when`, the number comes a clock later."""
        shape = shape_of((min(numbers), max(numbers)))
        padded = [*numbers, *[numbers[-1]] * (-len(numbers) % (1 << (len(numbers) - 1).bit_length()))]
        if when is None:  # that is logic, however large
            memory = self.module.submodules[self.name(stem)] = Memory(shape=shape, depth=len(padded), init=padded)
            port = memory.read_port(domain="comb")
        else:
            port = self.memory(stem, shape, len(padded), padded)[0].read_port()
            self.module.d.comb += port.en.eq(when)
        self.module.d.comb += port.addr.eq(index)
        return port.data

    def compute(self, net: Net, operands: Sequence[Value]) -> Value:
        shape, value = shape_of((net.low, net.high)), self._expression(net, operands)
        return fitted(value, shape) if delays.is_wiring(net) else self.wire(stem_of(net), value, shape)

    def _expression(self, net: Net, xs: Sequence[Value]) -> Value:
        match net.op:
            case "sum":
                return _sum(list(zip(xs, net.detail[0])), net.detail[1])
            case "drop":
                return xs[0].shift_right(min(net.detail, len(xs[0]) - 1))
            case "wrap":
                return xs[0]
            case "join":
                joined = Cat(exactly(xs[1], net.detail), xs[0])
                return joined.as_signed() if xs[0].shape().signed else joined
            case "less":
                a, b = net.operands
                if a.is_constant or b.is_constant:
                    return _below(xs[0], b.low) if b.is_constant else ~_below(xs[1], a.low + 1)
                return xs[0] < xs[1]
            case "clamp":
                (x,), (source,), (least, greatest) = xs, net.operands, net.detail
                inside = fitted(x, shape_of(net.detail))
                if source.low < least and (least, greatest) == limits(len(inside), True):  # one LUT a bit
                    top = x[len(inside) - 1 :]
                    return Mux(top.any() & ~top.all(), Mux(x[-1], least, greatest), inside)
                inside = Mux(_below(x, greatest + 1), inside, greatest) if source.high > greatest else inside
                return Mux(_below(x, least), least, inside) if source.low < least else inside
            case "select":
                return Mux(*xs)
            case "choose":
                return chosen(xs[0], xs[1 : 1 + (1 << len(xs[0]))])
            case "table":
                return self.look_up(stem_of(net), net.detail, xs[0])
        return _BINARY[net.op](*xs)


def stem_of(net: Net) -> str:
    while delays.is_wiring(net) and net.operands:
        net = net.operands[0]
    if net.op == "leaf":
        return net.detail.name
    return f"line{net.location.line}_{net.op}" if net.location else f"a_{net.op}"
