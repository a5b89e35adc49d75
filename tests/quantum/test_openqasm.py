"""OpenQASM 3 files as sources, against closed forms and PennyLane."""

import numpy as np
import pennylane as qml
import pytest

import barejax
from barejax import CompileError, RunError
from tests.quantum.circuits import assert_distributed, qnode
from tests.quantum.examples import EXAMPLES

pytest.importorskip("openqasm3.parser")


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "sample.qasm"
        path.write_text(f'\ufeffOPENQASM 3.0;\ninclude "stdgates.inc";\n{text}', encoding="utf-8", newline="\r\n")
        return path

    return write


def number(bits):
    return np.asarray(bits) @ (1 << np.arange(np.shape(bits)[-1]))


def test_phase_estimation_on_a_core():
    program = barejax.compile(EXAMPLES / "phase_estimation.qasm", target="cortex-m4f", precision="f32")
    for share in (0, 11, 37, 63):
        assert program(2 * np.pi * share / 64)["estimate"] == pytest.approx(2 * np.pi * share / 64, abs=1e-5)


def test_an_adder_with_loops_gates_and_inputs(write):
    program = barejax.compile(
        write(
            """
        input uint[3] x; input uint[3] y;
        const int n = 3;
        qubit carry; qubit[n] a; qubit[n] b; qubit top; bit[n + 1] sum;
        gate ahead c, d, e { cx e, d; cx e, c; ccx c, d, e; }
        gate back c, d, e { ccx c, d, e; cx e, c; cx c, d; }
        let chain = carry ++ a;
        for int i in [0:n - 1] { if (x[i]) x_gate a[i]; if (bool(y[i])) x_gate b[i]; }
        for int i in [0:n - 1] ahead chain[i], b[i], a[i];
        cx a[-1], top;
        for int i in [n - 1:-1:0] back chain[i], b[i], a[i];
        sum[0:n - 1] = measure b;
        measure top -> sum[n];
        """.replace("x_gate", "U(pi, 0, pi)")
        )
    )
    assert [number(program(x, y)["sum"]) for x, y in [(0, 0), (5, 6), (7, 7)]] == [0, 11, 14]


def test_classical_control_flow(write):
    program = barejax.compile(
        write("""
        input int limit;
        def first_set(bit[8] bits) -> int { for int i in [0:7] { if (bits[i]) return i; } return -1; }
        qubit[12] q; int total = 0; int[4] small = 7; uint steps; int first;
        bit[8] bits = "00101000"; int chosen = -7 / 2;
        for int i in [0:100] { if (i >= limit) break; if (i % 3 == 0) continue; total += i; }
        while (steps < 11 && steps < limit) { x q[steps]; steps += 1; }
        bit[12] marks = measure q;
        small += limit; bits <<= limit; first = first_set(bits);
        switch (limit) { case 1, 2 { chosen = 10; } case 5 { chosen *= 2; end; } default { } }
        chosen += 100;
        """)
    )
    for limit, first, chosen in [(0, 3, 97), (2, 5, 110), (5, -1, -6), (20, -1, 97)]:
        got = program(limit)
        assert got["total"] == sum(i for i in range(limit) if i % 3) and got["small"] == (7 + limit + 8) % 16 - 8
        assert (got["first"], got["chosen"], number(got["marks"])) == (first, chosen, 2 ** min(limit, 11) - 1)


def test_repeat_until_success(write):
    path = write("""
        output int tries; qubit q;
        def attempt(qubit a) -> bit { reset a; ry(2 * arcsin(sqrt(0.25))) a; return measure a; }
        while (!attempt(q)) tries += 1;
        """)
    tries = barejax.compile(barejax.load_openqasm(path, shots=2000), seed=1)()["tries"]
    assert_distributed(np.bincount(np.minimum(tries, 6)), [*(0.25 * 0.75 ** np.arange(6)), 0.75**6])


def test_modifiers_and_phases(write):
    path = write("""
        qubit[3] q; bit[3] c;
        gate pair(t) a, b { rx(t) a; cu(0.3, t, 0.5, 0.7) a, b; gphase(t); }
        h q; negctrl @ inv @ pair(0.9) q[0], q[1], q[2]; ctrl(2) @ U(1, 2, 3) q[2], q[0], q[1];
        pow(-5) @ pair(0.2) q[2], q[0]; pow(0.5) @ z q[1]; ctrl @ u2(0.4, 1) q[1], q[0]; sdg q[2]; h q;
        c = measure q;
        """)

    def pair(t, a, b):
        qml.RX(t, a)
        qml.ControlledQubitUnitary(np.exp(0.7j) * qml.U3.compute_matrix(0.3, t, 0.5), [a, b])
        qml.GlobalPhase(-t)

    def expected():
        [qml.H(wire) for wire in range(3)]
        qml.ctrl(qml.adjoint(pair), 0, [0])(0.9, 1, 2)
        qml.ControlledQubitUnitary(np.exp(0.5j) * qml.U3.compute_matrix(1.0, 2.0, 3.0), [2, 0, 1])
        [qml.adjoint(pair)(0.2, 2, 0) for _ in range(5)]
        qml.S(1)
        qml.ControlledQubitUnitary(np.exp(-0.7j) * qml.U2.compute_matrix(0.4, 1.0), [1, 0])
        qml.adjoint(qml.S(2))
        [qml.H(wire) for wire in range(3)]
        return qml.probs(wires=[2, 1, 0])

    bits = barejax.compile(barejax.load_openqasm(path, shots=4000), seed=1)()["c"]
    assert_distributed(np.bincount(number(bits), minlength=8), qnode(expected, 3)())


def test_an_index_is_checked_at_run_time(write):
    program = barejax.compile(write("input int i; bit[2] c; x $1;\nc[i] = measure $1;"))
    assert program(1)["c"].tolist() == [False, True]
    with pytest.raises(RunError, match=r"(?s)outside 0 to 1.*sample.qasm:4"):
        program(2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("h q\nh q;", "syntax error"),
        ("foo q;", "foo is not declared"),
        ("rx q;", "rx takes 1 angles and 1 qubits, not 0 and 1"),
        ("cx q[0], q[0];", "twice"),
        ("x q[2];", "index 2 is outside"),
        ("c = measure q;", "shape"),
        ("extern f(int) -> int;", "ExternDeclaration is not supported"),
        ("def f() { f(); } f();", "calls itself"),
        ("delay[4dt] q;", "dt is not known"),
    ],
)
def test_errors_name_their_line(write, text, words):
    with pytest.raises(CompileError, match=rf"(?s){words}.*sample.qasm:[45]"):
        barejax.compile(write(f"qubit[2] q; bit[3] c;\n{text}"))
