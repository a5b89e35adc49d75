"""Decode a surface code of any distance round by round on a microcontroller, and compare with PyMatching."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pymatching
import stim

import barejax
from barejax.quantum import GraphDecoder, run_loop

BATCH = 20_000


def memory_experiment(distance, rounds, noise=0.003, code="surface_code:rotated_memory_z"):
    return stim.Circuit.generated(
        code,
        distance=distance,
        rounds=rounds,
        after_clifford_depolarization=noise,
        after_reset_flip_probability=noise,
        before_measure_flip_probability=noise,
        before_round_data_depolarization=noise,
    )


def compile_decoder(decoder, target):
    return barejax.compile(decoder.step, *decoder.example_inputs(), target=target, name="decoder", state=(0,))


def pack_rounds(decoder, measurements):
    """The shots' rounds one after another, as the step's `bits` and `final`."""
    shots, words = len(measurements), np.size(decoder.example_inputs()[1])
    syndromes = measurements[:, : -decoder.data_qubits].reshape(shots, -1, decoder.ancillas)
    bits = np.zeros((shots, syndromes.shape[1] + 1, 32 * words), bool)
    bits[:, :-1, : decoder.ancillas], bits[:, -1, : decoder.data_qubits] = (
        syndromes,
        measurements[:, -decoder.data_qubits :],
    )
    final = np.arange(bits.shape[1]) == bits.shape[1] - 1
    return np.packbits(bits, -1, bitorder="little").view(np.uint32).reshape(-1, words), np.tile(final, shots)


def host_decoder(decoder):
    """A function from shots' measurements to their outcomes. It is the same step, with many rounds in one call."""

    def stream(state, bits, final):
        return jax.lax.scan(lambda state, round_: decoder.step(state, *round_), state, (bits, final))

    fresh, bits, _ = decoder.example_inputs()
    program = barejax.compile(stream, fresh, jnp.zeros((BATCH, np.size(bits)), np.uint32), np.zeros(BATCH, bool))

    def decode(measurements):
        bits, final = pack_rounds(decoder, measurements)
        state, corrections = fresh, []
        for start in range(0, len(bits), BATCH):
            rows = np.arange(start, start + BATCH) % len(bits)
            state, batch = program(state, bits[rows], final[rows])
            corrections.append(batch)
        return np.bitwise_xor.reduce(np.concatenate(corrections)[: len(bits)].reshape(len(measurements), -1), axis=1)

    return decode


def matching_errors(circuit, measurements):
    """How many of these shots PyMatching gets wrong, when it sees each shot whole."""
    events, flips = circuit.compile_m2d_converter().convert(measurements=measurements, separate_observables=True)
    matching = pymatching.Matching.from_detector_error_model(circuit.detector_error_model(decompose_errors=True))
    return int((matching.decode_batch(events) != flips).any(axis=1).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cortex-m4f")
    parser.add_argument("--distance", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--shots", type=int, default=500)
    options = parser.parse_args()

    circuit = memory_experiment(options.distance, options.rounds)
    program = compile_decoder(GraphDecoder.from_circuit(circuit), options.target)
    report = run_loop(program, circuit, options.shots, seed=1)
    print(report)
    print(f"logical errors: {report.outcomes.sum()}, and PyMatching's {matching_errors(circuit, report.measurements)}")
    print(program.report)
