"""The MLPerf Tiny models against the outputs that TensorFlow Lite Micro recorded for them."""

import numpy as np
import pytest

import barejax
from barejax.frontends.tflite import load_tflite


def recorded(shared_data, name):
    folder = shared_data / "mlperf-tiny"
    with np.load(folder / f"{name}.npz") as samples:
        return folder / f"{name}.tflite", list(zip(samples["inputs"], samples["outputs"]))


def assert_same(actual, expected):
    if expected.dtype == np.float32:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


MODELS = ["kws", "vww", "ic", "ad", "ic_float"]
TARGETS = ["cortex-m4f", "cortex-m55", "rv32imac", "cortex-m0plus", "cortex-m3", "host"]
QUICK = {(name, "cortex-m4f") for name in MODELS} | {("kws", "cortex-m55"), ("kws", "rv32imac")}


@pytest.mark.parametrize("name", ["kws", *(pytest.param(name, marks=pytest.mark.sweep) for name in MODELS[1:])])
def test_the_imported_function_matches_under_jit(shared_data, name):
    path, samples = recorded(shared_data, name)
    model = load_tflite(path)
    for x, expected in samples:
        assert_same(model.function(x), expected)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=() if (name, target) in QUICK else pytest.mark.sweep)
        for name in MODELS
        for target in TARGETS
    ],
)
def test_the_compiled_model_matches(shared_data, name, target):
    path, samples = recorded(shared_data, name)
    program = barejax.compile(path, target=target)
    for x, expected in samples:
        assert_same(program(x), expected)
