"""What `load_onnx` makes of a file's ports and external data, and what it refuses."""

import jax
import numpy as np
import pytest

import barejax
from barejax import CompileError
from tests.frontends.onnx.graphs import Graph, assert_agrees, helper, onnx


def dense(folder, declared=None, **settings):
    g = Graph()
    return g.save(folder, g.MatMul(g.input(1, 5, 4, declared=declared), g.normal(4, 3)), **settings)


def test_examples_settle_open_dimensions(tmp_path):
    assert barejax.load_onnx(dense(tmp_path, ["n", 5, 4])).outputs[0].shape == (1, 5, 3)
    path, x = dense(tmp_path, ["n", "time", 4]), np.ones((2, 7, 4), np.float32)
    assert_agrees(barejax.compile(path, x), path, x)
    with pytest.raises(CompileError, match=r"has the open shape \[n, time, 4\]"):
        barejax.load_onnx(path)
    with pytest.raises(CompileError, match=r"has the shape \[n, time, 4\], and its example has \[7, 4\]"):
        barejax.load_onnx(path, x[0])


def test_a_model_is_an_ordinary_function(tmp_path):
    g = Graph()
    path = g.save(tmp_path, g.ArgMax(g.Slice(g.input(4), [1], [2**63 - 1]), keepdims=0))
    function, x = barejax.load_onnx(path).function, g.normal(6, 4)
    np.testing.assert_array_equal(barejax.compile(lambda x: jax.vmap(function)(-x), x)(x), x[:, 1:].argmin(1))


def test_the_first_results_can_be_state(tmp_path):
    g = Graph()
    total = g.Add(g.input(2), g.input(2))
    program = barejax.compile(g.save(tmp_path, total, g.Neg(total)), np.ones(2), np.zeros(2), state=(1,))
    assert [leaf.is_state for leaf in program.library.signature.inputs] == [False, True]
    np.testing.assert_array_equal(program(np.float32([1, 2]), np.float32([3, 4])), [[4, 6], [-4, -6]])


def test_external_data_is_read_only_from_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    path = dense(folder, save_as_external_data=True, location="weights", size_threshold=0)
    assert_agrees(barejax.load_onnx(path).function, path, np.ones((1, 5, 4), np.float32))
    (tmp_path / "other").write_bytes(bytes(48))
    (folder / "link").symlink_to(tmp_path / "other")
    (folder / "short").write_bytes(bytes(47))
    outside = dict.fromkeys(["../other", str(tmp_path / "other"), "link"], "outside the model's folder")
    for location, message in (outside | {"short": "too short", "gone": "no such file"}).items():
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        (folder / "changed.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(CompileError, match=message):
            barejax.load_onnx(folder / "changed.onnx")


def unknown(g):
    x, inner = g.Unique(g.input(2), name="first"), Graph("a")
    branch = inner.graph(inner.RandomNormal(shape=[2]))
    return g.If(True, then_branch=branch, else_branch=branch), g.Unique(x), g.Mine(x, domain="my.ops")


def recursion(g):
    call = helper.make_node("Again", ["x"], ["y"], domain="mine")
    g.functions = [helper.make_function("mine", "Again", ["x"], ["y"], [call], [])]
    return [g.Again(g.input(2), domain="mine")]


def old(g):
    g.opset = 6
    return [g.Add(g.input(2, 2), g.input(2), broadcast=1, axis=0)]


REFUSALS = [
    (unknown, r"Unique: layer 1 \(Unique 'first'\), layer 3 \(Unique\)\n  RandomNormal: layer 2 \(If\)\n  my.ops.Mine"),
    (recursion, "nested more than 16 deep"),
    (old, "Add of opset 6"),
    (lambda g: [g.Relu("nothing")], "nothing before it writes 'nothing'"),
    (lambda g: [g.MatMul(g.input(2, 3), g.input(2, 3))], r"layer 1 \(MatMul\): it is malformed"),
    (lambda g: [g.Reshape(g.input(2), g.input(value=[2]))], "decides a shape, so it must be a constant"),
    (lambda g: [g.Gather(g.input(2), 2)], "out of range"),
    (lambda g: [g.ConstantOfShape([2**20, 2**20])], "the limit is 67,108,864 elements"),
    (lambda g: [g.Range(0, 2**40, 1)], "the limit is"),
    (lambda g: [g.Add(g.Range(0, 2**15, 1), g.Reshape(g.Range(0, 2**15, 1), [-1, 1]))], "the limit is"),
    (lambda g: [g.Dropout(g.input(2), np.float32(0.5), True)], "training mode"),
    (lambda g: [g.Add(g.input(value=[1]), [2**40])], "does not fit in 32 bits"),
]


@pytest.mark.parametrize(("build", "message"), REFUSALS)
def test_a_model_that_cannot_run_is_refused(build, message, tmp_path):
    graph = Graph()
    with pytest.raises(CompileError, match=f"(?s)^model.onnx.*{message}"):
        barejax.load_onnx(graph.save(tmp_path, *build(graph)))


def test_a_file_that_is_no_model_is_refused(tmp_path):
    path = tmp_path / "x.onnx"
    with pytest.raises(CompileError, match="No such file"):
        barejax.load_onnx(path)
    for content, message in {
        b"": "not an ONNX model",
        b"<html>": "not an ONNX",
        b"version https://git-lfs": "LFS",
    }.items():
        path.write_bytes(content)
        with pytest.raises(CompileError, match=message):
            barejax.load_onnx(path)
    with path.open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(CompileError, match="the limit is 268,435,456"):
        barejax.load_onnx(path)


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.sweep)])
def test_damage_is_an_error_and_never_a_crash(count, tmp_path):
    g = Graph()
    x = g.MaxPool(g.Conv(g.input(1, 1, 4), g.normal(1, 1, 2), pads=[1, 0]), kernel_shape=[2])
    path = g.save(tmp_path, g.Softsign(g.Concat(g.Reshape(x, [-1]), g.Cast(g.Shape(x), to=1), axis=0)))
    whole, refused = path.read_bytes(), 0
    for place, byte in zip(g.random.integers(len(whole), size=count), g.random.integers(256, size=count).tolist()):
        path.write_bytes(whole[:place] if byte < 16 else whole[:place] + bytes([byte]) + whole[place + 1 :])
        try:
            barejax.load_onnx(path)
        except CompileError:
            refused += 1
    assert refused > count / 2
