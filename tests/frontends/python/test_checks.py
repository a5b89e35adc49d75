"""The reference of a converted function, state that would be lost, and `assert` and `raise` at run time."""

import functools
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.frontends.numpy import ufuncs

X = np.float32([3, -1, 4])
CALLS = 0
HISTORY = np.zeros(3)
RNG = np.random.default_rng(0)


def peak(x):
    best = -1
    for v in x:
        if v > best:
            best = v
    x[0] = 0
    return best


def test_the_reference_does_not_share_a_fault_of_the_conversion(monkeypatch):
    compare = ufuncs._compare
    monkeypatch.setattr(ufuncs, "_compare", lambda name, left, right, kind: compare(name, right, left, kind))
    adc = np.array([900, 4000, 12], np.uint16)
    program = barejax.compile(peak, adc)
    assert program(adc) != program.reference(adc) == 4000
    assert program.captured.reference_name == "Python" and adc[0] == 900


def test_run_names_the_reference(tmp_path):
    text = (
        "import numpy as np\ndef size(x):\n    return np.hypot(*x)\ndef example_inputs():\n    return (np.ones(2),)\n"
    )
    (tmp_path / "m.py").write_text(text)
    command = [sys.executable, "-m", "barejax", "run", "m.py:size", "--target", "host"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "Python" in done.stdout, done.stdout + done.stderr


def with_at(x):
    return x.at[0].set(1) if x[0] > 0 else x


def assigns_to_jax(x):
    y = jnp.abs(x)
    y[0] = 1
    return y


@pytest.mark.parametrize(
    ("function", "name"), [(with_at, "Python"), (assigns_to_jax, "the converted function under JAX")]
)
def test_functions_that_numpy_cannot_run(function, name):
    program = barejax.compile(function, X)
    np.testing.assert_array_equal(program(X), program.reference(X))
    assert program(X)[0] == 1 and program.captured.reference_name == name


class Controller:
    def __init__(self):
        self.integral, self.ticks, self.window, self.log = 0.0, 0, np.zeros(3), []

    def integrate(self, x):
        self.integral = max(-1.0, min(1.0, self.integral + x[0]))
        return self.integral

    def in_jax(self, x):
        self.integral = jnp.tanh(self.integral + x[0])
        return self.integral

    def count(self, x):
        self.ticks += 1
        return x * (self.ticks > 100)

    def shift(self, x):
        self.window[:] = x
        return self.window.sum()

    def record(self, x):
        self.log.append(x)
        return x

    @functools.cached_property
    def taper(self):
        return np.hanning(3)


@pytest.mark.parametrize(
    ("method", "name"),
    [("integrate", "integral"), ("in_jax", "integral"), ("count", "ticks"), ("shift", "window"), ("record", "log")],
)
def test_a_method_that_keeps_state_is_refused(method, name):
    controller = Controller()
    with pytest.raises(barejax.CompileError, match=f"changes self.{name},"):
        barejax.compile(getattr(controller, method), X)
    assert repr(vars(controller)) == repr(vars(Controller()))


def counts_calls(x):
    global CALLS
    CALLS += 1
    return x + CALLS


def fills_a_global(x):
    HISTORY[0] += 1
    return x + HISTORY


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (counts_calls, "changes CALLS"),
        (fills_a_global, "changes HISTORY"),
        (lambda x: x + RNG.normal(), r"normal\(\) would run once"),
        (lambda x: x + np.random.randn(3), r"randn\(\) would run once"),
        (lambda x: x * time.time(), r"time\(\) would run once"),
        (lambda x: np.unique(x), r"numpy.unique\(\) cannot be compiled.*\n  try: np.sort.*\n  at test_checks.py"),
        (lambda x: x[x > 0], "length of this selection"),
        (lambda x: x.tofile("x"), ".tofile cannot be compiled"),
        (lambda x: x.tobytes() == b"ok", "bytes cannot be compared"),
        (lambda x: {"3": 1}.get(f"{int(x[0])}", 0), "text depends on a run-time value"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(barejax.CompileError, match=message):
        barejax.compile(function, X)
    assert CALLS == 0 and not HISTORY.any()


def test_caches_and_seeded_numbers_are_not_state():
    controller = Controller()

    def step(x):
        return x * controller.taper + np.random.default_rng(1).random(3)

    np.testing.assert_allclose(barejax.compile(step, X)(X), step(X), rtol=1e-6)


def guarded(x, key):
    assert len(x) == 3
    assert x[0] > 0
    for i in range(20):
        if x[i % 3] > 10:
            assert x[1] != 12, "twelve"
            raise ValueError(f"{x[i % 3]:.1f} is too large")
    if key < 5:
        return {1: 10, 2: 20}[key] // int(x[2])
    raise NotImplementedError


def test_assert_and_raise_become_status_codes():
    program = barejax.compile(guarded, X, 1, target="cortex-m4f")
    assert program(X, 2) == 5
    failures = [
        ([-1, 0, 1], 1, r"AssertionError: x\[0\] > 0\n  at test_checks.py:\d+"),
        ([1, 12, 1], 1, "AssertionError: twelve"),
        ([1, 11, 1], 1, "ValueError: <a run-time value> is too large"),
        ([1, 1, 1], 3, "KeyError"),
        ([1, 1, 0], 1, "ZeroDivisionError"),
        ([1, 1, 1], 5, "NotImplementedError"),
    ]
    codes = set()
    for x, key, message in failures:
        with pytest.raises(barejax.RunError, match=message) as caught:
            program(np.float32(x), key)
        codes.add(caught.value.status)
    assert len(codes) == len(failures)


def test_an_assertion_under_jax_transformations():
    def root(value):
        assert value >= 0
        return value**0.5 * (int(value) + 1)

    program = barejax.compile(jax.vmap(jax.grad(root)), X)
    np.testing.assert_allclose(program(np.float32([4, 1, 9])), [1.25, 1, 10 / 6], rtol=1e-6)
    with pytest.raises(barejax.RunError, match="value >= 0"):
        program(X)
