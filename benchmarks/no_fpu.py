"""Cores with no FPU: the float workloads in fixed point and in software floats, each against its limit."""

import argparse
import re
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import barejax
from barejax.support.text import table

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "fixed-point.md"
_CALIBRATION_CALLS, _TEST_CALLS = 64, 8


@dataclass(frozen=True)
class Row:
    work: str
    target: str
    bits: int | None  # None keeps the floats
    peer: int  # instructions: of CMSIS-DSP ec1bb752 or plain C in fixed point, and with libgcc 12 for floats
    limit: int
    least_snr_db: int = 120


ROWS = [
    Row("fir", "rv32imac", 32, 112_796, 75_000, 110),
    Row("biquad", "rv32imac", 32, 32_958, 32_958, 90),
    Row("rfft", "rv32imac", 32, 40_310, 40_310, 110),
    Row("fir", "cortex-m0plus", 16, 123_058, 82_000, 60),
    Row("biquad", "cortex-m0plus", 16, 54_555, 54_555, 45),
    Row("rfft", "cortex-m0plus", 16, 67_351, 67_351, 44),
    Row("foc_float", "cortex-m0plus", 16, 238, 320, 50),
    Row("fir", "rv32imac", None, 2_227_991, 1_310_582),
    Row("biquad", "rv32imac", None, 649_711, 382_182),
    Row("rfft", "rv32imac", None, 687_896, 404_644),
    Row("sin", "rv32imac", None, 1_563, 500),
    Row("fir", "cortex-m0plus", None, 2_238_618, 1_599_012),
    Row("biquad", "cortex-m0plus", None, 656_029, 468_592),
    Row("rfft", "cortex-m0plus", None, 695_365, 496_689),
    Row("sin", "cortex-m0plus", None, 1_611, 500),
]


def _inputs(work: str, generator: np.random.Generator) -> tuple[Any, ...]:
    """Those of one call, without its state."""
    if work == "foc_float":
        limits = (0.4, 0.4), np.pi, (0.4, 0.4)
        return tuple(np.float32(generator.uniform(-1, 1, np.shape(x)) * x) for x in limits)
    return (generator.standard_normal({"rfft": 512, "sin": ()}.get(work, 256), np.float32),)


def _calls(step: Callable[..., Any], state: tuple[Any, ...], inputs: list[tuple[Any, ...]]) -> list[np.ndarray]:
    """The last result of each call. Each takes the state that the one before left."""
    outputs = []
    for arguments in inputs:
        results = jax.tree.leaves(step(*state, *arguments))
        state = tuple(results[: len(state)])
        outputs.append(np.asarray(results[-1], np.complex128))
    return outputs


def measured(row: Row) -> tuple[int, float, int]:
    """The instructions of one call, the signal-to-noise ratio on inputs that did not calibrate, and the flash."""
    step, state, generator = jnp.sin, (), np.random.default_rng(1)
    if row.work != "sin":
        namespace = runpy.run_path(str(ROOT / "examples" / "workloads" / f"{row.work}.py"))
        step, state = namespace["step"], namespace["example_inputs"]()[: row.work != "rfft"]
    calibration = [(*state, *_inputs(row.work, generator)) for _ in range(_CALIBRATION_CALLS)]
    options = {"fixed_point": row.bits, "calibration": calibration} if row.bits else {}
    program = barejax.compile(step, *calibration[0], target=row.target, state=range(len(state)), **options)

    inputs = [_inputs(row.work, generator) for _ in range(_TEST_CALLS)]
    got, expected = (np.stack(_calls(function, state, inputs)) for function in (program, jax.jit(step)))
    snr_db = 20 * np.log10(np.linalg.norm(expected) / max(np.linalg.norm(got - expected), 1e-30))
    return program.profile(*state, *inputs[0]).instructions, float(snr_db), program.report.flash_bytes


def run(record: bool = False) -> list[str]:
    """Print the table, and return the limits that are missed. With `record`, the manual gets the table too."""
    lines, missed = [], []
    for row in ROWS:
        instructions, snr_db, flash = measured(row)
        numbers = f"{row.bits} bits" if row.bits else "float"
        quality = (f"{snr_db:.0f}", str(row.least_snr_db)) if row.bits else ("", "")
        counts = (f"{count:,}" for count in (row.peer, instructions, row.limit))
        lines.append((row.work, row.target, numbers, *counts, *quality, f"{flash:,}"))
        if instructions > row.limit or not snr_db >= row.least_snr_db:
            missed.append(f"{row.work} on {row.target}, {numbers}: {instructions:,} instructions at {snr_db:.0f} dB")
    heading = ("Work", "Target", "Numbers", "Peer", "barejax", "Limit", "dB", "Least dB", "Flash")
    print(table(heading, lines, left=3))
    if record:
        text = "\n".join(f"| {' | '.join(cells)} |" for cells in [heading, ("---",) * 3 + ("--:",) * 6, *lines])
        marked = r"(?<=<!-- no_fpu -->\n).*?(?=<!-- end -->)"
        PAGE.write_text(re.sub(marked, text + "\n", PAGE.read_text(), flags=re.DOTALL))
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.no_fpu", description=__doc__)
    parser.add_argument("--record", action="store_true", help="write the table into docs/fixed-point.md")
    sys.exit("\n".join(run(parser.parse_args().record)) or None)
