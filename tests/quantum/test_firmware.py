"""The examples, and what a firmware engineer gets from a saved program."""

import io
import re
import shutil
import subprocess

import numpy as np
import pennylane as qml
import pytest
from elftools.elf.elffile import ELFFile

import barejax
from barejax.deploy.firmware import link_firmware
from barejax.deploy.firmware.link import link_library
from barejax.deploy.firmware.runtime import emulated_board
from barejax.deploy.run import run_to_end
from barejax.quantum import Fifo, Recorder, Simulator, StimQpu
from barejax.quantum.drivers.base import Driver, with_runtime_files
from barejax.registry import find_target
from tests.quantum.circuits import assert_close, lazy_qjit, qnode, run
from tests.quantum.examples import CORES, example


@pytest.mark.parametrize("target", CORES)
def test_teleportation(target):
    module = example("teleportation")
    (angles,) = module["example_inputs"]()
    received = run(module["teleport"], angles, target=target, precision="f32")
    assert_close(np.array(received), module["bloch_vector"](angles), 4 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        ("rv32imac", 0),
        *(pytest.param(target, seed, marks=pytest.mark.sweep) for target in CORES for seed in range(1, 4)),
    ],
)
def test_vqe_reaches_chemical_accuracy(target, seed):
    module = example("vqe")
    angle, estimate = run(module["vqe"], *module["example_inputs"](), target=target, seed=seed, precision="f32")
    error = module["exact_energy"](float(angle)) - module["ground_energy"]()
    print(f"{target}, seed {seed}: {1000 * error:.4f} mHa")
    assert error < 1.6e-3
    assert abs(estimate - module["ground_energy"]()) < 0.02


def test_rabi_finds_the_drive_error():
    module = example("rabi")
    amplitude, excited = run(module["calibrate"], *module["example_inputs"](), target="cortex-m4f", qpu=Simulator(0.87))
    assert amplitude == pytest.approx(1 / 0.87, abs=0.02) and excited > 0.99


@pytest.mark.parametrize("target", CORES)
def test_no_image_links_an_allocator(target):
    library = barejax.compile(qnode(lambda: qml.H(0) and qml.counts(), 2, 5), target=target).library
    for qpu in (Recorder(), StimQpu(), Fifo(0x40000000)):
        image = link_library(library, Driver(qpu, 2), emulated_board(library.target), emulated=False)
        names = {symbol.name for symbol in ELFFile(io.BytesIO(image)).get_section_by_name(".symtab").iter_symbols()}
        assert "barejax_qpu_open" in names
        assert not [name for name in names if re.search("alloc|sbrk|^_?free", name)]


FEEDBACK_MAIN = """
#include "barejax_qpu_fifo.h"
#include "feedback.h"

/* Plain RAM stands in for the registers. Qubit 0 always has a result waiting, and it is 1. */
static volatile uint32_t registers[BAREJAX_FIFO_REGISTERS] = {
    [BAREJAX_FIFO_ID] = BAREJAX_FIFO_MAGIC, [BAREJAX_FIFO_QUBITS] = 2, [BAREJAX_FIFO_RESULT] = BAREJAX_FIFO_VALID | 1};

int main(void) {
    static feedback_workspace_t workspace;
    barejax_qpu_t qpu;
    static uint64_t results[8];
    float angle = 0.5f;
    if (barejax_fifo_init(&qpu, registers, 1000)) return 1;
    return feedback_run(&angle, (void *)results, &workspace, &qpu);
}
"""


