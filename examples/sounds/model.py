"""Tells four sounds apart from a quarter of a second of 16 kHz PCM: MFCC features, then a small Flax network."""

from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from scipy.fft import dct

LABELS = ("rising", "falling", "warble", "hiss")
RATE, FRAME, FRAMES, BANDS, COEFFICIENTS = 16_000, 256, 16, 24, 10
SAMPLES = FRAME * FRAMES
WEIGHTS = Path("build/sounds.msgpack")


def _mel_filters():
    mel = np.log1p(np.fft.rfftfreq(FRAME, 1 / RATE) / 700)
    edges = np.linspace(np.log1p(200 / 700), np.log1p(4000 / 700), BANDS + 2)
    return np.stack([np.interp(mel, edges[i : i + 3], [0, 1, 0]) for i in range(BANDS)], axis=1).astype(np.float32)


WINDOW = (np.hanning(FRAME) / 32768).astype(np.float32)
MEL = _mel_filters()
DCT = dct(np.eye(BANDS), norm="ortho")[:, :COEFFICIENTS].astype(np.float32)


def mfcc(pcm):
    """int16[SAMPLES] to float32[FRAMES, COEFFICIENTS, 1]."""

    def one_frame(frame):
        spectrum = jnp.fft.rfft(frame * WINDOW)
        return jnp.log((spectrum.real**2 + spectrum.imag**2) @ MEL + 1e-4) @ DCT

    # One frame at a time, so that the board holds one spectrum and not sixteen.
    return jax.lax.map(one_frame, pcm.reshape(FRAMES, FRAME))[..., None]


class Network(nn.Module):
    @nn.compact
    def __call__(self, x, training=False):
        def normalised(x):
            return nn.relu(nn.BatchNorm(use_running_average=not training, momentum=0.9)(x))

        x = normalised(nn.Conv(16, (5, 4), strides=2, use_bias=False)(x))
        x = normalised(nn.Conv(16, (3, 3), feature_group_count=16, use_bias=False)(x))
        x = normalised(nn.Conv(16, (1, 1), use_bias=False)(x))
        return nn.Dense(len(LABELS))(x.mean(axis=(-3, -2)))


def recordings(count, seed):
    """Synthetic clips and their labels. Put real recordings here."""
    random = np.random.default_rng(seed)
    labels, time = np.arange(count) % len(LABELS), np.linspace(0, 1, SAMPLES)
    clips = []
    for label in labels:
        contour = (time, 1 - time, 0.5 + 0.5 * np.sin(random.uniform(15, 25) * time), random.uniform(-3, 4, SAMPLES))
        pitch = random.uniform(400, 1200) * (1 + random.uniform(0.4, 1) * contour[label])
        tone = np.sin(2 * np.pi * np.cumsum(pitch) / RATE)
        clips.append(random.uniform(2000, 8000) * (tone + random.uniform(0.1, 0.7) * random.normal(size=SAMPLES)))
    return np.clip(clips, -32768, 32767).astype(np.int16), labels
