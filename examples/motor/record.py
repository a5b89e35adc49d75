"""Log the float controller's inputs while it drives a simulated motor: python record.py LOG.csv"""

import runpy
import sys
from pathlib import Path

import jax
import numpy as np

PERIOD, RESISTANCE, INDUCTANCE, BACK_EMF = 50e-6, 0.5, 400e-6, 2e-4  # per unit, but for seconds and radians
step = jax.jit(runpy.run_path(str(Path(__file__).parents[1] / "workloads" / "foc_float.py"))["step"])


def drive(steps, seed=0):
    """Rows of two phase currents, the rotor's angle, and the wanted d and q currents."""
    generator, axes = np.random.default_rng(seed), np.exp(2j * np.pi * np.arange(3) / 3)
    integral, current, angle = np.zeros(2, np.float32), 0j, 0.0
    for n in range(steps):
        if n % 200 == 0:
            wanted, speed = np.float32(generator.uniform(-1, 1, 2) * [0.1, 0.4]), generator.uniform(-900, 900)
        currents = np.float32((current / axes[:2]).real + generator.normal(0, 0.002, 2))
        yield *currents, angle, *wanted
        integral, duty = step(integral, currents, np.float32(angle), wanted)
        voltage = 4 / 3 * (np.asarray(duty) @ axes) - 1j * BACK_EMF * speed * np.exp(1j * angle)
        current += (voltage - RESISTANCE * current) * PERIOD / INDUCTANCE
        angle = (angle + speed * PERIOD + np.pi) % (2 * np.pi) - np.pi


if __name__ == "__main__":
    log = Path(sys.argv[1])
    log.parent.mkdir(parents=True, exist_ok=True)
    header = "currents[0],currents[1],angle,wanted[0],wanted[1]"
    np.savetxt(log, list(drive(2000)), "%.6f", ",", header=header, comments="")
