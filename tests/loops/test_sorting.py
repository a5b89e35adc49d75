"""Each way of sorting gives the bits that JAX gives, and so keeps the order of zeros and of NaNs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64

NUMBERS = [0.0, -0.0, 1, 1, -1, 2.5, -2.5, np.inf, -np.inf, np.nan, -np.nan]


@pytest.mark.filterwarnings("ignore:float64 arithmetic")
@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        ("cortex-m4f", np.float32),
        ("cortex-m0plus", np.float16),
        ("rv32imac", np.float64),
        ("cortex-m55", jnp.bfloat16),
    ],
)
def test_rows_of_any_length(target, dtype):
    rows = [np.random.default_rng(n).choice(NUMBERS, (12, n)).astype(dtype) for n in (2, 3, 5, 9, 10, 33)]

    def sorts(rows):
        return [(jnp.sort(x), jnp.argsort(x.T, 0), jnp.argsort(x, descending=True)) for x in rows]

    with enable_x64(dtype == np.float64):
        results = barejax.compile(sorts, rows, target=target)(rows), jax.jit(sorts)(rows)
    for ours, theirs in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_array_equal(np.float64(ours), np.float64(theirs))
        assert np.all((np.signbit(np.float64(ours)) == np.signbit(np.float64(theirs))) | np.isnan(np.float64(ours)))


def test_a_comparison_that_is_no_order_loses_no_element(tmp_path):
    (tmp_path / "sort.mlir").write_text("""
    func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
      %sorted = "stablehlo.sort"(%x) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %less = stablehlo.compare LT, %a, %b, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) {dimension = 0 : i64} : (tensor<5xf32>) -> tensor<5xf32>
      return %sorted : tensor<5xf32>
    }""")
    x = np.float32([3, np.nan, 1, np.nan, 2])
    np.testing.assert_array_equal(np.sort(barejax.compile(tmp_path / "sort.mlir", target="cortex-m4f")(x)), np.sort(x))
