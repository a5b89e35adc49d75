"""The integer function that fixed point makes, run by jax.jit, against the float function."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from barejax import BarejaxWarning, CompileError, RunError
from barejax.registry import find_target
from barejax.support.jax_internals import enable_x64
from barejax.support.signature import Leaf, Signature
from barejax.transforms.fixed_point import conversion, convert
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.calibration import QUICKLY
from barejax.transforms.fixed_point.emitter import Emitter
from barejax.transforms.fixed_point.rules import RULES

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((8, 5), np.float32)
KERNEL = RNG.standard_normal(3, np.float32)
ORDER = np.int32([7, 0, 3, 3, 6])


def normal(count, seed=1):
    return np.random.default_rng(seed).standard_normal((count, 8), np.float32)


def to_fixed(function, samples, bits=16, states=0, target="fpga-hls"):
    jaxpr = jax.make_jaxpr(function)(*samples[0])
    inputs = [Leaf(f"x{i}", a.shape, a.dtype, i < states) for i, a in enumerate(jaxpr.in_avals)]
    outputs = [Leaf(f"y{i}", a.shape, a.dtype) for i, a in enumerate(jaxpr.out_avals[states:])]
    return convert(jaxpr, Signature("f", tuple(inputs), tuple(outputs)), bits, samples, find_target(target))


@pytest.fixture(autouse=True)
def no_losses(monkeypatch):
    """Each costs XLA another program. test_programs.py has them."""
    monkeypatch.setattr(conversion, "find_losses", lambda *_: ())


class Checker(Emitter):
    """Counts the elements that are outside the bounds claimed for them, as one that has wrapped may be."""

    def write(self, value, x):
        if isinstance(x, Fixed):
            self.state["outside"] += jnp.sum((x.data < x.low) | (x.data > x.high))
        super().write(value, x)


def run(fixed, *columns):
    def call(row):
        checker = Checker(RULES, fixed._formats, {"outside": np.int64(0)})
        return fixed._run(checker, row), checker.state["outside"]

    with enable_x64():
        integers = fixed.to_integers(columns, warn=False)
        traced = jax.jit(lambda *x: lax.map(call, x), compiler_options=QUICKLY).trace(*integers)
        assert "f32" not in (text := str(traced.jaxpr)) and "f64" not in text
        results, outside = jax.device_get(traced.lower().compile()(*integers))
    assert not outside.any()
    return fixed.to_floats(results)


def solves(x):
    matrix = jnp.outer(x[:3], x[3:6]) / 8 + np.float32([[1, 4, 0], [5, 1, 1], [0, 1, 6]])
    square = matrix @ matrix.T
    return (
        jnp.linalg.solve(matrix, x[5:]),
        jnp.linalg.cholesky(square),
        jax.scipy.linalg.solve_triangular(square, matrix[:, :2], trans=1),
        *jnp.linalg.qr(matrix[:, :2]),
        jnp.linalg.det(matrix),
    )


def complex_numbers(x):
    z = x[:4] + 1j * x[4:]
    return z * z[::-1].conj(), z / (z + 8), abs(z), abs(z) ** 2, jnp.exp(1j * x), z @ WEIGHTS[:4], z.sum() * 0.3j


def transforms(x):
    wide = (x[:, None] * WEIGHTS).ravel()
    spectrum = jnp.fft.rfft(wide[:32])
    return spectrum, jnp.fft.irfft(spectrum * 0.5), jnp.fft.ifft(wide[:12].reshape(2, 6)), jnp.fft.rfft(wide[:15])


def newton(x):
    target = x @ x + 1
    return lax.while_loop(
        lambda c: (c[0] < 20) & (abs(c[1] ** 2 - target) > 0.05),
        lambda c: (c[0] + 1, (c[1] + target / c[1]) / 2),
        (0, 3.0),
    )[1]


FUNCTIONS = {
    "arithmetic": lambda x: (x * x[::-1] - 0.3 * x + 2, -abs(x) / 7, x**3, x**2.0, jnp.clip(x, -0.3, 0.7), x + 1e-20),
    "contractions": lambda x: (
        jax.nn.relu(x @ WEIGHTS + 0.1),
        x @ x,
        jnp.outer(x, x),
        jnp.convolve(x, KERNEL),
        x.mean(),
        x.cumsum(),
        x.var(),
    ),
    "movement": lambda x: (
        jnp.concatenate([x * 10, x / 10, KERNEL]),
        jnp.pad(x.reshape(2, 4).T, 1, constant_values=0.25),
        x[ORDER],
        jnp.take(x, ORDER),
        x.at[ORDER].add(x[:5]),
        x.at[2].set(9.0),
        lax.dynamic_update_slice(x, x[:2] * 3, (4,)),
        jnp.sort(x),
        lax.top_k(x, 3)[0],
        x.max() - x.min(),
        lax.reduce_window(x, -jnp.inf, lax.max, (2,), (2,), "VALID"),
        jnp.where(x > 0, x, 0.01 * x),
        jnp.full_like(x, x[:1]),
        *lax.optimization_barrier((x * 100, x / 100)),
    ),
    "tables": lambda x: (
        jnp.tanh(x),
        jax.nn.sigmoid(x),
        jnp.exp(x),
        jnp.sin(x),
        jnp.cos(x),
        jnp.arctan(x),
        lax.erf(x),
        jnp.arcsin(x / 5),
        2**x,
    ),
    "mantissas": lambda x: (
        x / (1 + x * x),
        1 / (x - 6),
        jnp.linalg.norm(x),
        lax.rsqrt(x * x + 0.5),
        jnp.log(abs(x) + 0.5),
        (abs(x) + 1) ** 0.3,
        jnp.tan(x / 4),
    ),
    "networks": lambda x: (
        jax.nn.softmax(x),
        jax.nn.log_softmax(x),
        jax.nn.softmax(jnp.where(np.arange(8) < 5, x, -jnp.inf)),
        jax.nn.gelu(x),
        jax.nn.softplus(x),
        jax.nn.elu(x),
        jax.nn.standardize(x),
        jax.grad(lambda x: jnp.tanh(x @ WEIGHTS).sum())(x),
    ),
    "solves": solves,
    "complex": complex_numbers,
    "transforms": transforms,
    "large": lambda x: (
        signal := jnp.tile(x, 40) * np.linspace(0.5, 1, 320, dtype=np.float32),
        jnp.convolve(signal, KERNEL, mode="same"),
        jnp.convolve(signal, np.float32([1, -0.3, 0, 0.3, -1]), mode="valid"),
        jnp.tanh(signal.reshape(40, 8) @ WEIGHTS / 4 + 0.2).T @ signal[:40],
        (signal * signal).mean(),
    ),
    "control": lambda x: (
        *lax.scan(lambda c, row: (0.9 * c + row[0] * row[1], 2 * c), 0.0, (x, WEIGHTS[:, 0]), reverse=True),
        lax.cond(x[0] > 0, lambda: x[0] * x, lambda: jnp.zeros(8)),
        lax.fori_loop(0, 3, lambda i, y: y * 0.5 + i, x),
    ),
}


KINDS = [("fpga-hls", 16), ("cortex-m0plus", 16), ("rv32imac", 32), ("cortex-m0plus", 32), ("cortex-m4f", 16)]
MORE_KINDS = [("cortex-m4f", 32), ("rv32imac", 12), ("c", 24), ("fpga-hls", 12), ("fpga-hls", 18), ("fpga-hls", 32)]


@pytest.mark.parametrize(
    ("name", "target", "bits"),
    [
        pytest.param(
            name, *kind, marks=[pytest.mark.sweep] * (kind != KINDS[2 if name == "solves" else i % len(KINDS)])
        )
        for i, name in enumerate(FUNCTIONS)
        for kind in KINDS + MORE_KINDS
    ],
)
def test_agrees_with_float(name, target, bits):
    function, x = FUNCTIONS[name], normal(300, seed=2)
    fixed = to_fixed(function, [(row,) for row in normal(300)], bits, target=target)
    extremes = np.sign(normal(30, seed=3)) * 1e9
    results = [array[: len(x)] for array in run(fixed, np.concatenate([x, extremes]))]
    for index, (got, expected) in enumerate(zip(results, jax.jit(jax.vmap(function), compiler_options=QUICKLY)(x))):
        units = 200 if name in ("networks", "solves", "transforms", "large") else 64
        tolerance = max(units * 2.0**-bits, 1e-5) * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0, err_msg=f"result {index}")


@pytest.mark.parametrize(("target", "bits"), [("fpga-hls", 16), ("rv32imac", 32)])
def test_steps_and_comparisons_are_exact_on_the_grid(target, bits):
    def function(x):
        whole = jnp.floor(x), jnp.ceil(x), jnp.round(x), lax.round(x), jnp.sign(x), jnp.fmod(x, 0.75)
        return (
            *whole,
            x.astype(jnp.int32),
            (x * 100).astype(jnp.int8),
            x > 1e-9,
            x >= -1e-9,
            x == 0.1,
            x < jnp.inf,
            x.argmax(),
        )

    x = np.arange(-32, 32, dtype=np.float32).reshape(8, 8) / 8
    fixed = to_fixed(function, [(row,) for row in x], bits, target=target)
    for got, expected in zip(run(fixed, x), jax.jit(jax.vmap(function))(x)):
        np.testing.assert_array_equal(got, expected)


def test_loops_that_stop_on_a_tolerance_and_angles():
    def function(x):
        return newton(x), jnp.arctan2(x[0] + jnp.sign(x[0]) / 8, x[1])

    x = normal(200)
    for got, expected in zip(run(to_fixed(function, [(row,) for row in x], 18), x), jax.jit(jax.vmap(function))(x)):
        np.testing.assert_allclose(got, expected, atol=0.02)


@pytest.mark.parametrize(
    ("target", "bits"),
    [("fpga-hls", 6), KINDS[1], *(pytest.param(*kind, marks=pytest.mark.sweep) for kind in KINDS[2:])],
)
def test_values_beyond_calibration_saturate_and_never_wrap(target, bits):
    def function(x):
        return x * x * x, x + x, jnp.exp(x), x.sum(), x @ np.abs(WEIGHTS), x / (x[0] * x[0] * 1e-3 + 1)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BarejaxWarning)
        fixed = to_fixed(function, [(row,) for row in normal(20)], bits, target=target)
    x = np.float32([-1e9, -1, 0, 1, 1e9])[:, None] * np.ones(8, np.float32)
    for got in run(fixed, x):
        assert (np.diff(got, axis=0) >= 0).all() and (got[-1] > got[0]).all()


def test_a_port_wider_than_the_word_is_saturated_on_entry():
    fixed = to_fixed(lambda x: x * x, [(row,) for row in normal(20)], 12)
    with enable_x64():
        outside, limit = (fixed.function(jnp.full(8, n, jnp.int16)) for n in (32767, 2047))
    np.testing.assert_array_equal(outside, limit)


def test_state_gets_the_range_that_it_reaches_when_fed_back():
    samples = [(np.float32(0), np.float32(x)) for x in (0.5, 1.5)] * 50
    fixed = to_fixed(lambda total, x: (total + x, total), samples, states=1)
    assert fixed.signature.inputs[0].scale == 2.0**-23
    assert [error.largest for error in fixed.report.errors] == [0, 0]


def test_the_report_counts_saturation_and_poor_accuracy_is_a_warning():
    samples = [(np.float32(1000), np.float32(1001)), (np.float32(500), np.float32(500.5))]
    with pytest.warns(BarejaxWarning, match="y0 has an RMS error"):
        fixed = to_fixed(lambda x, y: y - x, samples, 8)
    text = str(fixed.report)
    assert "x0[]" in text and "Q11.-3" in text and "error against float" in text
    clipped = to_fixed(lambda x: x + x + x, [(np.float32(0.57),), (np.float32(0),)], 4)
    assert [row.saturated for row in clipped.report.formats] == [0, 1]


def halve_the_gap(x):
    """In fixed point, half of the last step rounds up to a whole one."""
    return lax.while_loop(lambda gap: gap > 1e-9, lambda gap: gap * 0.5, x)


@pytest.mark.parametrize(
    "function",
    [
        halve_the_gap,
        lambda x: lax.while_loop(lambda y: y > 0, lambda y: y * 0.5 + 1, x),
        lambda x: lax.while_loop(lambda y: y > -1, halve_the_gap, x),
    ],
    ids=["only in fixed point", "in float too", "nested"],
)
def test_a_loop_that_does_not_end_is_refused(function):
    with pytest.raises(CompileError, match=r"(?s)a loop has not ended.*test_conversion.py:\d+"):
        to_fixed(function, [(np.float32(1),), (np.float32(0.5),)], 8)


def test_inputs_that_do_not_fit():
    fixed = to_fixed(lambda x: x + 1, [(np.float32(1),), (np.float32(0),)])
    with pytest.warns(BarejaxWarning, match="x0 saturates: its format holds -4 to 3.99"):
        assert fixed.to_integers([np.float32(9)]) == [32767]
    with pytest.raises(RunError, match="x0 holds NaN"):
        fixed.to_integers([np.float32("nan")])


ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("function", "samples", "bits", "message"),
    [
        (jnp.sin, [(ONES,)], 3, "from 4 to 32 bits, not 3"),
        (jnp.sin, [(ONES,)], 16.0, "from 4 to 32 bits"),
        (jnp.sin, [(ONES,), (ONES[:3],)], 16, r"calibration\[1\] gives x0 as float32\[3\], and it is float32\[4\]"),
        (jnp.sin, [(ONES,), (ONES, ONES)], 16, r"calibration\[1\] has 2 arrays"),
        (jnp.sin, [(ONES,), (ONES * np.inf,)], 16, r"calibration\[1\] has NaN or infinity in x0"),
        (jnp.log, [(ONES,), (-ONES,)], 16, r"for calibration\[1\], y0 is NaN"),
        (jnp.sin, [(ONES,)], 16, "the calibration inputs are constant"),
        (jnp.sin, [(KERNEL,)] * 5, 16, "the calibration inputs are constant"),
        (
            lambda x: jnp.fft.rfft(x, 22),
            [(KERNEL,)],
            16,
            r"(?s)no prime factor above 7, not 22.*test_conversion.py:\d+",
        ),
        (lambda x: jnp.linalg.eigh(jnp.diag(x)), [(KERNEL,)], 16, "'eigh' has no fixed-point form"),
        (lambda x: jnp.linalg.inv(jnp.eye(17) * x[0]), [(KERNEL,)], 16, "up to 16 rows and columns, not 17 x 17"),
        (lambda x: x + 1, [(np.int32(1),)], 16, "only with integers"),
    ],
)
def test_refusals(function, samples, bits, message):
    with pytest.raises(CompileError, match=message):
        to_fixed(function, samples, bits)
