"""Draw docs/decoder.svg: the surface code's logical errors against the noise. Needs Matplotlib."""

import sys

import matplotlib.pyplot as plt
from surface_code import compile_decoder, matching_errors, memory_experiment

from barejax.quantum import run_loop

NOISES = (0.001, 0.002, 0.003, 0.005, 0.007, 0.01)
SHOTS = {3: 50_000, 100: 4_000}  # by rounds


def main(path):
    program = compile_decoder("host")  # one table, built for a noise of 0.003, serves every point
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "decoder"})
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for (rounds, shots), colour in zip(SHOTS.items(), ("tab:blue", "tab:orange")):
        window, matching = [], []
        for noise in NOISES:
            circuit = memory_experiment(rounds, noise)
            report = run_loop(program, circuit, shots, seed=1)
            window.append(report.outcomes.mean())
            matching.append(matching_errors(circuit, report.measurements) / shots)
            print(f"{rounds} rounds, noise {noise}: {window[-1]:.5f}, PyMatching {matching[-1]:.5f}")
        axes.loglog(NOISES, window, "o-", color=colour, label=f"window decoder, {rounds} rounds")
        axes.loglog(NOISES, matching, "x--", color="black", linewidth=0.8, label="PyMatching" if rounds == 3 else None)
    axes.set(xlabel="all four noise parameters", ylabel="logical errors per shot", title="rotated_memory_z, distance 3")
    axes.set_xticks(NOISES, map(str, NOISES))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "decoder.svg")
