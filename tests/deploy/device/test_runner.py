import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from barejax import CompileError, RunError
from barejax.deploy.firmware import link_firmware
from barejax.deploy.firmware.store import stored
from barejax.deploy.run import Runner, missing_emulator, run_to_end
from barejax.errors import Status
from barejax.registry import find_target
from barejax.support.signature import Dimension
from tests.deploy.device.stand_ins import (
    PROCESSORS,
    EchoQpu,
    add_one,
    asks_the_host,
    leaf,
    running_sum,
    stand_in,
    with_body,
)

X = np.arange(4, dtype=np.int32)
KINDS = ["host", "cortex-m0plus", "cortex-m4f", "rv32imac"]
ABIS = [(name, abi) for name in PROCESSORS for abi in find_target(name).float_abis]


def children(parent):
    found = subprocess.run(["pgrep", "-lP", str(parent)], capture_output=True, text=True).stdout
    return {int(pid) for pid, name in (line.split(None, 1) for line in found.splitlines()) if name[:2] in ("qe", "sh")}


@pytest.mark.parametrize(("target", "abi"), [*ABIS, ("host", None), ("c", None)])
def test_helpers_and_memory_functions_exist_and_are_right(target, abi):
    source = """int32_t NAME_run(const double *d, const float *f, const int64_t *n, const uint8_t *bytes,
                                 double *y, int64_t *m, uint8_t *moved, void *workspace) {
        y[0] = d[0] / d[1] + d[0] * d[1], y[1] = f[0] / f[1], y[2] = (float)n[0];
        m[0] = n[0] / n[1], m[1] = n[0] % n[1], m[2] = n[0] * n[1], m[3] = (int32_t)n[1] / (int32_t)f[1];
        __builtin_memset(moved, 9, n[2] + 43);
        __builtin_memcpy(moved + 3, bytes + 3, n[2] + 1);
        __builtin_memmove(moved + 7, moved + 3, n[2] + 2);
        __builtin_memmove(moved, moved + 5, n[2]);
        return 0;
    }"""
    inputs = [np.array([1.5, 0.25]), np.array([1, 3], "f4"), np.array([-(7**15), 1003, 37]), np.arange(80, dtype="u1")]
    leaves = [leaf(f"x{i}", x.dtype, *x.shape) for i, x in enumerate(inputs)]
    outputs = [leaf("y", "f8", 3), leaf("m", "i8", 4), leaf("moved", "u1", 80)]
    y, m, moved = Runner(stand_in(source, leaves, outputs, target, float_abi=abi)).call(inputs).results
    expected = np.full(80, 9, "u1")
    expected[3:41] = inputs[3][3:41]
    expected[7:46] = expected[3:42].copy()
    expected[:37] = expected[5:42].copy()
    assert y.tolist() == [6.375, np.float32(1) / np.float32(3), np.float32(-(7**15))]
    assert m.tolist() == [-(7**15 // 1003), -(7**15 % 1003), -(7**15) * 1003, 334]
    assert moved.tolist() == expected.tolist()


def counted_loop(target):
    """4 + 2 * x[0] instructions, which dirty 200 bytes of stack."""
    if target.startswith("rv"):
        code = "lw a0, 0(a0); sw a0, -200(sp); nop; 1: addi a0, a0, -1; bnez a0, 1b; ret".replace("; ", "\\n")
    else:
        code = "ldr r0, [r0]; sub sp, #196; push {lr}; add sp, #200; 1: subs r0, #1; bne 1b; bx lr"
        code = ".syntax unified\\n" + code.replace("; ", "\\n")
    source = f'__attribute__((naked)) void NAME_run(void) {{ __asm__("{code}"); }}'
    return Runner(stand_in(source, [leaf("x", "u4")], [], target), timeout=300), 4 if target.startswith("rv") else 5


@pytest.mark.parametrize("target", PROCESSORS)
def test_instructions_and_stack_are_exact(target):
    runner, fixed = counted_loop(target)
    for trips in [*range(1, 12), 123_457]:
        outcome = runner.call([np.uint32(trips)])
        assert (outcome.instructions, outcome.stack_used) == (fixed + 2 * trips, 200)
    assert sum(runner.trace([np.uint32(50)]).counts.values()) == fixed + 100


@pytest.mark.parametrize("target", ["cortex-m3", "rv32imc", pytest.param("cortex-m0plus", marks=pytest.mark.sweep)])
def test_counts_outlast_the_32_bit_timers(target):
    runner, fixed = counted_loop(target)
    trips = {"cortex-m3": 340_000_000, "rv32imc": 20_000_000, "cortex-m0plus": 530_000_000}[target]
    assert runner.call([np.uint32(trips)]).instructions == fixed + 2 * trips


@pytest.mark.parametrize(
    ("target", "abi", "instruction"),
    [
        ("cortex-m0plus", None, ".inst.w 0xfbb1f0f1"),  # udiv
        ("cortex-m3", None, ".inst.w 0xfa90f000"),  # sadd16
        ("cortex-m4f", "hard", ".inst.w 0xee300b00"),  # vadd.f64
        ("cortex-m4f", "soft", ".inst.w 0xee300a00"),  # vadd.f32
        ("cortex-m33", "hard", ".inst.w 0xef200840"),  # Helium's vadd.i32
        ("rv32imc", None, ".insn 0x0001202f"),  # amoadd.w
        ("rv32imac", None, ".insn 0x00000053"),  # fadd.s
        ("rv32imafc", "hard", ".insn 0x02000053"),  # fadd.d
        ("rv32imafc", "hard", ".insn 0x20002033"),  # sh1add
    ],
)
def test_cores_lack_what_their_target_lacks(target, abi, instruction):
    with pytest.raises(RunError, match="probe faulted: .*instruction.* in probe_run"):
        Runner(with_body(f'__asm__("{instruction}")', target, float_abi=abi)).call([X])


@pytest.mark.parametrize("target", KINDS)
def test_misbehaviour_is_reported_and_the_next_call_works(target):
    body = """switch (x[0]) {
        case 1: y[4] = 0; break;
        case 2: workspace[64] = 0; break;
        case 3: x[1] = 5; break;
        case 4: workspace[-1] = 0; break;
        case 5: return -2;
        case 6: return *(volatile int32_t *)0xD0000000;
        case 7: return deep(1);
        case 8: for (;;) __asm__ volatile("");
        case 9: __builtin_trap();
    } y[0] = 42"""
    deep = "int deep(int n) { volatile int pad[16]; pad[0] = n; return n ? deep(pad[0]) + pad[1] : 0; }"
    runner = Runner(with_body(body, target, before=deep), timeout=20)
    host = target == "host"
    messages = {
        1: "wrote past the end of y",
        2: "wrote past the end of the workspace",
        3: "wrote to an input",
        4: "before the start of its workspace",
        5: r"BAREJAX_ERR_TAPE_FULL \(-2\)",
        6: "faulted: Segmentation" if host else "faulted: .*address.* in probe_run",
        7: "faulted: Segmentation" if host else "the stack overflowed",
        9: "faulted",
    }
    for case, message in messages.items():
        with pytest.raises(RunError, match=message) as caught:
            runner.call([X + case])
        assert caught.value.status == (Status.TAPE_FULL if case == 5 else None)
    assert runner.call([X]).results[0][0] == 42
    with pytest.raises(RunError, match="did not return within 0.2 s"):
        Runner(with_body(body, target, before=deep), timeout=0.2).call([X + 8])
    assert host or not children(os.getpid())


@pytest.mark.parametrize("target", KINDS)
def test_what_a_program_does_not_write_is_nan(target):
    source = "int32_t NAME_run(float *y, float *workspace) { y[0] = workspace[3]; workspace[3] = 1; return 0; }"
    runner = Runner(stand_in(source, [], [leaf("y", "f4", 2)], target))
    assert all(np.isnan(runner.call([]).results[0]).all() for _ in range(2))


@pytest.mark.parametrize("target", ["c", "cortex-m4f"])
def test_state_large_arrays_and_many_calls(target):
    runner, total = Runner(running_sum(target, length=25_000)), np.zeros(25_000, np.int32)
    x = np.random.default_rng(0).integers(-(2**24), 2**24, 25_000, np.int32)
    for _ in range(20):
        total, first = runner.call([total, x]).results
    assert (total == 20 * x).all() and first == 20 * x[0]
    runner.close()
    assert (runner.call([x, x[::-1]]).results[0] == x + x[::-1]).all()
    with pytest.raises(RunError, match=r"takes x as int32\[25000\], and was given int64\[25000\]"):
        runner.call([total, x.astype(np.int64)])


@pytest.mark.parametrize("target", ["host", "cortex-m0plus"])
def test_dimensions_set_the_actual_size_of_arrays(target):
    source = """int32_t NAME_run(int32_t n, const int16_t *x, int16_t *y, void *workspace) {
        for (int i = 0; i < 2 * n + (n == 5); i++) y[i] = x[i / 2];
        return 0;
    }"""
    inputs, outputs = [leaf("x", "i2", 8, symbolic_shape=("n",))], [leaf("y", "i2", 16, symbolic_shape=("2*n",))]
    runner = Runner(stand_in(source, inputs, outputs, target, dimensions=(Dimension("n", 8),)))
    for n in (1, 8, 3):
        x = np.arange(n, dtype=np.int16)
        assert runner.call([x], {"n": n}).results[0].tolist() == np.repeat(x, 2).tolist()
    for n, message in ((5, "wrote past the end of y"), (9, "up to 8, and was given 9")):
        with pytest.raises(RunError, match=message):
            runner.call([np.zeros(n, np.int16)], {"n": n})


@pytest.mark.parametrize("target", ["host", "rv32imafc"])
def test_users_c_is_linked_in(target):
    def build(**sources):
        return with_body("y[0] = root(x[3] * 27)", target, before="int root(int);", c_sources=sources)

    source = '#include <math.h>\n#include "scale.h"\nint root(int n) { return SCALE * (int)sqrtf((float)n); }'
    assert Runner(build(**{"root.c": source, "scale.h": "#define SCALE 2"})).call([X]).results[0][0] == 18
    with pytest.raises(CompileError, match="nothing defines root"):
        Runner(build())
    with pytest.raises(CompileError, match=r"root.c:1:\d+: error"):
        Runner(build(**{"root.c": "int root(int n) { return m; }"}))


@pytest.mark.parametrize("target", ["host", "cortex-m4f"])
def test_a_qpu_on_the_host_shares_the_link(target):
    qpu = EchoQpu()
    runner = Runner(asks_the_host(target), qpu)
    assert [runner.call([]).results[0].tolist() for _ in range(2)] == [[1001, 5], [1003, 5]]
    qpu.serve = lambda request: 1 / 0
    with pytest.raises(ZeroDivisionError):
        runner.call([])
    assert qpu.events == ["start", "finish"] * 3


def test_a_missing_qemu_is_named(monkeypatch):
    library = add_one("rv32imc")
    assert missing_emulator(library) is None
    monkeypatch.setenv("PATH", "")
    assert missing_emulator(library) == "qemu-system-riscv32"
    with pytest.raises(RunError, match="qemu-system-riscv32 is not installed.*\n.*qemu-system-misc"):
        Runner(library)


def test_a_hung_qemu_dies_with_a_killed_python():
    script = "from tests.deploy.device.stand_ins import *; from barejax.deploy.run import Runner; import numpy\n"
    script += "r = Runner(with_body('for (;x[0];) __asm__(\"\")', 'cortex-m3')); r.call([numpy.zeros(4, 'i4')])\n"
    script += "print(flush=True); r.call([numpy.ones(4, 'i4')])"
    root = Path(__file__).parents[3]
    environment = os.environ | {"PYTHONPATH": f"{root}:{root / 'toolchain'}"}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as python:
        python.stdout.readline()
        started = children(python.pid)
        time.sleep(0.2)
        python.send_signal(signal.SIGKILL)
    assert len(started) == 2
    for _ in range(200):
        states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, started))], capture_output=True).stdout
        if all(state.startswith(b"Z") for state in states.split()):
            return
        time.sleep(0.05)
    pytest.fail("QEMU is still running")


def test_a_damaged_or_unwritable_cache_is_survived(tmp_path, monkeypatch):
    monkeypatch.setenv("BAREJAX_CACHE_DIR", str(tmp_path))

    def build(folder):
        (folder / "part.o").write_bytes(b"whole")

    stored("part.o", 1, build).write_bytes(b"cut")
    assert stored("part.o", 1, build).read_bytes() == b"whole"
    assert stored("part.o", 1, None).read_bytes() == b"whole"
    (tmp_path / "file").touch()
    monkeypatch.setenv("BAREJAX_CACHE_DIR", str(tmp_path / "file"))
    assert stored("part.o", 1, build).read_bytes() == b"whole"


@pytest.mark.parametrize("name", ["cortex-m33", "rv32imac"])
def test_an_image_with_its_own_main_starts_up_as_c_expects(name):
    source = """#include "barejax_port.h"
    static volatile char text[] = "data", zero;
    __attribute__((constructor)) static void first(void) { text[0] = 'D'; }
    int main(void) { for (int i = 0; text[i]; i++) barejax_port_write(text[i] + zero); return 7; }"""
    target = find_target(name)
    assert run_to_end(link_firmware({"main.c": source}, target), target) == (7, b"Data")
