"""The manual's Python, run page by page in a fresh folder.

A block that quotes a file in examples/ is tested with that file. The others run in order, in one namespace, which
starts with the usual imports and with what the page leaves to the reader.
"""

import runpy
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64
from tests.agreement import normal
from tests.frontends.tflite import families
from tests.frontends.tflite.builder import Builder
from tests.manual.pages import PAGES, ROOT, blocks


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def for_extending():
    Path("smooth.c").write_text(
        "#include <stdint.h>\nint32_t smooth(const float *x, const float *gain, float *y) {\n"
        "    for (int i = 0; i < 4; i++) y[i] = (i ? y[i - 1] : 0) + x[i] * *gain;\n    return 0;\n}\n"
    )
    return {"x": normal(4), "offload": lambda module: None}


def for_hls():
    jet = example("workloads/jet_tagger.py")
    (x,) = jet["example_inputs"]()
    return {"step": jet["step"], "x": x, "samples": [(row,) for row in normal(50, *x.shape)]}


def for_verilog():
    fir = example("workloads/fir_sample.py")
    history, sample = fir["example_inputs"]()
    return {"step": fir["step"], "history": history, "sample": sample, "samples": [(x, x[0]) for x in normal(20, 63)]}


def for_models():
    from tests.frontends.onnx.graphs import Graph

    graph, rows = Graph(), normal(60, 4)
    graph.save(Path(), graph.MatMul(graph.input(1, 8), graph.normal(8, 3)))
    return {"features": normal(1, 8), "X": rows, "y": rows.argmax(1)}


def for_python():
    return {"source": jnp.tanh, "examples": [normal(4)], "options": {"strict": True}, "f": jnp.tanh}


def for_quantization():
    model, images = nn.Sequential([nn.Conv(4, (3, 3)), nn.relu, nn.Dense(3)]), normal(200, 4, 4, 1)
    scales = {"input_scale": 0.1, "weight_scales": np.float32([0.01, 0.02]), "output_scale": 0.3}
    return {"model": model, "params": model.init(jax.random.key(0), images[:1]), "images": images, **scales}


def for_tflite():
    plain, streaming = Builder("int8"), Builder("int8")
    plain.output("RELU", [plain.input(1, 4)], plain.tensor((1, 4)))
    families.lstm(streaming)
    streaming.save(Path()).rename("stream.tflite")
    plain.save(Path())
    return {"features": np.ones((1, 4), np.int8), "frames": np.ones((2, 2, 4, 5), np.int8)}


BROUGHT = {name.removeprefix("for_"): bring for name, bring in globals().items() if name.startswith("for_")}


def is_quoted(block):
    def lines(text):
        return " ".join(text.split())

    examples = lines("".join(file.read_text() for file in (ROOT / "examples").rglob("*.py")))
    return all(lines(paragraph) in examples for paragraph in block.split("\n\n"))


def runnable(page):
    """A serial port needs a board. tests/deploy/device makes the same calls to one in QEMU."""
    return [text for _, text in blocks(page, "python") if not is_quoted(text) and "/dev/tty" not in text]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.stem)
def test_the_python_of_a_page_runs(page, catalyst, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"barejax": barejax, "catalyst": catalyst, "jax": jax, "jnp": jnp, "np": np}
    names |= BROUGHT.get(page.stem, dict)()
    script = tmp_path / "page.py"  # Python's control flow is converted from its source file
    script.write_text("\n".join(runnable(page)))
    with enable_x64("import pennylane" in script.read_text()):  # as importing Catalyst leaves it
        left = runpy.run_path(str(script), names)
    if "program = " in script.read_text():
        assert isinstance(left["program"], barejax.Program)
