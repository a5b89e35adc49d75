"""Saved programs in somebody else's build: GNU's compiler, linker and C library."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.support.jax_internals import enable_x64
from benchmarks.measure import MACHINES, emulate, link, measure, missing_tools, relative_error, run_tool
from benchmarks.works import workload

WORKLOADS = ["fir", "biquad", "matmul", "policy", "mpc", "jet_tagger"]


@pytest.fixture(params=[name for name in MACHINES if not name.startswith("large")])
def target(request):
    if missing := missing_tools(request.param):
        pytest.skip(f"{', '.join(missing)} is not installed")
    return request.param


def measured(program, inputs, expected, target, folder):
    program.save(folder)
    found = measure(folder, "probe", target, inputs, expected)
    assert set(found.undefined) <= {"memcpy", "memmove", "memset"}
    assert (found.warnings, found.static_ram) == ("", 0)
    assert found.stack <= program.report.stack_bytes <= found.stack + 256
    assert found.workspace == program.report.workspace_bytes
    assert relative_error(found.outputs, expected) < 1e-4
    return found


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_needs_only_mem_functions_and_keeps_its_bound(name, target, tmp_path):
    work = workload(name)
    program = barejax.compile(work.source, *work.examples, target=target, name="probe")
    found = measured(program, work.inputs, work.expected, target, tmp_path)
    if program.library.target.fpu != "none":  # elsewhere libgcc's float helpers come on top
        assert abs(found.flash - program.report.flash_bytes) <= 64


def test_wide_helpers_stay_within_the_bound(target, tmp_path):
    def wide(x, n):
        return x / (x + 3) * x - n.astype(jnp.float32), n // (n % 1000 + 7), x.astype(jnp.int64), x.astype(jnp.float16)

    inputs = [np.array([1e3 + 0.1, -2.5, 3e-310]), np.array([2**62 + 12345, -(2**40), 5])]
    with enable_x64():
        expected = list(map(np.asarray, jax.jit(wide)(*inputs)))
        program = barejax.compile(wide, *inputs, target=target, name="probe")
    measured(program, inputs, expected, target, tmp_path)


MAIN = """
#include <stdio.h>
#include "smooth.h"
#include "squash.h"

static union { smooth_workspace_t smooth; squash_workspace_t squash; } workspace;

int main(void) {
    float state[SMOOTH_STATE_LENGTH], x[SMOOTH_X_LENGTH] = {1, 2, 3, 4}, y;
    smooth_init(state);
    for (int i = 0; i < 2; i++)
        if (smooth_run(state, x, &workspace) != BAREJAX_OK) return 1;
    if (squash_run(state, &y, &workspace) != BAREJAX_OK) return 1;
    printf("%ld\\n", (long)(y * 10000));
    return 0;
}
"""


def test_two_programs_link_into_one_firmware_from_c_and_cpp(target, tmp_path):
    def smooth(state, x):
        return 0.5 * state + jnp.tanh(x)

    def squash(x):
        return jnp.tanh(x / 4).sum()

    state, x = np.float32([4, 3, 2, 1]), np.float32([1, 2, 3, 4])
    barejax.compile(smooth, state, x, target=target, state=(0,)).save(tmp_path)
    barejax.compile(squash, x, target=target).save(tmp_path)
    archives = [tmp_path / "libsmooth.a", tmp_path / "libsquash.a"]
    exported = run_tool(f"{MACHINES[target].prefix}nm", "-gj", "--defined-only", *archives).split()
    assert sorted(name for name in exported if not name.endswith(":")) == ["smooth_init", "smooth_run", "squash_run"]
    for main in (tmp_path / "main.c", tmp_path / "main.cpp"):
        main.write_text(MAIN)
        assert link(target, tmp_path / "main.elf", "-Wall", "-Wextra", "-fno-exceptions", main, *archives) == ""
        assert (
            abs(int(emulate(target, tmp_path / "main.elf").split()[-1]) - 10000 * squash(smooth(smooth(state, x), x)))
            < 2
        )
