"""The periodic loop and the decoders, against Stim and PyMatching."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest
import stim

import barejax
from barejax import CompileError, RunError
from barejax.deploy.firmware import link_firmware
from barejax.deploy.run import Runner, run_to_end
from barejax.errors import Status
from barejax.quantum import WindowDecoder, run_loop
from barejax.quantum.drivers.base import with_runtime_files
from barejax.registry import find_target
from tests.quantum.examples import CORES, example

FULL_SIZES = [(3, 100_000), (100, 10_000)]


@pytest.fixture
def surface():
    return example("surface_code")


@cache
def compiled(target):
    return example("surface_code")["compile_decoder"](target)


def decode_in_jax(decoder, measurements):
    step = jax.jit(jax.vmap(decoder.step, (0, 0, None)))
    state, outcomes = np.zeros(len(measurements), np.uint32), 0
    starts = range(decoder.ancillas, measurements.shape[1] - decoder.data_qubits + 1, decoder.ancillas)
    for index, bits in enumerate(np.split(measurements, starts, axis=1)):
        state, correction = step(
            state, (bits @ (1 << np.arange(bits.shape[1]))).astype(np.uint32), index == len(starts)
        )
        outcomes ^= correction
    assert not state.any()
    return np.asarray(outcomes)


@pytest.mark.parametrize(("rounds", "shots"), FULL_SIZES)
def test_the_decoder_is_nearly_as_good_as_matching(surface, rounds, shots):
    circuit = surface["memory_experiment"](rounds)
    measurements = circuit.compile_sampler(seed=1).sample(shots)
    assert decode_in_jax(surface["decoder"], measurements).sum() <= 1.1 * surface["matching_errors"](
        circuit, measurements
    )


@pytest.mark.sweep
@pytest.mark.parametrize("target", CORES)
@pytest.mark.parametrize(("rounds", "shots"), FULL_SIZES)
def test_the_same_holds_in_the_loop_on_a_core(surface, target, rounds, shots):
    circuit = surface["memory_experiment"](rounds)
    report = run_loop(compiled(target), circuit, shots, seed=1)
    matching = surface["matching_errors"](circuit, report.measurements)
    print(f"{target}: {report}; {report.outcomes.sum()} errors against {matching}")
    assert report.outcomes.sum() <= 1.1 * matching


@pytest.mark.parametrize("target", CORES)
def test_100000_rounds_match_jax_and_leave_the_guards_intact(surface, target):
    report = run_loop(compiled(target), surface["memory_experiment"](999), 100, seed=2)  # a written guard raises
    assert report.rounds == 100_000 and report.overruns == 0
    assert 20 < report.mean_latency <= report.worst_latency < 200
    np.testing.assert_array_equal(report.outcomes, decode_in_jax(surface["decoder"], report.measurements))


def test_applied_corrections_leave_little_to_track(surface):
    circuit = surface["memory_experiment"](40, noise=0.004)
    logical_x = stim.PauliString("X1*X8*X15")
    report = run_loop(compiled("cortex-m4f"), circuit, 100, seed=3, corrections=[logical_x])
    uncorrected = circuit.compile_detector_sampler(seed=3).sample(1000, separate_observables=True)[1]
    read = circuit.compile_m2d_converter().convert(measurements=report.measurements, separate_observables=True)[1]
    assert uncorrected.mean() > 0.35 and read.mean() < 0.3 and report.outcomes.mean() < 0.2


def test_deadlines(surface):
    program, circuit = compiled("cortex-m4f"), surface["memory_experiment"](5)
    assert run_loop(program, circuit, 2, deadline=500).overruns == 0
    assert run_loop(program, circuit, 2, deadline=10, max_overruns=6).overruns == 12
    with pytest.raises(RunError) as caught:
        run_loop(program, circuit, deadline=10, max_overruns=5)
    assert caught.value.status == Status.QPU_LATE


def test_a_round_fits_its_budget():
    program, random = compiled("cortex-m4f"), np.random.default_rng(0)
    inputs = [(*random.integers(0, [4096, 512]).astype(np.uint32), final) for final in [np.False_, np.True_] * 20]
    runner = Runner(program.library)
    worst = max(runner.call(arguments).instructions for arguments in inputs)
    print(f"{worst} instructions, {program.report.flash_bytes} bytes")
    assert worst <= 60
    assert program.report.flash_bytes <= 8192


def test_the_repetition_decoder_corrects_every_single_error():
    repetition = example("repetition_code")
    program = barejax.compile(repetition["step"], *repetition["example_inputs"](), target="rv32imac", state=(0,))
    clean = list(repetition["memory_experiment"](4, noise=0).flattened())
    positions = [index for index, instruction in enumerate(clean) if instruction.name in ("CX", "MR", "M")][::3]
    for position in positions:
        for qubit in range(5):
            circuit = stim.Circuit()
            for instruction in [*clean[:position], stim.CircuitInstruction("X", [qubit]), *clean[position:]]:
                circuit.append(instruction)
            state, outcome = repetition["example_inputs"]()[0], 0
            for index, bits in enumerate(np.split(circuit.reference_sample(), [2, 4, 6, 8])):
                state, flip = program(state, np.uint32(bits @ (1 << np.arange(len(bits)))), np.bool_(index == 4))
                outcome ^= flip
            assert outcome == 0
    report = run_loop(program, repetition["memory_experiment"](20), 500, seed=1)
    assert report.outcomes.sum() < report.measurements[:, -1].sum() / 4


@pytest.mark.parametrize("name", ["repetition_code", "surface_code"])
def test_decoders_build_for_hls(name):
    step, (state, *others) = example(name)["step"], example(name)["example_inputs"]()
    program = barejax.compile(step, state, *others, target="fpga-hls", state=(0,))
    for bits in np.random.default_rng(0).integers(0, 256, 30).astype(np.uint32):
        arguments = state, bits, np.bool_(bits % 7 == 0)
        results = program(*arguments)
        assert jax.tree.leaves(results) == jax.tree.leaves(jax.jit(step)(*arguments))
        state = results[0]


@pytest.mark.parametrize("target", CORES)
def test_the_loop_over_a_fifo_reports_each_fault(target):
    files = with_runtime_files({"main.c": (Path(__file__).parent / "loop_faults.c").read_text()})
    files["fifo_driver.inc.h"] = files.pop("barejax_qpu_fifo.c")
    elf = link_firmware(files, find_target(target))
    assert run_to_end(elf, find_target(target))[0] == 0


def generated(task="surface_code:rotated_memory_z", distance=3, rounds=3, noise=0.01):
    return stim.Circuit.generated(task, distance=distance, rounds=rounds, after_clifford_depolarization=noise)


@pytest.mark.parametrize(
    ("circuit", "words"),
    [
        (generated(noise=0), "has none"),
        (generated(distance=5), "has 12 and 25"),
        (generated(rounds=2), "at least 3 rounds"),
        (stim.Circuit("H 0\nM 0"), "one instruction in each round"),
        ("circuit.stim", "not str"),
    ],
)
def test_codes_that_a_window_cannot_decode(circuit, words):
    with pytest.raises(CompileError, match=words):
        WindowDecoder.from_circuit(circuit)


@pytest.mark.parametrize("task", ["surface_code:rotated_memory_x", "repetition_code:memory"])
def test_the_window_decodes_other_codes(surface, task):
    circuit = generated(task, rounds=10)
    measurements = circuit.compile_sampler(seed=1).sample(50_000)
    errors = decode_in_jax(WindowDecoder.from_circuit(circuit), measurements).sum()
    assert errors <= 1.2 * surface["matching_errors"](circuit, measurements)


def test_a_step_of_the_wrong_form_is_refused():
    program = barejax.compile(lambda bits: bits, np.uint32(0), target="host")
    with pytest.raises(CompileError, match=r"step\(state, bits, final\)"):
        run_loop(program, generated())
