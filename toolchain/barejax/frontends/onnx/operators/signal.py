"""Fourier transforms. A complex tensor has a last axis of two, and a real one a last axis of one."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.onnx.operation import Op, rule
from barejax.frontends.onnx.operators.indexing import take
from barejax.transforms.int8.fixed_point import Array


def _joined(x: Array) -> Array:
    return x[..., 0] if x.shape[-1] == 1 else lax.complex(x[..., 0], x[..., 1])


def _parts(x: Array) -> Array:
    return jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x[..., None]


@rule("DFT")
def _transform(op: Op) -> Array:
    axis = op.axis(op.numbers(2, "axis", -2 if op.version >= 20 else 1)[0])
    transform = ((jnp.fft.fft, jnp.fft.rfft), (jnp.fft.ifft, jnp.fft.irfft))[op.attribute("inverse", 0)]
    length = op.numbers(1)[0] if op.has(1) else None
    return _parts(transform[op.attribute("onesided", 0)](_joined(op[0]), length, axis)).astype(op[0].dtype)


@rule("STFT")
def _short_time_transform(op: Op) -> Array:
    signal, (step,) = _joined(op[0]) if op[0].ndim == 3 else op[0], op.numbers(1)
    length = op.numbers(3)[0] if op.has(3) else len(op[2])
    frames = take(signal, np.arange(0, signal.shape[1] - length + 1, step)[:, None] + np.arange(length), 1)
    transform = jnp.fft.rfft if op.attribute("onesided", 1) else jnp.fft.fft
    return _parts(transform(frames * op[2] if op.has(2) else frames)).astype(op[0].dtype)
