"""A fourth-order low-pass filter that takes blocks of 32 readings from a 12-bit ADC and gives volts."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.signal import butter

SECTIONS = butter(4, 50, fs=1000, output="sos").astype(np.float32)
VOLTS_PER_COUNT = 3.3 / 4095


def filter_sample(delays, sample):
    updated = []
    for (b0, b1, b2, _, a1, a2), (d1, d2) in zip(SECTIONS, delays):
        out = b0 * sample + d1
        updated.append(jnp.stack([b1 * sample - a1 * out + d2, b2 * sample - a2 * out]))
        sample = out
    return jnp.stack(updated), sample


def lowpass(delays, counts):
    return lax.scan(filter_sample, delays, counts.astype(jnp.float32) * VOLTS_PER_COUNT)


def example_inputs():
    return np.zeros((2, 2), np.float32), np.random.default_rng(0).integers(0, 4096, 32).astype(np.uint16)
