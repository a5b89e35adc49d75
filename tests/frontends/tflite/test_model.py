"""What `load_tflite` makes of a file's inputs, outputs and state, and what it refuses."""

import re

import jax
import numpy as np
import pytest

from barejax import CompileError
from barejax.frontends.tflite import load_tflite, reader
from barejax.support.jax_internals import enable_x64
from tests.frontends.tflite import families
from tests.frontends.tflite.builder import Builder, assert_matches_reference, schema


def test_leaves_have_their_scales_and_names_that_are_valid_in_c(tmp_path):
    b = Builder("int8")
    names = ["serving_default_audio:0", "int", "*/ #include <é>\n", "a-b", "a_b", "", "__"]
    inputs = [b.input(2, name=name, scale=0.5, zero_point=-3) for name in names]
    b.output("CONCATENATION", inputs, b.tensor((14,), **inputs[0].same), "Concatenation")
    model = load_tflite(b.save(tmp_path))
    expected = ["input0_audio", "input1_int", "input2_include", "input3_a_b", "input4_a_b", "input5", "input6"]
    assert [leaf.name for leaf in model.inputs] == expected
    (leaf,) = model.outputs
    assert (leaf.name, leaf.shape, leaf.dtype, leaf.scale, leaf.zero_point) == ("output", (14,), np.int8, 0.5, -3)


def test_state_comes_first_and_starts_at_the_zero_point(tmp_path):
    b = Builder("int8")
    families.lstm(b)
    model = load_tflite(b.save(tmp_path))
    assert [leaf.is_state for leaf in model.inputs] == [True, True, False]
    hidden, cell = model.initial_state
    assert model.inputs[0].zero_point != 0 and np.all(hidden == model.inputs[0].zero_point) and not cell.any()
    with pytest.raises(TypeError, match=r"takes \(int8\[2, 6\], int16\[2, 6\], int8\[2, 4, 5\]\), not \(int8"):
        model.function(hidden)


@pytest.mark.parametrize("family", [families.normalization, families.recurrent])
def test_nothing_is_64_bit_even_where_jax_allows_it(family, tmp_path):
    b = Builder("int16")
    family(b)
    with enable_x64():
        model = load_tflite(b.save(tmp_path))
        text = model.function.lower(*(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in model.inputs)).as_text()
    assert not re.search(r"x[if]64>|<f64>", text)


def test_float16_weights_are_widened_at_import(tmp_path):
    b = Builder()
    weights = b.values((3, 4), np.dtype("float16"))
    widened = b.operator("DEQUANTIZE", [b.constant(weights, "float16")], [b.tensor((3, 4))])
    b.output("FULLY_CONNECTED", [b.input(1, 4), widened, None], b.tensor((1, 3)), "FullyConnected")
    x = b.values((1, 4), b.dtype)
    np.testing.assert_allclose(load_tflite(b.save(tmp_path)).function(x), x @ weights.T, rtol=1e-5)


def test_relu_n1_to_1_which_the_reference_lacks(tmp_path):
    b = Builder()
    b.output("RELU_N1_TO_1", [b.input(3)], b.tensor((3,)))
    assert load_tflite(b.save(tmp_path)).function(np.float32([-2, 0.5, 2])).tolist() == [-1, 0.5, 1]


def test_space_to_batch_pads_with_the_zero_point(tmp_path):
    b = Builder("int8")
    x = b.input(1, 3, 1, zero_point=-7)
    b.output("SPACE_TO_BATCH_ND", [x, b.constant([2]), b.constant([[1, 2]])], b.tensor((2, 3, 1), **x.same))
    result = load_tflite(b.save(tmp_path)).function(np.int8([[[1], [2], [3]]]))
    assert result[..., 0].tolist() == [[-7, 2, -7], [1, 3, -7]]


def test_an_int8_sum_is_exact_for_every_pair(tmp_path):
    b = Builder("int8")
    for name in ("ADD", "SUB") * 4:
        b.output(name, [b.input(256, 1), b.input(1, 256, span=2)], b.tensor((256, 256)), name.title())
    assert_matches_reference(b, load_tflite(b.save(tmp_path)).function, calls=1)


def unknown_operators(b):
    x = b.operator("RELU", [b.input(2)], [b.tensor((2,))])
    b.output("CUSTOM", [x], b.tensor((2,)), custom="My\x1b[2JOp")
    b.output("TOPK_V2", [x], b.tensor((2,)))


def recursion(b):
    inner = b.subgraph()
    for graph in (b, inner):
        flag = graph.input(dtype="bool")
        graph.output("IF", [flag, flag], graph.tensor((), "bool"), "If", thenSubgraphIndex=1, elseSubgraphIndex=1)


REFUSALS = [
    (unknown_operators, r"not supported:\n  layer 2 \(custom operator 'My\?\[2JOp'\)\n  layer 3 \(TOPK_V2\)$"),
    (recursion, "nested more than 8 deep"),
    (lambda b: families.lstm(b, projection=b.weights(6, 6)), "an LSTM with a projection is not supported"),
    (lambda b: b.output("EXP", [b.input(2, dtype="int8")], b.tensor((2,), "int8")), "is supported for float32$"),
    (lambda b: b.output("RELU", [b.input(2)], b.tensor((3,))), r"gives \(float32\[2\]\), but the file declares"),
    (lambda b: b.output("RELU", [b.tensor((2,))], b.tensor((2,))), "nothing writes one of its inputs"),
    (lambda b: b.output("ADD", [b.input(2), b.input(3)], b.tensor((3,))), r"\(ADD\): it is malformed"),
    (lambda b: b.output("MEAN", [b.input(2), b.input(1, dtype="int32")], b.tensor(())), "input 1 must be a constant"),
    (lambda b: b.output("ABS", [b.input(2, dtype="int8", scale=0)], b.tensor((2,), "int8")), "has a scale of 0"),
    (lambda b: b.output("RELU", [b.input(2**20, 2**20)], b.tensor((2,))), "bytes in one tensor, and the limit is"),
    (lambda b: b.output("RELU", [b.tensor((3,), data=[1, 2])], b.tensor((3,))), "8 bytes of data"),
    (lambda b: b.output("RELU", [b.input(2, type=schema.TensorType.STRING)], b.tensor((2,))), "of type STRING"),
    (lambda b: b.output("CAST", [b.input(2)], b.tensor((2,), "int64")), "an output of type int64"),
    (lambda b: b.input(2), "has no outputs"),
]


@pytest.mark.parametrize(("build", "message"), REFUSALS)
def test_a_model_that_cannot_run_is_refused(build, message, tmp_path):
    b = Builder()
    build(b)
    with pytest.raises(CompileError, match=f"(?s)^model.tflite.*{message}"):
        load_tflite(b.save(tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html>", "not a TensorFlow Lite model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xff\xff\xff\x7fTFL3", "truncated or damaged"),
    ],
)
def test_a_file_that_is_no_model_is_refused(content, message, tmp_path):
    (tmp_path / "x.tflite").write_bytes(content)
    with pytest.raises(CompileError, match=message):
        load_tflite(tmp_path / "x.tflite")


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "x.tflite"
    with pytest.raises(CompileError, match="No such file"):
        load_tflite(path)
    with path.open("wb") as file:
        file.truncate(reader.MAX_FILE_BYTES + 1)
    with pytest.raises(CompileError, match="the limit for a .tflite file is 64 MiB"):
        load_tflite(path)
