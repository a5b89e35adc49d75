"""Sums and products of quantised tensors, element by element, in int32 with one multiplication for each operand."""

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from barejax.transforms.int8.affine import Affine, Quantized
from barejax.transforms.int8.fixed_point import Array

Term = tuple[Quantized, np.ndarray]  # with its constant gain
_ROOM = 0.99 * 2**31


def _largest(constant: np.ndarray) -> float:
    return float(np.abs(constant).max())


def _shift_for(most_steps: float) -> int:
    """The fractional bits that int32 has room for beside a result of up to this many steps."""
    return min(math.floor(math.log2(_ROOM / (most_steps + 1))), 30)


def _addend(offset: np.ndarray, shift: int) -> np.ndarray:
    """What adds `offset` to the result of a shift, and rounds it."""
    return np.floor((offset + 0.5) * 2.0**shift).astype(np.int32)


def finest_sum(terms: Sequence[Term], offset: np.ndarray) -> float:
    """The finest scale that the result of `weighted_sum` may have."""
    return (sum(x.affine.reach * x.affine.scale * _largest(gain) for x, gain in terms) + _largest(offset)) / 2**22


def weighted_sum(terms: Sequence[Term], offset: np.ndarray, target: Affine) -> Array:
    """The sum of gain * x and `offset`, as the target's integers before they saturate."""
    steps = finest_sum(terms, offset) * 2**22 / target.scale
    shift, products = _shift_for(2 * steps + abs(target.zero_point)), []
    offset = offset / target.scale + target.zero_point
    for x, gain in terms:
        multiplier = np.rint(gain * x.affine.scale / target.scale * 2.0**shift)
        products.append(x.integers.astype(np.int32) * multiplier.astype(np.int32))
        offset = offset - multiplier * x.affine.zero_point / 2.0**shift
    return (functools.reduce(operator.add, products) + _addend(offset, shift)) >> shift


def converted(x: Quantized, target: Affine) -> Quantized:
    if x.affine == target:
        return x
    term, zero = [(x, np.ones(()))], np.zeros(())
    if finest_sum(term, zero) > target.scale:  # all but 0 saturates, or nearly
        return Quantized(target.quantize_quickly(x.affine.dequantize(x.integers)), target)
    return Quantized(target.saturate(weighted_sum(term, zero, target)), target)


def finest_product(a: Quantized, b: Quantized, gain: np.ndarray, offset: np.ndarray) -> float:
    sizes = (x.affine.reach * x.affine.scale for x in (a, b))
    return (math.prod(sizes) * _largest(gain) + _largest(offset)) / 2**26


def product(a: Quantized, b: Quantized, gain: np.ndarray, offset: np.ndarray, target: Affine) -> Array:
    """gain * a * b + offset, as the target's integers before they saturate.

    The smaller operand is rescaled first, so that each element of the larger takes one multiplication and a shift.
    """
    a, b = sorted((a, b), key=lambda x: -jnp.size(x.integers))
    shift = _shift_for(finest_product(a, b, gain, offset) * 2**26 / target.scale + abs(target.zero_point))
    factor = weighted_sum([(b, gain)], np.zeros(()), Affine(target.scale / (a.affine.scale * 2.0**shift), 0))
    addend = _addend(offset / target.scale + target.zero_point, shift)
    if addend.size == 1 and factor.size < a.integers.size:  # the zero point is then dealt with in the smaller one too
        return (a.integers.astype(np.int32) * factor + (addend - factor * np.int32(a.affine.zero_point))) >> shift
    return (a.affine.centre(a.integers) * factor + addend) >> shift
