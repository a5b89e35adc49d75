"""The same work in NumPy and in JAX. `python -m tests.frontends.numpy.twins` prints the cycles of each."""

import jax.numpy as jnp
import numpy as np
from scipy import signal

import barejax
from tests.agreement import load, normal

SECTIONS, TAPS = signal.butter(8, 0.2, output="sos"), signal.firwin(64, 0.2)
WEIGHTS = [normal(32, 16).astype(float), normal(4, 32).astype(float)]
F, H = np.eye(6) + np.eye(6, k=3) / 10, np.eye(3, 6)


def biquad(delays, block):
    return signal.sosfilt(SECTIONS, block, zi=delays)[::-1]


def fir(history, block):
    return signal.lfilter(TAPS, 1, block, zi=history)[::-1]


def written_for(xp):
    def kalman(x, p, z):
        x, p = F @ x, F @ p @ F.T + 0.01 * xp.eye(6)
        gain = xp.linalg.solve(H @ p @ H.T + xp.eye(3), H @ p).T
        return x + gain @ (z - H @ x), p - gain @ H @ p

    def features(window):
        spectrum = xp.abs(xp.fft.rfft((window - window.mean()) * np.hanning(len(window))))
        crossings = xp.count_nonzero(xp.diff(xp.signbit(window)))
        return xp.array([xp.sqrt(xp.mean(window**2)), xp.ptp(window), crossings, xp.argmax(spectrum)])

    def network(x):
        return xp.tanh(WEIGHTS[1] @ xp.maximum(WEIGHTS[0] @ x, 0))

    def wavetable(phases):
        position = xp.clip(phases, 0, 62)
        index = position.astype(int)
        return xp.take(TAPS, index) + (position - index) * xp.take(np.diff(TAPS), index)

    return [
        (kalman, normal(6), np.eye(6, dtype=np.float32), normal(3)),
        (features, normal(128)),
        (network, normal(16)),
        (wavetable, normal(64) * 30),
    ]


def cycles(function, *arguments, **options):
    return barejax.compile(function, *arguments, target="cortex-m4f", **options).profile(*arguments).cycles


def measured():
    """The name, the cycles in NumPy, and those in JAX."""
    for ours in (biquad, fir):
        theirs, *arguments = load(ours.__name__)
        yield ours.__name__, *(cycles(function, *arguments, state=(0,)) for function in (ours, theirs))
    for (ours, *arguments), (theirs, *_) in zip(written_for(np), written_for(jnp)):
        yield ours.__name__, cycles(ours, *arguments), cycles(theirs, *arguments)


if __name__ == "__main__":
    for name, ours, theirs in measured():
        print(f"{name:10} {ours:8,} {theirs:8,} {ours / theirs - 1:+.1%}", flush=True)
