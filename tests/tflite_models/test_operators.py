"""Every operator against TensorFlow Lite Micro: integers bit for bit."""

import pytest

from barejax.capture.tflite import load_model
from tflite_models.builder import Builder, assert_matches_reference
from tflite_models.families import FAMILIES

each_family = pytest.mark.parametrize(("family", "dtype"), FAMILIES)


def build(family, dtype, seed=0):
    builder = Builder(dtype, seed)
    family(builder)
    return builder


@each_family
def test_under_jit(family, dtype, tmp_path):
    builder = build(family, dtype)
    model = load_model(builder.save(tmp_path))
    assert_matches_reference(builder, model.function, model.initial_state, calls=8)
