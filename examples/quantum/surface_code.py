"""Decode the distance-3 surface code round by round on a microcontroller, and compare with PyMatching."""

import argparse

import numpy as np
import pymatching
import stim

import barejax
from barejax.quantum import WindowDecoder, run_loop

NOISE = 0.003


def memory_experiment(rounds, noise=NOISE):
    return stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=3,
        rounds=rounds,
        after_clifford_depolarization=noise,
        after_reset_flip_probability=noise,
        before_measure_flip_probability=noise,
        before_round_data_depolarization=noise,
    )


decoder = WindowDecoder.from_circuit(memory_experiment(rounds=5))


def step(state, bits, final):
    return decoder.step(state, bits, final)


def example_inputs():
    return decoder.initial_state(), np.uint32(0), np.False_


def compile_decoder(target):
    return barejax.compile(step, *example_inputs(), target=target, name="decoder", state=(0,))


def matching_errors(circuit, measurements):
    """How many of these shots PyMatching gets wrong, when it sees each shot whole."""
    events, flips = circuit.compile_m2d_converter().convert(measurements=measurements, separate_observables=True)
    matching = pymatching.Matching.from_detector_error_model(circuit.detector_error_model(decompose_errors=True))
    return int((matching.decode_batch(events) != flips).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cortex-m4f")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--shots", type=int, default=1000)
    options = parser.parse_args()

    program, circuit = compile_decoder(options.target), memory_experiment(options.rounds)
    report = run_loop(program, circuit, options.shots, seed=1)
    print(report)
    print(f"logical errors: {report.outcomes.sum()}, and PyMatching's {matching_errors(circuit, report.measurements)}")
    print(program.report)
