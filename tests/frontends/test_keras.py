"""A saved Keras model against Keras."""

import numpy as np
import pytest

import barejax


@pytest.fixture
def keras(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    return pytest.importorskip("keras")


def test_a_file_with_an_open_length(keras, tmp_path):
    samples, gain = keras.Input((None, 3), name="samples"), keras.Input((1,), name="gain")
    features = keras.layers.Dropout(0.5)(keras.layers.Conv1D(4, 3, name="filters", kernel_initializer="ones")(samples))
    model = keras.Model([samples, gain], [gain * keras.layers.GlobalAveragePooling1D()(features), features])
    model.save(tmp_path / "net.keras")
    arguments = np.random.default_rng(0).random((1, 9, 3), np.float32), np.float32([[2]])
    with pytest.raises(barejax.CompileError, match="'samples' has the open shape"):
        barejax.compile(tmp_path / "net.keras")
    program = barejax.compile(tmp_path / "net.keras", *arguments, target="cortex-m4f")
    for got, expected in zip(program(*arguments), model(list(arguments)), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)
    assert [leaf.name for leaf in program.library.signature.inputs] == ["samples", "gain"]
    assert "Conv1D filters" in str(program.profile(*arguments))


def test_a_file_that_is_damaged_or_holds_code_is_refused(keras, tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x + 1)]).save(tmp_path / "code.keras")
    (tmp_path / "empty.keras").touch()
    for name in ("code.keras", "empty.keras"):
        with pytest.raises(barejax.CompileError, match=f"Keras cannot load {name}"):
            barejax.compile(tmp_path / name)
