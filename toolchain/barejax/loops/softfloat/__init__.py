"""float32 for cores with no FPU, in integer instructions. The routines have no loops, so their time is bounded."""

from collections.abc import Callable, Sequence

import numpy as np

from barejax.loops import mathlib
from barejax.loops.builder import Builder
from barejax.loops.operators import Operator
from barejax.loops.scalar import Range, Scalar
from barejax.loops.softfloat import basic, conversions, functions, words
from barejax.loops.softfloat.words import SIGN
from barejax.loops.tuning import Tuning
from barejax.registry import Target
from barejax.support.dtypes import F32, U32

# From the bits of the operands to those of the result.
_ARITHMETIC: dict[str, Callable[..., Scalar]] = {
    "arith.addf": basic.float_add,
    "arith.subf": lambda a, b: basic.float_add(a, b ^ SIGN),
    "arith.mulf": basic.float_multiply,
    "arith.divf": basic.float_divide,
}
_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "atan2": functions.float_atan2,
    "cbrt": functions.float_cbrt,
    "cosine": functions.cos,
    "erf": functions.float_erf,
    "exponential": functions.float_exp,
    "exponential_minus_one": functions.float_expm1,
    "log": functions.float_log,
    "log_plus_one": functions.float_log1p,
    "logistic": functions.float_logistic,
    "power": functions.float_power,
    "rsqrt": lambda x: basic.float_divide(x.like(words.ONE), basic.float_sqrt(x)),
    "sine": functions.sin,
    "sqrt": basic.float_sqrt,
    "tan": lambda x: basic.float_divide(functions.sin(x), functions.cos(x)),
    "tanh": functions.float_tanh,
}


def builder_for(target: Target, strict: bool, tuning: Tuning) -> Builder:
    is_soft = target.fpu == "none" and target.architecture in ("arm", "riscv")
    return (_SoftBuilder if is_soft else Builder)(target, strict, tuning)


def _on_bits(routine: Callable[..., Scalar], operands: Sequence[Scalar]) -> Scalar:
    return routine(*(x.bitcast(U32) for x in operands)).bitcast(F32)


def _function(name: str) -> Callable[..., Scalar]:
    def function(*xs: Scalar) -> Scalar:
        is_a_product = name == "power" and xs[1].constant in (-1, 1, 2)
        return (
            _on_bits(_FUNCTIONS[name], xs) if xs[0].dtype == F32 and not is_a_product else mathlib.FUNCTIONS[name](*xs)
        )

    return function


class _SoftBuilder(Builder):
    """Calls these routines wherever LLVM would call the compiler's."""

    def __init__(self, target: Target, strict: bool, tuning: Tuning) -> None:
        super().__init__(target, strict, tuning)
        self.math.update({name: _function(name) for name in _FUNCTIONS})

    def op(
        self,
        operator: Operator,
        operands: Sequence[Scalar],
        dtype: np.dtype,
        within: Range | None = None,
        lanes: int | None = None,
    ) -> Scalar:
        name, is_scalar = operator.name, (lanes or 1) == 1 and all(x.lanes == 1 for x in operands)
        if is_scalar and name in _ARITHMETIC and dtype == F32:
            return _on_bits(_ARITHMETIC[name], operands)
        if is_scalar and name == "arith.cmpf" and operands[0].dtype == F32:
            return conversions.compare(str(operator.predicate), *(x.bitcast(U32) for x in operands))
        if is_scalar and name in ("arith.sitofp", "arith.uitofp") and dtype == F32:
            return conversions.from_integer(operands[0]).bitcast(F32)
        if is_scalar and name in ("arith.fptosi", "arith.fptoui") and operands[0].dtype == F32:
            return conversions.to_integer(operands[0].bitcast(U32), dtype)
        if is_scalar and name == "math.ctlz" and dtype.itemsize == 4 and not words.counts_zeros(self.target):
            return self.within(words.count_zeros(operands[0].astype(U32)), 0, 32).astype(dtype)
        return super().op(operator, operands, dtype, within, lanes)
