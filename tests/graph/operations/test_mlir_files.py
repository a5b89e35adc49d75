"""StableHLO files: those from another release of JAX, and damaged ones."""

import os
import random
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from tests.graph.operations import export_modules
from tests.graph.operations.cases import assert_same, normal, positive_definite


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Set BAREJAX_EXPORTING_PYTHON to the interpreter of an environment with another JAX."""
    folder = tmp_path_factory.mktemp("exported")
    python = os.environ.get("BAREJAX_EXPORTING_PYTHON", sys.executable)
    subprocess.run([python, "-I", export_modules.__file__, folder], check=True, timeout=300)
    return folder


@pytest.mark.parametrize("name", export_modules.PROGRAMS)
def test_an_exported_module_gives_its_own_results(exported, name):
    a, x, *expected = np.load(exported / f"{name}.npz").values()
    got = barejax.compile(exported / f"{name}.mlir", target="cortex-m4f")(a, x)
    assert_same(jax.tree.leaves(got), expected, slack=10)


def compile_text(folder, text, target="host"):
    (folder / "model.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
    return barejax.compile(folder / "model.mlir", target=target)


def unary(body, operand="4xf32", result=None):
    result = result or operand
    return f"""func.func @main(%x: tensor<{operand}>) -> tensor<{result}> {{
      %y = {body} : (tensor<{operand}>) -> tensor<{result}>
      return %y : tensor<{result}>
    }}"""


def test_stablehlo_cholesky(tmp_path):
    matrix = positive_definite(5)
    program = compile_text(tmp_path, unary('"stablehlo.cholesky"(%x) {lower = false}', "5x5xf32"))
    assert_same(jax.tree.leaves(program(matrix)), [np.linalg.cholesky(matrix).T])


def test_a_reduction_accumulates_in_the_type_of_its_region(tmp_path):
    text = """func.func @main(%x: tensor<3xi8>, %zero: tensor<i8>) -> tensor<i32> {
      %y = "stablehlo.reduce"(%x, %zero) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %sum = stablehlo.add %a, %b : tensor<i32>
          stablehlo.return %sum : tensor<i32>
      }) {dimensions = array<i64: 0>} : (tensor<3xi8>, tensor<i8>) -> tensor<i32>
      return %y : tensor<i32>
    }"""
    assert compile_text(tmp_path, text)(np.int8([100, 100, 100]), np.int8(0)) == 300


def test_map(tmp_path):
    region = """"stablehlo.map"(%x) ({
        ^bb0(%a: tensor<f32>):
          %two = stablehlo.constant dense<2.0> : tensor<f32>
          %power = stablehlo.power %two, %a : tensor<f32>
          stablehlo.return %power : tensor<f32>
      }) {dimensions = array<i64: 0>}"""
    assert compile_text(tmp_path, unary(region))(np.float32([0, 1, 2, 3])).tolist() == [1, 2, 4, 8]


NEGATE = unary('"stablehlo.negate"(%x)')
DAMAGED = {
    "empty": ("", "main"),
    "cut_short": (NEGATE[:70], "model.mlir"),
    "binary": (bytes(range(256)), "model.mlir"),
    "no_main": (NEGATE.replace("main", "one") + NEGATE.replace("main", "two"), "main"),
    "unknown_operation": (NEGATE.replace("negate", "frobnicate"), "frobnicate"),
    "wrong_types": (unary('"stablehlo.negate"(%x)', "4xf32", "5xf32"), "model.mlir"),
    "recursive": (unary("func.call @main(%x)"), "recursive"),
    "float8": (NEGATE.replace("f32", "f8E5M2"), "f8E5M2"),
    "unranked": (NEGATE.replace("4x", "*x"), "model.mlir|not supported"),
    "unknown_size": (NEGATE.replace("4x", "?x"), "static shapes"),
    "oversized": (NEGATE.replace("4x", "100000x100000x"), "2 GiB"),
    "lapack_with_wrong_results": (unary("stablehlo.custom_call @lapack_sgetrf_ffi(%x)", "4x4xf32"), "sgetrf"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_bad_file_is_refused_briefly(tmp_path, name):
    text, cause = DAMAGED[name]
    with pytest.raises(barejax.CompileError, match=cause) as caught:
        compile_text(tmp_path, text, "cortex-m4f")
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize("count", [15, pytest.param(600, marks=pytest.mark.sweep)])
def test_a_mutated_file_compiles_or_is_refused(tmp_path, count):
    text = jax.jit(lambda a, i: jnp.linalg.cholesky(a)[i].sum(0)).lower(normal(2, 2), np.int32([1, 0])).as_text()
    generator, refused = random.Random(0), 0
    for _ in range(count):
        words = text.split(" ")
        words[generator.randrange(len(words))] = generator.choice(["", generator.choice(words)])
        try:
            compile_text(tmp_path, " ".join(words))
        except barejax.CompileError:
            refused += 1
    assert refused > count // 4
