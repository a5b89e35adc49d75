"""Teleport a qubit. The controller reads two measurements and sends the corrections within the same shot."""

import numpy as np
import pennylane as qml

import barejax


@qml.qjit
@qml.set_shots(1000)
@qml.qnode(qml.device("lightning.qubit", wires=3))
def teleport(angles):
    qml.RY(angles[0], wires=0)
    qml.RZ(angles[1], wires=0)
    qml.Hadamard(1)
    qml.CNOT([1, 2])

    qml.CNOT([0, 1])
    qml.Hadamard(0)
    phase_flipped, bit_flipped = qml.measure(0), qml.measure(1)
    qml.cond(bit_flipped, qml.PauliX)(2)
    qml.cond(phase_flipped, qml.PauliZ)(2)
    return qml.expval(qml.X(2)), qml.expval(qml.Y(2)), qml.expval(qml.Z(2))


def example_inputs():
    return (np.array([1.1, 0.4], np.float32),)


def bloch_vector(angles):
    polar, azimuth = angles
    return np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])


if __name__ == "__main__":
    (angles,) = example_inputs()
    program = barejax.compile(teleport, angles, target="cortex-m4f", seed=1, precision="f32")
    print("sent    ", bloch_vector(angles).round(3))
    print("received", np.round(program(angles), 3))
    print(program.report)
