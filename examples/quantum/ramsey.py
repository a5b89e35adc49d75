"""Follow a qubit's drifting frequency: measure a Ramsey fringe, and correct the drive after each batch of shots."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

import barejax
from barejax.quantum import Simulator, delay, get_calibration, set_calibration

QUBIT, SHOTS, UPDATES = 0, 100, 60
WAIT = 2.0  # microseconds. The fringe tells errors apart up to a quarter of a turn, 0.125 MHz
DRIFTING = Simulator(frequency=0.05, drift=1e-4, wander=2e-4)  # MHz, and MHz a shot


@qml.set_shots(SHOTS)
@qml.qnode(qml.device("default.qubit", wires=1))
def fringe():
    """The sine of the angle that the qubit turns while it waits, seen through a readout that errs 2% of the time."""
    qml.RY(np.pi / 2, QUBIT)
    delay(WAIT, QUBIT)
    qml.RX(np.pi / 2, QUBIT)
    qml.BitFlip(0.02, QUBIT)
    return qml.expval(qml.Z(QUBIT))


def track(gain):
    """Returns the drive's frequency after each update, and the error that led to it."""

    def update(_, __):
        error = jnp.arcsin(fringe().astype(jnp.float32)) / (2 * np.pi * WAIT)
        set_calibration("frequency", QUBIT, get_calibration("frequency", QUBIT) + gain * error)
        return None, (get_calibration("frequency", QUBIT), error)

    return jax.lax.scan(update, None, length=UPDATES)[1]


def example_inputs():
    return (np.float32(0.8),)


if __name__ == "__main__":
    program = barejax.compile(track, *example_inputs(), target="cortex-m4f", qpu=DRIFTING, seed=1)
    for gain in (0, 0.8):
        drive, error = program(np.float32(gain))
        print(f"gain {gain}: ends at {drive[-1]:.3f} MHz, errors {1e3 * np.sqrt(np.mean(error**2)):.0f} kHz rms")
    print(program.report)
