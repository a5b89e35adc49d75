"""Calibrate a pi pulse: sweep the drive's amplitude, fit the Rabi oscillation, and store the result in the QPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

import barejax
from barejax.quantum import Simulator, get_calibration, set_calibration

QUBIT = 0


@qml.set_shots(500)
@qml.qnode(qml.device("default.qubit", wires=1))
def pi_pulse():
    qml.RX(np.pi, wires=QUBIT)
    return qml.probs(wires=QUBIT)


def excited_at(amplitude):
    set_calibration("amplitude", QUBIT, amplitude)
    return pi_pulse()[1].astype(jnp.float32)


def fit_gain(amplitudes, excited):
    """Least squares by Gauss-Newton, from the nominal gain of 1."""

    def improve(_, gain):
        model, slope = jax.jvp(lambda gain: jnp.sin(jnp.pi / 2 * gain * amplitudes) ** 2, (gain,), (jnp.float32(1),))
        return gain + slope @ (excited - model) / (slope @ slope)

    return jax.lax.fori_loop(0, 6, improve, jnp.float32(1))


def calibrate(amplitudes):
    """Returns the amplitude of a pi pulse, and the chance that it excites the qubit."""
    gain = fit_gain(amplitudes, jax.lax.map(excited_at, amplitudes))
    excited = excited_at(1 / gain)
    return get_calibration("amplitude", QUBIT), excited


def example_inputs():
    return (np.linspace(0.1, 2, 20, dtype=np.float32),)


if __name__ == "__main__":
    weak_drive = Simulator(drive_gain=0.87)
    program = barejax.compile(calibrate, *example_inputs(), target="cortex-m4f", qpu=weak_drive, seed=1)
    amplitude, excited = program(*example_inputs())
    print(f"amplitude {amplitude:.4f} (the right one is {1 / weak_drive.drive_gain:.4f}), excited {excited:.3f}")
    print(program.report)
