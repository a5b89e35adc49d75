import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.graph.passes.fold_padding import fold_padding
from tests.graph.graphs import after, operations

SPATIAL, CHANNELS, BATCH = ((0, 0), (1, 2), (2, 0), (0, 0)), ((0, 0),) * 3 + ((2, 1),), ((1, 0),) + ((0, 0),) * 3


def padded_convolution(widths, padding="VALID", value=0.0, is_depthwise=False, order=(0, 1, 2, 3)):
    def function(x):
        x = jnp.pad(x, widths, constant_values=value).transpose(order)
        groups = x.shape[3] if is_depthwise else 1
        weights = np.random.default_rng(0).normal(0, 1, (3, 2, x.shape[3] // groups, x.shape[3])).astype(np.float32)
        return lax.conv_general_dilated(x, weights, (2, 1), padding, None, None, ("NHWC", "HWIO", "NHWC"), groups)

    return function


CASES = [
    (padded_convolution(SPATIAL), True),
    (padded_convolution(SPATIAL, "SAME", is_depthwise=True), True),
    (padded_convolution(SPATIAL, "SAME", order=(0, 2, 1, 3)), True),
    (padded_convolution(BATCH, is_depthwise=True), False),
    (padded_convolution(SPATIAL, value=1.0), False),
    (padded_convolution(CHANNELS, is_depthwise=True), False),
    (padded_convolution(CHANNELS), False),
]
X = np.random.default_rng(1).normal(0, 1, (2, 11, 10, 4)).astype(np.float32)


@pytest.mark.parametrize(("function", "is_folded"), CASES)
def test_only_zeros_around_the_windows_are_folded(function, is_folded):
    assert ("pad" not in operations(after([fold_padding], function, X))) == is_folded


@pytest.mark.parametrize("target", ["cortex-m4f", "c"])
def test_the_results_are_the_same(target):
    def every_case(x):
        return [function(x) for function, _ in CASES]

    for actual, expected in zip(barejax.compile(every_case, X, target=target)(X), jax.jit(every_case)(X), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
