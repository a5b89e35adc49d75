import jax
import numpy as np
import pennylane as qml
import pytest

import barejax
from barejax import CompileError, RunError
from barejax.errors import Status
from barejax.quantum import Fifo, PennyLaneQpu, StimQpu, get_calibration
from tests.quantum.circuits import lazy_qjit, qnode, run
from tests.quantum.examples import CORES


class Mystery(qml.operation.Operation):
    num_wires = 1


def then_z(action):
    return lambda: [action(), qml.expval(qml.Z(0))][1]


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (then_z(lambda: Mystery(0)), {}, r"Mystery is not supported(.|\n)*at test_bad_input.py"),
        (then_z(lambda: qml.AmplitudeDamping(0.1, 0)), {}, "AmplitudeDamping is not supported.* Pauli"),
        (then_z(lambda: qml.BitFlip(1.5, 0)), {}, "probability from 0 to 1"),
        (lambda: [qml.BitFlip(0.1, 0), qml.state()][1], {}, "return qml.density_matrix"),
        (then_z(lambda: qml.CNOT([0, 1])), {"gates": ["RX", "RZ"]}, "CNOT is not supported.* RX, RZ"),
        (then_z(lambda: qml.H(2)), {}, "wire 2 is out of range.* 0 to 1"),
        (then_z(lambda: qml.measure(-1)), {}, "wire -1 is out of range"),
        (then_z(lambda: qml.RX(np.nan, 0)), {}, "angle of RX is nan"),
        (then_z(lambda: qml.RX(np.ones(3), 0)), {}, "batch"),
        (then_z(lambda: qml.adjoint(lambda: qml.measure(0))()), {}, "inside `adjoint`"),
        (then_z(lambda: qml.ctrl(lambda: qml.X(0), 0)()), {}, "cannot be controlled"),
        (then_z(lambda: jax.lax.fori_loop(0, 2, lambda *_: qml.X(0) and None, None)), {}, "JAX's own control flow"),
        (lambda: qml.expval(qml.Z("a")), {}, "wire 'a' is out of range"),
        (qml.state, {"qpu": "stim"}, "no shots, and Stim"),
        (lambda: qml.vn_entropy([0]), {}, "VnEntropy is not supported"),
        (qml.sample, {}, "needs shots"),
        (qml.probs, {"qpu": "hardware"}, "no shots, and hardware"),
        (qml.probs, {"qpu": "stim"}, "no shots, and Stim"),
        (qml.probs, {"qpu": "quantum"}, "unknown QPU 'quantum'"),
        (qml.probs, {"qpu": PennyLaneQpu("default.mixed")}, "cannot play the QPU"),
        (qml.probs, {"seed": -1}, "seed"),
        (qml.probs, {"gates": ["RX", "Toffoli"]}, "'Toffoli' cannot be native"),
        (qml.probs, {"target": "fpga-hls"}, "cannot call a QPU"),
    ],
)
def test_named_at_compile_time(function, options, words):
    with pytest.raises(CompileError, match=words):
        barejax.compile(lazy_qjit(qnode(function, 2)), **{"target": "host", **options})


@pytest.mark.parametrize(
    ("qpu", "words"),
    [("stim", "this T is not"), (StimQpu(noise=2), "noise"), (Fifo(0x40000001), "multiple of 4")],
)
def test_a_qpu_checks_its_program_and_options(qpu, words):
    with pytest.raises(CompileError, match=words):
        barejax.compile(qnode(then_z(lambda: qml.T(0)), 1, 10), target="cortex-m4f", qpu=qpu)


def test_zero_noise_extrapolation_is_refused_by_name(catalyst):
    mitigated = catalyst.mitigate_with_zne(qnode(then_z(lambda: qml.H(0)), 1), scale_factors=[1, 3])
    with pytest.raises(CompileError, match=r"(?s)mitigate_with_zne is not supported.*at test_bad_input.py"):
        barejax.compile(lazy_qjit(lambda: mitigated()), target="host")


def test_more_qubits_than_the_simulator_holds():
    wide = qnode(then_z(lambda: qml.H(29)), 30, 10)
    with pytest.raises(CompileError, match="8,589,934,592 bytes of RAM for 30 qubits, and holds at most 18"):
        barejax.compile(wide, target="cortex-m4f")
    with pytest.raises(CompileError, match="for 11 qubits, and holds at most 10"):
        barejax.compile(qnode(qml.probs, 11), board="bbcmicrobit")
    with pytest.raises(RunError, match="no driver"):
        run(wide, qpu="hardware")


@pytest.mark.parametrize("target", CORES)
def test_found_at_run_time(target):
    def function(wire, angle):
        qml.RX(angle, 0)
        qml.CNOT([0, wire])
        return qml.expval(qml.Z(1))

    # The second QNode makes the QPU wider than the first one's device.
    both = qml.qjit(lambda wire, angle: qnode(function, 2)(wire, angle) + qnode(qml.probs, 3)()[0])
    program = barejax.compile(both, 1, 0.0, target=target)
    for wire, angle, status in [
        *((wire, 0.0, Status.QPU_WIRE) for wire in (2, -1, 0, 2**32 + 1)),
        (1, np.inf, Status.QPU_UNSUPPORTED),
    ]:
        with pytest.raises(RunError) as caught:
            program(wire, angle)
        assert caught.value.status == status
    assert program(1, np.pi) == pytest.approx(0, abs=1e-6)


def test_an_impossible_postselection_ends():
    node = qnode(then_z(lambda: qml.measure(0, postselect=1)), 1, 5, postselect_mode="fill-shots")
    with pytest.raises(RunError) as caught:
        run(node)
    assert caught.value.status == Status.QPU_TIMEOUT


def test_calibration_keys():
    with pytest.raises(CompileError, match="unknown calibration key 'colour'"):
        run(lambda: get_calibration("colour", 0))
    with pytest.raises(RunError) as caught:
        run(lambda: get_calibration("readout", 0))
    assert caught.value.status == Status.QPU_UNSUPPORTED
