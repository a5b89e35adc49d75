"""Arrays whose size is an argument."""

import jax.numpy as jnp
import numpy as np
import pytest

import barejax


def ramp(scale, n):
    return jnp.arange(n) * scale, jnp.full(n, scale).sum() + n


@pytest.mark.parametrize("options", [{"bounds": {"n": 9}, "target": "cortex-m4f"}, {"variants": {"n": [1, 4, 9]}}])
def test_a_bound_makes_the_argument_a_dimension(options):
    program = barejax.compile(ramp, np.float32(1), 3, **options)
    for n in (1, 4, np.int32(9)):
        values, total = program(np.float32(2), n)
        assert values.tolist() == list(range(0, 2 * n, 2)) and total == 3 * n
    for n in (0, 10, 2.5):
        with pytest.raises(barejax.RunError):
            program(np.float32(2), n)


def test_without_one_the_error_says_how_to_give_it():
    with pytest.raises(barejax.CompileError, match="bounds="):
        barejax.compile(ramp, np.float32(1), 3)
    with pytest.raises(barejax.CompileError, match="bounds="):
        barejax.compile(lambda n: jnp.ones(n), 3)
