"""Random expressions against jax.jit, on every family of kernels, and on Helium most of all."""

import warnings

import jax
import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64
from tests.codegen.random_expressions import random_expression
from tests.graph.operations.cases import reference

TARGETS = ["cortex-m55", "cortex-m4f", "cortex-m55", "rv32imac", "cortex-m55", "cortex-m0plus", "cortex-m55", "c"]
BATCH, QUICK, BATCHES = 10, 6, 150


def same(got, expected):
    return all(
        a.dtype == b.dtype and np.array_equal(*(x.astype(float) if x.dtype.kind == "V" else x for x in (a, b)), True)
        for a, b in zip(map(np.asarray, got), map(np.asarray, expected), strict=True)
    )


@pytest.mark.parametrize(
    ("batch", "target"),
    [pytest.param(i, TARGETS[i % len(TARGETS)], marks=[pytest.mark.sweep] * (i >= QUICK)) for i in range(BATCHES)],
)
def test_agrees_with_jit(batch, target):
    seeds = range(batch * BATCH, (batch + 1) * BATCH)
    functions, arguments = zip(*map(random_expression, seeds))

    def every(arguments):
        return [function(*operands) for function, operands in zip(functions, arguments)]

    with enable_x64(), warnings.catch_warnings(action="ignore", category=barejax.BarejaxWarning):
        results = barejax.compile(every, arguments, target=target)(arguments)
        for seed, function, operands, got, expected in zip(
            seeds, functions, arguments, results, reference(every, arguments)
        ):
            if not same(got, expected):  # XLA may keep 16-bit floats wider from one operation to the next
                with jax.disable_jit():
                    expected = function(*map(jax.numpy.asarray, operands))
                assert same(got, expected), f"seed {seed}: {got} for {expected}"
