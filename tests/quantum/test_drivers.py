"""Each driver, behind compiled programs."""

import re
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest

import barejax
from barejax import RunError
from barejax.codegen.qpu_calls import TABLE
from barejax.deploy.run import Runner
from barejax.errors import Status
from barejax.quantum import Hardware, PennyLaneQpu, Recorder, StimQpu, get_calibration, set_calibration
from barejax.quantum.drivers.base import Driver, Host
from barejax.quantum.drivers.pennylane_player import operator_for
from barejax.quantum.qnodes.gates import GATES_BY_KIND, NATIVE_GATES
from barejax.registry.resources import data_folder
from tests.quantum.circuits import RandomCircuit, assert_close, assert_distributed, lazy_qjit, qnode, reference, run
from tests.quantum.examples import CORES

HERE, RUNTIME = Path(__file__).parent, data_folder("runtime_c") / "qpu"


def fifo(fault="NONE"):
    files = {
        "fifo_driver.inc.h": (RUNTIME / "barejax_qpu_fifo.c").read_text().replace("barejax_qpu_fifo.h", "fifo.h"),
        "fifo.h": (RUNTIME / "barejax_qpu_fifo.h").read_text(),
    }
    return Hardware(f"#define FAULT {fault}\n" + (HERE / "fifo_model.c").read_text(), files)


def call_with(program, qpu, *arguments):
    """Another driver under the same compiled code."""
    runner = Runner(program.library, Driver(qpu, program.library.signature.qubits, seed=1))
    return runner.call([np.asarray(argument) for argument in arguments]).results


def every_native_gate(clifford=False):
    """With turns between them, so that a wrong phase shows."""
    for index, gate in enumerate(NATIVE_GATES.values()):
        angle = np.pi / 2 * (1 + index % 3) if clifford else 0.4 + 0.3 * index
        if not clifford or gate.is_clifford(angle * gate.has_angle):
            operator_for(gate, [index % 3, (index + 1) % 3][: gate.qubits], angle)
            qml.RY(np.pi / 2 if clifford else 0.9, index % 3)


def test_python_and_the_header_agree():
    header = (RUNTIME / "barejax_qpu.h").read_text()
    assert tuple(re.findall(r"\(\*(\w+)\)\(const barejax_qpu_t", header)) == TABLE
    kinds = [int(value, 16) for value in re.findall(r"BAREJAX_GATE_\w+ = (0x\w+)", header)]
    assert kinds == sorted(GATES_BY_KIND)
    codes = {name: int(value) for name, value in re.findall(r"#define BAREJAX_ERR_(\w+) \((-\d+)\)", header)}
    assert codes == {status.name: status.value for status in Status if status.name.startswith("QPU")}


@pytest.mark.parametrize("target", CORES)
def test_hardware_drivers_apply_every_native_gate(target):
    def function(measurement):
        every_native_gate()
        qml.cond(qml.measure(0), qml.H)(1)
        return measurement(wires=range(3))

    program = barejax.compile(qnode(lambda: function(qml.counts), 3, 1500), target=target, gates=list(NATIVE_GATES))
    expected = reference(function, qml.probs)
    for qpu in (fifo(), Hardware((HERE / "qir_runtime.c").read_text())):
        assert_distributed(call_with(program, qpu)[1], expected)


@pytest.fixture(scope="module")
def bell():
    def function():
        qml.H(0)
        qml.CNOT([0, 1])
        return qml.counts()

    return barejax.compile(qnode(function, 2, 200), target="cortex-m4f", seed=5)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        *((fault, Status.QPU_TIMEOUT) for fault in ("SILENT", "DEAD_CLOCK", "ALWAYS_FULL")),
        ("LATE", Status.QPU_LATE),
        ("OVERFLOW", Status.QPU_OVERFLOW),
        ("WRONG_QUBIT", Status.QPU_STALE),
    ],
)
def test_faults_of_the_fifo_reach_the_caller(bell, fault, status):
    with pytest.raises(RunError) as caught:
        call_with(bell, fifo(fault))
    assert caught.value.status == status


class Meddler(StimQpu):
    """Changes one exchange of the serial link, which holds several requests."""

    def __init__(self, meddle):
        object.__setattr__(self, "meddle", meddle)

    def connect(self, seed):
        player, replies, host = super().connect(seed), [], Host()

        def serve(request):
            replies.append(self.meddle(player, request, replies) if len(replies) == 8 else player.serve(request))
            return replies[-1]

        host.serve = serve
        return host


