"""Users' passes, on a few lines of IR."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from barejax import CompileError
from barejax.driver.user_passes import PassPlugin, check_passes, run_passes

TWICE = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %a = stablehlo.sine %x : tensor<f32>
  %b = stablehlo.sine %x : tensor<f32>
  %c = stablehlo.add %a, %b : tensor<f32>
  return %c : tensor<f32>
}"""


def run(passes, text=TWICE):
    return run_passes("stablehlo", text, check_passes({"stablehlo": passes}))


def test_passes_run_in_order():
    counts = []
    count = lambda module: counts.append(str(module).count("stablehlo.sine"))  # noqa: E731
    run([count, "cse", count])
    assert counts == [2, 1]


def test_a_pass_on_functions_needs_no_nesting():
    text = TWICE.replace("stablehlo.sine %x : tensor<f32>", "chlo.square %x : tensor<f32> -> tensor<f32>")
    assert "chlo.square" not in run("chlo-legalize-to-stablehlo", text)


@pytest.fixture(scope="module")
def plugin(catalyst, tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the plug-in is built with g++ on Linux")
    path = tmp_path_factory.mktemp("plugin") / "toy.so"
    source = Path(__file__).with_name("plugin.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o", path], check=True)
    return path


def test_plugin_adds_a_pipeline(plugin):
    assert run(PassPlugin(plugin, "tidy")).count("stablehlo.sine") == 1
    with pytest.raises(CompileError, match="'tidy' does not refer to a registered pass"):
        run("tidy")


def test_plugin_adds_a_dialect(plugin):
    text = TWICE.replace("return", '"toy.missing"() : () -> ()\n  return')
    with pytest.raises(CompileError, match="unregistered dialect"):
        run("cse", text)
    with pytest.raises(CompileError, match="toy.missing.* in dialect \\('toy'\\)"):
        run(PassPlugin(plugin, "tidy"), text)


def test_damaged_plugin(plugin, tmp_path):
    (damaged := tmp_path / "damaged.so").write_bytes(b"no" + plugin.read_bytes())
    with pytest.raises(CompileError, match="Could not load library"):
        run(PassPlugin(damaged, "tidy"))


def erase_return(module):
    module.body.operations[0].entry_block.operations[3].erase()


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        (["cse"], "maps stages to passes"),
        ({"affine": "cse"}, "stages are stablehlo, linalg, loops, llvm"),
        ({"stablehlo": [3]}, "a pass is a name"),
        ({"stablehlo": PassPlugin("absent.so", "cse")}, "no plug-in at absent.so"),
        ({"stablehlo": PassPlugin(shutil.__file__, "cse")}, "not an MLIR plug-in|a plug-in needs PennyLane's Catalyst"),
        ({"stablehlo": "cse{speed=1}"}, "no such option speed"),
        ({"stablehlo": lambda module: 1 / 0}, "raised ZeroDivisionError.*\n  at test_passes.py"),
        ({"stablehlo": str}, "returned str"),
        ({"stablehlo": erase_return}, "erase_return .* left invalid IR: block with no terminator"),
    ],
)
def test_mistakes(passes, message):
    with pytest.raises(CompileError, match=message):
        run_passes("stablehlo", TWICE, check_passes(passes))
