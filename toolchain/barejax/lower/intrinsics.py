"""The instructions of Arm's DSP extension and of Helium that LLVM does not find by itself."""

from collections.abc import Sequence

import numpy as np

from barejax import dtypes
from barejax.dtypes import I32, U32
from barejax.lower import ir
from barejax.lower.scalar import Scalar


def _call(name: str, operands: Sequence[Scalar], dtype: np.dtype = I32, lanes: int = 1) -> Scalar:
    values = ", ".join(f"{{{i}}}" for i in range(len(operands)))
    types = ", ".join(f"{{{i}.type}}" for i in range(len(operands)))
    template = f'llvm.call_intrinsic "llvm.{name}"({values}) : ({types}) -> {ir.register_type(dtype, lanes)}'
    return operands[0].builder.op(template, operands, dtype, lanes=lanes)


def saturating_cast(x: Scalar, dtype: np.dtype) -> Scalar:
    """Arm's conversion to 32 bits saturates, and gives 0 for NaN."""
    least, greatest = dtypes.limits(dtype)
    wide = _call("fptoui.sat" if dtype == U32 else "fptosi.sat", [x], U32 if dtype == U32 else I32, x.lanes)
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


def rounding_doubling_high_multiply(a: Scalar, b: Scalar) -> Scalar:
    a, b = a.builder.same_lanes(a, b)
    return _call("arm.mve.vqrdmulh", [a, b], lanes=a.lanes)


def pinned(value: Scalar) -> Scalar:
    """The value, computed here. LLVM would otherwise reorder an unrolled tile until it spills."""
    builder = value.builder
    if builder.target.architecture not in ("arm", "riscv") or value.constant is not None or value.dtype.itemsize != 4:
        return value
    in_fpu = value.lanes > 1 or value.dtype.kind == "f" and builder.target.fpu != "none"
    register = {"arm": "w" if value.lanes > 1 else "t", "riscv": "f"}[builder.target.architecture] if in_fpu else "r"
    result = Scalar(builder, value.dtype, value.lanes)
    template = f'llvm.inline_asm has_side_effects "", "={register},0" {{0}} : ({{0.type}}) -> {{0.type}}'
    builder.block.append(ir.Op(result, template, (value,), builder.location))
    return result
