"""The integer ports of a fixed-point program, and the floats that they stand for."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from barejax.errors import BarejaxWarning, RunError
from barejax.support.signature import Leaf
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.formats import Format, as_pairs


def port(leaf: Leaf, form: Format) -> Leaf:
    shape = (*leaf.shape, 2) if leaf.dtype.kind == "c" else leaf.shape
    fractions = np.broadcast_to(form.fraction, shape).ravel().tolist() if form.fraction.ndim else [int(form.fraction)]
    scale = 2.0 ** -fractions[0] if len(fractions) == 1 else None
    return replace(
        leaf,
        shape=shape,
        dtype=fx.container(form.bits),
        scale=scale,
        zero_point=None if scale is None else 0,
        fraction_bits=tuple(fractions),
        word_length=form.bits,
    )


def _scales(leaf: Leaf) -> np.ndarray:
    return 2.0 ** -np.reshape(leaf.fraction_bits, () if leaf.scale else leaf.shape)


def to_integers(leaf: Leaf, value: ArrayLike, warns: bool) -> np.ndarray:
    """`value` may have more axes in front."""
    if not leaf.fraction_bits:
        return np.asarray(value, leaf.dtype)
    (low, high), scales = fx.word_limits(leaf.word_length), _scales(leaf)
    steps = np.floor(as_pairs(np.asarray(value)).astype(np.float64) / scales + 0.5)  # as the header's helper does
    if np.isnan(steps).any():
        raise RunError(f"{leaf.name} holds NaN, which fixed point cannot represent")
    if warns and (outside := (steps < low) | (steps > high)).any():
        scale = np.broadcast_to(scales, steps.shape)[outside][0]
        element = "" if leaf.scale else str(np.argwhere(outside)[0].tolist())
        warn(f"{leaf.name}{element} saturates: its format holds {low * scale:g} to {high * scale:g}")
    return np.asarray(np.clip(steps, low, high), leaf.dtype)


def to_reals(leaf: Leaf, original: Leaf, array: np.ndarray) -> np.ndarray:
    """In double precision."""
    if not leaf.fraction_bits:
        return array
    reals = np.asarray(array, np.float64) * _scales(leaf)
    return reals[..., 0] + 1j * reals[..., 1] if original.dtype.kind == "c" else reals


def warn(message: str) -> None:
    warnings.warn(message, BarejaxWarning, stacklevel=3)
