"""Seeded chains of operations on arrays that are large enough to be overlapped and updated in place."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from tests.agreement import normal

ROWS, COLUMNS = 12, 16
MATRIX, TAPS, KERNEL = normal(COLUMNS, COLUMNS) / 4, normal(3, 1, COLUMNS) / 2, normal(3, COLUMNS, COLUMNS) / 7


def convolve(x, kernel, padding):
    groups = COLUMNS // kernel.shape[1]
    return lax.conv_general_dilated(x[None], kernel, (1,), [padding], None, None, ("NHC", "HIO", "NHC"), groups)[0]


# Each takes two arrays and a small number, and gives an array of their shape.
STEPS = [
    lambda a, b, k: a * 0.5 + b,
    lambda a, b, k: a[::-1] - b * 0.5,
    lambda a, b, k: a.T.reshape(a.shape) + 1,
    lambda a, b, k: jnp.roll(a, k - 2, k % 2),
    lambda a, b, k: jnp.concatenate([a[k:], b[:k] * 2]),
    lambda a, b, k: jnp.concatenate([b[:, :k], a[:, :-k]], 1),
    lambda a, b, k: jnp.pad(a[k:, :-k], [(0, k), (k, 0)]) + b[0],
    lambda a, b, k: jnp.repeat(a[::2], 2, 0),
    lambda a, b, k: jnp.cumsum(a, k % 2) / 4,
    lambda a, b, k: lax.cummax(a, k % 2, reverse=True),
    lambda a, b, k: a - a.mean(k % 2, keepdims=True),
    lambda a, b, k: jnp.sort(a, k % 2),
    lambda a, b, k: a @ MATRIX + b,
    lambda a, b, k: MATRIX[:ROWS, :ROWS] @ a,
    lambda a, b, k: (a @ b.T) @ b / 40,
    lambda a, b, k: convolve(a, TAPS, (k % 3, 2 - k % 3)) + b,
    lambda a, b, k: jnp.maximum(convolve(a, KERNEL, (k % 3, 2 - k % 3)), 0),
    lambda a, b, k: lax.reduce_window(a, -jnp.inf, lax.max, (3, 2), (1, 1), "SAME"),
    lambda a, b, k: a.at[k].set(a[k + 1]).at[:, k].add(b[:, 0]),
    lambda a, b, k: a.at[k : k + 6].set(a[:6]),
    lambda a, b, k: a[(jnp.arange(ROWS) * 5 + (b[0, 0] > 9)) % ROWS],
    lambda a, b, k: jnp.roll(a > 99, k) + b,
    lambda a, b, k: lax.scan(lambda c, row: (0.5 * c + row, c), b[0], a, reverse=k % 2 == 0)[1],
]


def chain(generator, length, depth):
    def choose():
        kind, k = generator.random(), generator.randrange(1, 5)
        if depth and kind < 0.2:
            body = chain(generator, 3, depth - 1)
            return lambda a, b, c: lax.fori_loop(0, k, lambda _, state: body(*state), (a, b, c))
        if depth and kind < 0.3:
            branches = [chain(generator, 2, depth - 1) for _ in range(2)]
            return lambda a, b, c: lax.cond(jnp.isfinite(a[0, 0]) ^ (k % 2 == 0), *branches, a, b, c)
        step, (i, j), replaced = generator.choice(STEPS), generator.choices(range(3), k=2), generator.randrange(3)
        order = generator.sample(range(3), 3)

        def apply(*arrays):
            new = jnp.clip(step(arrays[i], arrays[j], k), -9, 9) if k == 1 else step(arrays[i], arrays[j], k)
            return tuple(new if n == replaced else arrays[n] for n in order)

        return apply

    links = [choose() for _ in range(length)]

    def run(*arrays):
        for link in links:
            arrays = link(*arrays)
        return arrays

    return run


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(4, 200))])
def test_chains(seed):
    generator = random.Random(seed)
    arrays = [normal(ROWS, COLUMNS, seed=i) for i in range(3)]
    target = ["cortex-m4f", "cortex-m55", "rv32imafc", "host"][seed % 4]
    function = chain(generator, 9, 2)
    program = barejax.compile(function, *arrays, target=target, state=(0, 1, 2)[: generator.randrange(4)])
    # The reference is eager JAX: under jit, XLA can update an array over rows that it has yet to read.
    with jax.disable_jit():
        expected = function(*map(jnp.asarray, arrays))
        nudged = [function(*(jnp.nextafter(x, normal(ROWS, COLUMNS, seed=n)) for x in arrays)) for n in (3, 4, 5)]
    for ours, theirs, *others in zip(program(*arrays), expected, *nudged, strict=True):
        # A result may cancel to zero, and still carries the rounding of values near 1.
        rounding = 5e-4 * max(np.abs(theirs).max(), 0.01)
        # Some chains amplify the inputs' last bit past that.
        amplified = np.abs(np.array(others) - theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=rounding + 2 * amplified)


@pytest.mark.parametrize("padding", [(0, 0), (1, 0), (4, 5), (9, 0)])
def test_a_filter_on_each_column_is_in_place_only_if_it_never_looks_back(padding):
    taps, x = normal(10, 1, COLUMNS) / 3, normal(80, COLUMNS)

    def function(x):
        return jnp.cumsum(convolve(jnp.cumsum(x, 1), taps, padding), 1)

    program = barejax.compile(function, x, target="cortex-m4f")
    np.testing.assert_allclose(program(x), function(x), atol=1e-4)
    assert any(padding) or program.report.workspace_bytes <= x.nbytes
