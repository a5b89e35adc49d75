"""Filters over a block, as a loop over the samples of a stream."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from tests.agreement import load
from tests.backends.hls.simulation import simulate
from tests.backends.verilog.simulated import agree
from tests.backends.verilog.test_random_programs import random_program


def streamed(function, *examples, interval, **options):
    hls = barejax.HlsOptions(interface="axi-stream", interval=interval)
    return barejax.compile(function, *examples, target="fpga-hls", name="f", state=(0,), hls=hls, **options)


@pytest.mark.parametrize(("cycles", "multipliers"), [(1, 31), pytest.param(4, 8, marks=pytest.mark.sweep)])
def test_the_fir_workload_takes_a_sample_a_clock(cycles, multipliers, tmp_path):
    step, *examples = load("fir")
    program = streamed(step, *examples, interval=256 * cycles, fixed_point=16, calibration=[tuple(examples)])
    program.save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")
    assert f"PIPELINE II={cycles} style=flp" in (tmp_path / "f_axis.cpp").read_text()
    assert (program.report.hardware.dsp_slices, program.report.hardware.interval_cycles) == (multipliers, 256 * cycles)
    np.testing.assert_allclose(program(*examples)[1], step(*examples)[1], atol=1e-3)


def test_feedback_that_is_too_slow_draws_a_warning():
    def step(level, block):
        return lax.scan(lambda s, x: (s * s * s + x, s), level, block)

    with pytest.warns(barejax.BarejaxWarning, match="needs the state from the last"):
        program = streamed(step, np.int16(3), np.arange(6, dtype=np.int16), interval=6)
    assert "f_step" in program.stages["c"]
    agree(program, step, np.int16(-77), np.int16([9, -30000, 5, 1234, 0, 32767]))


@pytest.mark.filterwarnings("ignore::barejax.BarejaxWarning")
@pytest.mark.parametrize("seed", [pytest.param(i, marks=[pytest.mark.sweep] * (i >= 3)) for i in range(40)])
def test_a_scan_of_a_random_step_agrees_with_jit(seed, tmp_path):
    body, (state, x) = random_program(seed)

    def step(level, block):
        def one(level, sample):
            new, values, total = body(jnp.asarray(state) ^ level, jnp.asarray(x) ^ sample)
            return new[-1] ^ sample, values[0] ^ level ^ total.astype(x.dtype)

        return lax.scan(one, level, block)

    program = streamed(step, state[0], np.resize(x, 4), interval=4)
    program.save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")
    agree(program, step, x[0], np.resize(state, 4))
    assert "f_step" in program.stages["c"] or x.itemsize == 4  # whose products may pass 64 bits
