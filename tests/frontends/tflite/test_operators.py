"""Every operator against TensorFlow Lite Micro: integers bit for bit."""

import pytest

import barejax
from barejax.frontends.tflite import load_tflite
from tests.frontends.tflite.builder import Builder, assert_matches_reference
from tests.frontends.tflite.families import FAMILIES

each_family = pytest.mark.parametrize(("family", "dtype"), FAMILIES)


def build(family, dtype, seed=0):
    builder = Builder(dtype, seed)
    family(builder)
    return builder


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
@each_family
def test_under_jit(family, dtype, seed, tmp_path):
    builder = build(family, dtype, seed)
    model = load_tflite(builder.save(tmp_path))
    assert_matches_reference(builder, model.function, model.initial_state, calls=8)


@pytest.mark.parametrize(
    "target",
    [
        "cortex-m4f",
        *(pytest.param(name, marks=pytest.mark.sweep) for name in ("cortex-m55", "rv32imac", "cortex-m0plus")),
    ],
)
@each_family
def test_compiled(family, dtype, target, tmp_path):
    builder = build(family, dtype)
    path = builder.save(tmp_path)
    assert_matches_reference(builder, barejax.compile(path, target=target), load_tflite(path).initial_state, calls=8)