@pytest.mark.parametrize(
    ("meddle", "status"),
    [
        (lambda player, request, _: b"", Status.QPU_TIMEOUT),
        (lambda player, request, _: player.serve(request)[:3], Status.QPU_TIMEOUT),
        (lambda player, request, replies: replies[-1], Status.QPU_TIMEOUT),  # an old reply is never taken as new
        (lambda player, request, _: player.serve(request)[:2] + b"\1\0\0", Status.QPU_IO),
        (lambda player, request, _: player.serve(request[:3] + b"\xff" + request[4:]), Status.QPU_IO),
    ],
)
def test_a_bad_serial_link_gives_a_code(bell, meddle, status):
    with pytest.raises(RunError) as caught:
        call_with(bell, Meddler(meddle))
    assert caught.value.status == status


def test_a_seed_repeats_a_call_on_every_target(bell):
    node = qnode(lambda: qml.H(0) and qml.sample(), 1, 64)
    samples = [run(node, target=target, seed=7) for target in ("host", "c", "cortex-m0plus", "rv32imac")]
    assert all(np.array_equal(samples[0], others) for others in samples)
    assert not np.array_equal(samples[0], run(node, seed=8))
    unseeded = barejax.compile(node, target="host")
    assert not np.array_equal(unseeded(), unseeded())
    assert_close(bell(), bell())


@pytest.mark.parametrize("target", CORES)
def test_the_recorder_sees_only_native_gates(target, catalyst):
    def function(x):
        @qml.for_loop(5)
        def layer(i):
            qml.Rot(x, 0.2 * i, 0.3, i % 3)
            qml.cond(qml.measure(i % 3, reset=True), qml.Toffoli, qml.CSWAP)([0, 1, 2])

        @qml.while_loop(lambda done: ~done)
        def retry(_):
            qml.H(0)
            qml.adjoint(qml.ctrl(lambda: (qml.S(1), qml.IsingXY(x, [1, 2])), 0))()
            return catalyst.measure(0)

        layer()
        retry(np.False_)
        return qml.expval(qml.Y(0) + qml.X(0) @ qml.X(1))

    recorder = Recorder()
    run(qml.qjit(qnode(function, 3, 3)), 0.4, target=target, qpu=recorder, gates=[qml.RX, "RZ", "cz"])
    assert set(recorder.gates) == {"RX", "RZ", "CZ"}
    statements = {re.match(r"\w+", line)[0] for line in recorder.qasm.splitlines()[4:] if not line.startswith("//")}
    assert statements == {"rx", "rz", "cz", "reset", "c"}
    assert recorder.qasm.count("reset q;") == 2 * 3


@pytest.mark.parametrize("gates", [["RX", "RZ", "CZ"], ["RY", "RZ", "CNOT"], ["SX", "RZ", "CNOT"], ["RX", "RY", "rxx"]])
def test_other_native_sets_give_the_same_results(gates):
    circuit, recorder = RandomCircuit(5, wires=3, length=6), Recorder()
    results = run(qnode(circuit.exact, 3), circuit.angles, gates=gates, qpu=recorder)
    assert_close(results, reference(circuit.exact, circuit.angles))
    assert len(set(recorder.gates)) <= len(gates)


def test_the_recording_is_openqasm_for_the_same_unitary():
    openqasm3 = pytest.importorskip("openqasm3")
    recorder = Recorder()
    node = qnode(lambda: [every_native_gate(), qml.RZ(-1e-3, 0), qml.probs()][2], 3)
    assert_close(run(node, gates=list(NATIVE_GATES), qpu=recorder), node())
    by_qasm, read = {gate.qasm: gate for gate in NATIVE_GATES.values()}, []
    for statement in openqasm3.parse(recorder.qasm).statements:
        if isinstance(statement, openqasm3.ast.QuantumGate):
            angle = [float(openqasm3.dumps(argument)) for argument in statement.arguments] or [0]
            qubits = [qubit.indices[0][0].value for qubit in statement.qubits]
            read.append(operator_for(by_qasm[statement.name.name], qubits, angle[0]))
    expected = qml.matrix(node, wire_order=range(3))()
    assert_close(qml.matrix(qml.tape.QuantumScript(read), wire_order=range(3)), expected, 1e-5)


