"""Loops, folds and searches whose types or sizes are narrower than their work."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_a_loop_may_have_more_trips_than_its_counter_can_count(dtype):
    def total(a, b):
        return jax.lax.fori_loop(a, b, lambda i, n: n + 3 * i.astype(jnp.int32) + 1, 0)

    least, greatest = dtype(np.iinfo(dtype).min), dtype(np.iinfo(dtype).max)
    program = barejax.compile(total, least, least, target="host")
    for a, b in [(least, greatest), (greatest, least), (least + dtype(28), dtype(100))]:
        assert program(a, b) == sum(3 * i + 1 for i in range(a, b))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_a_fold_over_16_bit_floats_does_not_stall(dtype):
    def folds(x):
        total = jax.lax.reduce(x, dtype(0), jax.lax.add, (0,))
        return jnp.cumsum(x)[-1], jax.lax.cumsum(x, reverse=True)[0], total, jnp.exp(jax.lax.cumlogsumexp(x - 1)[-1])

    ones = np.ones(3000, dtype)
    np.testing.assert_allclose(np.float32(barejax.compile(folds, ones, target="host")(ones)), 3000, rtol=0.02)


def test_search_in_a_table_of_bounded_length():
    def search(x, edges):
        both = jnp.searchsorted(edges, x), jnp.searchsorted(edges, x, side="right")
        return *both, jnp.digitize(x, edges), jnp.digitize(x, edges[::-1], right=True)

    x = np.float32([-1, 0, 0.5, 2, 2.5, 7, 9, np.nan])
    table = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    program = barejax.compile(search, x, table, bounds={"n": 8}, target="host")
    for length in (1, 2, 4, 5, 7, 8):
        edges = np.float32([0, 1, 2, 2, 4, 5, 6, 7])[:length]
        np.testing.assert_array_equal(program(x, edges), jax.jit(search)(x, edges))
