"""Programs in plain NumPy, compiled and run, against CPython."""

import copy

import jax
import numpy as np
import pytest

import barejax
from tests.frontends.numpy.programs import PROGRAMS

QUICK = ("pure_pursuit", "adpcm", "charger", "mahony", "heart_rate")


@pytest.mark.parametrize("name", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.sweep) for x in PROGRAMS])
def test_gives_cpythons_answer(name):
    function, make = PROGRAMS[name]
    rng = np.random.default_rng(0)
    program = barejax.compile(function, *make(rng), target="cortex-m4f")
    for _ in range(4):
        arguments = make(rng)
        found, wanted = program(*arguments), function(*copy.deepcopy(arguments))
        for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
            if np.asarray(b).dtype.kind in "fc":
                np.testing.assert_allclose(a, b, 1e-3, 1e-4 * np.abs(b).max())
            else:
                np.testing.assert_array_equal(a, b)
