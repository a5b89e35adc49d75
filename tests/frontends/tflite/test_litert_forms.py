"""uint8 models, dynamic-range models and detection, which TensorFlow Lite Micro lacks, against LiteRT's kernels."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import barejax
from tests.frontends.tflite.builder import Builder

litert = pytest.importorskip("ai_edge_litert.interpreter")


def reference(path, *inputs):
    interpreter = litert.Interpreter(str(path), experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for port, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def assert_agrees(path, samples, tolerance, target="cortex-m4f"):
    program = barejax.compile(path, target=target)
    for inputs in samples:
        for number, (got, expected) in enumerate(zip(program(*inputs), reference(path, *inputs), strict=True)):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(np.float64(got), expected, rtol=0, atol=tolerance, err_msg=f"output {number}")


def samples_of(builder, count=4):
    return [[sample() for sample in builder.samplers] for _ in range(count)]


WINDOW = {"strideH": 1, "strideW": 2, "dilationHFactor": 1, "dilationWFactor": 1}


def test_a_uint8_model_is_bit_exact(tmp_path):
    b = Builder("uint8")

    def tensor(*shape, scale=0.04, zero_point=None, **fields):
        return b.tensor(shape, scale=scale, zero_point=zero_point or int(b.random.integers(90, 160)), **fields)

    def layer(name, options, x, shape, output, **fields):
        weights = tensor(*shape, scale=0.002, data=b.values(shape, b.dtype))
        bias = b.constant(b.random.integers(-999, 999, output[-1]), scale=x.scale * weights.scale)
        return b.output(name, [x, weights, bias], tensor(*output, scale=0.05), options, **fields)

    x = b.input(1, 6, 8, 4, scale=0.03, zero_point=120)
    y = layer("CONV_2D", "Conv2D", x, (8, 3, 3, 4), (1, 6, 4, 8), fusedActivationFunction=3, **WINDOW)
    z = layer(
        "DEPTHWISE_CONV_2D",
        "DepthwiseConv2D",
        y,
        (1, 3, 3, 8),
        (1, 6, 4, 8),
        depthMultiplier=1,
        **WINDOW | {"strideW": 1},
    )
    total = b.output("ADD", [y, z], tensor(1, 6, 4, 8, scale=0.07), "Add")
    pool = {"filterHeight": 2, "filterWidth": 2, "strideH": 2, "strideW": 2}
    b.output("AVERAGE_POOL_2D", [x], b.tensor((1, 3, 4, 4), **x.same), "Pool2D", **pool)
    b.output("MAX_POOL_2D", [x], b.tensor((1, 3, 4, 4), **x.same), "Pool2D", **pool)
    b.output("CONCATENATION", [y, total], tensor(1, 6, 4, 16), "Concatenation", axis=3)
    b.output("PAD", [x, b.constant([[0, 0], [1, 0], [0, 1], [0, 0]])], b.tensor((1, 7, 9, 4), **x.same))
    b.output("CAST", [x], b.tensor(x.shape, "float32"))
    scores = layer("FULLY_CONNECTED", "FullyConnected", x, (5, 192), (1, 5))
    b.output("SOFTMAX", [scores], b.tensor((1, 5), scale=1 / 256, zero_point=0), "Softmax", beta=1.0)
    assert_agrees(b.save(tmp_path), samples_of(b), 0)


def test_a_dynamic_range_model(tmp_path):
    b, eight = Builder(), np.dtype("int8")

    def layer(name, options, x, shape, output, axis=None, **fields):
        scale = b.random.uniform(0.001, 0.002, () if axis is None else shape[axis])
        weights = b.constant(b.values(shape, eight).clip(-127), eight, scale=scale, zero_point=0, axis=axis or 0)
        b.output(name, [x, weights, b.bias(output[-1], x, weights)], b.tensor(output), options, **fields)

    rows, image = b.input(3, 20), b.input(2, 5, 6, 4)
    layer("FULLY_CONNECTED", "FullyConnected", rows, (7, 20), (3, 7))
    layer("FULLY_CONNECTED", "FullyConnected", rows, (7, 20), (3, 7), 0, asymmetricQuantizeInputs=True)
    layer("CONV_2D", "Conv2D", image, (6, 3, 3, 4), (2, 5, 3, 6), 0, fusedActivationFunction=1, **WINDOW)
    layer("CONV_2D", "Conv2D", image, (6, 1, 1, 4), (2, 5, 3, 6), 0, **WINDOW)
    layer("CONV_2D", "Conv2D", image, (6, 3, 3, 4), (2, 5, 3, 6), **WINDOW)
    layer("DEPTHWISE_CONV_2D", "DepthwiseConv2D", image, (1, 3, 3, 4), (2, 5, 3, 4), 3, depthMultiplier=1, **WINDOW)
    samples = samples_of(b)
    assert_agrees(b.save(tmp_path), [*samples, [0 * x for x in samples[0]]], 1e-5)


@pytest.mark.parametrize(("regular", "classes", "least"), [(False, 2, 0.0), (True, 1, 0.0), (True, 1, 5.0)])
def test_detection(regular, classes, least, tmp_path):
    b = Builder()
    anchors = b.constant(b.random.uniform(0.3, 0.6, (40, 4)), "float32")
    outputs = [b.tensor(()) for _ in range(4)]
    b.output("CUSTOM", [b.input(1, 40, 4), b.input(1, 40, 4), anchors], outputs, custom="TFLite_Detection_PostProcess")
    options = {"max_detections": 6, "max_classes_per_detection": classes, "num_classes": 3, "use_regular_nms": regular}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.4, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    b.graph.operators[-1].customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
    assert_agrees(b.save(tmp_path), samples_of(b), 1e-5, "host")


@pytest.mark.parametrize(("name", "tolerance"), [("detection_postprocess", 1e-5), ("dtln1_quant", 1e-4)])
def test_public_models_in_qemu(name, tolerance, shared_data):
    path, b = shared_data / "models" / f"{name}.tflite", Builder()
    samples = [[b.values(leaf.shape, leaf.dtype) for leaf in barejax.load_tflite(path).inputs] for _ in range(2)]
    assert_agrees(path, samples, tolerance)
