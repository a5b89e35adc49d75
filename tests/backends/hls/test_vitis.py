"""Driving Vitis HLS. A shell script stands in for the tool, and writes a report with the real one's tags."""

import os

import pytest

from barejax import CompileError
from barejax.backends.hls.vitis import find_vitis, synthesize

REPORT = """<profile>
<UserAssignments><TargetClockPeriod>5.00</TargetClockPeriod></UserAssignments>
<PerformanceEstimates>
<SummaryOfTimingAnalysis><EstimatedClockPeriod>3.612</EstimatedClockPeriod></SummaryOfTimingAnalysis>
<SummaryOfOverallLatency><Worst-caseLatency>undef</Worst-caseLatency><Interval-max>4</Interval-max></SummaryOfOverallLatency>
</PerformanceEstimates>
<AreaEstimates><Resources><DSP>12</DSP><LUT>3456</LUT></Resources>
<AvailableResources><DSP>220</DSP><LUT>53200</LUT></AvailableResources></AreaEstimates>
</profile>"""
WRITE = "mkdir -p f_hls/solution/syn/report; echo '{}' > f_hls/solution/syn/report/f_run_csynth.xml"


@pytest.fixture
def project(tmp_path, monkeypatch):
    def install(script, program="vitis-run"):
        (tmp_path / program).write_text(f'#!/bin/sh\necho "$@"\n{script}\n')
        (tmp_path / program).chmod(0o755)
        return folder

    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "run_hls.tcl").touch()
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), "/usr/bin", "/bin"]))
    return install


@pytest.mark.parametrize(("program", "flags"), [("vitis-run", "--mode hls --tcl"), ("vitis_hls", "-f")])
def test_the_report_is_read(project, program, flags):
    folder = project(WRITE.format(REPORT), program)
    synthesis = synthesize(folder, "f")
    assert (folder / "vitis.log").read_text() == f"{flags} run_hls.tcl\n"
    assert (synthesis.achieved_clock_ns, synthesis.latency_cycles, synthesis.interval_cycles) == (3.612, None, 4)
    assert synthesis.used == {"DSP": 12, "LUT": 3456}
    assert "53,200" in str(synthesis)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (WRITE.format(REPORT) + "; echo 'ERROR: [COSIM 212-4] mismatch'", "(?s)failed.*vitis.log.*COSIM 212-4"),
        (WRITE.format(REPORT) + "; exit 1", "failed"),
        (WRITE.format("<profile>"), "not a synthesis report"),
        ("sleep 60", "did not finish in 1 s"),
    ],
)
def test_failures(project, script, message):
    with pytest.raises(CompileError, match=message):
        synthesize(project(script), "f", timeout=1 if "sleep" in script else None)


def test_an_old_report_is_not_taken_for_a_new_one(project):
    synthesize(project(WRITE.format(REPORT)), "f")
    with pytest.raises(CompileError, match="failed"):
        synthesize(project(""), "f")


def test_without_vitis(project):
    folder = project("", "something-else")
    assert find_vitis() is None
    with pytest.raises(CompileError, match="neither vitis-run nor vitis_hls is on PATH"):
        synthesize(folder, "f")
