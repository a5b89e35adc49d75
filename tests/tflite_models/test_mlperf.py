"""The MLPerf Tiny models against the outputs that TensorFlow Lite Micro recorded for them."""

import numpy as np
import pytest

from barejax.capture.tflite import load_model


def recorded(shared_data, name):
    folder = shared_data / "mlperf-tiny"
    with np.load(folder / f"{name}.npz") as samples:
        return folder / f"{name}.tflite", list(zip(samples["inputs"], samples["outputs"]))


def assert_same(actual, expected):
    if expected.dtype == np.float32:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", ["kws", "vww", "ic", "ad", "ic_float"])
def test_the_imported_function_matches_under_jit(shared_data, name):
    path, samples = recorded(shared_data, name)
    model = load_model(path)
    for x, expected in samples:
        assert_same(model.function(x), expected)
