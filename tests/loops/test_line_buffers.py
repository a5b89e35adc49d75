"""Chains of layers that run a row at a time, and the trade of speed for memory that fits a board."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax.errors import BarejaxWarning, CompileError
from barejax.registry import find_board
from tests.transforms.int8.layers import expected_of, same_layer


def random_float_network(random, layout):
    """Convolutions, pools, pads and skips over an image that starts large and ends small."""
    channel = layout.index("C")

    def spatial(n, other=1):
        return tuple(n if letter in "HW" else other for letter in layout)

    def convolution(x, random, channels, stride=1, padding="SAME", groups=1):
        size, dilation = random.choice([1, 2, 3, 3, 5]), int(random.choice([1, 1, 1, 2]))
        weights = random.normal(0, 1, (size, size, x.shape[channel] // groups, channels)).astype(np.float32)
        weights /= np.sqrt(weights[..., 0].size)
        y = lax.conv_general_dilated(
            x, weights, (stride,) * 2, padding, None, (dilation,) * 2, (layout, "HWIO", layout), groups
        )
        return y + np.expand_dims(
            random.normal(0, 0.3, channels).astype(np.float32), [d for d in range(4) if d != channel]
        )

    steps = [
        lambda x, r: jax.nn.relu(convolution(x, r, 8)),
        lambda x, r: jnp.tanh(convolution(x, r, x.shape[channel], groups=x.shape[channel])),
        lambda x, r: x + convolution(jax.nn.relu(convolution(x, r, 12)), r, x.shape[channel]),
        lambda x, r: convolution(jnp.pad(x, spatial((5, 4), (0, 0))), r, 6, padding="VALID"),
        lambda x, r: lax.reduce_window(x, -np.inf, lax.max, spatial(3), spatial(1), "SAME"),
        lambda x, r: jnp.concatenate([x, convolution(x, r, 4)], channel),
    ]
    halvings = [
        lambda x, r: convolution(x, r, 8, stride=2),
        lambda x, r: lax.reduce_window(x, 0.0, lax.add, spatial(2), spatial(2), "VALID") / 4,
    ]
    chosen = [
        steps[0],
        *random.choice(steps, 2),
        random.choice(halvings),
        random.choice(steps),
        random.choice(halvings),
    ]
    seeds = random.integers(10_000, size=len(chosen))

    def network(x):
        for step, seed in zip(chosen, seeds):
            x = step(x, np.random.default_rng(seed))
        return x

    sizes = {"N": 1, "H": random.integers(50, 70), "W": random.integers(9, 16), "C": 3}
    return network, random.normal(0, 1, [sizes[letter] for letter in layout]).astype(np.float32)


CASES = [("cortex-m4f", "NHWC"), ("host", "NCHW"), ("c", "NHWC"), ("cortex-m55", "NHWC")]


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(3, 32))])
def test_float_networks_give_the_same_in_much_less_memory(seed):
    target, layout = CASES[seed % len(CASES)]
    network, x = random_float_network(np.random.default_rng(seed), layout)
    program = barejax.compile(network, x, target=target, optimize="memory")
    np.testing.assert_allclose(program(x), jax.jit(network)(x), rtol=1e-4, atol=1e-4)
    first_layer = x.nbytes // 3 * 8
    assert program.report.workspace_bytes < first_layer


def test_what_needs_the_whole_of_a_tensor_ends_the_chain():
    weights = np.random.default_rng(0).normal(0, 0.3, (3, 3, 4, 4)).astype(np.float32)

    def layer(x):
        return jnp.tanh(
            lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        )

    def network(x):
        first = layer(layer(x))
        second = layer(layer(first) - first.mean((1, 2)) + first[:, 3:4] + first[:, ::-1])
        return layer(second)[:, ::4], second.max(1)

    x = np.random.default_rng(1).normal(0, 1, (1, 24, 10, 4)).astype(np.float32)
    for actual, expected in zip(barejax.compile(network, x, optimize="memory")(x), jax.jit(network)(x), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


BOARD = find_board("mps2-an386")
CHAIN = [
    same_layer((1, 32, 16, 3), 3, 16, 1),
    same_layer((1, 32, 16, 16), 3, 24, 2, strides=(2, 2)),
    same_layer((1, 16, 8, 24), 3, 20, 3),
    same_layer((1, 16, 8, 20), 3, 4, 4, strides=(2, 2)),
]
IMAGE = np.random.default_rng(2).integers(-128, 128, CHAIN[0].shape, np.int8)


def layers(x):
    for layer in CHAIN:
        x = layer(x)
    return x


def within(ram=BOARD.ram_bytes, flash=BOARD.flash_bytes, **options):
    reserves = {"reserve_ram": BOARD.ram_bytes - ram, "reserve_flash": BOARD.flash_bytes - flash}
    return barejax.compile(layers, IMAGE, board=BOARD.name, **reserves, **options)


@pytest.fixture(scope="module")
def fastest():
    with warnings.catch_warnings(action="error"):
        return within().report


def test_a_program_that_lacks_ram_gives_up_only_the_speed_that_it_must(fastest):
    least, ram = within(optimize="memory"), fastest.ram_bytes * 3 // 4
    with pytest.warns(BarejaxWarning, match=rf"(?s)needs {fastest.ram_bytes:,} bytes of RAM.*a row at a time"):
        program = within(ram=ram)
    assert least.report.ram_bytes <= program.report.ram_bytes <= ram
    assert program.profile(IMAGE).cycles <= least.profile(IMAGE).cycles
    np.testing.assert_array_equal(program(IMAGE), expected_of(CHAIN, IMAGE))


def test_a_program_that_lacks_flash_gives_up_its_larger_weights_first(fastest):
    with pytest.warns(BarejaxWarning, match="(?s)bytes of flash.*weights in their smallest form"):
        program = within(flash=fastest.flash_bytes - 1)
    with pytest.warns(BarejaxWarning, match="unrolls no loops"):
        smaller = within(flash=program.report.flash_bytes - 1)
    np.testing.assert_array_equal(smaller(IMAGE), expected_of(CHAIN, IMAGE))


def test_the_error_gives_the_least_that_was_reached(fastest):
    with pytest.raises(CompileError, match=r"needs [\d,]+ bytes of RAM") as raised:
        within(ram=IMAGE.nbytes + 500)
    assert int(str(raised.value).split()[2].replace(",", "")) < fastest.ram_bytes * 3 // 4
