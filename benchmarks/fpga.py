"""The Verilog back end's designs through Yosys and nextpnr, each against its limits and beside plain Verilog."""

import argparse
import json
import re
import runpy
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

import barejax
from barejax.support.text import table

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "verilog.md"
_SAMPLES = 1000


@dataclass(frozen=True)
class Row:
    work: str
    interval: int
    plain: str  # LUTs, DSPs and MHz of plain Verilog for the same work
    luts: int
    dsps: int
    megahertz: int
    rms_error: float = 0.002


ROWS = [
    Row("fir_sample", 1, "1,511, 32, 104", 1_900, 32, 95),
    Row("fir_sample", 64, "228, 1, 125", 350, 1, 100),
    Row("biquad", 1, "747, 12, 77", 1_100, 16, 60),
    Row("decoder", 1, "19, 0, 127", 100, 0, 110),
    Row("jet_tagger", 128, "", 12_000, 56, 75),
]


def _decoder(**options: Any) -> barejax.Program:
    import stim

    from barejax.quantum import WindowDecoder

    noise = ("after_clifford_depolarization", "after_reset_flip_probability")
    noise += ("before_measure_flip_probability", "before_round_data_depolarization")
    circuit = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=3, rounds=10, **dict.fromkeys(noise, 0.003)
    )
    decoder = WindowDecoder.from_circuit(circuit)
    return barejax.compile(decoder.step, *decoder.example_inputs(), state=(0,), **options)


def built(row: Row) -> tuple[barejax.Program, float]:
    """It comes with the RMS error of its last result on the calibration samples."""
    options = {"target": "fpga-verilog", "name": "top", "hls": barejax.HlsOptions(interval=row.interval)}
    if row.work == "decoder":
        return _decoder(**options), 0.0
    namespace = runpy.run_path(str(ROOT / "examples" / "workloads" / f"{row.work}.py"))
    step, (*state, example) = namespace.get("filter_sample", namespace["step"]), namespace["example_inputs"]()
    shape, jitted, calls = () if state else example.shape, jax.jit(step), []
    for sample in np.random.default_rng(1).standard_normal((_SAMPLES, *shape), np.float32):
        calls.append((*state, sample))
        state = [np.asarray(jitted(*state, sample)[0])] if state else []
    program = barejax.compile(step, *calls[0], state=range(len(state)), fixed_point=16, calibration=calls, **options)
    return program, program.report.fixed_point.errors[-1].rms


def synthesized(program: barejax.Program, tool: Path) -> tuple[int, int, int, float]:
    with tempfile.TemporaryDirectory() as folder:
        program.save(folder)
        command = [sys.executable, str(tool), "--top", "top", "--steps", "ecp5,route", f"{folder}/top.v"]
        found = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=3600).stdout)
    return found["ecp5"]["luts"], found["ecp5"]["dsps"], found["ecp5"]["brams_18k"], found["route"]["fmax_mhz"]


def run(rows: list[Row], tool: Path, record: bool) -> list[str]:
    """Print the table, and return the limits that are missed. With `record`, the manual gets the table too."""
    lines, missed = [], []
    for row in rows:
        with warnings.catch_warnings(action="ignore", category=barejax.BarejaxWarning):
            program, error = built(row)
        luts, dsps, rams, megahertz = synthesized(program, tool)
        figures = (row.interval, program.report.hardware.latency_cycles, luts, dsps, rams, round(megahertz))
        limits = f"{row.luts:,}, {row.dsps}, {row.megahertz}"
        lines.append((row.work, *(f"{x:,}" for x in figures), f"{error:.1e}" if error else "", limits, row.plain))
        if luts > row.luts or dsps > row.dsps or megahertz < row.megahertz or error > row.rms_error:
            missed.append(f"{row.work}/{row.interval}: {luts} LUTs, {dsps} DSPs, {megahertz} MHz, error {error:.1e}")
    heading = ("Work", "Interval", "Latency", "LUTs", "DSPs", "RAMs", "MHz", "RMS error", "Limits", "Plain Verilog")
    print(table(heading, lines))
    if record:
        text = "\n".join(f"| {' | '.join(cells)} |" for cells in [heading, ("---",) + ("--:",) * 9, *lines])
        PAGE.write_text(re.sub(r"(?<=<!-- fpga -->\n).*?(?=<!-- end -->)", text + "\n", PAGE.read_text(), flags=re.S))
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fpga", description=__doc__)
    parser.add_argument("works", nargs="*", help="only these")
    parser.add_argument("--tool", type=Path, default=ROOT.parent / "shared" / "tools" / "synth.py")
    parser.add_argument("--record", action="store_true", help="write the table into docs/verilog.md")
    given = parser.parse_args()
    chosen = [row for row in ROWS if row.work in given.works or not given.works]
    sys.exit("\n".join(run(chosen, given.tool, given.record)) or None)
