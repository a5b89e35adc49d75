import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import export, lax

from barejax import BarejaxWarning, CompileError, quantize


@pytest.fixture(scope="module", autouse=True)
def quick_xla():
    """These tests compile far more than they run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def equations(function, *arguments):
    def walk(jaxpr):
        for equation in jaxpr.eqns:
            yield equation
            for inner in jax.core.jaxprs_in_params(equation.params):
                yield from walk(inner)

    return list(walk(jax.jit(function).trace(*arguments).jaxpr.jaxpr))


def snr_db(function, quantized, *arguments):
    exact, actual = (np.asarray(jax.jit(f)(*arguments), np.float64) for f in (function, quantized))
    assert exact.shape == actual.shape
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - actual) ** 2))


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu6(nn.BatchNorm(use_running_average=True)(nn.Conv(8, (3, 3))(x)))
        skip = x = nn.relu(nn.max_pool(nn.Conv(8, (2, 2))(x), (2, 2), (2, 2)))
        x = nn.relu(nn.Conv(8, (3, 3), feature_group_count=8)(x))
        x = nn.relu(nn.BatchNorm(use_running_average=True)(nn.Conv(8, (1, 1), use_bias=False)(x)) + skip)
        x = nn.avg_pool(x, (2, 2), (2, 2))
        x = nn.Conv(6, (2, 2), padding="VALID")(jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(1, 0), (0, 1), (0, 0)]))
        return nn.Dense(5)(x.mean((-3, -2)))


@pytest.fixture(scope="module")
def network():
    shapes = jax.eval_shape(Network().init, jax.random.key(0), normal(1, 8, 8, 3))
    random = np.random.default_rng(0)

    def fill(path, leaf):
        values = random.normal(0, 1 / np.sqrt(np.prod(leaf.shape[:-1])), leaf.shape).astype(np.float32)
        return 0.5 + abs(values) if path[-1].key == "var" else values

    variables = jax.tree.map_with_path(fill, shapes)

    def classify(image):
        return Network().apply(variables, image)

    return classify, quantize(classify, [normal(16, 8, 8, 3, seed=seed) for seed in range(4)])


def test_a_flax_network_is_int8_from_its_first_layer_to_its_last(network):
    function, quantized = network
    kinds = [layer.name.split()[1] for layer in quantized.report.layers]
    assert kinds == ["convolution"] * 4 + ["add", "pool", "convolution", "pool", "dense"]
    crossings = [
        (e.invars[0].aval.dtype.kind, e.outvars[0].aval.shape)
        for e in equations(quantized, normal(2, 8, 8, 3))
        if e.primitive.name == "convert_element_type"
        and e.invars[0].aval.shape
        and {e.invars[0].aval.dtype.kind, e.outvars[0].aval.dtype.kind} == {"f", "i"}
    ]
    assert crossings == [("f", (2, 8, 8, 3)), ("i", (2, 5))]
    assert quantized.report.float_products == ()


@pytest.mark.parametrize("batch", [(), (3,)])
def test_it_is_close_for_another_batch_size(network, batch):
    assert snr_db(*network, normal(*batch, 8, 8, 3, seed=9)) > 35


def test_the_report_gives_the_error_on_the_calibration_inputs(network):
    function, quantized = network
    x = np.concatenate([normal(16, 8, 8, 3, seed=seed) for seed in range(4)])
    error = np.asarray(jax.jit(function)(x) - quantized(x))
    (output,) = quantized.report.outputs
    assert quantized.report.max_error == pytest.approx(abs(error).max(), rel=0.05)
    assert output.rms_error == pytest.approx(np.sqrt(np.mean(error**2)), rel=0.02)
    assert list(quantized.__signature__.parameters) == ["image"] and quantized.__name__ == "classify"
    assert "nn.Dense(5)" in quantized.report.layers[-1].location.text
    assert "8: dense" in str(quantized.report)


W, V, KERNEL = normal(6, 6), normal(6, 6, seed=1), normal(4, 5, 3)
UNEVEN = (W * np.float32([1e-3, 1e-2, 1, 10, 100, 1e-9])).astype(np.float32)
GAIN = np.float32([2, -3, 0.5, 0, 1, -1])

FUNCTIONS = {
    "weights on the left": (lambda x: V @ jax.nn.relu(W @ x.T + GAIN[:, None]), 2),
    "a negative and a zero gain": (lambda x: (1 - x @ W * GAIN / 3) @ V, 2),
    "a scale for each channel": (lambda x: jnp.tanh((x @ UNEVEN)[:, 0] * 300), 1),
    "a bias far above its weights": (lambda x: (x @ UNEVEN + 50)[:, 5] + x[:, 0] @ W[:5, :5], 2),
    "a constant that is not by channel": (lambda x: (x @ W + normal(5, 1)) @ V, 3),
    "a gain after the clip": (lambda x: (jnp.clip(x @ W, -1, 2) * GAIN + 1) @ V, 3),
    "a clip that excludes zero": (lambda x: jnp.maximum(x @ W, 20) @ V, 3),
    "a transpose before the bias": (lambda x: V @ ((x @ W).T + GAIN[:, None]), 2),
    "a reshape across channels": (lambda x: ((x @ W).reshape(6, 5) * GAIN[:, None]).T @ V, 3),
    "a result used twice": (lambda x: (y := x @ W) * jax.nn.sigmoid(y) + jax.nn.relu(y) @ V, 2),
    "a scaled difference": (lambda x: ((x - x @ W) * 0.25) @ V, 3),
    "a broadcast sum": (lambda x: ((y := x @ W) + y[:1]) @ V, 3),
    "channels first": (lambda x: lax.conv(x[None], KERNEL, (1,), "SAME") + GAIN[:4, None], 1),
    "a transposed convolution": (lambda x: lax.conv_transpose(x.T[None], KERNEL, (2,), "SAME"), 1),
    "several channel axes": (lambda x: jnp.einsum("ab,cad->bcd", x, KERNEL) + normal(4, 3), 1),
    "a vector of weights": (lambda x: jax.checkpoint(lambda x: x @ GAIN)(x) + 1, 1),
    "a softmax": (lambda x: jax.nn.softmax(x @ W / 4), 1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_only_what_is_linear_by_channel_is_folded(name):
    function, layers = FUNCTIONS[name]
    samples = list(normal(30, 5, 6))
    quantized = quantize(function, samples)
    assert len(quantized.report.layers) == layers
    assert snr_db(function, quantized, samples[0]) > 27


def test_pytrees_and_other_operations_pass_through():
    def function(inputs, count):
        y = inputs["x"] @ W
        looped = lax.fori_loop(0, count, lambda _, y: y @ V / 3, y)
        return {"looped": looped, "gram": y @ y.T, "count": count + 1, "fixed": 2.0}

    samples = [({"x": x}, np.int32(2)) for x in normal(10, 2, 6)]
    quantized = quantize(function, samples)
    assert [layer.name.split()[1] for layer in quantized.report.layers] == ["dense", "dense", "product"]
    expected = jax.jit(function)(*samples[0])
    for key, actual in quantized(*samples[0]).items():
        np.testing.assert_allclose(actual, expected[key], atol=0.03 * abs(expected[key]).max(), strict=True)


def test_an_array_is_a_data_set_for_an_nnx_model_that_needs_a_batch():
    layer = nnx.Linear(12, 3, rngs=nnx.Rngs(0))

    def function(x):
        return layer(x.reshape(len(x), -1))

    quantized = quantize(function, normal(40, 2, 6))
    assert snr_db(function, quantized, normal(40, 2, 6)) > 35
    layer.kernel.value *= 2
    with pytest.raises(CompileError, match="other layers or weights"):
        quantized(normal(7, 2, 6))


def test_inputs_beyond_the_calibrated_range_saturate():
    quantized = quantize(lambda x: jax.nn.relu(x @ np.eye(2)) @ np.eye(2), [np.float32([-1, 1]), np.float32([1, -1])])
    np.testing.assert_allclose(quantized(np.float32([np.inf, -1e30])), [1, 0], atol=0.01)


def test_a_symbolic_shape_is_refused():
    rows = jax.ShapeDtypeStruct(export.symbolic_shape("n, 6"), np.float32)
    with pytest.raises(CompileError, match="needs fixed shapes"):
        jax.eval_shape(quantize(lambda x: x @ W, [normal(2, 6)]), rows)


def test_a_ruined_result_is_warned_of():
    with pytest.warns(BarejaxWarning, match="signal-to-noise ratio of only"):
        quantize(lambda x: x @ np.float32([[0], [1]]), list(normal(20, 2) * np.float32([1e4, 1])))


@pytest.mark.parametrize(
    ("function", "inputs", "message"),
    [
        (lambda x: x @ W, [], "at least one calibration input"),
        (lambda x: x @ W, 3, "must be a list"),
        (lambda x: x @ W, ["a"], "must be a list"),
        (lambda x: x @ W, [normal(5)], r"fails on calibration input 0 \(float32\[5\]\)"),
        (lambda x: x @ W, [normal(6), normal(5)], r"fails on calibration input 1 \(float32\[5\]\)"),
        (lambda x: x @ W, [normal(6), np.full(6, np.nan)], "input 1 gives NaN"),
        (lambda x: x @ W, [np.zeros(6)], "only zeros"),
        (lambda w, x: x @ w, [(W, normal(6))], "close over the parameters"),
        ("model.tflite", [normal(6)], "takes a function"),
    ],
)
def test_bad_input_is_named(function, inputs, message):
    with pytest.raises(CompileError, match=message):
        quantize(function, inputs)
