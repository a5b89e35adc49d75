"""Protect a bit with the three-qubit repetition code and a streaming decoder in a few lines of JAX."""

import jax.numpy as jnp
import numpy as np
import stim

import barejax
from barejax.quantum import run_loop

# By syndrome: the one data qubit whose flip explains it.
CULPRIT = np.array([0b000, 0b001, 0b100, 0b010], np.uint32)


def syndrome_of(data):
    return (data ^ data >> 1) & 0b11


def step(state, bits, final):
    """The state is the data qubits that are believed to have flipped, and the last round's syndrome."""
    flipped, previous = state
    syndrome = jnp.where(final, syndrome_of(bits), bits & 0b11)

    # One wrong measurement looks like a flip, so wait to see a syndrome twice. The final readout has no second time.
    is_trusted = final | (syndrome == previous)
    flipped ^= jnp.where(is_trusted, jnp.asarray(CULPRIT)[syndrome ^ syndrome_of(flipped)], 0)
    return (flipped, syndrome), jnp.where(final, (bits ^ flipped) & 1, 0)


def example_inputs():
    return (np.uint32(0), np.uint32(0)), np.uint32(0), np.False_


def memory_experiment(rounds, noise=0.01):
    return stim.Circuit.generated(
        "repetition_code:memory",
        distance=3,
        rounds=rounds,
        before_round_data_depolarization=noise,
        before_measure_flip_probability=noise,
    )


if __name__ == "__main__":
    program = barejax.compile(step, *example_inputs(), target="cortex-m4f", name="repetition", state=(0,))
    report = run_loop(program, memory_experiment(rounds=20), shots=1000, seed=1)
    print(report)
    print(f"wrong: {report.measurements[:, -1].mean():.1%} undecoded, {report.outcomes.mean():.1%} decoded")
