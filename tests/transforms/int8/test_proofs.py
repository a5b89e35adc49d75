"""Each shortcut of the int8 kernels rests on a proof. Here each proof holds once and fails once, and both are exact."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pytest

import barejax
from barejax.graph.passes import run_passes
from barejax.loops.builder import Builder
from barejax.loops.emitter import settings_of
from barejax.loops.kernels.int8 import scaling
from barejax.loops.kernels.int8.dsp_product import merged_scaling
from barejax.loops.kernels.int8.groups import Groups
from barejax.registry import find_target
from tests.graph.graphs import graph_of
from tests.transforms.int8.layers import TARGETS, Layer, assert_exact, expected_of, same_layer

RANDOM = np.random.default_rng(0)


def dense(weights, factors, bias=0, pixels=2, **options):
    terms, channels = weights.shape
    given = weights[None, None], np.broadcast_to(bias, channels), np.broadcast_to(factors, channels)
    return Layer((1, 1, pixels, terms), channels=channels, given=given, **options)


def network(chain):
    return lambda x: functools.reduce(lambda y, layer: layer(y), chain, x)


def found_in(*chain):
    """The layers of the graph, as the kernels get them."""
    graph = graph_of(network(chain), np.zeros(chain[0].shape, np.int8))
    graph = run_passes(graph, settings_of(Builder(find_target("cortex-m4f"))))
    return [node["layer"] for node in graph.walk() if node.op == "layer"]


def flat(layer):
    return layer.weights.reshape(layer.channels, -1)


ORDINARY = dense(RANDOM.integers(-60, 60, (40, 8)), RANDOM.uniform(0.001, 0.004, 8))
WITHOUT_RELU = replace(ORDINARY, output_zero=3)
FAR_APART_SCALES = dense(np.full((600, 4), 100), [0.2, 0.2, 2**-15.3, 2**-15.7], -7_000_000)
LEAST_WEIGHTS = dense(np.tile([-1, -128, 127, -128], (30, 1)), 2**-12.5, 500_000)
LONG_SUMS = dense(np.full((1200, 4), [127, -127, -127, 127]), 2**-17.5, [0, 39_000_000, 39_000_000, 0])
FULL_HALVES = dense(np.tile([[127], [127], [1], [0], [-128], [-127], [0], [0]], (4, 24)), 2**-10.5, 100_000)
OUTLIERS = dense(RANDOM.integers(-8, 8, (64, 26)) + 119 * (RANDOM.random((64, 26)) < 0.1), 2**-10.2, pixels=1)
WRAPPING = dense(np.full((40, 4), 127), 2**-24.5, 2**31 - 100_000, output_zero=0)


def test_a_short_rounding_is_used_only_where_it_is_proved():
    def has_one(layer):
        (found,) = found_in(layer)
        return scaling.search(found, scaling.shared_shift(found)) is not None

    assert [has_one(layer) for layer in (ORDINARY, WITHOUT_RELU, FAR_APART_SCALES)] == [True, False, False]


def test_a_short_rounding_is_right_for_every_sum():
    (layer,) = found_in(ORDINARY)
    quick, (least, greatest) = scaling.search(layer, scaling.shared_shift(layer)), layer.sum_range()
    sums = np.clip(np.arange(least.min(), greatest.max() + 1), least[:, None], greatest[:, None])
    high = ((sums + quick.start[:, None]) * quick.multiplier[:, None] >> 32) + quick.addend[:, None]
    np.testing.assert_array_equal(np.clip(high >> quick.shift[:, None], -128, 127), layer.result_of(sums))


def test_channels_are_merged_only_where_their_weights_and_sums_have_room():
    layers = [found_in(layer)[0] for layer in (ORDINARY, LEAST_WEIGHTS, LONG_SUMS)]
    assert [merged_scaling(layer, flat(layer)) is not None for layer in layers] == [True, False, False]


def test_weights_that_could_overflow_a_half_are_listed():
    weights = flat(found_in(FULL_HALVES)[0])
    assert Groups(weights, 4).most_listed == 0
    assert Groups(weights, 8).most_listed == 8


def test_a_sum_that_may_wrap_round_is_left_to_the_general_kernels():
    assert found_in(WRAPPING) == []


@pytest.mark.parametrize("target", TARGETS)
def test_every_fallback_is_exact(target):
    layers = [ORDINARY, WITHOUT_RELU, FAR_APART_SCALES, LEAST_WEIGHTS, LONG_SUMS, FULL_HALVES, OUTLIERS]
    layers += [replace(layer, shape=(1, 1, 1, layer.shape[3])) for layer in (LEAST_WEIGHTS, FULL_HALVES)]
    assert_exact([[layer] for layer in layers], np.random.default_rng(1), target=target)


@pytest.mark.parametrize("target", ["cortex-m4f", "cortex-m55"])
def test_a_long_vector_is_read_in_place(target):
    layer = dense(np.random.default_rng(8).integers(-127, 128, (2048, 40)), 2**-13.2, 2_000_000, pixels=1)
    assert assert_exact([[layer]], np.random.default_rng(1), target=target).report.workspace_bytes < 100


@pytest.mark.parametrize("target", TARGETS)
def test_channels_of_one_scale_share_their_constants(target):
    random = np.random.default_rng(10)
    weights, bias = random.integers(-60, 60, (16, 301)), random.integers(-9000, 9000, 301)
    one, own = (dense(weights, x, bias, pixels=1) for x in (0.003, random.uniform(0.003, 0.0039, 301)))
    flash = [assert_exact([[layer]], random, target=target).report.flash_bytes for layer in (one, own)]
    assert flash[1] - flash[0] > 7 * 301
    given = random.integers(-60, 60, (3, 3, 1, 32)), bias[:32], np.full(32, 0.004)
    depthwise = same_layer((1, 3, 4, 32), 3, 32, 0, groups=32, given=given, epilogue="table")
    column = replace(depthwise, shape=(1, 3, 3, 32), padding=((0, 0), (0, 0)))
    layers = [depthwise, column, replace(one, shape=(1, 1, 5, 16), output_zero=3, epilogue="table")]
    assert_exact([[layer] for layer in layers], random, target=target)


def test_variants_share_their_weights():
    layer = dense(np.random.default_rng(9).integers(-127, 128, (200, 100)), 2**-11.2, 500_000)
    spec = jax.ShapeDtypeStruct((1, 1, *jax.export.symbolic_shape("n"), 200), np.int8)
    program = barejax.compile(layer.__call__, spec, variants={"n": [1, 5]}, target="cortex-m4f")
    assert program.report.flash_bytes < 1.5 * 200 * 100
    for n in (1, 5):
        x = np.random.default_rng(n).integers(-128, 128, (1, 1, n, 200), np.int8)
        np.testing.assert_array_equal(program(x), layer.expected(x))


def test_results_of_16_bits_are_exact():
    limits = [(-32768, 32767), (-32767, 32767), (0, 3000)]
    layer = dense(RANDOM.integers(-127, 128, (50, 7)), 0.45, output_zero=0, dtype=np.int16)
    layers = [replace(layer, limits=x, shape=(1, 1, pixels, 50)) for x, pixels in zip(limits, (5, 1, 2))]
    assert [x.dtype for x in found_in(layers[1])] == [np.int16]
    assert_exact([[x] for x in layers], np.random.default_rng(1), target="cortex-m4f")


def with_dead_channels(level):
    """Half of the first layer's channels are always `level`. The second pads them with -128."""
    weights, is_dead = np.random.default_rng(2).integers(-60, 60, (1, 1, 6, 16)), np.arange(16) % 2 == 1
    given = weights, is_dead * ((level + 128) << 22), np.where(is_dead, 2.0**-22, 0.01)
    second = np.random.default_rng(3).integers(-60, 60, (3, 3, 16, 8)), np.full(8, 5000), np.full(8, 0.002)
    return [Layer((1, 5, 5, 6), channels=16, given=given), same_layer((1, 5, 5, 16), 3, 8, 0, given=second)]


