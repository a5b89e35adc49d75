"""Operators that work on each element by itself."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx.operation import Function, Layout, Op, rule, runtime_type
from barejax.frontends.onnx.reader import dtype_of
from barejax.frontends.onnx.values import Value
from barejax.support import dtypes
from barejax.transforms.int8.fixed_point import Array

elementwise = functools.partial(rule, layout=Layout.ALL, is_elementwise=True)

# By their names in both NumPy and JAX.
_UNARY = {
    **{name: name.lower() for name in "Abs Ceil Cos Cosh Exp Expm1 Floor IsNaN Log Log1p".split()},  # noqa: SIM905
    **{name: name.lower() for name in ("Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", "Reciprocal")},
    **{name: f"arc{name[1:]}" for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")},
    "Neg": "negative",
    "Not": "logical_not",
    "BitwiseNot": "invert",
    "Round": "rint",
}
_CHAINED = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "Equal": "equal",
    "Less": "less",
    "Greater": "greater",
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
}

ACTIVATIONS: dict[str, Function] = {
    "Relu": lambda op: op.xp.maximum(op[0], op[0].dtype.type(0)),
    "Sigmoid": lambda op: jax.nn.sigmoid(op[0]),
    "Erf": lambda op: lax.erf(op[0]),
    "Softplus": lambda op: jax.nn.softplus(op[0]),
    "Softsign": lambda op: jax.nn.soft_sign(op[0]),
    "Mish": lambda op: jax.nn.mish(op[0]),
    "HardSwish": lambda op: op[0] * jnp.clip(op[0] * (1 / 6) + 0.5, 0, 1),
    "HardSigmoid": lambda op: jnp.clip(op[0] * op.attribute("alpha", 0.2) + op.attribute("beta", 0.5), 0, 1),
    "Swish": lambda op: op[0] * jax.nn.sigmoid(op[0] * op.attribute("alpha", 1.0)),
    "LeakyRelu": lambda op: jnp.where(op[0] < 0, op[0] * op.attribute("alpha", 0.01), op[0]),
    "PRelu": lambda op: jnp.where(op[0] < 0, op[0] * op[1], op[0]),
    "ThresholdedRelu": lambda op: jnp.where(op[0] > op.attribute("alpha", 1.0), op[0], 0),
    "Elu": lambda op: jax.nn.elu(op[0], op.attribute("alpha", 1.0)),
    "Selu": lambda op: op.attribute("gamma", 1.0507010221) * jax.nn.elu(op[0], op.attribute("alpha", 1.6732631922)),
    "Gelu": lambda op: _gelu(op[0], op.choice("approximate", {"none": False, "tanh": True}, "none")),
    "com.microsoft.Gelu": lambda op: _gelu(op[0], False),
}
for _name, _function in ACTIVATIONS.items():
    elementwise(_name)(_function)


def _gelu(x: Array, approximate: bool) -> Array:
    return jax.nn.gelu(x) if approximate else x * (0.5 + 0.5 * lax.erf(x * math.sqrt(0.5)))


@elementwise(" ".join(_UNARY))
def _unary(op: Op) -> Array:
    return getattr(op.xp, _UNARY[op.name])(op[0])


def _operands(op: Op) -> list[Array]:
    """A constant that was folded in JAX may have been narrowed to 32 bits."""
    arrays = op.arrays
    require(len({runtime_type(x.dtype) for x in arrays}) == 1, "its inputs have different types")
    return arrays


@elementwise(" ".join(_CHAINED))
def _chained(op: Op) -> Array:
    return functools.reduce(getattr(op.xp, _CHAINED[op.name]), _operands(op))


@elementwise("Mean")
def _mean(op: Op) -> Array:
    return functools.reduce(op.xp.add, _operands(op)) / len(op.values)


@elementwise("Div")
def _divide(op: Op) -> Array:
    a, b = _operands(op)
    if a.dtype.kind not in "iu":
        return a / b
    return (a - np.fmod(a, b)) // b if op.is_constant else lax.div(*jnp.broadcast_arrays(a, b))


@elementwise("Mod")
def _modulo(op: Op) -> Array:
    a, b = _operands(op)
    if op.attribute("fmod", 0):
        return op.xp.fmod(a, b)
    rest = op.xp.mod(a, b)
    return rest if a.dtype.kind in "iu" else op.xp.copysign(rest, b)


@elementwise("Pow")
def _power(op: Op) -> Array:
    x, exponent = op[0], op[1]
    if op.value(1).is_constant and exponent.size == 1 and exponent.ndim <= x.ndim and exponent.item() in range(9):
        return x ** int(exponent.item())
    if x.dtype.kind in "iu" and exponent.dtype.kind not in "iu":
        wide = np.float64 if op.is_constant else runtime_type(np.float64)
        power = op.xp.power(x.astype(wide), exponent.astype(wide))
        # A whole power must not be truncated for an error in the last bit.
        return op.xp.where(exponent % 1 == 0, op.xp.where(exponent < 0, power, op.xp.rint(power)), power).astype(
            x.dtype
        )
    return op.xp.power(x, exponent.astype(x.dtype))


@elementwise("BitShift")
def _shift(op: Op) -> Array:
    right = lax.shift_right_arithmetic if op[0].dtype.kind == "i" else lax.shift_right_logical
    return op.choice("direction", {"LEFT": lax.shift_left, "RIGHT": right})(*jnp.broadcast_arrays(*_operands(op)))


@elementwise("IsInf")
def _is_infinite(op: Op) -> Array:
    below, above = (bool(op.attribute(f"detect_{side}", 1)) for side in ("negative", "positive"))
    return (op[0] == -math.inf) & below | (op[0] == math.inf) & above


@elementwise("Clip")
def _clip(op: Op) -> Array:
    x = op[0]
    for index, name, limit in ((1, "min", op.xp.maximum), (2, "max", op.xp.minimum)):
        if op.has(index) or name in op.attributes:
            x = limit(x, op[index] if op.has(index) else x.dtype.type(op.attribute(name)))
    return x


@elementwise("Where")
def _where(op: Op) -> Array:
    return op.xp.where(op[0], op[1], op[2])


def _converted(value: Value, dtype: np.dtype) -> Value:
    x = value.array
    if dtype.kind == "O" and x.dtype.kind == "i" or dtype == x.dtype:  # a label that is text stays its class's number
        return value
    for each in (x.dtype, dtype):
        require(
            each in dtypes.BY_MLIR_NAME.values(), f"the type {'text' if each.kind == 'O' else each} is not supported"
        )
    return Value(x.astype(dtype if value.is_constant else runtime_type(dtype)), None, value.channels_last)


@rule("Cast", Layout.FIRST)
def _cast(op: Op) -> Value:
    return _converted(op.value(0), dtype_of(op.attribute("to")))


@rule("CastLike", Layout.FIRST)
def _cast_like(op: Op) -> Value:
    return _converted(op.value(0), op.value(1).array.dtype)


@rule("BitCast", Layout.FIRST)
def _bitcast(op: Op) -> Array:
    dtype = dtype_of(op.attribute("to"))
    require(dtype in dtypes.BY_MLIR_NAME.values(), f"the type {dtype} is not supported")
    require(runtime_type(dtype).itemsize == dtype.itemsize == op[0].dtype.itemsize, "its types differ in width")
    return op[0].view(dtype)


@rule("Identity Optional OptionalGetElement ZipMap", Layout.FIRST)
def _identity(op: Op) -> Value | None:
    return op.values[0] if op.has(0) else None


@rule("OptionalHasElement")
def _has_element(op: Op) -> Array:
    return np.array(op.has(0))


@rule("Dropout", Layout.FIRST)
def _dropout(op: Op) -> list[Array]:
    is_training = op.has(2) and (not op.value(2).is_constant or op[2].any())
    require(not is_training, "it may be in training mode, where it draws random numbers: export it for inference")
    return [op.value(0), np.broadcast_to(np.ones((), bool if op.version >= 10 else op[0].dtype), op[0].shape)]
