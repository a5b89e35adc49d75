"""The workloads and the edge cases, as portable C and as HLS C, built strictly and run under the sanitizers."""

import jax
import numpy as np
import pytest

import barejax
from barejax.backends.hls.subset import violations
from tests.agreement import WORKLOADS, load
from tests.backends.c.harness import COMPILERS, run_sanitized
from tests.backends.hls.simulation import simulate
from tests.edge_cases import CASES


def program_named(name):
    if name != "edge_cases":
        function, *arguments = load(name)
        return function, arguments
    return lambda arguments: [f(*x) for (f, _), x in zip(CASES.values(), arguments)], ([x for _, x in CASES.values()],)


NAMES = [*sorted(path.stem for path in WORKLOADS.glob("*.py")), "edge_cases"]
# By default each program has one of the four pairs of target and compiler. The sweep has the others.
LONG = {"quad_rk4", "cartpole_rk4", "arm_torques", "tracker12", "radar_ekf"}  # the sanitizers take up to a minute
RUNS = [
    pytest.param(name, target, compiler, marks=[pytest.mark.sweep] * (i % 4 != 2 * j + k or name in LONG))
    for i, name in enumerate(NAMES)
    for j, target in enumerate(["c", "fpga-hls"])
    for k, compiler in enumerate(COMPILERS)
]


@pytest.mark.parametrize(("name", "target", "compiler"), RUNS)
def test_agrees_with_jit(name, target, compiler):
    function, arguments = program_named(name)
    library = barejax.compile(function, *arguments, target=target, name="f").library
    source = library.files["f.c"].decode()
    outside_synthesis = source.replace("#ifdef __SYNTHESIS__\n#include <math.h>\n", "")
    assert "goto" not in source and "#include <math.h>" not in outside_synthesis
    if target == "fpga-hls":
        assert violations(source) == []
        source = library.host_files[f"{library.signature.name}.c"].decode()
    calls = [jax.tree.leaves(arguments)]
    ((status, results),) = run_sanitized(source, library.signature, library.workspace_bytes, calls, compiler)
    assert status == 0
    for got, wanted in zip(results, jax.tree.leaves(jax.jit(function)(*arguments)), strict=True):
        tolerance = 5e-5 * np.nanmax(np.abs(wanted)) if wanted.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
def test_the_testbench_passes(name, tmp_path):
    function, arguments = program_named(name)
    barejax.compile(function, *arguments, target="fpga-hls", name="f").save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")