def test_a_constant_channel_is_removed_unless_padding_shows_its_border():
    like_padding, unlike = with_dead_channels(-128), with_dead_channels(-100)
    unpadded = [unlike[0], replace(unlike[1], padding=((0, 0), (0, 0)))]
    assert [found_in(*chain)[0].channels for chain in (like_padding, unlike, unpadded)] == [8, 16, 8]
    assert_exact([like_padding, unlike, unpadded], np.random.default_rng(4), target="cortex-m4f")


def test_a_table_joins_its_layer_and_keeps_its_constant_channels_constant():
    first, second = with_dead_channels(-100)
    chain = [replace(first, epilogue="table"), replace(second, padding=((0, 0), (0, 0)))]
    assert [(layer.table is not None, layer.channels) for layer in found_in(*chain)] == [(True, 8), (False, 8)]
    depthwise = same_layer((1, 5, 5, 16), 3, 16, 1, groups=16, epilogue="table")
    assert_exact([chain, [chain[0], depthwise]], np.random.default_rng(4), target="cortex-m4f")


@pytest.mark.parametrize("target", TARGETS)
def test_depthwise_layers_in_a_row_do_not_sink_through_the_workspace(target):
    shape = (1, 16, 6, 32)
    paddings = [((1, 1), (1, 1)), ((2, 0), (0, 2)), ((1, 3), (2, 2)), ((1, 1), (1, 1)), ((0, 2), (1, 1))]
    chain = [
        replace(same_layer(shape, sum(padding[0]) + 1, 32, seed, groups=32), padding=padding)
        for seed, padding in enumerate(paddings * 2)
    ]
    assert all(layer.stays for layer in found_in(*chain))
    program = assert_exact([chain], np.random.default_rng(7), target=target)
    assert program.report.workspace_bytes <= (16 + 4) * 6 * 32
    batch = [replace(layer, shape=(2, 11, 3, 32), epilogue="table") for layer in chain[:3]]
    assert_exact([batch], np.random.default_rng(7), target=target)


