"""Every function of the table, compiled and run, against the real one."""

import importlib
import operator
import warnings

import jax
import numpy as np
import pytest

import barejax
from barejax.frontends.numpy import table
from tests.frontends.numpy.calls import CASES, pool, samples

BATCH = 16


def real(name):
    module = next(module for module in sorted(table.MODULES, key=len, reverse=True) if name.startswith(f"{module}."))
    return operator.attrgetter(name.removeprefix(f"{module}."))(importlib.import_module(module))


def differences(cases, target, constants=()):
    calls = [(real(name), call) for name, call in cases]
    fixed = {name: samples()[name] for name in constants}

    def together(arrays):
        return [call(function, pool(arrays | fixed)) for function, call in calls]

    with warnings.catch_warnings(action="ignore"):
        expected = together(samples())
    found = barejax.compile(barejax.autograph(together), samples(), target=target)(samples())
    for (name, _), ours, theirs in zip(cases, found, expected):
        for at, (a, b) in enumerate(zip(jax.tree.leaves(ours), map(np.asarray, jax.tree.leaves(theirs)), strict=True)):
            is_narrowed = b.dtype.itemsize >= 8 and (
                a.dtype.kind == b.dtype.kind or {a.dtype.kind, b.dtype.kind} == set("iu")
            )
            scale = np.abs(b[np.isfinite(b)].astype(complex)).max(initial=0)
            if a.shape != b.shape or not (a.dtype == b.dtype or is_narrowed):
                yield f"{name}, result {at}: {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
            elif not (np.array_equal(a, b) if b.dtype.kind in "biu" else np.allclose(a, b, 1e-4, 1e-5 * scale, True)):
                yield f"{name}, result {at}: {a}, not {b}"


def test_every_entry_has_a_case():
    called = {real(name) for name, _ in CASES}
    assert [
        name for module in table.MODULES for key, (name, _) in table.entries(module).items() if key not in called
    ] == []
    assert len(table.entries("numpy")) >= 200


def test_a_sample_on_a_core():
    assert list(differences(CASES[::23], "cortex-m4f")) == []


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, len(CASES), BATCH))
def test_gives_the_real_functions_result(first):
    assert list(differences(CASES[first : first + BATCH], "host")) == []


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, len(CASES), BATCH))
@pytest.mark.parametrize("constants", ["x long m z i gaps", "y p t spd tall u cube"])
def test_some_arguments_may_be_constants(first, constants):
    assert list(differences(CASES[first : first + BATCH], "host", constants.split())) == []


def test_peaks_of_a_constant_above_a_height_that_is_not():
    assert list(differences([case for case in CASES if "find_peaks" in case[0]], "host", ["long"])) == []
