"""Loops, gates, attention and normalisations in integers, and `quantize` as an option of `compile`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax import CompileError, quantize
from tests.transforms.int8.test_post_training import equations, normal, quick_xla, snr_db  # noqa: F401

W, V, U = (normal(8, 8, seed=seed) / 3 for seed in range(3))
SAMPLES = list(normal(20, 5, 8))


def with_weights(module):
    shapes = jax.eval_shape(module.init, jax.random.key(0), SAMPLES[0])
    params = jax.tree.map(lambda leaf: normal(*leaf.shape, seed=len(leaf.shape)) / 3, shapes)
    return lambda x: module.apply(params, x)


def gated(h, x):
    keep = jax.nn.sigmoid(x @ W + h @ U)
    return (h := keep * h + (1 - keep) * jnp.tanh(x @ V)), h


def attention(x, mask=0):
    x = nn.standardize(x @ U) * normal(8) + 1
    return jax.nn.softmax((x @ W) @ (x @ V).T / 4 + mask) @ (x @ U) @ W


def excited(x):
    x = jax.nn.hard_swish(3 * x @ W)
    return (x * jax.nn.hard_sigmoid(x.mean(0) @ V)) @ U


WHOLLY_INTEGER = {
    "lstm": lambda x: with_weights(nn.RNN(nn.OptimizedLSTMCell(8)))(x) @ W,
    "a scan's rows": lambda x: lax.scan(gated, jnp.zeros(8), x @ V, reverse=True)[1] @ W,
    "attention": attention,
    "squeeze and excite": excited,
}
OTHERS = {
    "a mask": lambda x: attention(x, np.triu(np.full((5, 5), -1e4, np.float32), 1)),
    "a mask that is data": lambda x: attention(x, jnp.where(x[:, 0] > 1, -1e9, 0)),
    "a pole": lambda x: jnp.log(jnp.square(x @ W) + 3) @ V + jnp.sqrt(jnp.exp(x @ U)) @ V,
    "branches": lambda x: lax.cond(x[0, 0] > 0, lambda y: jnp.tanh(y @ V), lambda y: 5 * y, x @ W) @ U,
    "a scan over layers": lambda x: lax.scan(lambda y, w: (y + jnp.tanh(y @ w), None), x, np.stack([W, V, U]))[0],
    "a small step": lambda x: (lax.fori_loop(0, 99, lambda _, y: y + 1e-5 * jnp.tanh(x @ W), x @ V) - x @ V) * 1e3,
    "a concatenation": lambda x: jnp.concatenate([jax.nn.gelu(x @ W), x, jnp.ones((1, 8))]) @ V,
}


@pytest.mark.parametrize("name", WHOLLY_INTEGER | OTHERS)
def test_it_is_close_to_the_float_function(name):
    function = (WHOLLY_INTEGER | OTHERS)[name]
    quantized = quantize(function, SAMPLES)
    assert quantized.report.float_products == () and snr_db(function, quantized, SAMPLES[3] * 0.9) > 24
    if name in WHOLLY_INTEGER:
        names = {equation.primitive.name for equation in equations(quantized, SAMPLES[0])}
        assert not names & {"exp", "tanh", "logistic"}
        program = barejax.compile(quantized, SAMPLES[0], target="cortex-m4f")
        np.testing.assert_allclose(program(SAMPLES[0]), quantized(SAMPLES[0]), atol=quantized.report.max_error / 2)


def test_sixteen_bits_keep_what_an_outlier_or_a_wide_channel_would_hide():
    def function(x):
        return (x @ np.diag(np.float32([300, *[1] * 7]))) @ np.eye(8, dtype=np.float32)[:, 1:]

    assert snr_db(function, quantize(function, SAMPLES, activations="int16"), SAMPLES[0]) > 25
    samples = list(normal(400, 5, 8))
    samples[0] = samples[0] * 100
    assert snr_db(lambda x: x @ W, quantize(lambda x: x @ W, samples), samples[1]) > 35


def test_integer_ports_and_a_state_that_is_carried_through_a_recording():
    h, recording = np.zeros(8, np.float32), normal(60, 8)
    options = {"quantize": "int8", "calibration": [(h, x) for x in recording], "integer_ports": True}
    program = barejax.compile(gated, h, recording[0], state=(0,), target="cortex-m4f", **options)
    state, x, result = (*program.library.signature.inputs, *program.library.signature.outputs)
    assert (state.dtype, x.dtype, result.dtype) == (np.int16, np.int8, np.int8)
    assert x.scale == pytest.approx(np.ptp(recording) / 255)
    assert "float" not in program.stages["llvm"].replace("float-abi", "").replace("-float", "")
    for x, expected in zip(recording, lax.scan(gated, h, recording)[1]):
        np.testing.assert_array_equal(program(h, x), program.reference(h, x))
        h, result = program(h, x)
        np.testing.assert_allclose(result, expected, atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "needs typical inputs"),
        ({"integer_ports": True}, "quantize"),
        ({"quantize": "int8", "fixed_point": 16, "calibration": SAMPLES}, "give one"),
        ({"quantize": "int8", "calibration": [normal(3)]}, "calibration input 0 does not fit"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(CompileError, match=message):
        barejax.compile(excited, SAMPLES[0], **options)
