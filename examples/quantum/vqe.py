"""Find the ground state of H2. The shots, the parameter-shift gradients and the optimiser all run in the firmware."""

import numpy as np
import pennylane as qml

import barejax

SHOTS, STEPS, LEARNING_RATE = 2000, 12, 0.6

molecule = qml.qchem.Molecule(["H", "H"], np.array([[0, 0, -0.6614], [0, 0, 0.6614]]))
hamiltonian, qubits = qml.qchem.molecular_hamiltonian(molecule)


@qml.qnode(qml.device("lightning.qubit", wires=qubits))
def exact_energy(angle):
    qml.BasisState(np.array([1, 1, 0, 0]), wires=range(qubits))
    qml.DoubleExcitation(angle, wires=range(qubits))
    return qml.expval(hamiltonian)


energy = qml.set_shots(exact_energy, SHOTS)


@qml.qjit
def vqe(angle):
    @qml.for_loop(STEPS)
    def descend(_, angle):
        return angle - LEARNING_RATE * qml.grad(energy)(angle)

    angle = descend(angle)
    return angle, energy(angle)


def example_inputs():
    return (np.float32(0),)


def ground_energy():
    return np.linalg.eigvalsh(qml.matrix(hamiltonian))[0]


if __name__ == "__main__":
    program = barejax.compile(vqe, *example_inputs(), target="cortex-m4f", seed=1, precision="f32")
    angle, estimate = program(*example_inputs())
    print(f"angle {angle:.4f}, estimated energy {estimate:.4f} Ha")
    print(f"the exact energy there is {1000 * (exact_energy(float(angle)) - ground_energy()):.4f} mHa above the ground")
    print(program.report)
