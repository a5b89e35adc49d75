"""No call takes more than the report says, whatever its input. QEMU counts what a call really takes."""

import json
import re
import runpy
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from barejax import CompileError, RunError
from barejax.registry import all_targets
from barejax.support.jax_internals import enable_x64
from tests.frontends.python.test_random_control_flow import Writer
from tests.graph.operations.random_programs import random_program

PROCESSORS = [target.name for target in all_targets() if not target.is_host]
HOSTILE = np.float32([0, -0.0, 1e-45, -1e-39, 1e-30, 3e38, -3e38, 1e20, np.inf, -np.inf, np.nan, 1, -0.7, 88.5])
X = np.linspace(-2, 2, 12, dtype=np.float32)
SQUARE = np.random.default_rng(0).standard_normal((9, 9), np.float32)


def hostile_inputs(examples, count):
    """The examples, each awful value throughout, and mixtures of them."""
    rng = np.random.default_rng(0)

    def like(example, kind):
        example = np.asarray(example)
        if example.dtype.kind not in "iub":
            pool = HOSTILE
        else:
            limits = np.iinfo(np.uint8 if example.dtype == bool else example.dtype)
            pool = np.array([0, 1, 3, 7, limits.min, limits.max, limits.max // 3, 2, 5, 40])
        chosen = pool[kind % len(pool)] if kind % 2 else rng.choice(pool, example.shape)
        with np.errstate(over="ignore"):
            return np.broadcast_to(chosen, example.shape).astype(example.dtype)

    yield examples
    yield [np.flip(np.asarray(x)).copy() for x in examples]
    for kind in range(count):
        yield [like(x, kind) for x in examples]


def check(function, examples, count=24, **options):
    """Returns the bound and the most that a call took."""
    program = barejax.compile(function, *examples, **options)
    report, taken = program.report, []
    assert report.max_instructions is not None, report.unbounded
    inputs = list(hostile_inputs(examples, count))
    for arguments in inputs:
        taken.append(program.call_entry([np.asarray(x) for x in arguments], {}).instructions)
    assert max(taken) <= report.max_instructions
    if report.max_cycles is not None and max(taken) < 400_000:
        assert program.profile(*inputs[np.argmax(taken)]).cycles <= report.max_cycles
    return report.max_instructions, max(taken)


def check_tightness(program, inputs):
    report, profile = program.report, program.profile(*inputs)
    assert 1 <= report.max_instructions / profile.instructions <= 1.25
    assert 1 <= report.max_cycles / profile.cycles <= 1.25


def converges(x):
    i, residual = 0, 1.0
    while i < 20 and residual > 1e-6:
        x, residual, i = 0.9 * x + 0.1, abs(x - 1).max(), i + 1
    return x


def breaks(x):
    total = 0.0
    for i in range(12):
        if x[i] > 1:
            break
        if x[i] < -1:
            continue
        total += jnp.exp(x[i])
    return total


def stops_by_a_flag(x):
    done, tries = False, 0
    while not done:
        x, tries = x * 0.5 + 1, tries + 1
        done = (tries >= 9) | (x[0] < 0)
    return x


def counts_down_and_halves(x, n):
    left, width = jnp.clip(n, 0, 30), 1000
    while left > 0:
        x, left = x + 1, left - 3
    while (width > 1) & (x[0] != 5):
        x, width = x * 1.5, width >> 1
    return x


def steps_through_time(x):
    t = 0.0
    while t < 1.0 and x[0] != 0:
        x, t = x - 0.05 * x, t + 0.05
    return x


def bisects(x, value):
    low, high = 0, 12
    while low < high:
        middle = (low + high) // 2
        low, high = jnp.where(x[middle] < value, middle + 1, low), jnp.where(x[middle] < value, high, middle)
    return low


def switches(x, k):
    ways = [jnp.sin, jnp.cumsum, jnp.sort, jnp.negative, jnp.flip, jnp.abs, jnp.tanh]
    return lax.switch(k - 1, ways[::-1], lax.fori_loop(0, 3, lambda i, x: lax.switch(k + i, ways, x), x))


def mathematics(x, y):
    return jnp.sin(x) + jnp.log(y) * jnp.sqrt(x) + jnp.fmod(x, y) + jnp.power(x, y) + jnp.arctan2(x, y) + jnp.cbrt(x)


PROGRAMS = {
    "converges": (converges, [X]),
    "breaks": (breaks, [X]),
    "flag": (stops_by_a_flag, [X]),
    "counters": (counts_down_and_halves, [X, np.int32(30)]),
    "time": (steps_through_time, [X]),
    "bisects": (bisects, [X, np.float32(0.3)]),
    "switches": (switches, [X, np.int32(1)]),
    "mathematics": (mathematics, [X[:3], X[3:6]]),
    "integers": (lambda a, b: a // b + a % 7 + lax.pow(a.astype(float), b).astype(int) + a**b, [np.int32([9, 5])] * 2),
    "sorts": (lambda x, y: (jnp.sort(x), jnp.argsort(y), lax.top_k(y, 3)), [X, np.tile(X, 4)]),
    "solves": (lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.cholesky(a @ a.T)), [SQUARE, X[:9]]),
    "factors": (lambda a: jnp.linalg.qr(a)[1], [SQUARE]),
    "eigenvalues": (jnp.linalg.eigvalsh, [SQUARE[:5, :5] + SQUARE[:5, :5].T]),
    "singular_values": (lambda a: jnp.linalg.svd(a, compute_uv=False), [SQUARE[:5, :4]]),
    "spectrum": (lambda x: abs(jnp.fft.rfft(x, 64)), [X]),
    "searches": (lambda x, v: jnp.interp(v, jnp.sort(x), x), [X, X[:2]]),
}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=[pytest.mark.sweep] * (i % len(PROCESSORS) != j))
        for i, name in enumerate(PROGRAMS)
        for j, target in enumerate(PROCESSORS)
    ],
)
def test_no_input_passes_the_bound(name, target):
    if name == "time" and next(each.fpu for each in all_targets() if each.name == target) == "none":
        pytest.skip("a float counter is followed only where there is an FPU")
    check(*PROGRAMS[name], target=target)


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(3, 220))])
def test_no_random_control_flow_passes_the_bound(seed, tmp_path, request):
    request.applymarker(pytest.mark.xfail(seed == 203, reason="no bound is found for a deeply nested while loop"))
    (path := tmp_path / "generated.py").write_text(Writer(seed).program())
    step, target = runpy.run_path(str(path))["step"], PROCESSORS[seed % len(PROCESSORS)]
    try:
        check(step, [np.int32([1, 4, 0, 2, 5])], count=60, target=target)
    except CompileError as error:
        assert "more than 64 bits" in str(error)
        pytest.skip("one of its Python ints has no bound")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(110))
