"""The memory plan. Every run starts with garbage in the workspace and checks the guard bytes around it."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from tests.agreement import check, normal

TARGET = "cortex-m4f"


def workspace(function, *arguments, **options):
    return check(function, *arguments, target=TARGET, **options).report.workspace_bytes


def test_a_chain_of_elementwise_operations_needs_no_buffer():
    assert workspace(lambda x: jnp.tanh(x * 2 + 1) * jnp.exp(-x * x) + x, normal(1000)) == 16


def test_state_is_updated_in_place():
    def step(mean, ring, x):
        total = ring.sum()
        return 0.9 * mean + 0.1 * x, jnp.concatenate([ring[1:], x[:1]]), total

    assert workspace(step, normal(500), normal(300), normal(500, seed=1), state=(0, 1)) == 16


def test_state_that_cannot_be_updated_in_place_is_still_right():
    def step(a, b, c):
        return b, a[::-1], jnp.concatenate([c[-1:], c[:-1]]), a

    check(step, normal(50), normal(50, seed=1), normal(70), target=TARGET, state=(0, 1, 2))


def test_state_follows_the_order_that_was_given():
    check(lambda a, b: (b + 1, a * 2), normal(20), normal(30), target=TARGET, state=(1, 0))


def test_a_loop_updates_its_array_in_place():
    def swap_rows(x):
        return lax.fori_loop(0, 20, lambda i, y: y.at[i].set(y[39 - i] + 1).at[39 - i].set(y[i]), x)

    assert workspace(swap_rows, normal(40, 30)) <= 2 * 30 * 4 + 16


def test_loop_states_that_trade_places():
    def fibonacci(a, b):
        return lax.fori_loop(0, 41, lambda _, state: (state[1], 0.6 * (state[0][::-1] + state[1])), (a, b))

    check(fibonacci, normal(33), normal(33, seed=1), target=TARGET)


def test_branches_share_their_memory():
    def heavy(x):
        y = jnp.cumsum(x)
        return y @ y[::-1]

    def function(which, x):
        return lax.switch(which, [heavy, lambda x: heavy(2 * x), lambda x: heavy(x * x)], x)

    assert workspace(function, np.int32(1), normal(400)) < 1.1 * 1600


def test_layers_overwrite_their_inputs():
    kernels = [normal(3, 3, 8, 8, seed=i) / 8 for i in range(4)]

    def network(x):
        for kernel in kernels:
            x = jnp.maximum(
                lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")), 0
            )
        return x.mean((1, 2))

    x = normal(1, 24, 24, 8)
    assert workspace(network, x) < 1.3 * x.nbytes


def test_a_constant_is_stored_once():
    table = normal(2000)
    program = check(lambda x, y: (x * table, y + table.copy()), normal(2000), normal(2000), target=TARGET)
    assert table.nbytes < program.report.flash_bytes < 1.1 * table.nbytes


def test_a_program_that_does_not_fit_names_its_largest_buffer():
    def outer(x):
        return jnp.sort(x[:, None] * x, axis=0).sum()

    line = outer.__code__.co_firstlineno + 1
    with pytest.raises(barejax.CompileError, match=rf"16,384(.|\n)*40,000 at test_memory.py:{line}"):
        barejax.compile(outer, normal(100), board="bbcmicrobit")


@pytest.mark.parametrize("update", ["add", "set"])
def test_a_stencil_keeps_its_sum_and_not_each_neighbour(update):
    def relax(_, u):
        return getattr(u.at[1:-1, 1:-1], update)(0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]))

    grid = normal(18, 21)
    program = check(lambda u: lax.fori_loop(0, 40, relax, u), grid, target="cortex-m4f")
    assert program.report.workspace_bytes <= grid.nbytes
