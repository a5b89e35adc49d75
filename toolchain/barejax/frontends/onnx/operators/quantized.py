"""QuantizeLinear and DequantizeLinear, and the operators that are short for some operator between the two."""

from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import ml_dtypes
import numpy as np

from barejax.frontends.models import require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.reader import dtype_of
from barejax.frontends.onnx.values import Scaled, Value, module_for
from barejax.support.dtypes import I8, I16, I32, U8, U16
from barejax.transforms.int8.affine import Affine, simplest
from barejax.transforms.int8.fixed_point import Array

_NIBBLES = (np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4))


def _spread(op: Op, setting: Array) -> Array:
    """A scale or a zero point, so that it broadcasts against the first operand."""
    axis, block = op.attribute("axis", 1), op.attribute("block_size", 0)
    if not block or setting.size == 1:
        return op.along(axis, setting)
    xp = module_for(setting)
    setting = xp.take(setting, np.arange(op[0].shape[op.axis(axis)]) // block, axis)
    return xp.moveaxis(setting, 1, -1) if op.channels_last else setting


def _settings(op: Op, dtype: np.dtype) -> tuple[Array, Array, bool]:
    """The scale, the zero point, and whether they are constants that integer arithmetic can use."""
    scale, zero = _spread(op, op[1]), _spread(op, op.get(2, np.zeros((), dtype)).astype(np.int32))
    is_known = module_for(scale, zero) is np and scale.dtype == np.float32 and np.all((scale > 0) & (scale < np.inf))
    return scale, zero, bool(is_known)


def _signed(value: Value) -> Scaled:
    """The integers of a tensor, with uint8 as the int8 that the kernels take."""
    if form := integers.as_bytes(value):
        return form
    x, one = value.array.astype(I8) if value.array.dtype in _NIBBLES else value.array, np.ones(())
    return Scaled((x ^ 128).view(I8), one, np.array(-128, np.int32)) if x.dtype == U8 else Scaled(x, one)


@rule("DequantizeLinear com.microsoft.DequantizeLinear", Layout.FIRST)
def _dequantize(op: Op) -> Value:
    require(op[0].dtype in (I8, U8, I16, U16, I32, *_NIBBLES), f"the type {op[0].dtype} is not supported")
    scale, zero, is_known = _settings(op, op[0].dtype)
    dtype = dtype_of(op.attribute("output_dtype")) if op.attribute("output_dtype", 0) else scale.dtype
    if not is_known or dtype != np.float32:
        return op.result(((op[0].astype(np.int32) - zero).astype(np.float32) * scale).astype(dtype))
    stored = _signed(op.value(0))
    form = Scaled(stored.integers, simplest(scale.astype(np.float64)), simplest(np.asarray(zero + stored.zero)))
    return integers.from_scaled(op, form, dtype)


@rule("QuantizeLinear com.microsoft.QuantizeLinear", Layout.FIRST)
def _quantize(op: Op) -> Value:
    dtype = op[2].dtype if op.has(2) else dtype_of(op.attribute("output_dtype", 0) or 2)
    require(dtype in (I8, U8, I16, U16), f"the type {dtype} is not supported")
    scale, zero, is_known = _settings(op, dtype)
    offset = 128 if dtype == U8 else 0
    stored, zero, form, result = I8 if offset else dtype, zero - offset, op.value(0).form, None
    if form and is_known and not scale.ndim + zero.ndim and not op.is_constant:
        result = form.quantized(Affine(float(scale), int(zero), stored))
    if result is None:
        x, limits = op[0].astype(scale.dtype), np.iinfo(stored)
        # Compilers multiply by the reciprocal of a constant divisor, which moves values that are near a tie.
        steps = x / (scale if op.is_constant else jnp.where(jnp.isnan(x), x, scale))
        steps = op.xp.rint(steps.astype(np.float32).clip(-(2.0**17), 2.0**17))
        result = (steps.astype(np.int32) + zero).clip(limits.min, limits.max).astype(stored)
    if not offset:
        return op.result(result)
    return integers.from_scaled(op, Scaled(result, np.ones(()), np.array(-offset, np.int32)), dtype)


def _real(op: Op, index: int, axis: int = 1) -> Value:
    """The operand that is followed by its scale and zero point."""
    return op.apply("DequantizeLinear", op.values[index : index + 3], {"axis": axis})


def _rounded(op: Op, real: Value, index: int, dtype: np.dtype) -> Value:
    zero = op.values[index + 1] if op.has(index + 1) else Value(np.zeros((), dtype))
    return op.apply("QuantizeLinear", [real, op.value(index), zero], {})


def _bias(op: Op, index: int, gain: float = 1.0) -> Value | None:
    return Value(op[index].astype(np.float32) * (op[1] * op[4] * gain).astype(np.float32)) if op.has(index) else None


@rule("QLinearConv", Layout.FIRST)
def _convolution(op: Op) -> Value:
    return _rounded(op, op.apply("Conv", [_real(op, 0), _real(op, 3, 0), _bias(op, 8)], op.attributes), 6, op[0].dtype)


@rule("QLinearMatMul")
def _matrix_product(op: Op) -> Value:
    require(op[1].ndim <= 1 and op[4].ndim <= 1, "scales of more than one dimension are not supported")
    # Scales in float16 would round the sums.
    wide = [Value(op[i].astype(np.float32)) if i in (1, 4, 6) else value for i, value in enumerate(op.values)]
    op = replace(op, values=wide)
    return _rounded(op, op.apply("MatMul", [_real(op, 0, -2), _real(op, 3, -1)], {}), 6, op[0].dtype)


@rule("com.microsoft.QGemm")
def _general_product(op: Op) -> Value:
    operands = [_real(op, 0), _real(op, 3, 1 - op.attribute("transB", 0)), _bias(op, 6, op.attribute("alpha", 1.0))]
    real = op.apply("Gemm", operands, op.attributes)
    return _rounded(op, real, 7, op[0].dtype) if op.has(7) else real


@rule("com.microsoft.QLinearAdd com.microsoft.QLinearMul")
def _binary(op: Op) -> Value:
    return _rounded(op, op.apply(op.name[-3:], [_real(op, 0), _real(op, 3)], {}), 6, op[0].dtype)


@rule(" ".join(f"com.microsoft.QLinear{name}" for name in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")))
def _unary(op: Op) -> Value:
    require(not op.attribute("channels_last", 0), "channels_last is not supported")
    real = op.apply(op.name.partition("QLinear")[2], [_real(op, 0)], op.attributes)
    return _rounded(op, real, 3, op[0].dtype)


@rule("com.microsoft.QLinearSoftmax")
def _softmax(op: Op) -> Value:
    real, shape = _real(op, 0).in_file_order(), op[0].shape
    axis = op.axis(op.attribute("axis", -1))
    if op.attribute("opset") < 13:
        real = real.moved(lambda x: x.reshape(*shape[:axis], -1))
    real = op.apply("Softmax", [real], {"axis": axis}).moved(lambda x: x.reshape(shape))
    return _rounded(op, real, 3, op[0].dtype)


@rule("com.microsoft.QLinearConcat")
def _concatenate(op: Op) -> Value:
    pieces = [_real(op, index) for index in range(2, len(op.values), 3)]
    return _rounded(op, op.apply("Concat", pieces, op.attributes), 0, op[2].dtype)


@rule("MatMulInteger ConvInteger")
def _integer_product(op: Op) -> Value:
    def centred(index: int, axis: int) -> Value:
        x, zero = jnp.asarray(op[index]).astype(np.int32), op.get(index + 2, np.zeros((), np.int32)).astype(np.int32)
        return Value(x - (zero.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if zero.ndim == 1 else zero))

    def product(a: Value, b: Value, attributes: Mapping[str, object] = op.attributes) -> Value:
        return op.apply(op.name.removesuffix("Integer"), [a, b], attributes)

    if op.name == "ConvInteger":
        return product(centred(0, 1), centred(1, 0))
    if op.has(2) and op[2].size == 1 and op.value(1).is_constant and op[1].ndim == 2:
        # The zero point of dynamic quantisation is applied to the sums, so that the kernel reads bytes.
        total = product(Value(op[0].astype(np.int32)), centred(1, -1)).array
        return Value(total - op[2].astype(np.int32).reshape(()) * centred(1, -1).array.sum(0, np.int32))
    return product(centred(0, -2), centred(1, -1))
