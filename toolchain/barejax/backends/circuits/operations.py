"""The loop IR's operations as nets."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from barejax.backends.circuits.nets import Circuit, Net
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.loops import ir
from barejax.support import dtypes


def check_integer(dtype: np.dtype, subject: str, location: Location | None = None) -> None:
    if dtype.kind not in "iub":
        raise CompileError(
            f"Verilog is for integers, and {subject} is {dtype.name}\n"
            '  try: fixed_point=16 with calibration, barejax.quantize with integer ports, or the target "fpga-hls"',
            location,
        )


def _magnitude(circuit: Circuit, x: Net) -> Net:
    if x.low >= 0:
        return x
    either = circuit.select(circuit.less(x, circuit.constant(0)), circuit.sum([(x, -1)]), x)
    return circuit.wrap(either, max(-x.low, x.high).bit_length(), False)


def _divide_magnitudes(circuit: Circuit, a: Net, b: Net) -> Net:
    if b.is_constant:
        divisor = max(b.low, 1)
        if divisor.bit_count() == 1 or a.is_constant:
            return circuit.constant(a.low // divisor) if a.is_constant else circuit.drop(a, divisor.bit_length() - 1)
        # The shortest reciprocal whose error stays below one step over the whole range.
        shift = next(s for s in range(200) if (-(1 << s) % divisor) * a.high < 1 << s)
        return circuit.drop(circuit.sum([(a, -(-(1 << shift) // divisor))]), shift)
    quotient = rest = circuit.constant(0)
    for position in reversed(range(a.width)):
        rest = circuit.join(rest, circuit.wrap(circuit.drop(a, position), 1, False), 1)
        left = circuit.sum([(rest, 1), (b, -1)])
        is_short = circuit.less(left, circuit.constant(0))
        rest = circuit.wrap(circuit.select(is_short, rest, left), min(b.width, rest.width), False)
        quotient = circuit.join(quotient, circuit.negated(is_short), 1)
    return quotient


def _divide(circuit: Circuit, a: Net, b: Net) -> Net:
    """Toward zero."""
    zero, quotient = circuit.constant(0), _divide_magnitudes(circuit, _magnitude(circuit, a), _magnitude(circuit, b))
    differ = circuit.bitwise("xor", circuit.less(a, zero), circuit.less(b, zero))
    return circuit.select(differ, circuit.sum([(quotient, -1)]), quotient)


def _remainder(circuit: Circuit, a: Net, b: Net) -> Net:
    rest = circuit.sum([(a, 1), (circuit.multiply(_divide(circuit, a, b), b), -1)])
    return circuit.wrap(rest, max(-b.low, b.high, 1).bit_length() + (a.low < 0), a.low < 0)


def _population(circuit: Circuit, x: Net) -> Net:
    return circuit.sum((circuit.wrap(circuit.drop(x, position), 1, False), 1) for position in range(x.width))


def _length(circuit: Circuit, x: Net) -> Net:
    """As `int.bit_length`, by halves."""
    if x.width == 1:
        return x
    half = 1 << (x.width - 1).bit_length() - 1
    upper, lower = circuit.drop(x, half), circuit.wrap(x, half, False)
    in_upper = circuit.sum([(_length(circuit, upper), 1)], half)
    return circuit.select(circuit.equal(upper, circuit.constant(0)), _length(circuit, lower), in_upper)


def _compare(circuit: Circuit, predicate: str, a: Net, b: Net) -> Net:
    test = predicate[-2:]
    holds = circuit.equal(a, b) if test in ("eq", "ne") else circuit.less(*((a, b) if test in ("lt", "ge") else (b, a)))
    return circuit.negated(holds) if test in ("ne", "le", "ge") else holds


# A net holds the number that its type reads from the bits, so signed and unsigned operations are the same.
_RULES: dict[str, Callable[..., Net]] = {
    "addi": lambda circuit, a, b: circuit.sum([(a, 1), (b, 1)]),
    "subi": lambda circuit, a, b: circuit.sum([(a, 1), (b, -1)]),
    "muli": Circuit.multiply,
    "select": Circuit.select,
    "shli": lambda circuit, a, b: circuit.shift("shift_left", a, b),
    **{f"{op}i": partial(lambda op, circuit, a, b: circuit.bitwise(op, a, b), op) for op in ("and", "or", "xor")},
    **dict.fromkeys(("shrsi", "shrui"), lambda circuit, a, b: circuit.shift("shift_right", a, b)),
    **dict.fromkeys(("divsi", "divui"), _divide),
    **dict.fromkeys(("remsi", "remui"), _remainder),
    **dict.fromkeys(("minsi", "minui"), partial(Circuit.extreme, is_greatest=False)),
    **dict.fromkeys(("maxsi", "maxui"), partial(Circuit.extreme, is_greatest=True)),
    **dict.fromkeys(("extsi", "extui", "trunci", "bitcast"), lambda circuit, x: x),
}


def compute(circuit: Circuit, op: ir.Op, operands: Sequence[Net]) -> Net:
    assert op.result is not None
    name, dtype = op.operator.name.partition(".")[2], op.result.dtype
    check_integer(dtype, "this value", op.location)
    bits = dtypes.bits(dtype)
    if op.operator.predicate:
        return _compare(circuit, op.operator.predicate, *operands)
    if name == "ctpop":
        return _population(circuit, circuit.wrap(operands[0], bits, False))
    if name == "ctlz":
        return circuit.sum([(_length(circuit, circuit.wrap(operands[0], bits, False)), -1)], bits)
    return circuit.wrap(_RULES[name](circuit, *operands), bits, dtype.kind == "i")
