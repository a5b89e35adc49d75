"""The instructions of Arm's DSP extension and of Helium that LLVM does not find by itself."""

import functools
from collections.abc import Sequence

import numpy as np

from barejax.loops import ir
from barejax.loops.operators import Operator
from barejax.loops.scalar import Scalar
from barejax.support import dtypes
from barejax.support.dtypes import I32, I64, U32


def _call(name: str, operands: Sequence[Scalar], dtype: np.dtype = I32, lanes: int = 1) -> Scalar:
    operator = Operator("llvm.call_intrinsic", intrinsic=f"llvm.{name}")
    return operands[0].builder.op(operator, operands, dtype, lanes=lanes)


def saturating_cast(x: Scalar, dtype: np.dtype) -> Scalar:
    """Arm's conversion to 32 bits saturates, and gives 0 for NaN."""
    least, greatest = dtypes.limits(dtype)
    wide = _call("fptoui.sat" if dtype == U32 else "fptosi.sat", [x.fenced()], U32 if dtype == U32 else I32, x.lanes)
    return wide.maximum(least).minimum(greatest).astype(dtype)


def even_bytes(word: Scalar) -> Scalar:
    """Bytes 0 and 2 as a pair of int16."""
    if word.constant is not None:
        return word.like(np.array([word.constant]).view(np.int8)[::2].astype(np.int16).view(np.int32)[0])
    return _call("arm.sxtb16", [word])


def odd_bytes(word: Scalar) -> Scalar:
    """Bytes 1 and 3 as a pair of int16."""
    bits = word.astype(U32)
    return even_bytes((bits >> 8 | bits << 24).astype(I32))


def add_pair_products(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
    return _call("arm.smlad", [a, b, total])


def add_half_product(total: Scalar, a: Scalar, a_half: int, b: Scalar, b_half: int) -> Scalar:
    return _call(f"arm.smla{'bt'[a_half]}{'bt'[b_half]}", [a, b, total])


def add_lane_products(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
    signed_plain_sum = [total.like(0)] * 3
    return _call("arm.mve.vmldava", [*signed_plain_sum, total, a, b])


def multiply(a: Scalar, b: Scalar) -> Scalar:
    """LLVM hoists a large constant as 64 bits, and then no longer knows that one SMULL or SMLAL would do."""
    a, b = (b, a) if a.constant is not None else (a, b)
    builder, (least, greatest) = a.builder, dtypes.limits(I32)
    is_wide = a.dtype == I64 and a.lanes == 1 and a.constant is None and builder.target.architecture == "arm"
    fits = is_wide and all(least <= x.low and x.high <= greatest for x in (a, b)) and builder.target.wide_multiply
    if not fits or b.constant is None or abs(b.low) < 2 or not builder.tuning.kernels:
        return a * b
    factor = Scalar(builder, I32, within=(b.low, b.low))
    operator = Operator("llvm.inline_asm", constraints="=r,0")
    builder.block.append(ir.Op(factor, operator, (builder.constant(b.low, I32),), builder.location))
    return a * factor.astype(I64)


def high_multiply(x: Scalar, multiplier: Scalar, normalized: bool) -> Scalar:
    """(x * multiplier + 2**30) >> 31. The multiplier is not negative and, if normalized, at least 2**30."""
    builder = x.builder
    if max(x.lanes, multiplier.lanes) > 1:
        return _call("arm.mve.vqrdmulh", builder.same_lanes(x, multiplier), lanes=max(x.lanes, multiplier.lanes))
    if not normalized:
        return (x.astype(I64) * multiplier.astype(I64) + (1 << 30) >> 31).astype(I32)
    # Twice the multiplier wraps to 2**32 less, and adding x makes up for that.
    doubled = multiplier << 1
    if builder.target.kernel in ("dsp", "helium"):
        # LLVM finds SMMLAR if it sees both factors extended here, and cannot move the addend into the product.
        factor = builder.shared(("pinned", doubled), lambda: pinned(doubled)).astype(I64)
        addend = x.astype(U32).astype(I64) << 32
        return (x.astype(I64) * factor + addend + (1 << 31) >> 32).astype(I32)
    high = (x.astype(I64) * doubled.astype(I64) >> 32).astype(I32)
    return high + x - (x * doubled >> 31)


def _register_class(value: Scalar) -> str | None:
    target = value.builder.target
    if target.architecture not in ("arm", "riscv") or value.constant is not None or value.dtype.itemsize != 4:
        return None
    if value.dtype.kind == "f" and target.keeps_our_order:
        return None
    in_fpu = value.lanes > 1 or value.dtype.kind == "f" and target.fpu != "none"
    return {"arm": "w" if value.lanes > 1 else "t", "riscv": "f"}[target.architecture] if in_fpu else "r"


def pinned(value: Scalar) -> Scalar:
    """The value, computed here. LLVM would otherwise reorder an unrolled tile until it spills."""
    register = _register_class(value)
    if register is None:
        return value
    result = Scalar(value.builder, value.dtype, value.lanes)
    operator = Operator("llvm.inline_asm", constraints=f"={register},0")
    value.builder.block.append(ir.Op(result, operator, (value,), value.builder.location))
    return result


def load_now(values: Sequence[Scalar]) -> None:
    """Have these floats loaded here, in one run: on a Cortex-M, a load that follows a load takes a cycle less."""
    for value in values:
        if _register_class(value) == "t" and value.builder.target.kernel != "helium":
            value.builder.shared(("loaded", value), functools.partial(_use, value))


def _use(value: Scalar) -> None:
    operator = Operator("llvm.inline_asm", constraints="t")
    value.builder.block.append(ir.Op(None, operator, (value,), value.builder.location))
