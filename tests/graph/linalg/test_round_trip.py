"""Programs keep their results on the way out to `linalg`, through upstream's passes, and back."""

import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64
from tests.agreement import check, load
from tests.codegen.random_expressions import random_expression
from tests.graph.operations.random_programs import random_program

PIPELINES = {
    "unchanged": lambda module: None,
    "fused": "canonicalize,cse,linalg-fuse-elementwise-ops,canonicalize",
    "reshaped": "linalg-fold-unit-extent-dims,linalg-inline-scalar-operands,linalg-specialize-generic-ops,canonicalize",
}


@pytest.fixture(params=PIPELINES)
def passes(request):
    if isinstance(PIPELINES[request.param], str):
        request.getfixturevalue("catalyst")
    return {"linalg": PIPELINES[request.param]}


def assert_unchanged(function, arguments, passes):
    """The direct route is compared with jax.jit on the same programs."""
    got, expected = (barejax.compile(function, *arguments, passes=given)(*arguments) for given in (passes, None))
    for actual, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(actual.astype(complex), wanted.astype(complex))
        assert actual.dtype == wanted.dtype


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.sweep] * (seed >= quick)) for seed in range(count)]


@pytest.mark.parametrize("seed", seeds(3, 60))
def test_random_programs(seed, passes, request):
    is_invalid = seed == 50 and passes["linalg"] == PIPELINES["reshaped"]
    request.applymarker(pytest.mark.xfail(is_invalid, reason="upstream's passes leave a matmul that does not verify"))
    assert_unchanged(*random_program(seed), passes)


@pytest.mark.parametrize("batch", seeds(1, 10))
def test_random_expressions(batch, passes):
    functions, arguments = zip(*map(random_expression, range(10 * batch, 10 * batch + 10)))
    with enable_x64():
        assert_unchanged(lambda xs: [y for f, x in zip(functions, xs) for y in f(*x)], [arguments], passes)


@pytest.mark.parametrize("name", ["ekf", "fir", "policy"])
def test_kernels_and_memory_are_kept(name, passes):
    function, *arguments = load(name)
    direct = barejax.compile(function, *arguments, target="cortex-m4f")
    program = check(function, *arguments, target="cortex-m4f", passes=passes)
    assert program.profile(*arguments).cycles <= 1.1 * direct.profile(*arguments).cycles
    assert program.report.workspace_bytes <= 1.1 * direct.report.workspace_bytes + 64
