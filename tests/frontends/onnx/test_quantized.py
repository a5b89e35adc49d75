"""QDQ and QOperator models, as ONNX Runtime's own quantiser writes them."""

import re

import numpy as np
import pytest

import barejax
from tests.frontends.onnx.graphs import Graph, assert_agrees, onnx, reference

quantization = pytest.importorskip("onnxruntime.quantization")
IMAGES = np.random.default_rng(1).normal(0, 1, (12, 1, 3, 8, 8)).astype(np.float32)


@pytest.fixture
def network(tmp_path):
    g = Graph()
    x = g.Relu(g.Conv(g.input(1, 3, 8, 8), g.normal(8, 3, 3, 3), g.normal(8), pads=[1] * 4))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = g.LeakyRelu(g.Conv(x, g.normal(8, 1, 3, 3), group=8, pads=[1] * 4), alpha=0.2)
    x = g.Concat(g.Add(x, y), g.Mul(y, g.Sigmoid(y)), axis=1)
    x = g.Flatten(g.GlobalAveragePool(g.Conv(x, g.normal(12, 16, 1, 1), g.normal(12))))
    path = g.save(tmp_path, g.MatMul(g.Gemm(x, g.normal(9, 12), g.normal(9), transB=1), g.normal(9, 30)))
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)
    return path


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = ({"t_in0": x} for x in IMAGES)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [("QDQ", "QInt8", "QInt8", True), ("QOperator", "QUInt8", "QInt8", True), ("QDQ", "QUInt8", "QUInt8", False)],
)
def test_a_network_is_integers_from_end_to_end(form, activations, weights, per_channel, network):
    path, kinds = network.with_name("int8.onnx"), quantization.QuantType
    settings = {"activation_type": kinds[activations], "weight_type": kinds[weights], "per_channel": per_channel}
    settings["reduce_range"] = True  # or its kernels saturate, on processors without VNNI
    quantization.quantize_static(network, path, Calibration(), quantization.QuantFormat[form], **settings)
    program = barejax.compile(path, target="cortex-m4f")
    got, expected = np.array([program(x) for x in IMAGES]), np.array([reference(path, x)[0] for x in IMAGES])
    step = np.diff(np.unique(expected)).min()
    assert abs(got - expected).max() < 2.5 * step and abs(got - expected).mean() < 0.3 * step
    # Only the input is scaled to integers.
    assert len(re.findall(r"llvm\.fptosi|= fptosi", program.stages["llvm"].partition("declare")[0])) <= 4


def test_dynamic_quantisation(network):
    path = network.with_name("dynamic.onnx")
    quantization.quantize_dynamic(network, path, weight_type=quantization.QuantType.QUInt8)
    assert_agrees(barejax.compile(path), path, IMAGES[0], tolerance=0.01)


def test_integer_ports_keep_their_scales(tmp_path):
    g, uneven = Graph(), (np.float32(0.5), np.uint8(3))
    x = g.DequantizeLinear(g.input(value=np.arange(256, dtype=np.uint8)), *uneven)
    path = g.save(tmp_path, g.QuantizeLinear(g.Neg(x), np.float32(1), np.int8(5)))
    model = barejax.load_onnx(path)
    assert [(leaf.scale, leaf.zero_point) for leaf in model.inputs + model.outputs] == [(0.5, 3), (1, 5)]
    assert_agrees(model.function, path, *g.arguments)


@pytest.mark.parametrize("name", ["kws_f32", "kws_qdq", "kws_qop"])
def test_public_models_in_qemu(name, shared_data):
    path = shared_data / "models" / f"{name}.onnx"
    program = barejax.compile(path, target="cortex-m4f")
    for x in (
        np.random.default_rng(0).normal(0, 1, (3, 1, 1960)).astype(np.float32)
        * np.float32([0.02, 0.1, 1])[:, None, None]
    ):
        np.testing.assert_allclose(program(x), reference(path, x)[0], atol=1e-5 if name == "kws_f32" else 0.03)
    if name != "kws_f32":
        profile = program.profile(x)
        assert profile.cycles < 2 * 5_710_000 and re.search(r"onnx:\d+ +(QLinear)?Conv micro_kws/conv2d", str(profile))
