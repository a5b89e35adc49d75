"""Float products and convolutions, over the shapes that choose between the kernels. int8 has tests of its own."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.signal import convolve2d

from tests.agreement import check, normal

TARGETS = ["cortex-m4f", "cortex-m55", "rv32imafc"]


def random_convolution(seed):
    generator = np.random.default_rng(seed)
    rank, groups = generator.integers(1, 3), generator.choice([1, 1, 2, 4, 8])
    inputs, outputs = (int(generator.choice(sizes)) for sizes in ([1, 1, 3, 4], [1, 1, 2, 5, 8]))
    window, strides, dilations = (generator.integers(1, limit, rank).tolist() for limit in (5, 3, 3))
    padding = generator.integers(-1, 4, (rank, 2)).tolist() if generator.random() < 0.6 else "VALID"
    spatial = "HW"[:rank]
    layout = f"N{spatial}C" if generator.random() < 0.6 else f"NC{spatial}"
    extents = {
        "N": generator.integers(1, 3),
        "C": groups * inputs,
        **dict(zip(spatial, generator.integers(9, 14, rank))),
    }
    image, kernel = normal(*(extents[axis] for axis in layout)), normal(*window, inputs, groups * outputs)
    is_constant = generator.random() < 0.7

    def convolve(x, given):
        numbers = (layout, f"{spatial}IO", layout)
        weights = kernel if is_constant else given
        return jnp.maximum(
            lax.conv_general_dilated(x + 1, weights, strides, padding, None, dilations, numbers, groups), -1
        )

    return convolve, (image, kernel)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(100, 1000, 100))])
def test_convolutions(target, first):
    start = first + 14 * TARGETS.index(target)
    functions, arguments = zip(*map(random_convolution, range(start, start + 14)))
    check(lambda given: [f(*xs) for f, xs in zip(functions, given)], arguments, target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_products(target):
    shapes = [(1, 70, 33), (13, 9, 1), (7, 19, 11), (5, 1, 30), (3, 3, 3), (16, 16, 16), (1, 300, 1)]
    operands = [(normal(m, k), normal(k, n, seed=1)) for m, k, n in shapes]
    sparse = normal(40, 9) * (normal(40, 9, seed=1) > 1.3)

    def products(pairs, x, batch):
        dense = [(a @ b, a @ b0 + 1, a0 @ b, b.T @ a.T) for (a, b), (a0, b0) in zip(pairs, operands)]
        return (
            dense,
            x @ sparse,
            jnp.einsum("bij,bkj->kbi", batch, batch),
            jnp.einsum("bij,bj->bi", batch, normal(3, 10)),
        )

    check(products, operands, normal(3, 40), normal(3, 9, 10), target=target)


@pytest.mark.parametrize("target", [*TARGETS, "cortex-m0plus"])
def test_filters(target):
    filters = [normal(n) for n in (3, 31, 50)]
    filters += [taps + taps[::-1] for taps in filters]
    check(
        lambda x: [jnp.convolve(x, h, mode) for h in filters for mode in ("valid", "same")], normal(77), target=target
    )


def test_zero_weights_cost_nothing_unless_strict():
    x, weights = np.float32([np.inf, 1, 2]), np.float32([[0, 1], [1, 0], [1, 1]])
    strict = check(lambda x: x @ weights, x, target="cortex-m4f", strict=True)
    assert np.isnan(strict(x)[0])
    relaxed = check(lambda x: x @ weights, normal(3), target="cortex-m4f")
    assert relaxed(x)[0] == 3


@pytest.mark.parametrize(("target", "instruction"), [("cortex-m4f", "smlad"), ("cortex-m55", "vmlava")])
def test_plain_integer_jax_reaches_the_int8_instructions(target, instruction):
    weights, x = ((50 * normal(*shape)).clip(-128, 127).astype(np.int8) for shape in [(100, 10), (7, 100)])
    program = check(lambda x: jnp.dot(x, weights, preferred_element_type=jnp.int32), x, target=target)
    assert instruction in program.stages["assembly"]


def test_a_long_sum_keeps_its_low_bits():
    def sums(x):
        return x.sum(), x.reshape(-1, 3).mean(0), x.reshape(3, 7, -1).sum((0, 2)), (x + 1j * x).sum()

    check(sums, np.full(3 * 7 * 2381, 0.1, np.float32), target="cortex-m4f", tolerance=5e-6)


def test_the_largest_magnitude_keeps_nan_and_infinity():
    x = normal(4, 20)
    x[0, 3], x[1, 19], x[2] = -np.nan, -np.inf, -0.0
    check(lambda x: (jnp.abs(x).max(1), jnp.abs(x).max(0), jnp.abs(x[3]).max(initial=9.0)), x, target="cortex-m4f")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(24, 24), (13, 9), (40, 3), (3, 45)])
def test_a_small_window_with_zeros(target, shape):
    def edges(x):
        window = np.float32([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
        return [convolve2d(image, k, "valid") for image, k in ((x, window), (x.T, window.T), (x[::-1] * 2, window))]

    check(edges, normal(*shape), target=target)