@pytest.mark.skipif(not shutil.which("arm-none-eabi-objdump"), reason="needs the GNU tools for Arm")
@pytest.mark.parametrize(("gate", "trips", "shots"), [("X", 6, None), ("RZ", 1, None), ("RZ", 6, 5)])
def test_a_result_leads_to_its_gate_within_40_instructions(gate, trips, shots, tmp_path):
    """From the load of the RESULT register to the store to COMMAND, both included, in QEMU's trace."""

    def feedback(angle):
        @qml.for_loop(trips)
        def correct(_, ones):
            outcome = qml.measure(0)
            qml.cond(outcome, lambda: qml.X(1) if gate == "X" else qml.RZ(angle, 1))()
            return ones + outcome

        ones = correct(np.int32(0))
        return qml.expval(qml.Z(0) + qml.X(0)) if shots else ones

    target = find_target("cortex-m4f")
    program = barejax.compile(lazy_qjit(qnode(feedback, 2, shots)), np.float32(0), target=target.name, name="feedback")
    elf, log = tmp_path / "image.elf", tmp_path / "trace.log"
    elf.write_bytes(link_firmware({**with_runtime_files({"main.c": FEEDBACK_MAIN}), **program.library.files}, target))
    assert run_to_end(elf.read_bytes(), target, ["-singlestep", "-d", "exec,nochain", "-D", str(log)])[0] == 0

    listing = subprocess.check_output(["arm-none-eabi-objdump", "-d", "--no-show-raw-insn", elf], text=True)
    code = {int(address, 16): text for address, text in re.findall(r"^ +(\w+):\t(.*)$", listing, re.MULTILINE)}
    steps = re.findall(r"^Trace.*?\[\w+/(\w+)/.*\] (\w*)", log.read_text(), re.MULTILINE)
    ran = [f"{function} {code[int(address, 16)]}" for address, function in steps]
    reads = [i for i, text in enumerate(ran) if re.match(r"fifo_read ldr\S*\s+\w+, \[r\d+, #24\]", text)]
    writes = [i for i, text in enumerate(ran) if re.match(r"fifo_\w+ str\S*\s+\w+, \[r\d+, #16\]", text)]
    next_writes = {read: next(write for write in writes if write > read) for read in reads}
    latencies = [write - read + 1 for read, write in next_writes.items() if ran[write].startswith("fifo_gate")]
    print(max(latencies), "instructions")
    assert len(latencies) == trips * (2 * shots if shots else 1) and max(latencies) <= 40


PERIOD_MAIN = """
#include "barejax_qpu_fifo.h"
#include "barejax_qpu_loop.h"
#include "decoder.h"

/* Plain RAM stands in for the registers, and always has the next round waiting. */
static volatile uint32_t registers[BAREJAX_FIFO_REGISTERS] = {
    [BAREJAX_FIFO_ID] = BAREJAX_FIFO_MAGIC, [BAREJAX_FIFO_QUBITS] = 17,
    [BAREJAX_FIFO_SYNDROME] = BAREJAX_FIFO_VALID | 1};
static uint32_t state;
static decoder_workspace_t workspace;

static int32_t step(void *context, const barejax_syndrome_t *syndrome, uint32_t *correction) {
    bool final = syndrome->final;
    (void)context;
    if (++registers[BAREJAX_FIFO_ROUND] == 9) registers[BAREJAX_FIFO_SYNDROME] |= BAREJAX_FIFO_FINAL;
    return decoder_run(&state, syndrome->bits, &final, correction, &workspace);
}

int main(void) {
    barejax_qpu_t qpu;
    barejax_loop_statistics_t statistics = {0};
    uint32_t bits, outcome;
    barejax_loop_t loop = {.qpu = &qpu, .qubits = 17, .step = step, .bits = &bits, .words = 1, .deadline = 500};
    return barejax_fifo_init(&qpu, registers, 1000) || barejax_loop_run(&loop, &statistics, &outcome) || outcome;
}
"""


def test_the_period_of_the_loop_over_a_fifo(tmp_path):
    """All the instructions from one call of the step to the next, in QEMU's trace."""
    library, log = example("surface_code")["compile_decoder"]("cortex-m4f").library, tmp_path / "trace.log"
    elf = link_firmware({**with_runtime_files({"main.c": PERIOD_MAIN}), **library.files}, library.target)
    assert run_to_end(elf, library.target, ["-singlestep", "-d", "exec,nochain", "-D", str(log)])[0] == 0
    functions = re.findall(r"^Trace.*\] (\w*)", log.read_text(), re.MULTILINE)
    starts = [i for i, pair in enumerate(zip(functions, functions[1:])) if pair == ("fifo_run_loop", "step")]
    *periods, before_readout = np.diff(starts)
    print(max(periods), "instructions, and", before_readout, "up to the readout")
    assert len(starts) == 10 and max(periods) <= 85
