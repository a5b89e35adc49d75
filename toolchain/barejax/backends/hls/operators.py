"""Rough costs of hardware operators. They are typical of a 7-series part, and no tool has confirmed them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from barejax.backends.c.ir import Value, bits
from barejax.backends.c.ranges import Ranges

MULTIPLIERS = ("mul", "fmul", "dmul")
_DSP_INPUT_BITS = (25, 18)
_BRAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (16384, 1))  # depth and width of one 18 Kb block
_LARGEST_LUT_MEMORY = 1024  # bits


@dataclass(frozen=True, order=True)
class Operator:
    """A unit that takes DSP slices. Its name is the one that the ALLOCATION pragma knows."""

    name: str
    dsp_slices: int


_FLOAT_OPERATORS = {
    ("fadd", "float"): Operator("fadd", 2),
    ("fsub", "float"): Operator("fsub", 2),
    ("fmul", "float"): Operator("fmul", 3),
    ("fadd", "double"): Operator("dadd", 3),
    ("fsub", "double"): Operator("dsub", 3),
    ("fmul", "double"): Operator("dmul", 11),
}
_NANOSECONDS = {
    **dict.fromkeys(("sext", "zext", "trunc", "bitcast", "fneg", "fabs", "copysign", "phi"), 0.0),
    **dict.fromkeys(("and", "or", "xor", "select"), 0.5),
    **dict.fromkeys(("fadd", "fsub", "sitofp", "uitofp"), 28.0),
    **dict.fromkeys(("fcmp", "mul", "fptosi", "fptoui", "fpext", "fptrunc"), 7.0),
    **dict.fromkeys(("fdiv", "sqrt"), 100.0),
    **dict.fromkeys(("load", "store"), 3.0),
    "fmul": 21.0,
}
_SIMPLE_NANOSECONDS = 2.0  # an addition, a comparison, a variable shift


def _is_wiring(value: Value) -> bool:
    if value.opcode == "mul":
        return any(x.is_constant and abs(x.number).bit_count() <= 1 for x in value.operands)
    return value.opcode in ("shl", "lshr", "ashr") and value.operands[1].is_constant


def operator(value: Value, ranges: Ranges) -> Operator | None:
    if value.opcode != "mul":
        return _FLOAT_OPERATORS.get((value.opcode, value.type))
    if _is_wiring(value):
        return None
    widths = sorted((max(~ranges[x][0], ranges[x][1]).bit_length() + 1 for x in value.operands), reverse=True)
    return Operator("mul", math.prod(math.ceil(width / most) for width, most in zip(widths, _DSP_INPUT_BITS)))


def nanoseconds(value: Value) -> float:
    if _is_wiring(value):
        return 0.0
    if value.opcode in ("sdiv", "udiv", "srem", "urem"):
        return 4.0 * bits(value.type)
    return _NANOSECONDS.get(value.opcode, _SIMPLE_NANOSECONDS) * (1.5 if value.type == "double" else 1)


def block_rams(length: int, width: int) -> int:
    if length * width <= _LARGEST_LUT_MEMORY:
        return 0
    return min(math.ceil(length / depth) * math.ceil(width / most) for depth, most in _BRAM_SHAPES)
