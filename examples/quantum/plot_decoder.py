"""Draw docs/decoder.svg: the surface code's logical errors against the noise, by distance. Needs Matplotlib."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from graph_decoder import host_decoder, matching_errors, memory_experiment

from barejax.quantum import GraphDecoder

SHOTS = {0.002: 400_000, 0.003: 200_000, 0.005: 50_000, 0.007: 20_000}  # by noise
COLOURS = {3: "tab:blue", 5: "tab:orange", 7: "tab:green"}  # by distance


def error_rates(distance, noise):
    """The graph decoder's, in which a flagged shot counts as an error, and PyMatching's on the same shots."""
    circuit, shots = memory_experiment(distance, distance, noise), SHOTS[noise]
    measurements = circuit.compile_sampler(seed=1).sample(shots)
    outcomes = host_decoder(GraphDecoder.from_circuit(circuit))(measurements)
    rates = np.count_nonzero(outcomes) / shots, matching_errors(circuit, measurements) / shots
    print(f"distance {distance}, noise {noise}: {rates[0]:.5f}, PyMatching {rates[1]:.5f}")
    return rates


def main(path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "decoder"})
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    noises = list(SHOTS)
    for distance, colour in COLOURS.items():
        ours, theirs = zip(*(error_rates(distance, noise) for noise in noises))
        axes.loglog(noises, ours, "o-", color=colour, label=f"GraphDecoder, distance {distance}")
        axes.loglog(noises, theirs, "x--", color="black", linewidth=0.8, label="PyMatching" if distance == 7 else None)
    axes.set(xlabel="all four noise parameters", ylabel="logical errors per shot of d rounds", title="rotated_memory_z")
    axes.set_xticks(noises, map(str, noises))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "decoder.svg")
