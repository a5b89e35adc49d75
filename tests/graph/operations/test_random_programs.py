"""Random programs against jax.jit.

The runner fills the workspace and the outputs with garbage, and checks guard bytes and the inputs after the call, so a
bad memory plan shows here too.
"""

import jax
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun

import barejax
from tests.graph.operations.cases import reference
from tests.graph.operations.random_programs import random_program

TARGETS = ["host", "cortex-m0plus", "cortex-m4f", "cortex-m55", "rv32imac", "c", "fpga-hls"]
QUICK = 21


def check(seed, target):
    function, arguments = random_program(seed)
    got = barejax.compile(function, *arguments, target=target)(*arguments)
    expected = reference(function, *arguments)
    if not all(map(np.array_equal, got, expected)):
        # XLA itself goes wrong when it fuses an update with a reversed read of the same array.
        program = jaxpr_as_fun(jax.make_jaxpr(function)(*arguments))
        with jax.disable_jit():
            expected = [np.asarray(result) for result in program(*map(jax.numpy.asarray, arguments))]
    for number, (actual, wanted) in enumerate(zip(got, expected, strict=True)):
        np.testing.assert_array_equal(actual, wanted, strict=True, err_msg=f"result {number}")


@pytest.mark.parametrize(
    ("seed", "target"),
    [
        pytest.param(seed, TARGETS[seed % len(TARGETS)], marks=[pytest.mark.sweep] * (seed >= QUICK))
        for seed in range(700)
    ],
)
def test_agrees_with_jit(seed, target):
    check(seed, target)


def test_the_programs_are_varied():
    texts = "".join(str(jax.make_jaxpr(function)(*arguments)) for function, arguments in map(random_program, range(8)))
    for primitive in ("while", "scan", "cond", "dot_general", "conv_general", "gather", "scatter", "sort", "pad"):
        assert f" {primitive}" in texts
