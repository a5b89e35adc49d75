"""Run Vitis HLS on a saved project, where it is installed, and read its report."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from barejax.errors import CompileError
from barejax.support.processes import kill_group
from barejax.support.text import table

_COMMANDS = {"vitis-run": ["--mode", "hls", "--tcl"], "vitis_hls": ["-f"]}
_LOG = "vitis.log"
_SHOWN_ERRORS = 5


@dataclass(frozen=True)
class Synthesis:
    """What Vitis HLS reports. A count of cycles is None where it could not bound a loop."""

    clock_ns: float
    achieved_clock_ns: float
    latency_cycles: int | None
    interval_cycles: int | None
    used: dict[str, int]
    available: dict[str, int]

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        cycles = {"latency, cycles": self.latency_cycles, "interval, cycles": self.interval_cycles}
        rows = [("clock period, ns", f"{self.achieved_clock_ns:g}", f"{self.clock_ns:g}")]
        rows += [(name, "unbounded" if count is None else f"{count:,}", "") for name, count in cycles.items()]
        rows += [(name, f"{count:,}", f"{self.available.get(name, 0):,}") for name, count in self.used.items()]
        return table(("from Vitis HLS", "design", "limit"), rows, indent="  ")


def project_folder(name: str) -> str:
    return f"{name}_hls"


def find_vitis() -> list[str] | None:
    """The command that runs a Tcl script, whose name is to follow."""
    return next(([path, *flags] for program, flags in _COMMANDS.items() if (path := shutil.which(program))), None)


def synthesize(folder: str | os.PathLike[str], name: str, timeout: float | None = None) -> Synthesis:
    """Run run_hls.tcl in `folder`, where the program `name` was saved. The tool's output goes to vitis.log there."""
    folder, command = Path(folder), find_vitis()
    if not (folder / "run_hls.tcl").is_file():
        raise CompileError(f"{folder} has no run_hls.tcl: save a program for target fpga-hls there first")
    if not command:
        raise CompileError(f"neither {' nor '.join(_COMMANDS)} is on PATH\n  try: source Vitis's settings64.sh")
    reports = [folder / project_folder(name) / place / "syn" / "report" for place in ("hls", "solution")]
    candidates = [place / f"{name}_{top}_csynth.xml" for top in ("axis", "run") for place in reports]
    for stale in candidates:
        stale.unlink(missing_ok=True)
    status = _run([*command, "run_hls.tcl"], folder, timeout)
    errors = [line for line in (folder / _LOG).read_text(errors="replace").splitlines() if line.startswith("ERROR")]
    report = next((path for path in candidates if path.is_file()), None)
    if status or errors or not report:
        raise CompileError(
            "\n  ".join([f"Vitis HLS failed; its output is in {folder / _LOG}", *errors[:_SHOWN_ERRORS]])
        )
    return read_report(report)


def _run(command: list[str], folder: Path, timeout: float | None) -> int:
    with (folder / _LOG).open("wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise CompileError(f"Vitis HLS did not finish in {timeout:g} s; its output is in {folder / _LOG}") from None
    finally:
        if process.poll() is None:  # the command is a script, with children of its own
            kill_group(process.pid)
            process.wait()


def read_report(path: Path) -> Synthesis:
    def cycles(tag: str) -> int | None:
        text = root.findtext(f"PerformanceEstimates/SummaryOfOverallLatency/{tag}", "")
        return int(text) if text.isdigit() else None

    def resources(tag: str) -> dict[str, int]:
        return {node.tag: int(node.text or 0) for node in root.iterfind(f"AreaEstimates/{tag}/*")}

    try:
        root = ElementTree.parse(path).getroot()
        return Synthesis(
            float(root.findtext("UserAssignments/TargetClockPeriod", "")),
            float(root.findtext("PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod", "")),
            cycles("Worst-caseLatency"),
            cycles("Interval-max"),
            resources("Resources"),
            resources("AvailableResources"),
        )
    except (ElementTree.ParseError, ValueError) as error:
        raise CompileError(f"{path} is not a synthesis report that barejax can read: {error}") from None
