"""The 32-bit arithmetic against its definition in Python's unbounded integers."""

import itertools

import jax
import numpy as np
import pytest

import barejax
from barejax.quantization import quantize_multiplier, requantize
from barejax.transforms.int8.affine import Affine
from barejax.transforms.int8.fixed_point import rescale_wide
from barejax.transforms.int8.layers import ALL_INT8, WeightedSum, mean_rounded


def defined(x, multiplier, shift):
    x = ((x << max(shift, 0)) + 2**31) % 2**32 - 2**31
    high, divisor = (x * multiplier + 2**30) >> 31, 2 ** max(-shift, 0)
    return (abs(high) + divisor // 2) // divisor * (1 if high >= 0 else -1)


@pytest.mark.parametrize("target", [None, "cortex-m4f", "cortex-m55", "rv32imac", "cortex-m0plus"])
def test_requantize_rounds_twice_for_every_shift(target):
    random = np.random.default_rng(0)
    values = [0, 1, -1, 2, -2, 3, -3, 6, -6, 2**31 - 1, -(2**31), 0xFFFF, -0x10000]
    values += (random.integers(-(2**31), 2**31, 40) >> random.integers(0, 31, 40)).tolist()
    multipliers = [0, 1, 2**30, 2**31 - 1, *random.integers(2**30, 2**31, 3).tolist()]
    # The compiler has shorter forms for normalised multipliers, for shifts to the right, and for ties that are clipped.
    groups = [(multipliers, range(-31, 31)), (multipliers[2:], range(-31, 0)), (multipliers[2:], range(-31, -1))]
    groups = [list(itertools.product(*group)) for group in groups]

    def function(x):
        results = [requantize(x[:, None], *np.transpose(group)) for group in groups]
        return [*results, (requantize(x[:, None], *np.transpose(groups[2])) + 5).clip(5, 99)]

    x = np.int32(values)
    expected = [np.array([[defined(value, *factor) for factor in group] for value in values]) for group in groups]
    results = barejax.compile(function, x, target=target)(x) if target else jax.jit(function)(x)
    for actual, wanted in zip(results, [*expected, (expected[2] + 5).clip(5, 99)], strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_requantize_can_be_batched():
    def halve_and_quarter(x):
        return requantize(x, 2**30, [0, -1])

    x = np.int32([[8, 16, 24], [80, 160, 240]])
    assert jax.jit(jax.vmap(halve_and_quarter, 1))(x).tolist() == [[4, 20], [8, 40], [12, 60]]
    assert jax.jit(jax.vmap(jax.vmap(halve_and_quarter)))(x)[1].tolist() == [[40, 20], [80, 40], [120, 60]]


def test_a_wide_accumulator_is_rounded_once():
    random = np.random.default_rng(1)
    factors = 2.0 ** random.uniform(-31, 6.9, 4000)
    totals = (random.uniform(-1, 1, 4000) * np.minimum(2.0**20 / factors, 2.0**46)).astype(np.int64)
    expected = [
        (total * min((multiplier + 2**15) >> 16, 0x7FFF) + (1 << (14 - shift))) >> (15 - shift)
        for total, multiplier, shift in zip(totals.tolist(), *(x.tolist() for x in quantize_multiplier(factors)))
    ]
    high, low = (totals >> 16).astype(np.int32), (totals & 0xFFFF).astype(np.int32)
    assert jax.jit(lambda *words: rescale_wide(*words, factors))(high - 3, low + (3 << 16)).tolist() == expected


@pytest.mark.parametrize(
    ("factor", "expected"),
    [(0, (0, 0)), (0.5, (2**30, 0)), (3, (3 << 29, 2)), (1 - 2**-40, (2**30, 1)), (2**-33, (0, 0))],
)
def test_quantize_multiplier(factor, expected):
    assert quantize_multiplier(factor) == expected


@pytest.mark.parametrize(("multiplier", "shift"), [(-1, 0), (2**31, 0), (1, 31), (1, -32), (0.5, 0)])
def test_requantize_refuses_what_it_cannot_compute(multiplier, shift):
    with pytest.raises((TypeError, ValueError), match="requantize takes"):
        requantize(np.zeros(1, np.int32), multiplier, shift)


def test_a_weighted_sum_stands_in_only_where_every_pair_agrees():
    estimate = WeightedSum.nearest(Affine(0.031, 5), Affine(0.047, -20), Affine(0.06, -128))
    table = WeightedSum(estimate.first + 1, estimate.second, estimate.offset + 99, estimate.shift)(
        ALL_INT8[:, None], ALL_INT8
    ).clip(-128, 127)
    assert np.array_equal(estimate.matching(table)(ALL_INT8[:, None], ALL_INT8).clip(-128, 127), table)
    table[200, 200] += 1
    assert estimate.matching(table) is None


@pytest.mark.parametrize("largest", [255, 400])
def test_the_mean_of_every_int8_sum(largest):
    counts = np.arange(1, largest + 1)[:, None]
    totals = np.arange(-128 * largest, 127 * largest + 1, 1 if largest == 255 else 7).clip(-128 * counts, 127 * counts)
    means = jax.jit(lambda totals: mean_rounded(totals, counts, np.dtype(np.int8)))(totals.astype(np.int32))
    assert np.array_equal(means, np.sign(totals) * ((abs(totals) + counts // 2) // counts))
