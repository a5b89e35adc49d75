"""What is measured, and barejax's figures for it."""

import os
import runpy
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

import barejax
from barejax.codegen import isolation
from barejax.options import Goal
from barejax.support.jax_internals import enable_x64
from benchmarks.measure import Measurement, measure, relative_error

ROOT = Path(__file__).resolve().parents[1]
SIGNALS = ("fir", "biquad", "rfft", "fir_q15", "biquad_q31", "matmul", "policy")
ESTIMATORS = ("madgwick", "ekf", "radar_ekf", "tracker12", "eskf15")
CONTROLLERS = ("arm_ik", "arm_torques", "cartpole_rk4", "quad_rk4", "allocation", "mpc", "tinympc")
PROGRAMS = (*SIGNALS, *ESTIMATORS, *CONTROLLERS)
MODELS = ("kws", "vww", "ic", "ad")
MAIN_TARGET = "cortex-m4f"
TARGETS = (MAIN_TARGET, "cortex-m55", "rv32imac", "cortex-m3", "cortex-m0plus")
LEAST_MEMORY = f"{MAIN_TARGET}, memory"  # in place of a target: with optimize="memory"
FLOAT_TOLERANCE = 1e-4  # of the largest magnitude in each result


@dataclass(frozen=True)
class Work:
    name: str
    source: Any  # with `examples`, what barejax.compile takes
    examples: tuple[Any, ...]
    inputs: list[np.ndarray]
    expected: list[np.ndarray]
    namespace: dict[str, Any]  # of the workload's module, from which the peers take the same constants
    has_64_bits: bool = False  # its module turns on jax_enable_x64

    def measured(self, folder: Path, target: str) -> Measurement:
        """Measure the library in `folder`, named after the work. A wrong result has no figure."""
        machine = f"large {target}" if self.name in MODELS and target == "cortex-m0plus" else target
        measurement = measure(folder, self.name, machine, self.inputs, self.expected)
        error = relative_error(measurement.outputs, self.expected)
        if not error <= (FLOAT_TOLERANCE if self.expected[0].dtype.kind in "fc" else 0):
            raise RuntimeError(f"{self.name} on {target} is wrong, by {error:.1e} of its largest value")
        return measurement


def workload(name: str) -> Work:
    namespace = runpy.run_path(str(ROOT / "examples" / "workloads" / f"{name}.py"))
    examples, has_64_bits = namespace["example_inputs"](), jax.config.read("jax_enable_x64")
    results = jax.jit(namespace["step"])(*examples)
    jax.config.update("jax_enable_x64", False)
    inputs, expected = (list(map(np.asarray, jax.tree.leaves(tree))) for tree in (examples, results))
    return Work(name, namespace["step"], examples, inputs, expected, namespace, has_64_bits)


def model(name: str, folder: Path) -> Work:
    """NAME.npz holds `inputs`, and the `outputs` that TensorFlow Lite Micro gives for them."""
    vectors = np.load(folder / f"{name}.npz")
    return Work(name, folder / f"{name}.tflite", (), [vectors["inputs"][0]], [vectors["outputs"][0]], {})


def processor_seconds() -> float:
    """With those of child processes. Unlike the clock, this does not depend on what else the machine is doing."""
    llvm = Path(f"/proc/{isolation.start().pid}/stat").read_text().rpartition(")")[2].split()
    return sum(os.times()[:4]) + (int(llvm[11]) + int(llvm[12])) / os.sysconf("SC_CLK_TCK")  # it is still running


def figures(work: Work, target: str, optimize: Goal = "speed") -> dict[str, float]:
    started = processor_seconds()
    with enable_x64(work.has_64_bits):
        program = barejax.compile(work.source, *work.examples, target=target, name=work.name, optimize=optimize)
    seconds = processor_seconds() - started
    with tempfile.TemporaryDirectory() as folder:
        program.save(folder)
        found = work.measured(Path(folder), target)
    if found.stack > program.report.stack_bytes:
        raise RuntimeError(f"{work.name} on {target} took {found.stack} bytes of stack, more than its bound")
    return {"cost": found.cost, "flash": found.flash, "ram": found.ram, "compile_seconds": round(seconds, 1)}