def test_depthwise_layers_in_a_row_may_crop():
    layer = same_layer((1, 12, 5, 16), 3, 16, 1, groups=16)
    chain = [replace(layer, padding=((before, 2 - before), (1, 1))) for before in (-1, 1, -2, 3)]
    assert [found.stays for found in found_in(*chain)] == [False, True, False, True]
    x = np.random.default_rng(7).integers(-128, 128, layer.shape, np.int8)
    program = barejax.compile(network(chain), x, target="cortex-m4f")
    np.testing.assert_array_equal(program(x), jax.jit(network(chain))(x))


def test_winograd_is_exact_at_full_scale_and_keeps_to_its_budget():
    def layer(depth, channels, **options):
        weights = np.random.default_rng(5).choice([-128, 127], (3, 3, depth, channels))
        weights[..., :2] = [-128, 127]
        given = weights, np.zeros(channels), np.full(channels, 2**-13.5)
        return same_layer((1, 10, 10, depth), 3, channels, 0, given=given, **options)

    small, large = [layer(18, 17), layer(16, 16, output_zero=5, input_zero=7)], layer(48, 48)
    assert [found_in(x)[0].winograd for x in (*small, large)] == [True, True, False]
    assert_exact([[x] for x in small], np.random.default_rng(6), target="cortex-m4f")


@pytest.mark.parametrize("target", ["cortex-m4f", "rv32imac", "cortex-m0plus"])
def test_time_does_not_depend_on_the_input_and_has_a_bound(target):
    chain = [same_layer((1, 6, 6, 8), 3, 12, 1), same_layer((1, 6, 6, 12), 3, 12, 2, groups=12)]
    inputs = [
        np.full(chain[0].shape, -128, np.int8),
        np.random.default_rng(7).integers(-128, 128, chain[0].shape, np.int8),
    ]
    assert np.any(expected_of(chain, inputs[0]) != expected_of(chain, inputs[1]))
    program = barejax.compile(network(chain), inputs[0], target=target)
    zeros, noise = (program.profile(x) for x in inputs)
    assert (zeros.instructions, zeros.cycles) == (noise.instructions, noise.cycles)
    assert noise.instructions <= program.report.max_instructions < 3 * noise.instructions
    assert all(".py:" in row.where for row in noise.rows if noise.share(row) > 0.05)
