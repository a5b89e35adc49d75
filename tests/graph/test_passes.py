"""Each pass on a few lines of the graph."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from barejax.graph.passes import fuse, narrow_products, rejoin, run_passes, schedule, simplify, unroll
from barejax.graph.verifier import InvalidGraph, verify
from tests.graph.graphs import after, array, graph_of, operations


def test_simplify_merges_integer_constants():
    def shift(x):
        return (3 + x) - 1

    assert operations(after([], shift, array(4, dtype=np.int32))) == ["add", "subtract"]
    assert after([simplify], shift, array(4, dtype=np.int32)) == ["%1 = add %0, 2 : int32[4]", "return %1"]


def test_simplify_reaches_into_loops():
    lines = after([simplify], lambda x: jax.lax.fori_loop(0, 9, lambda _, y: y / 4, x), array(3))
    assert any("multiply" in line and "0.25" in line for line in lines) and "divide" not in operations(lines)


def test_rejoin_makes_one_view_of_stacked_columns():
    lines = after([rejoin], lambda x: jnp.stack([x[:, 0], x[:, 2]], 1), array(5, 4))
    assert lines == ["%1 = view %0 index=(d0, 2*d1) : float32[5,2]", "return %1"]


def test_narrow_products_moves_a_zero_point_into_the_bias():
    def layer(x):
        return (x.astype(jnp.int32) - 3) @ np.array([[1, 2], [3, 4]], np.int32) + np.array([100, 200], np.int32)

    assert after([simplify, narrow_products, simplify], layer, array(2, dtype=np.int8)) == [
        "%1 = contract %0, [[1, 2], [3, 4]] reduced=(2,) lhs=(d1,) rhs=(d1, d0) : int32[2]",
        "%2 = add %1, [88, 182] : int32[2]",
        "return %2",
    ]


def test_schedule_reads_before_an_update():
    lines = after([schedule], lambda x, i: (jax.lax.dynamic_update_slice(x, x[:1], (i,)), x[5]), array(99), np.int32(0))
    assert operations(lines)[-1] == "scatter"


def test_fuse_computes_an_activation_in_the_loop_of_its_product():
    lines = after([fuse], lambda a, b: jnp.maximum(a @ b + 1, 0), array(20, 20), array(20, 20))
    assert operations([line for line in lines if "# step" in line]) == ["maximum"]


def test_the_verifier_names_the_pass_that_broke_the_graph():
    def reverse(region, settings):
        region.nodes.reverse()
        return region

    with pytest.raises(InvalidGraph, match="before it is defined") as caught:
        run_passes(graph_of(lambda x: jnp.sin(x * x), array(3)), None, [reverse])
    assert caught.value.__notes__ == ["after the pass reverse"]


def test_the_verifier_checks_shapes():
    graph = graph_of(lambda x, y: (x * x, y), array(3), array(4))
    graph.nodes[0].operands = graph.arguments
    with pytest.raises(InvalidGraph, match="do not fit"):
        verify(graph)


def test_unroll_takes_a_factorisation_and_leaves_the_butterflies_of_an_fft():
    assert "while" not in operations(after([simplify, unroll], jnp.linalg.cholesky, array(8, 8)))
    assert operations(after([simplify, unroll], jnp.fft.rfft, array(128))).count("while") == 2


def test_adding_zero_is_no_reason_for_straight_code():
    assert "formula" not in operations(after([unroll], jax.nn.softplus, array(48)))


def test_fuse_leaves_a_long_chain_in_a_loop():
    lines = after([fuse], lambda x: jnp.sum(jnp.exp(x) * jnp.sin(x), keepdims=True) + jnp.sum(x * 2), array(16))
    assert operations([line for line in lines if line.endswith("float32[16]  # step 0")]) == ["multiply"]
