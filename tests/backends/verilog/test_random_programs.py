"""Random integer programs, as state machines and as pipelines, against jax.jit."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.backends.verilog.simulated import agree, module, pass_its_testbench

TYPES = [np.int8, np.uint8, np.int16, np.int16, np.uint16, np.int32, np.uint32]


def random_program(seed):
    """A step with a state, and its arguments."""
    numbers, first = np.random.default_rng(seed), random.Random(seed)
    dtype, size = first.choice(TYPES), first.choice([1, 3, 5, 9, 18])

    def data(*shape):
        return numbers.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    weights, table = np.int32(data(size, size)) >> 4 & numbers.choice([0, 1, 8, -1], (size, size)), data(40)

    def step(state, x):
        pick, values = random.Random(~seed).choice, [state, x]
        operations = [
            lambda a, b: pick([lax.add, lax.sub, lax.mul, lax.min, lax.max, lax.bitwise_xor, lax.bitwise_and])(a, b),
            lambda a, b: pick([lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic])(a, b & 15),
            lambda a, b: pick([lax.div, lax.rem])(
                a, b if size < 4 and pick([0, 1]) else jnp.full_like(a, pick([3, 4, 10]))
            ),
            lambda a, b: pick([lax.neg, lax.clz, lax.population_count, jnp.abs, jnp.cumsum, jnp.flip])(a),
            lambda a, b: jnp.where(pick([lax.lt, lax.ge, lax.eq])(a, b), a, jnp.roll(b, 1)),
            lambda a, b: jnp.clip((a.astype(np.int32) @ weights + 64) >> 7, pick([0, -128, -100]), pick([127, 1000])),
            lambda a, b: a.astype(pick(TYPES)) * pick([3, 7, 11, 100]) + (a @ b).astype(pick(TYPES)),
            lambda a, b: jnp.asarray(table)[a % 40] + b[a[0] % size],
            lambda a, b: a.at[b[0] % size].set(b.max()),
            lambda a, b: lax.cond(a[0] > b[-1], lambda: a - b, lambda: jnp.flip(b)),
            lambda a, b: lax.scan(lambda s, v: (s // 2 + v, s), a[0], b)[1],
            lambda a, b: jnp.append(a[1:], b[0]),
        ]
        for _ in range(pick([3, 5, 8])):
            values.append(pick(operations)(values[-1], pick(values)).astype(dtype))
        return pick([values[2], jnp.append(state[1:], x[0]), values[-2]]), values[-1], pick(values).sum()

    return step, (data(size), data(size))


@pytest.mark.filterwarnings("ignore::barejax.BarejaxWarning")
@pytest.mark.parametrize("seed", [pytest.param(i, marks=[pytest.mark.sweep] * (i >= 5)) for i in range(100)])
def test_agrees_with_jit(seed, tmp_path):
    step, arguments = random_program(seed)
    interval, interface = [(None, "plain"), (1, "plain"), (3, "plain"), (20, "axi-stream"), (12, "plain")][seed % 5]
    program = module(step, *arguments, state=(0,), interval=interval, interface=interface)
    pass_its_testbench(program, tmp_path)
    agree(program, step, *reversed(arguments))


def random_network(seed):
    """Products, delay lines and running sums, each of which reads the input or any other, in this call or the last."""
    numbers, first = np.random.default_rng(seed), random.Random(seed)
    count, weights = first.choice([2, 3, 5]), numbers.integers(-3000, 3000, (5, 12), np.int32)

    def step(lines, x):
        pick, values, entering = random.Random(~seed).choice, [x[0], x[1]], []
        for line, taps in zip(lines, weights):
            a, b = pick(values), pick([*values, *lines[:, -1]])
            operations = [
                lambda a, b, line, taps: line.astype(np.int32) @ taps,
                lambda a, b, line, taps: jnp.append(line, a).astype(np.int32) @ np.append(taps, 77),
                lambda a, b, line, taps: a.astype(np.int32) * b + line[0] * taps[0],
                lambda a, b, line, taps: a * taps[0] + b * taps[1] + line[-1] * taps[2],
                lambda a, b, line, taps: a.astype(np.int32) * b,
            ]
            values.append((pick(operations)(a, b, line, taps) >> 11).astype(np.int16))
        for line in lines:
            entering.append(jnp.append(line[1:], pick(values)))
        return jnp.stack(entering), values[-1], pick(values)

    return step, tuple(numbers.integers(-9999, 9999, shape, np.int16) for shape in [(count, 12), 2])


@pytest.mark.filterwarnings("ignore::barejax.BarejaxWarning")
@pytest.mark.parametrize("seed", [pytest.param(i, marks=[pytest.mark.sweep] * (i >= 4)) for i in range(100)])
def test_multipliers_are_shared_around_any_state(seed, tmp_path):
    step, arguments = random_network(seed)
    program = module(step, *arguments, state=(0,), interval=[2, 4, 7, 13][seed % 4])
    pass_its_testbench(program, tmp_path)
    agree(program, step, *arguments)
