"""Whole programs in fixed point, compiled and run, against their float versions."""

import runpy
import shutil
import subprocess
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy.signal import butter, sosfilt

import barejax
from barejax import BarejaxWarning, CompileError
from barejax.support.jax_internals import enable_x64
from barejax.transforms.fixed_point.calibration import QUICKLY
from tests.agreement import normal
from tests.transforms.fixed_point import signals

EXAMPLES = Path(__file__).parents[3] / "examples"
ZERO, UPRIGHT = np.float32(0), np.float32([1, 0, 0, 0])


def workload(name):
    return runpy.run_path(str(EXAMPLES / "workloads" / f"{name}.py"))


def snr_db(got, expected):
    return 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(got - np.asarray(expected)))


def in_fixed_point(step, state, columns, bits=16, target="cortex-m0plus", **options):
    calibration = [(*state, *row) for row in zip(*columns)]
    options |= {"target": target, "state": range(len(state)), "fixed_point": bits, "calibration": calibration}
    return barejax.compile(step, *calibration[0], **options)


def in_sequence(step, state, columns):
    def call(state, row):
        results = jax.tree.leaves(step(*state, *row))
        return tuple(results[: len(state)]), results

    return jax.jit(lambda: lax.scan(call, tuple(state), tuple(columns))[1], compiler_options=QUICKLY)()


def tracked(program, state, columns):
    """Each result of each call, by XLA from the integer function. The core must give the same bits for a late call."""
    fixed, count = program.captured.fixed, len(state)
    integers = fixed.to_integers([*state, *columns])
    with enable_x64():
        results = jax.device_get(in_sequence(fixed.function, integers[:count], integers[count:]))
    last = program.call_entry([*(x[-2, ...] for x in results[:count]), *(x[-1, ...] for x in integers[count:])], {})
    for got, expected in zip(last.results, results, strict=True):
        np.testing.assert_array_equal(got, expected[-1])
    return fixed.to_floats(results)


def error_state_inputs(steps, seed):
    return *signals.imu(steps, 0.005, seed), normal(steps, 3, seed=seed) / 2


FILTERS = {  # each with its first state, its inputs, and how far it may stray, as a part of its largest value
    "complementary": (signals.complementary, [np.zeros(2, "f4")], lambda n, seed: signals.imu(n, 0.005, seed), 2e-4),
    "madgwick": (workload("madgwick")["step"], [UPRIGHT], lambda n, seed: signals.imu(n, 0.002, seed), 2e-4),
    "mahony": (signals.mahony, [UPRIGHT, np.zeros(3, "f4")], lambda n, seed: signals.imu(n, 0.005, seed), 2e-3),
    "altimeter": (
        signals.altimeter,
        [np.float32([300, 0, 0]), np.diag(np.float32([4, 4, 0.01]))],
        signals.flight,
        2e-4,
    ),
    "ekf": (
        workload("ekf")["step"],
        [np.eye(7, dtype="f4")[0], np.eye(7, dtype="f4") / 10],
        lambda n, seed: signals.imu(n, 0.005, seed),
        5e-3,
    ),
    "eskf15": (
        workload("eskf15")["step"],
        [np.eye(16, dtype="f4")[6], np.eye(15, dtype="f4") / 20],
        error_state_inputs,
        0.02,
    ),
}
QUICK = [("madgwick", "cortex-m0plus", 16), ("altimeter", "rv32imac", 32)]


@pytest.mark.parametrize(
    ("name", "target", "bits"),
    [
        pytest.param(name, *kind, marks=[pytest.mark.sweep] * ((name, *kind) not in QUICK))
        for name in FILTERS
        for kind in (("cortex-m0plus", 16), ("rv32imac", 32), ("cortex-m4f", 16), ("c", 32))
    ],
)
def test_a_filter_tracks_its_float_version_for_10000_steps(name, target, bits):
    step, state, inputs, tolerance = FILTERS[name]
    program = in_fixed_point(step, state, inputs(3000, seed=0), bits, target, count_saturation=True)
    columns = inputs(10_000, seed=1)
    for got, expected in zip(tracked(program, state, columns), in_sequence(step, state, columns), strict=True):
        assert np.abs(got - expected).max() < tolerance * np.abs(expected).max()
    assert program.saturated == 0


def test_a_cascade_with_all_its_gain_in_one_section_is_no_noise_on_an_fpga():
    biquad = workload("biquad")
    zero, x = biquad["example_inputs"]()
    program = in_fixed_point(biquad["step"], [zero], [[x, -x]], target="fpga-hls")
    assert snr_db(program(zero, x[::-1])[1], sosfilt(biquad["SECTIONS"], x[::-1])) > 55


