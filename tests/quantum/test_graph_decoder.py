"""The decoder for any graph-like code, against Stim and PyMatching."""

from functools import cache

import jax
import numpy as np
import pytest

from barejax import BarejaxError, CompileError
from barejax.quantum import GraphDecoder, LoopReport, run_loop
from tests.quantum.examples import example

stim = pytest.importorskip("stim")
pytest.importorskip("pymatching")

EXAMPLE = example("graph_decoder")
experiment, matching_errors = EXAMPLE["memory_experiment"], EXAMPLE["matching_errors"]
LIMITS = {5: (1.1, 800), 7: (1.25, 3000)}  # of errors over PyMatching's, and of instructions a round


@cache
def surface(distance):
    decoder = GraphDecoder.from_circuit(experiment(distance, distance))
    return decoder, EXAMPLE["host_decoder"](decoder), EXAMPLE["compile_decoder"](decoder, "cortex-m4f")


def errors_of(decode, circuit, shots):
    """Ours, with each flagged shot counted as one, and PyMatching's."""
    measurements = circuit.compile_sampler(seed=1).sample(shots)
    stored = sum(int(bit) << i for i, bit in enumerate(noiseless_observables(circuit)))
    return np.count_nonzero(decode(measurements) ^ np.uint32(stored)), matching_errors(circuit, measurements)


def noiseless_observables(circuit):
    return circuit.reference_detector_and_observable_signs()[1]


