"""LSTM and SVDF, which keep their memory in variable tensors."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import FLOAT, INT8, INT16, INT32, Layer, Rule, require
from barejax.frontends.tflite.operators.linear import dense, wide_sum, widen
from barejax.frontends.tflite.transcendental import logistic_int16, tanh_int16
from barejax.transforms.int8.affine import Affine, clamp
from barejax.transforms.int8.fixed_point import Array, rescale, rescale_wide

# An LSTM's inputs, for the input, forget, output and cell gates. The three sigmoids come first, to share their code.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = (1, 2, 4, 3), (5, 6, 8, 7), (12, 13, 15, 14)
_HIDDEN, _CELL = 18, 19
_LSTM_VARIANTS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer normalisation": (20, 21, 22, 23)}
_TANH = 4  # in the schema's ActivationFunctionType

# From the input, the hidden state and the cell state to the new hidden and cell states.
Step = Callable[[Array, Array, Array], tuple[Array, Array]]


def _stacked(layer: Layer, indices: tuple[int, ...], *dtypes: np.dtype) -> np.ndarray:
    parts = [layer.constant(i) for i in indices]
    require(all(part.dtype in dtypes for part in parts), f"input {indices[0]} must be {dtypes[0]} for every gate")
    return np.stack(parts).reshape(-1, *parts[0].shape[1:])


def _float_step(layer: Layer, units: int) -> Step:
    weights, recurrent, bias = (_stacked(layer, i, FLOAT) for i in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES))
    limit = layer.option("CellClip")

    def step(x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        gates = dense(x, weights) + bias + dense(hidden, recurrent)
        admit, keep, emit = jnp.split(lax.logistic(gates[:, : 3 * units]), 3, axis=1)
        cell = keep * cell + admit * lax.tanh(gates[:, 3 * units :])
        cell = clamp(cell, (-limit, limit)) if limit > 0 else cell
        return lax.tanh(cell) * emit, cell

    return step


def _saturate(x: Array) -> Array:
    return x.clip(-32768, 32767)


def _gate_inputs(layer: Layer, source: Affine, indices: tuple[int, ...], bias: np.ndarray) -> Callable[[Array], Array]:
    """One product for all four gates, with 12 fractional bits."""
    weights = _stacked(layer, indices, INT8)
    require(not any(layer.affine(i).zero_point for i in indices), "its weights must have zero points of 0")
    factors = np.repeat([source.scale * layer.affine(i).scale * 2**12 for i in indices], len(weights) // 4)
    if source.dtype == INT16:
        require(source.zero_point == 0, "int16 needs zero points of 0")
        return lambda x: _saturate(rescale_wide(*wide_sum(dense, x, weights, bias.astype(np.int64)), factors))
    return lambda x: _saturate(rescale(dense(source.centre(x), widen(weights)) + bias, factors))


def _integer_step(layer: Layer, units: int) -> Step:
    output, cell_scale = layer.affine(_HIDDEN), layer.affine(_CELL).scale
    power = round(math.log2(cell_scale))
    require(
        layer.input(_CELL).dtype == INT16 and abs(math.log2(cell_scale) - power) < 1e-3 and -24 <= power <= 0,
        "its cell state must be int16, with a scale that is a power of two",
    )
    bias = _stacked(layer, _BIASES, INT32 if output.dtype == INT8 else np.dtype(np.int64))
    from_input = _gate_inputs(layer, layer.affine(0), _INPUT_WEIGHTS, bias)
    from_hidden = _gate_inputs(layer, output, _RECURRENT_WEIGHTS, np.zeros((), np.int32))
    limit = int(min(layer.option("CellClip") / cell_scale, 32767))
    left, right = max(power + 12, 0), max(-power - 12, 0)

    def step(x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        gates = _saturate(from_input(x) + from_hidden(hidden)) * 3
        admit, keep, emit = jnp.split(logistic_int16(gates[:, : 3 * units]), 3, axis=1)
        kept = _saturate(rescale(keep * cell.astype(np.int32), 2**-15))
        cell = _saturate(kept + _saturate(rescale(admit * tanh_int16(gates[:, 3 * units :]), 2**-30 / cell_scale)))
        cell = cell.clip(-limit, limit) if layer.option("CellClip") > 0 else cell
        squashed = tanh_int16((cell * (3 << left) + (1 << right >> 1)) >> right)
        return output.store(rescale(squashed * emit, 2**-30 / output.scale)), cell.astype(np.int16)

    return step


def _lstm(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    for variant, indices in _LSTM_VARIANTS.items():
        require(not any(map(layer.has, indices)), f"an LSTM with {variant} is not supported")
    require(layer.has(_INPUT_WEIGHTS[0]), "an LSTM with coupled input and forget gates is not supported")
    require(not layer.option("DiagonalRecurrentTensors"), "diagonal recurrent weights are not supported")
    require(layer.option("FusedActivationFunction") == _TANH, "its activation must be TANH")
    x, units = layer.value(0), layer.output.shape[-1]
    require(x.ndim == 3, "its input must have three dimensions")
    step = (_integer_step if layer.is_quantized else _float_step)(layer, units)

    def advance(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = step(x, *state)
        return (hidden, cell), hidden

    time_axis = 0 if layer.option("TimeMajor") else 1
    start = layer.value(_HIDDEN).reshape(-1, units), layer.value(_CELL).reshape(-1, units)
    (hidden, cell), outputs = lax.scan(advance, start, x.swapaxes(0, time_axis))
    layer.assign(_HIDDEN, hidden)
    layer.assign(_CELL, cell)
    return outputs.swapaxes(0, time_axis)


def _svdf(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, operands=2)
    x, feature_weights, time_weights, history = (layer.value(i) for i in (0, 1, 2, 4))
    require(x.ndim == time_weights.ndim == 2, "its input and weights must have two dimensions")
    require(
        history.dtype == time_weights.dtype and history.dtype in ((INT8, INT16) if layer.is_quantized else (FLOAT,)),
        f"its state is {history.dtype} and its time weights are {time_weights.dtype}",
    )

    if layer.is_quantized:
        memory, limits = layer.affine(4), np.iinfo(history.dtype)
        features = dense(layer.affine(0).centre(x), widen(feature_weights))
        features = rescale(features, layer.affine(0).scale * layer.affine(1).scale / memory.scale)
        # The reference saturates first, and lets the zero point wrap around.
        features = (features.clip(limits.min, limits.max) + memory.zero_point).astype(history.dtype)
    else:
        features = dense(x, feature_weights)
    history = jnp.concatenate([history.reshape(len(x), *time_weights.shape)[:, :, 1:], features[:, :, None]], axis=2)
    layer.assign(4, history)

    products = memory.centre(history) * widen(time_weights) if layer.is_quantized else history * time_weights
    total = jnp.sum(products.reshape(len(x), -1, layer.option("Rank") * time_weights.shape[1]), 2, products.dtype)
    if layer.has(3):
        require(layer.input(3).dtype == total.dtype, f"its bias must be {total.dtype}")
        total += layer.value(3).reshape(total.shape[1])
    if not layer.is_quantized:
        return clamp(total, layer.bounds)
    # The reference leaves the activation to the output's range.
    return layer.output_affine.store(rescale(total, memory.scale * layer.affine(2).scale / layer.output_affine.scale))


RULES: dict[str, Rule] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm, "SVDF": _svdf}