def test_poles_close_to_one_get_the_bits_that_they_need():
    ((b0, b1, b2, _, a1, a2),) = section = butter(2, 0.002, output="sos").astype(np.float32)

    def step(first, second, x):
        y = b0 * x + first
        return b1 * x - a1 * y + second, b2 * x - a2 * y, y

    program, x = in_fixed_point(step, [ZERO, ZERO], [normal(4000) + 1]), normal(5000)[::-1] + 1
    assert snr_db(tracked(program, [ZERO, ZERO], [x])[2], sosfilt(section.astype(float), x)) > 60


def test_an_integrator_reaches_its_own_limit_though_calibration_did_not():
    program = in_fixed_point(lambda total, x: jnp.clip(total + x / 100, -3, 3), [ZERO], [normal(100)], target="host")
    assert tracked(program, [ZERO], [np.ones(400, np.float32)])[0][-1] == 3


def test_saturation_is_counted_and_the_line_that_loses_most_is_named():
    def function(x, y):
        large = (x + 300) * (y + 300)
        rest = large - 90_000 - 300 * (x + y)
        return rest * rest

    columns = normal(2, 100, 3) * 10
    program = in_fixed_point(function, [], columns, target="host", count_saturation=True)
    assert program.report.fixed_point.losses[0].text == "large = (x + 300) * (y + 300)"
    assert (
        "loses most: test_programs.py" in str(program.report)
        and program.library.signature.outputs[-1].name == "saturated"
    )
    program(*columns[:, 0])
    assert program.saturated == 0
    program(np.float32([60, 1, -60]), np.float32([60, 1, 60]))
    assert program.saturated >= 2


def test_a_threshold_that_cannot_be_reached_is_a_warning():
    with pytest.warns(BarejaxWarning, match=r"compared with 100 at test_programs.py:\d+ cannot get that far"):
        in_fixed_point(lambda degrees: degrees > 100, [], [normal(20) + 20], target="host")


def test_calibration_from_a_log(tmp_path):
    rows, log = normal(50, 3) * np.float32([1, 1, 100]), tmp_path / "log.csv"

    def compiled():
        return barejax.compile(lambda gain, x: gain * x, ZERO, rows[0, :2], fixed_point=16, calibration=log)

    np.savetxt(log, rows, delimiter=",", header="x[0],x[1],gain", comments="")
    assert snr_db(compiled()(rows[1, 2], rows[1, :2]), rows[1, 2] * rows[1, :2]) > 40
    for text, message in (("", "log.csv"), ("1,2,3\n1,2,3\n", "are constant"), ("1,2,3\n1,nan,4\n", "NaN")):
        log.write_text("x[0],x[1],gain\n" + text)
        with pytest.raises(CompileError, match=message):
            compiled()


MAIN = """
#include <stdio.h>
#include "f.h"
int main(void) {
    const float given[3] = {90000.0f, -0.5f, 0.002f}, wild[3] = {1e9f, -1e9f, 0.0f};
    const int fractions[] = F_X_ELEMENT_FRACTION_BITS;
    int16_t x[F_X_LENGTH], result[F_RESULT0_LENGTH];
    float real[F_RESULT0_LENGTH];
    f_workspace_t workspace;
    if (f_x_from_float(x, wild) != 2 || x[0] != 32767 || x[1] != -32768 || fractions[0] >= fractions[2]) return 1;
    if (f_x_from_float(x, given) || f_run(x, result, &workspace)) return 2;
    f_result0_to_float(real, result);
    printf("%.9g %.9g", (double)real[0], (double)real[1]);
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_headers_helpers_on_ports_with_several_formats_and_with_complex_numbers(tmp_path):
    def function(x):
        return (x[0] / 1e5 + 1j * x[1]) * x[2] * 500

    program = in_fixed_point(function, [], [normal(200, 3) * np.float32([1e5, 1, 1e-3])], target="c", name="f")
    program.save(tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-c"]
    for command in ([*flags, "main.c"], ["main.o", "f.c", "-o", "main.exe"]):
        subprocess.run(["cc", *command], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main.exe"], capture_output=True, text=True, check=True).stdout
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        in_python = program(np.float32([90000, -0.5, 0.002]))
    assert np.complex64(complex(*map(float, printed.split()))) == in_python and abs(in_python - (0.9 - 0.5j)) < 0.003