def test_a_gate_set_can_come_from_the_decompose_transform():
    recorder, node = Recorder(), qnode(lambda: qml.H(0) and qml.CNOT([0, 1]) and qml.probs(), 2)
    run(lazy_qjit(qml.transforms.decompose(node, gate_set={"RX", "RZ", "CZ", "GlobalPhase"})), qpu=recorder)
    assert set(recorder.gates) == {"RX", "RZ", "CZ"}


@pytest.mark.parametrize("target", CORES)
def test_pennylane_plays_the_qpu(target):
    circuit = RandomCircuit(7, wires=5, length=6)
    sampled = qnode(lambda angles: qml.RX(angles[0], 0) and qml.counts(wires=[0]), 1, 200)
    both = qml.qjit(lambda angles: (qnode(circuit.exact, 5)(angles), sampled(angles)[1]))
    exact, counts = run(both, circuit.angles, target=target, qpu=PennyLaneQpu("lightning.qubit"))
    assert_close(exact, reference(circuit.exact, circuit.angles))
    assert_distributed(counts, [np.cos(circuit.angles[0] / 2) ** 2, np.sin(circuit.angles[0] / 2) ** 2])


def test_stim_applies_every_clifford_gate():
    def function():
        every_native_gate(clifford=True)
        return [qml.expval(word) for word in words]

    with qml.QueuingManager.stop_recording():
        words = list(qml.pauli.pauli_group(3))
    expected = np.array(reference(function))
    stabilisers = np.abs(expected) > 0.5
    words = [word for word, keep in zip(words, stabilisers) if keep]
    assert_close(np.array(run(qnode(function, 3, 8), qpu="stim", gates=list(NATIVE_GATES))), expected[stabilisers])


@pytest.mark.parametrize("target", CORES)
def test_stim_plays_many_noisy_qubits(target):
    def chain():
        qml.H(0)
        qml.for_loop(39)(lambda i: qml.CNOT([i, i + 1]) and None)()
        return qml.sample(), qml.expval(qml.Z(0) @ qml.Z(39))

    samples, parity = run(lazy_qjit(qnode(chain, 40, 10)), target=target, qpu="stim")
    assert set(samples.sum(axis=1)) == {0, 40} and parity == 1
    _, counts = run(qnode(qml.counts, 1, 500), target=target, qpu=StimQpu(noise=0.1))
    assert_distributed(counts, [0.82, 0.18])  # one flip or the other: after the reset, or before the measurement


def test_stim_names_an_angle_that_it_cannot_take():
    with pytest.raises(RunError, match=r"RX\(0.3\) is not one") as caught:
        run(qnode(lambda x: qml.RX(x, 0) and qml.counts(), 1, 5), 0.3, qpu="stim")
    assert caught.value.status == Status.QPU_UNSUPPORTED


def test_calibration_values_reach_each_qpu():
    node = qnode(lambda: qml.RX(np.pi / 2, 1) and qml.counts(wires=[1]), 2, 20)

    def function():
        before = get_calibration("amplitude", 1)
        set_calibration("amplitude", 1, 2.0)
        return before, get_calibration("amplitude", 0), get_calibration("amplitude", 1), node()[1]

    program = barejax.compile(function, target="rv32imac")
    for qpu in (Recorder(), Recorder("stim"), PennyLaneQpu(), fifo()):
        assert_close(call_with(program, qpu), [1, 1, 2, np.array([0, 20])])


def test_portable_c_makes_every_call(tmp_path):
    circuit = RandomCircuit(9, wires=3, length=6)

    def function(angles, wire):
        set_calibration("amplitude", wire, 1.0)
        sampled = qnode(lambda: qml.X(wire) and qml.counts(), 2, 5)()[1], qnode(qml.counts, 1, 5)()[1]
        return qnode(circuit.exact, 3)(angles), sampled, get_calibration("amplitude", 0)

    program = barejax.compile(function, circuit.angles, 1, target="c")
    expected = reference(circuit.exact, circuit.angles), (np.array([0, 5, 0, 0]), np.array([5, 0])), 1
    assert_close(program(circuit.angles, 1), expected)
    assert not program.library.lowered.external_functions
