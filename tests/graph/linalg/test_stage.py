"""What users can do at the stage "linalg"."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jaxlib.mlir import ir

import barejax
from tests.agreement import check, normal

X, W = normal(8, 12), normal(12, 16)
TILING = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %loops:3 = transform.structured.tile_using_for %product tile_sizes [4, 8, SIZE]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}"""


def layer(x):
    return jnp.tanh(x @ W)


def walk(module):
    found = []
    module.operation.walk(lambda op: (found.append(op), ir.WalkResult.ADVANCE)[1])
    return found


def test_the_stage_holds_products_and_math_functions():
    text = barejax.compile(layer, X).stages["linalg"]
    assert all(name in text for name in ("linalg.matmul", "linalg.generic", "math.tanh", "tensor<8x16xf32>"))
    assert "stablehlo" not in text and "memref" not in text


def test_what_a_pass_leaves_is_what_runs():
    def sine_for_tanh(module):
        for op in walk(module):
            if op.name == "math.tanh":
                with ir.InsertionPoint(op), op.location:
                    sine = ir.Operation.create("math.sin", [op.results[0].type], list(op.operands))
                op.results[0].replace_all_uses_with(sine.results[0])
                op.erase()

    program = barejax.compile(layer, X, target="cortex-m4f", passes={"linalg": sine_for_tanh})
    np.testing.assert_allclose(program(X), np.sin(X @ W), atol=1e-5)
    assert "math.sin" in program.stages["linalg"]
    assert program.library.lowered.source_files == (__file__,)


def test_upstream_tiling_changes_the_code(catalyst, tmp_path):
    def tiled(size):
        (script := tmp_path / "tile.mlir").write_text(TILING.replace("SIZE", str(size)))
        return {"linalg": f"transform-preload-library{{transform-library-paths={script}}},transform-interpreter"}

    program = check(layer, X, target="cortex-m4f", passes=tiled(6))
    assert "scf.for" in program.stages["linalg"]
    assert program.stages["assembly"] != barejax.compile(layer, X, target="cortex-m4f").stages["assembly"]
    with pytest.raises(barejax.CompileError, match="passes at 'linalg' left"):
        barejax.compile(layer, X, passes=tiled(5))


def test_a_dialect_of_the_users_own():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "dense_accelerator.py"))
    passes, x = [example["find_dense_layers"], example["call_the_driver"]], normal(4, 8)
    program = check(example["network"], x, target="cortex-m4f", passes={"linalg": passes})
    assert program.stages["loops"].count("call @npu_dense") == 1
    with pytest.raises(barejax.CompileError, match=r"left npu.dense, which barejax cannot compile\n.*\n.*dense_acc"):
        barejax.compile(example["network"], x, passes={"linalg": passes[0]})


def test_an_int8_model_keeps_its_kernels(catalyst, shared_data):
    (model,) = (shared_data / "mlperf-tiny").glob("kws*.tflite")
    direct, program = (barejax.compile(model, target="cortex-m4f", passes=p) for p in (None, {"linalg": "cse"}))
    x = np.random.default_rng(0).integers(-128, 128, (1, 49, 10, 1), np.int8)
    np.testing.assert_array_equal(program(x), direct(x))
    assert program.report.workspace_bytes == direct.report.workspace_bytes
    assert program.report.flash_bytes == pytest.approx(direct.report.flash_bytes, rel=0.02)


def test_bounded_sizes_have_no_such_stage():
    x = jax.ShapeDtypeStruct(export.symbolic_shape("n, 12"), "float32")
    assert "linalg" not in barejax.compile(layer, x, bounds={"n": 8}).stages
    with pytest.raises(barejax.CompileError, match="needs static shapes"):
        barejax.compile(layer, x, bounds={"n": 8}, passes={"linalg": "cse"})
    program = barejax.compile(layer, x, variants={"n": [2, 8]}, passes={"linalg": "cse"})
    np.testing.assert_allclose(program(X[:2]), layer(X[:2]), atol=1e-5)