def test_no_random_array_program_passes_the_bound(seed):
    check(*random_program(seed), count=8, target=PROCESSORS[seed % len(PROCESSORS)])


@pytest.mark.sweep
@pytest.mark.parametrize("target", PROCESSORS)
def test_the_compilers_helpers_are_included(target):
    with enable_x64(), warnings.catch_warnings(action="ignore"):
        check(lambda x, n: (x / x[::-1] * x + n, n // n[::-1]), [np.float64(X[:4]), np.arange(4)], target=target)


def test_a_triangle_is_summed_and_not_squared():
    bound, most = check(jnp.linalg.cholesky, [np.eye(24, dtype=np.float32) + 1], count=0, target="cortex-m4f")
    assert bound < 1.5 * most


def newton(x):
    while abs(x * x - 2) > 1e-6:
        x = (x + 2 / x) / 2
    return x


def repeats(x, n):
    for _ in range(n):
        x = 0.5 * x + 1
    return x


def test_a_loop_without_a_bound_is_named():
    program = barejax.compile(newton, np.float32(1), target="cortex-m4f")
    assert program.report.max_instructions is program.report.max_cycles is None
    line = newton.__code__.co_firstlineno + 1
    assert f"no bound, at test_time_bounds.py:{line} (while abs(" in str(program.report)
    assert f"test_time_bounds.py:{line}" in program.library.files["newton.h"].decode()
    with pytest.raises(CompileError, match=rf"not known to meet its deadline.*py:{line}.*max_iterations"):
        barejax.compile(newton, np.float32(1), board="nucleo_f446re", deadline=1)


@pytest.mark.parametrize("target", ["cortex-m4f", "host", "c"])
def test_max_iterations_bounds_a_loop_and_reports_one_that_would_pass_it(target):
    loop = barejax.compile(repeats, np.float32(0), np.int32(0), target=target, max_iterations=5)
    assert [loop(np.float32(0), np.int32(n)) for n in (-1, 5)] == [0, repeats(0, 5)]
    with pytest.raises(RunError, match="max_iterations") as error:
        loop(np.float32(0), np.int32(6))
    assert error.value.status == -4
    root = barejax.compile(newton, np.float32(1), target=target, max_iterations=4)
    np.testing.assert_allclose(root(np.float32(1)), 2**0.5, rtol=1e-6)  # in exactly four trips
    with pytest.raises(RunError, match="max_iterations"):
        root(np.float32(4))
    assert (root.report.max_instructions is None) == (loop.report.max_instructions is None) == (target == "c")


def test_max_iterations_leaves_a_bounded_loop_alone():
    np.testing.assert_allclose(barejax.compile(converges, X, max_iterations=2)(X), converges(X), rtol=1e-5)


def test_what_cannot_be_seen_has_no_bound():
    passed = barejax.compile(converges, X, target="cortex-m4f", passes={"loops": [lambda module: None]})
    assert passed.report.max_instructions is None and "a pass" in passed.report.unbounded


@pytest.fixture(scope="module")
def on_a_board():
    return barejax.compile(converges, X, board="nucleo_f446re", name="step")


def test_the_header_and_the_manifest_give_the_bounds(on_a_board):
    report, files = on_a_board.report, on_a_board.library.files
    manifest = json.loads(files["step.json"])
    for key in ("max_instructions", "max_cycles"):
        assert manifest[key] == getattr(report, key) == report.as_dict()[key]
        assert f"#define STEP_{key.upper()} {manifest[key]}\n" in files["step.h"].decode()


def test_wait_states_and_the_cache_count(on_a_board, tmp_path):
    def on(flash):
        text = f'version = 1\ntarget = "cortex-m4f"\nflash_bytes = 99999\nram_bytes = 9999\nclock_hz = 1000\n{flash}'
        (tmp_path / "mine.toml").write_text(text)
        program = barejax.compile(converges, X, board=tmp_path / "mine.toml")
        return program.report.max_cycles, program.profile(X).cycles

    free, uncached = on(""), on("[flash]\nwait_states = 5\nline_bytes = 16")
    cached = on_a_board.report.max_cycles, on_a_board.profile(X).cycles
    for kind in (0, 1):
        assert free[kind] < cached[kind] < 1.3 * free[kind] and uncached[kind] > 1.6 * free[kind]
    assert all(traced <= bound for bound, traced in (free, cached, uncached))


def test_a_deadline_fails_the_build_and_lists_the_longest_path(on_a_board):
    seconds = on_a_board.report.max_seconds
    barejax.compile(converges, X, board="nucleo_f446re", deadline=seconds)
    with pytest.raises(CompileError, match=r"can take [\d.]+ us on nucleo_f446re") as error:
        barejax.compile(converges, X, board="nucleo_f446re", deadline=0.999 * seconds)
    assert re.match(r" +[5-9]\d\.\d%  test_time_bounds.py:\d+  x, residual, i =", str(error.value).splitlines()[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "cortex-m4f"}, "needs a board"),
        ({"board": "teensy41"}, "no bound in cycles for cortex-m7"),
        ({"board": "esp32dev"}, "no bound in cycles for c"),
        ({"board": "qemu-cortex-m0"}, "has no 'clock_hz'"),
    ],
)
def test_a_deadline_that_cannot_be_checked_is_refused(options, message):
    with pytest.raises(CompileError, match=message):
        barejax.compile(converges, X, deadline=1, **options)


@pytest.mark.parametrize("name", ["fir", "ekf", "mpc", "tinympc", "eskf15"])
def test_the_bound_is_tight_on_the_m4(name):
    workload = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "workloads" / f"{name}.py"))
    inputs = workload["example_inputs"]()
    if name == "mpc":  # from so far away that it uses all its rounds
        inputs = (inputs[0] * 400, *inputs[1:])
    check_tightness(barejax.compile(workload["step"], *inputs, target="cortex-m4f"), inputs)


@pytest.mark.sweep
def test_the_bound_is_tight_for_keyword_spotting(shared_data):
    program = barejax.compile(shared_data / "mlperf-tiny" / "kws.tflite", target="cortex-m4f")
    (leaf,) = program.library.signature.inputs
    check_tightness(program, [np.random.default_rng(0).integers(-128, 128, leaf.shape, leaf.dtype)])
