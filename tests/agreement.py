"""Compile a function, run it, and compare it with jax.jit."""

import runpy
from pathlib import Path

import jax
import numpy as np

import barejax

WORKLOADS = Path(__file__).parents[1] / "examples" / "workloads"
CORES = [
    "cortex-m0plus",
    "cortex-m3",
    "cortex-m4f",
    "cortex-m7",
    "cortex-m33",
    "cortex-m55",
    "rv32imc",
    "rv32imac",
    "rv32imafc",
]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def load(name):
    """A workload's function, followed by its example inputs."""
    module = runpy.run_path(str(WORKLOADS / f"{name}.py"))
    return module["step"], *module["example_inputs"]()


def assert_agrees(program, function, *arguments, tolerance=2e-5, least_scale=0):
    """Floats may differ by `tolerance` times their array's largest magnitude or `least_scale`. Integers may not."""
    got, expected = program(*arguments), jax.jit(function)(*arguments)
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(got), map(np.asarray, jax.tree.leaves(expected))):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), path
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=least_scale) if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, err_msg=str(path))


def check(function, *arguments, target="host", tolerance=2e-5, **options):
    program = barejax.compile(function, *arguments, target=target, **options)
    assert_agrees(program, function, *arguments, tolerance=tolerance)
    return program
