"""Indexing, reductions, windows, convolutions, sorting and control flow. A new operation costs one line."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.graph.operations.cases import Case, Table, edges, integers, normal

LINE, MATRIX, CUBE = normal(23), normal(7, 13), normal(4, 5, 6)
IMAGE, FILTERS = normal(2, 4, 7, 6), normal(6, 4, 3, 2)
WILD = np.int32([5, 0, -1, 5, 99, 3, -99, 5, 2**31 - 1, -(2**31)])
EMPTY = np.zeros((3, 0), np.float32)
TIED = integers(0, 4, 3, 40).astype(np.float32)


def updates(x, i, v, **options):
    at = x.at[i]
    return [update(v, **options) for update in (at.add, at.multiply, at.min, at.max)]


def pool(x, operation=lax.max, start=-np.inf, **options):
    return lax.reduce_window(x, start, operation, (1, 1, 3, 2), (1, 1, 2, 1), "SAME", **options)


def convolve(x, w, strides=(1, 1), padding="SAME", **options):
    return lax.conv_general_dilated(x, w, strides, padding, **options)


def gradient(function):
    return lambda *xs: jax.grad(lambda xs: jnp.sum(function(*xs) ** 2))(xs)


def collatz(n):
    return lax.while_loop(
        lambda c: c[0] != 1, lambda c: (jnp.where(c[0] % 2, 3 * c[0] + 1, c[0] // 2), c[1] + 1), (n, 0)
    )


def recurrence(weights, xs):
    return lax.scan(lambda h, x: (jnp.tanh(weights @ h + x),) * 2, jnp.zeros(len(weights)), xs)[1]


MOVEMENT = {
    "reshape": Case(lambda x: x.transpose(2, 0, 1).reshape(8, 15)[1::3, ::-2], CUBE),
    "pad": Case(lambda x, v: lax.pad(x, v, [(2, -1, 1), (-3, 4, 2)]), MATRIX, np.float32(9)),
    "pad_modes": Case(lambda x: [jnp.pad(x, 3, mode) for mode in ("edge", "reflect", "wrap")], MATRIX),
    "concatenate": Case(lambda x, e: jnp.concatenate([x[:3], e, x[4:, :2], x[:3, :1]], 1), MATRIX, EMPTY),
    "roll": Case(lambda x, n: (jnp.roll(x, n, 1), jnp.roll(x, 2), jnp.tile(x, (2, 1))), MATRIX, np.int32(-17)),
    "triangles": Case(lambda x: (jnp.triu(x, 1), jnp.diag(x[0]), jnp.diagonal(x), jnp.trace(x)), MATRIX),
    "slice_clamps": Case(jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, i), (2, 3)), (None, 0)), MATRIX, WILD),
    "slice_narrow_index": Case(lambda x, i: lax.dynamic_slice(x, (i,), (3,)), normal(300), np.uint8(250)),
    "update_clamps": Case(lambda x, i: [lax.dynamic_update_slice(x, x[:2, :3], (j, j)) for j in i[2:7]], MATRIX, WILD),
    "gather_modes": Case(lambda x, i: [x.at[i].get(mode=mode) for mode in ("clip", "fill")], MATRIX, WILD),
    "gather_pairs": Case(lambda x, i: x[i[:, None], :, i[None, :3]], CUBE, WILD),
    "gather_batched": Case(lambda x, i: jnp.take_along_axis(x, i, 1), MATRIX, integers(-2, 15, 7, 4)),
    "gather_nothing": Case(lambda x, i: x[i], MATRIX, np.zeros((0, 2), np.int32)),
    "scatter_repeated": Case(updates, MATRIX, WILD, normal(10, 13)),
    "scatter_clipped": Case(partial(updates, mode="clip"), LINE, WILD, normal(10)),
    "scatter_batched": Case(jax.vmap(lambda x, i: x.at[i].add(1)), MATRIX, integers(-2, 15, 7, 4)),
    "scatter_own_values": Case(lambda x, i: x.at[i].set(x[:4]), LINE, np.int32([3, 2, 1, 0])),
    "scatter_apply": Case(lambda x, i: x.at[i].apply(jnp.sin), LINE, WILD),
    "segments": Case(lambda x, i: jax.ops.segment_sum(x, i, 6), normal(10, 3), WILD),
    "histogram": Case(lambda x: (jnp.histogram(x, 5), jnp.digitize(x, jnp.arange(3.0))), LINE),
    "interpolate": Case(lambda x: jnp.interp(x, jnp.linspace(-1, 1, 9), x[:9]), LINE),
    "sized_sets": Case(lambda x: (jnp.unique(x, size=6), jnp.nonzero(x, size=9)), TIED[0]),
    "pack_bits": Case(lambda x: (jnp.packbits(x > 0), x.view(np.uint16), x[:20].view(np.int8).view(np.int32)), LINE),
    "resize": Case(lambda x: [jax.image.resize(x, (10, 6), method) for method in ("nearest", "linear")], MATRIX),
}

REDUCTIONS = {
    "sum": Case(lambda x: (x.sum(), x.sum((0, 2)), x.prod(1), x.var(-1), x.mean(0)), CUBE),
    "extremes": Case(lambda x: (x.max(), x.min(), x.argmax(), x.argmin(), jnp.nanmax(x)), edges(np.float32)),
    "first_of_ties": Case(lambda x: (x.argmax(1), x.argmin(0), (x > 2).any(0), (x > 0).all(0)), TIED),
    "empty": Case(lambda x: (x.sum(1), x.prod(1), x.max(1, initial=-3), x @ x.T, x.sum(0), jnp.sort(x)), EMPTY),
    "narrow": Case(lambda x: (x.sum(dtype=x.dtype), x.prod(0, dtype=x.dtype)), integers(-99, 99, 5, 9, dtype=np.int8)),
    "complex": Case(lambda z: (z.sum(0), z.prod(1), jnp.cumsum(z, 1), z @ z.T), normal(3, 5, dtype=np.complex64)),
    "cumulative": Case(lambda x: [f(x, 1) for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cumlogsumexp)], MATRIX),
    "cumulative_complex": Case(
        lambda z: (lax.cumprod(z, 1), lax.cumlogsumexp(z), lax.cumlogsumexp(z, 1, reverse=True)),
        normal(3, 5, dtype=np.complex64),
    ),
    "cumulative_back": Case(lambda x: (lax.cumsum(x, reverse=True), lax.cummin(x, reverse=True)), normal(150)),
    "associative_scan": Case(partial(lax.associative_scan, jnp.matmul), normal(6, 2, 2)),
    "softmax": Case(lambda x: (jax.nn.softmax(x), jax.nn.logsumexp(x, 0), jax.nn.gelu(x), jax.nn.softplus(x)), MATRIX),
    "sort": Case(lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True)), edges(np.float32), slack=0),
    "sort_is_stable": Case(lambda x: (jnp.argsort(x, 1), jnp.argsort(x, 0), jnp.lexsort(x)), TIED),
    "median": Case(lambda x: (jnp.median(x, 1), jnp.percentile(x, 30)), MATRIX),
    "top_k": Case(lambda x: [lax.top_k(x, k) for k in (0, 1, 5, 40)], TIED),
    "top_k_edges": Case(lambda x, i: (lax.top_k(x, 20), lax.top_k(i, 4)), edges(np.float32), edges(np.uint8)),
    "approximate_top_k": Case(lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, 0)), MATRIX),
    "einsum": Case(partial(jnp.einsum, "abc,dbe,ae->cd"), CUBE, normal(3, 5, 2), normal(4, 2)),
    "batched_dot": Case(jnp.matmul, normal(2, 3, 5, 7), normal(3, 7, 9)),
    "integer_dot": Case(lambda x: (x @ x.T, (x > 0) @ (x.T > 90)), integers(-128, 128, 5, 9, dtype=np.int8)),
}

WINDOWS = {
    "max_pool": Case(pool, IMAGE),
    "dilated_pool": Case(partial(pool, operation=lax.add, start=0.0, window_dilation=(1, 1, 2, 2)), IMAGE),
    "spread_pool": Case(
        lambda x: lax.reduce_window(x, np.inf, lax.min, (2, 3), (1, 2), [(1, 0), (2, 1)], (2, 3)), MATRIX
    ),
    "max_pool_gradient": Case(gradient(pool), IMAGE.round()),
    "max_pool_tangent": Case(lambda x: jax.jvp(pool, (x,), (x * x,)), IMAGE),
    "sum_pool_gradient": Case(gradient(partial(pool, operation=lax.add, start=0.0)), IMAGE),
    "convolution": Case(convolve, IMAGE, FILTERS),
    "strided": Case(partial(convolve, strides=(2, 3), padding=[(-1, 4), (2, 0)]), IMAGE, FILTERS),
    "dilated": Case(
        partial(convolve, padding=[(1, 1), (0, 2)], lhs_dilation=(2, 1), rhs_dilation=(2, 3)), IMAGE, FILTERS
    ),
    "grouped": Case(partial(convolve, feature_group_count=2), IMAGE, FILTERS[:, :2]),
    "batch_grouped": Case(partial(convolve, batch_group_count=2), IMAGE, FILTERS),
    "channels_last": Case(partial(convolve, dimension_numbers=("NHWC", "OHWI", "WNCH")), IMAGE, normal(5, 3, 3, 6)),
    "three_dimensions": Case(partial(convolve, strides=(1, 2, 1)), IMAGE[None], normal(3, 2, 2, 3, 2)),
    "transposed": Case(lambda x, w: lax.conv_transpose(x, w, (2,), "SAME"), CUBE, normal(3, 6, 2)),
    "gradient": Case(gradient(partial(convolve, strides=(2, 1), feature_group_count=2)), IMAGE, FILTERS[:, :2]),
    "one_dimension": Case(lambda x: [jnp.convolve(x, x[:5], mode) for mode in ("full", "same", "valid")], LINE),
    "complex": Case(jnp.correlate, normal(12, dtype=np.complex64), normal(4, dtype=np.complex64)),
    "patches": Case(lambda x: lax.conv_general_dilated_patches(x, (2, 2), (2, 2), "VALID"), IMAGE),
}

CONTROL = {
    "while": Case(jax.vmap(collatz), np.int32([1, 6, 27])),
    "no_iterations": Case(lambda x, n: lax.fori_loop(3, n, lambda i, x: x * i, x), LINE, np.int32(-5)),
    "swapped_carries": Case(lambda x: lax.fori_loop(0, 5, lambda i, c: (c[1], c[0] + c[1][::-1]), (x, -x)), LINE),
    "transposed_carry": Case(lambda x: lax.fori_loop(0, 3, lambda i, x: x.T + x @ x / 9, x), normal(9, 9)),
    "switch": Case(lambda i, x: lax.map(lambda i: lax.switch(i, [jnp.sin, jnp.flip, lambda x: x], x), i), WILD, LINE),
    "scan_back": Case(lambda x: lax.scan(lambda c, x: (c + x, c), x[0], x, reverse=True, unroll=2), MATRIX),
    "scan_gradient": Case(gradient(recurrence), normal(5, 5), normal(9, 5), slack=5),
    "checkpoint": Case(gradient(jax.checkpoint(lambda x: jnp.sin(x) * x)), LINE),
    "hessian": Case(jax.hessian(lambda x: jnp.sum(jnp.cos(x[1:] * x[:-1]))), LINE[:6]),
    "barrier": Case(lambda x: lax.optimization_barrier((x, x + 1)), LINE),
    "aliased_results": Case(lambda x: (x, x, *(x + 1,) * 2, jnp.ones(3)), LINE),
}

TABLES = {
    "movement": Table(MOVEMENT),
    "reductions": Table(REDUCTIONS),
    "windows": Table(WINDOWS),
    "control": Table(CONTROL),
}


@pytest.mark.parametrize(("table", "name"), [(key, name) for key, table in TABLES.items() for name in table.cases])
def test_agrees_with_jit(table, name, target):
    TABLES[table].check(name, target)


def test_a_known_mask_fills_every_lane_of_a_vector():
    table = Table({"mask": Case(lambda x: (x, x.astype(np.uint8).astype(np.int32) < 0), integers(0, 9, 80))})
    table.check("mask", "cortex-m55")
