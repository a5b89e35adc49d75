"""Graphs of the kinds that exporters write, against ONNX Runtime."""

import numpy as np
import pytest

import barejax
from tests.frontends.onnx.graphs import Graph, assert_agrees, helper

NONE = np.zeros(0, np.float32)


def images(g):
    """Every operator here gets its operand with the channels last."""
    x = g.Conv(g.input(2, 3, 7, 6), g.normal(4, 3, 3, 2), g.normal(4), pads=[1, 0, 1, 1])
    x = g.PRelu(g.BatchNormalization(x, g.normal(4), g.normal(4), g.normal(4), abs(g.normal(4))), g.normal(4, 1, 1))
    first, second = g.Split(g.Add(x, g.input(7, 1)), [1, 3], axis=1, outputs=2)
    return [
        g.Concat(second, g.Slice(x, [-1, 0], [-9, 2], [3, 1], [-1, 1]), first, axis=-3),
        g.Pad(x, [0, 1, 2, 0, 0, 0, -1, 3], np.float32(0.5)),
        g.Resize(x, NONE, np.float32([1, 1, 2, 2]), mode="nearest", coordinate_transformation_mode="asymmetric"),
        g.Resize(x, NONE, np.float32([1, 1, 0.6, 1.5]), mode="linear"),
        g.ConvTranspose(x, g.normal(4, 3, 2, 3), group=2, strides=[2, 2], pads=[0, 1, 0, 1], output_padding=[1, 0]),
        g.AveragePool(x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
        g.InstanceNormalization(x, g.normal(4), g.normal(4)),
        g.Mul(x, g.HardSigmoid(g.GlobalAveragePool(x))),
        g.Add(x, g.input(2, 1, 1, 1, 1)),
        g.Softmax(g.DepthToSpace(x, blocksize=2), axis=2),
        g.ArgMax(x, axis=1),
    ]


def recurrent(g):
    x, lengths = g.input(5, 2, 3), g.input(value=np.int32([5, 3]))
    lstm = g.normal(2, 16, 3), g.normal(2, 16, 4), g.normal(2, 32), lengths, g.input(2, 2, 4), "", g.normal(2, 12)
    gru = g.normal(1, 12, 3), g.normal(1, 12, 4), g.normal(1, 24)
    return [
        *g.LSTM(x, *lstm, hidden_size=4, direction="bidirectional", outputs=3),
        *g.GRU(x, *gru, hidden_size=4, linear_before_reset=1, outputs=2),
        g.GRU(
            x,
            *gru,
            hidden_size=4,
            direction="reverse",
            activations=["HardSigmoid", "Relu"],
            activation_alpha=[0.3],
            activation_beta=[0.4],
        ),
    ]


def attention(g):
    g.opset = 23
    x = g.LayerNormalization(g.input(1, 4, 8), g.normal(8), g.normal(8))
    shape = g.Concat(g.Slice(g.Shape(x), [0], [2]), [2], g.Div(g.Gather(g.Shape(x), [-1]), [2]), axis=0)
    q, k, v = (g.Transpose(g.Reshape(g.MatMul(x, g.normal(8, 8)), shape), perm=[0, 2, 1, 3]) for _ in range(3))
    return [g.Gelu(g.Attention(q, k, v, is_causal=1)), g.Gather(g.normal(9, 2), g.input(value=[[8, -9, 3]]))]


def control(g):
    x, then, otherwise, body, step = g.input(3), Graph("a"), Graph("b"), Graph("c"), Graph("d")
    branches = {"then_branch": then.graph(then.Neg(x)), "else_branch": otherwise.graph(otherwise.Exp(x))}
    number, goes_on, total = body.input(value=0), body.input(value=True), body.input(3)
    total = body.Add(total, body.Mul(x, body.Cast(number, to=1)))
    is_small = body.Less(body.ReduceL1(total, keepdims=0), np.float32(20))
    new = step.Add(step.input(3), step.input(3))
    scan = {"body": step.graph(new, step.Neg(new)), "num_scan_inputs": 1, "scan_input_axes": [1]}
    return [
        g.If(g.input(value=False), **branches),
        g.Loop(2**63 - 1, True, x, body=body.graph(is_small, total)),
        *g.Loop(4, True, x, body=body.graph(body.Identity(goes_on), total, body.Abs(total)), outputs=2),
        *g.Scan(x, g.input(3, 4), scan_input_directions=[1], scan_output_axes=[-1], outputs=2, **scan),
    ]


def functions(g):
    leak = helper.make_node("LeakyRelu", ["x"], ["y"])
    leak.attribute.append(helper.make_attribute_ref("alpha", helper.AttributeProto.FLOAT, ref_attr_name="slope"))
    g.functions = [helper.make_function("mine", "Leak", ["x"], ["y"], [leak], [helper.make_opsetid("", 21)], ["slope"])]
    return [g.Leak(g.Leak(g.input(9), domain="mine", slope=0.5), domain="mine", slope=3.0)]


def opset_9(g):
    g.opset, x = 9, g.input(1, 2, 3, 4)
    return [
        g.Softmax(g.Clip(x, min=-1.0), axis=2),
        g.Upsample(g.Pad(x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=2.0), np.float32([1, 1, 2, 3])),
        g.Unsqueeze(g.ReduceSum(g.Slice(x, starts=[1], ends=[9], axes=[3]), axes=[1]), axes=[0]),
        *g.TopK(x, k=2, outputs=2),
    ]


@pytest.mark.parametrize("build", [images, recurrent, attention, control, functions, opset_9])
def test_agrees_with_onnx_runtime_in_qemu(build, tmp_path):
    graph = Graph()
    path = graph.save(tmp_path, *build(graph))
    assert_agrees(barejax.compile(path, target="cortex-m4f"), path, *graph.arguments)


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_every_kind_of_test_in_a_tree(optimize, tmp_path):
    g, modes = Graph(), [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")] * 2
    trees, edge = np.arange(12), np.float32(0.1)
    x = g.input(value=np.float32([[np.nextafter(edge, 0)], [edge], [np.nextafter(edge, 1)], [np.nan], [-np.inf]]))
    nodes = {"treeids": trees.repeat(3), "nodeids": [0, 1, 2] * 12, "featureids": [0] * 36, "values": [0.1] * 36}
    nodes |= {
        "truenodeids": [1, 0, 0] * 12,
        "falsenodeids": [2, 0, 0] * 12,
        "missing_value_tracks_true": [0] * 18 + [1] * 18,
    }
    nodes["modes"] = [name for mode in modes for name in (mode, "LEAF", "LEAF")]
    weights = np.outer(2.0**trees, [1, 0]).ravel()
    leaves = {"treeids": trees.repeat(2), "nodeids": [1, 2] * 12, "ids": [0] * 24, "weights": weights}
    settings = {f"nodes_{k}": v for k, v in nodes.items()} | {f"target_{k}": v for k, v in leaves.items()}
    path = g.save(tmp_path, g.TreeEnsembleRegressor(x, domain="ai.onnx.ml", n_targets=1, **settings))
    assert_agrees(barejax.compile(path, optimize=optimize), path, *g.arguments, tolerance=0)
