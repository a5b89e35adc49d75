"""What an engineer checks before signing a project."""

import re
import subprocess
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from tests.agreement import load, normal
from tests.backends.hls.simulation import simulate


def project(function, *examples, board="pynq-z2", **options):
    return barejax.compile(function, *examples, board=board, name="f", **options)


def passes_with_a_design_that_gives_zero(program, folder):
    program.save(folder)
    prototype = re.search(r"int32_t f_run\([^)]*\)", (folder / "f.h").read_text())[0]
    (folder / "stub.c").write_text(f'#include "f.h"\n{prototype} {{ result0[0] = 0; return 0; }}')
    subprocess.run(["cc", "stub.c", "f_tb.c", "-o", "stub"], cwd=folder, check=True)
    return subprocess.run(["./stub"], cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize(("function", "zero"), [(lambda x: (x ^ x >> 1) & 255, np.uint32(0)), (jnp.sin, np.float32(0))])
def test_an_example_of_zeros_still_exercises_the_design(function, zero, tmp_path):
    assert not passes_with_a_design_that_gives_zero(project(function, zero), tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")


def test_a_testbench_that_could_not_fail_refuses_to_pass(tmp_path):
    def halvings(x):
        return jax.lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] >> 1, s[1] + 1), (x, 0))[1]

    with pytest.warns(barejax.BarejaxWarning, match="every result of f is 0"):
        program = project(halvings, np.int32(0))
    assert not passes_with_a_design_that_gives_zero(program, tmp_path)


def test_a_root_is_the_tools_own(tmp_path):
    project(jnp.sqrt, np.float32(2)).save(tmp_path)
    seen = subprocess.run(["cc", "-E", "-D__SYNTHESIS__", "f.c"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "return sqrtf(x);" in seen and "trial" not in seen
    assert simulate(tmp_path).stdout.startswith("PASS")


def test_a_stream_pipeline_flushes():
    program = project(lambda x: x * x + 3, np.int16([1]), hls=barejax.HlsOptions(interface="axi-stream", interval=1))
    assert b"PIPELINE II=1 style=flp" in program.library.files["f_axis.cpp"]


def test_weights_get_banks():
    weights = np.random.default_rng(0).integers(-100, 100, (3, 3, 8, 8)).astype(np.int32)
    layout = ("NHWC", "HWIO", "NHWC")
    text = project(
        lambda x: jax.lax.conv_general_dilated(
            jnp.cumsum(x.astype(np.int32), 1), weights, (1, 1), "VALID", None, None, layout
        ),
        np.ones((1, 4, 4, 8), np.int8),
    ).stages["c"]
    assert "ARRAY_PARTITION variable=f_weights1 type=cyclic" in text
    assert re.findall(r"II=(\d+)", text)[-1] == "1"


def test_the_default_fits_the_part():
    with warnings.catch_warnings(action="error", category=barejax.BarejaxWarning):
        small, large = (project(*load("ekf"), board=board).report.hardware for board in ("pynq-z2", "zcu104"))
    assert small.dsp_slices <= 220 < large.dsp_slices


def test_simple_weights_take_no_multiplier():
    weights = np.resize(np.int32([0, 1, -4, 0, 0, 3, 0, 8]), (16, 16))
    program = project(lambda x: x.astype(np.int32) @ weights, np.ones(16, np.int8), hls=barejax.HlsOptions(reuse=1))
    assert program.report.hardware.dsp_slices == np.count_nonzero(weights == 3)


def test_a_long_block_in_one_pipeline_draws_a_warning():
    with pytest.warns(barejax.BarejaxWarning, match="holds its whole block in registers"):
        project(
            lambda x: jnp.convolve(x, normal(9), "same"),
            normal(128),
            hls=barejax.HlsOptions(interface="axi-stream", interval=128),
        )
