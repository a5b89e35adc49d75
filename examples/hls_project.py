"""An envelope detector as a streaming FPGA block for the PYNQ-Z2, in 16-bit fixed point.

python examples/hls_project.py build/envelope
"""

import sys

import jax.numpy as jnp
import numpy as np
from scipy.signal import firwin

import barejax

BLOCK = 32
TAPS = firwin(16, 0.05).astype(np.float32)


def envelope(history, block):
    power = jnp.concatenate([history, block * block])
    smooth = jnp.convolve(power, TAPS, mode="valid")
    return power[BLOCK:], jnp.sqrt(2 * smooth)


def example_inputs():
    return np.zeros(len(TAPS) - 1, np.float32), recording(1)[0]


def recording(blocks, seed=0):
    """A tone whose loudness drifts, with some noise."""
    time = np.arange(blocks * BLOCK)
    tone = (0.6 + 0.4 * np.sin(time / 150)) * np.sin(time * 0.9)
    noise = np.random.default_rng(seed).normal(0, 0.02, time.size)
    return (tone + noise).astype(np.float32).reshape(blocks, BLOCK)


def main(folder):
    history, block = example_inputs()
    program = barejax.compile(
        envelope,
        history,
        block,
        board="pynq-z2",
        state=(0,),
        fixed_point=16,
        calibration=[(history, block) for block in recording(50)],
        hls=barejax.HlsOptions(interface="axi-stream"),
    )
    print(program.report)

    fixed_history, largest = history, 0.0
    for block in recording(20, seed=1):
        history, expected = envelope(history, block)
        fixed_history, got = program(fixed_history, block)
        largest = max(largest, float(np.abs(got - expected).max()))
    print(f"largest error on another recording: {largest:.1e}")
    program.save(folder)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "build/envelope")
