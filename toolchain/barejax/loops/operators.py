"""What an operation of the loop IR does. The types come from its operands and its result."""

from typing import Literal, NamedTuple, get_args

# Each has the meaning of MLIR's operation of that name.
Conversion = Literal[
    "arith.extsi", "arith.extui", "arith.trunci", "arith.extf", "arith.truncf", "arith.bitcast",
    "arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui", "vector.broadcast",
]  # fmt: skip
Name = Literal[
    Conversion,
    "arith.addi", "arith.subi", "arith.muli", "arith.divsi", "arith.divui", "arith.remsi", "arith.remui",
    "arith.andi", "arith.ori", "arith.xori", "arith.shli", "arith.shrsi", "arith.shrui",
    "arith.minsi", "arith.minui", "arith.maxsi", "arith.maxui",
    "arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.negf",
    "arith.cmpi", "arith.cmpf", "arith.select",
    "math.absf", "math.copysign", "math.sqrt", "math.ctlz", "math.ctpop",
    "vector.from_elements", "vector.extract",
    "llvm.call_intrinsic", "llvm.inline_asm",
]  # fmt: skip
CONVERSIONS = frozenset(get_args(Conversion))


class Operator(NamedTuple):
    name: Name
    predicate: str | None = None  # of a comparison, such as "slt" or "oeq"
    no_wrap: Literal["nsw", "nuw"] | None = None  # the exact result fits, as a signed or an unsigned number
    contract: bool = False  # a multiplication and an addition that both allow it may be fused
    lane: int | None = None  # the one that is extracted
    intrinsic: str | None = None  # such as "llvm.arm.smlad"
    constraints: str | None = None  # of inline assembly, which is empty and only ties values to registers