@pytest.mark.parametrize(
    ("distance", "rounds", "shots"),
    [
        (5, 5, 50_000),
        (5, 50, 5_000),
        *(
            pytest.param(*case, marks=pytest.mark.sweep)
            for case in [(5, 5, 1_000_000), (5, 50, 100_000), (7, 7, 1_000_000), (7, 50, 150_000)]
        ),
    ],
)
def test_errors_and_instructions(distance, rounds, shots):
    (_, decode, program), circuit = surface(distance), experiment(distance, rounds)
    report = run_loop(program, circuit, shots // 50 // rounds, seed=2)
    np.testing.assert_array_equal(report.outcomes | report.flagged.astype(np.uint32) << 31, decode(report.measurements))
    ours, theirs = errors_of(decode, circuit, shots)
    print(f"\n{ours} errors against {theirs}; bound {program.report.max_instructions}\n{report}\n{program.report}")
    assert ours <= LIMITS[distance][0] * theirs and report.mean_latency <= LIMITS[distance][1]
    assert report.worst_latency <= program.report.max_instructions


def without_resets(rounds, p=0.02):
    """Two repetition codes that store 1 and 0. Ancillas are not reset, and a round has two measuring instructions."""
    layer = f"X_ERROR({p}) 0 2 4 5 7 9\nCX 0 1 2 1 2 3 4 3 5 6 7 6 7 8 9 8\nM({p}) 1 3\nTICK\nM({p}) 6 8\n"
    first = "".join(f"DETECTOR rec[-{k}]\n" for k in range(1, 5))
    later = "".join(f"DETECTOR rec[-{k}] rec[-{k + 8}]\n" for k in range(1, 5))
    lefts = zip((6, 5, 3, 2), (10, 9, 8, 7))
    last = "".join(f"DETECTOR rec[-{a}] rec[-{a - 1}] rec[-{b}] rec[-{b + 4}]\n" for a, b in lefts)
    readout = f"M({p}) 0 2 4 5 7 9\n{last}OBSERVABLE_INCLUDE(0) rec[-6]\nOBSERVABLE_INCLUDE(1) rec[-1]"
    return stim.Circuit(f"X 0 2 4\n{(layer + first) * 2}REPEAT {rounds - 2} {{\n{layer}{later}}}\n{readout}")


@pytest.mark.parametrize(
    "circuit",
    [
        experiment(3, 12, code="surface_code:rotated_memory_x"),
        experiment(5, 6, 0.005, "surface_code:unrotated_memory_z"),
        experiment(9, 20, 0.025, "repetition_code:memory"),
        experiment(3, 1, 0.01),
        without_resets(9),
    ],
    ids=["X basis", "unrotated", "repetition", "one round", "no resets"],
)
def test_other_codes(circuit):
    ours, theirs = errors_of(EXAMPLE["host_decoder"](GraphDecoder.from_circuit(circuit)), circuit, 20_000)
    assert theirs > 100 and ours <= 1.1 * theirs


def test_a_round_that_runs_out_is_flagged():
    circuit = experiment(5, 10)
    report = run_loop(
        EXAMPLE["compile_decoder"](GraphDecoder.from_circuit(circuit, budget=4), "host"), circuit, 300, seed=1
    )
    whole = surface(5)[1](report.measurements)
    assert 0 < report.flagged.sum() < 300 and report.outcomes.max() == 1
    np.testing.assert_array_equal(report.outcomes[~report.flagged], whole[~report.flagged])


def test_random_bits_are_flagged_within_the_bound():
    decoder, _, program = surface(5)
    report = run_loop(program, experiment(5, 8, 0.3), 5, seed=1)
    assert report.flagged.all() and report.worst_latency <= program.report.max_instructions


def test_a_very_long_circuit_builds_at_once():
    np.testing.assert_array_equal(
        GraphDecoder.from_circuit(experiment(3, 10**12)).paths.between,
        GraphDecoder.from_circuit(experiment(3, 7)).paths.between,
    )


@pytest.mark.filterwarnings("ignore:every result")
@pytest.mark.parametrize(
    ("target", "rounds", "noise"),
    [
        ("fpga-hls", 20, 0.006),
        ("fpga-verilog", 8, 0.006),
        pytest.param("fpga-verilog", 500, 0.003, marks=pytest.mark.sweep),
    ],
)
def test_it_builds_for_an_fpga(target, rounds, noise):
    decoder, circuit = surface(5)[0], experiment(5, rounds, noise)
    program, step = EXAMPLE["compile_decoder"](decoder, target), jax.jit(decoder.step)
    state, clocks = decoder.initial_state(), []
    for bits, final in zip(*EXAMPLE["pack_rounds"](decoder, circuit.compile_sampler(seed=1).sample(1))):
        outcome, wanted = (
            program.call_entry(*program.captured.flatten((state, bits[0], final))),
            step(state, bits[0], final),
        )
        jax.tree.map(np.testing.assert_array_equal, list(outcome.results), jax.tree.leaves(wanted))
        state, clocks = wanted[0], [*clocks, outcome.cycles or 0]
    print(f"clocks a round: mean {np.mean(clocks):.0f}, median {np.median(clocks):.0f}, most {max(clocks)}")


@pytest.mark.parametrize(
    ("circuit", "options", "words"),
    [
        (experiment(3, 4, code="color_code:memory_xyz"), {}, "not graph-like"),
        (experiment(5, 5, code="color_code:memory_xyz"), {}, "not graph-like"),
        (experiment(3, 3, 0), {}, "has none"),
        (experiment(3, 3), {"budget": 0}, "budget is a whole number"),
        (stim.Circuit("M 0\nM 1"), {}, "memory experiment"),
        ("circuit.stim", {}, "not str"),
    ],
)
def test_refusals(circuit, options, words):
    with pytest.raises(CompileError, match=words):
        GraphDecoder.from_circuit(circuit, **options)


def test_histogram_and_backlog():
    report = LoopReport(np.zeros(1), np.zeros(1), 6, 0, np.zeros(1, bool), np.array([[50, 320, 50, 50, 50, 100]]))
    counts, edges = report.histogram()
    assert counts.tolist() == [4, 1, 0, 1] and edges.tolist() == [32, 64, 128, 256, 512]
    backlog = report.backlog(period=1e-6, clock=100e6)
    assert backlog.waiting.tolist() == [0, 0, 1, 2, 3, 2]
    np.testing.assert_allclose(backlog.delays * 1e6, [0.5, 3.2, 2.7, 2.2, 1.7, 1.7])
    assert "falls behind" in str(backlog) and "keeps up" in str(report.backlog(2e-6, 100e6))
    with pytest.raises(BarejaxError, match="period"):
        report.backlog(0, 1e8)
