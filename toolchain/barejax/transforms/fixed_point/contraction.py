"""Sums of products. Both operands are brought to formats in which the terms of each sum share a binary point."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed, Numbers, like
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.emitter import Emitter
from barejax.transforms.fixed_point.recursion import SMALL, count
from barejax.transforms.fixed_point.sparse import sparse_product
from barejax.transforms.inliner import Node

_NOTHING = -4000  # the exponent of zero
_MOST_UNROLLED_TAPS = 256

Bound = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the sums, from the magnitudes of the operands' elements


def _exponents(x: Fixed, by_element: bool) -> np.ndarray:
    exact = x if isinstance(x.data, jax.Array) or not by_element else Fixed(x.data, x.fraction, x.data, x.data)
    return np.broadcast_to(np.where(exact.is_zero, _NOTHING, exact.bits - exact.fraction), x.data.shape)


def _magnitudes(x: Fixed, fraction: Numbers) -> np.ndarray:
    size = np.ldexp(np.abs(x.data.astype(np.float64)), -x.fraction) if x.is_constant else x.size
    return np.broadcast_to(np.ceil(np.ldexp(size, fraction)), x.data.shape)


def _sums_top_halves(path: Datapath) -> bool:
    return path.keeps_top_half and not path.long_accumulate and not (path.is_careful and path.long_multiply)


def _fit(
    path: Datapath, operands: list[Fixed], exponents: list[np.ndarray], bound: Bound, whole: bool = True
) -> tuple[Fixed, Fixed, np.ndarray]:
    """Each operand as a word that holds 2**exponent, or with fewer bits if the sums need that, and their bound."""
    word = min(path.bits, 32) - 1
    bits = [
        word if x.fraction.ndim or np.ndim(e) or not whole else min(word, int(x.bits.max()))
        for x, e in zip(operands, exponents)
    ]

    def worst(bits: list[int]) -> np.ndarray:
        return bound(*(_magnitudes(x, n - e) for x, n, e in zip(operands, bits, exponents)))

    def within(limit: int) -> list[int]:
        """A constant gives up its bits first, which costs nothing at run time."""
        cut = list(bits)
        while worst(cut).max(initial=0) >= 2.0**limit * (1 - 1e-9):
            lead = [n + x.is_constant * word // 4 for n, x in zip(cut, operands)]
            cut[int(lead[1] >= lead[0])] -= 1
        return cut

    in_a_register = within(31) if not (path.is_fpga or path.keeps_top_half) else None
    affordable = 4 if path.long_accumulate else 8
    bits = in_a_register if in_a_register and sum(bits) - sum(in_a_register) <= affordable else within(62)
    left, right = (fx.saturate(x, n - e, word + 1, path.rounds(n)) for x, n, e in zip(operands, bits, exponents))
    return left, right, np.ceil(worst(bits) * (1 + 1e-12)).astype(np.int64)


def _finish(path: Datapath, data: fx.Data, fraction: Numbers, bound: Numbers) -> Fixed:
    total = Fixed(data, fraction, -bound, bound)
    if total.fits(path.room + 1):
        return total
    # With one shift for all, the result is at best the top word of each sum.
    total = fx.rescale(total, total.fraction - (int(total.bits.max()) + path.is_careful - path.room), path.is_careful)
    return Fixed(total.working(), total.fraction, total.low, total.high)


def _balance(left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """Exponents of the form row + inner and column - inner, which cover the given ones as closely as may be.

    A vector gets its own, and so does a covariance, whose entries go as the product of two deviations.
    """

    def deviation(x: np.ndarray) -> np.ndarray:
        found = (x - x.max(axis=2, keepdims=True)).max(axis=1, keepdims=True, where=x > _NOTHING, initial=_NOTHING)
        return np.where(found > _NOTHING, found, 0)

    def cover(inner: np.ndarray) -> tuple[list[np.ndarray], int]:
        rows, columns = ((x + sign * inner).max(axis=2, keepdims=True) for x, sign in ((left, -1), (right, 1)))
        rows, columns = (fx.compact(x, x < _NOTHING // 2) + np.zeros_like(x) for x in (rows, columns))
        return [rows + inner, columns - inner], rows.sum() * columns.size + columns.sum() * rows.size

    choices = (np.zeros((1, 1, 1), np.int64), deviation(left), -deviation(right))
    return min(map(cover, choices), key=lambda choice: choice[1])[0]


def _as_rows(x: Fixed, batch: tuple[int, ...], summed: tuple[int, ...]) -> Fixed:
    free = tuple(axis for axis in range(x.data.ndim) if axis not in batch + summed)
    shape = [math.prod(x.data.shape[axis] for axis in axes) for axes in (batch, free, summed)]
    return x.rearranged(lambda array: array.transpose(batch + free + summed).reshape(shape))


def dot(emitter: Emitter, node: Node) -> Fixed:
    path, by_element, shape = emitter.formats.path(node.outputs[0]), emitter.by_element(node), node.outputs[0].shape
    if not all(map(count, node.inputs)):
        return fx.constant(np.zeros(shape))
    summed, batch = node.params["dimension_numbers"]
    given = [emitter.factor(x, node, count(x) <= SMALL or x.is_constant) for x in node.inputs]
    operands = [_as_rows(x, tuple(b), tuple(s)) for x, b, s in zip(given, batch, summed)]
    if by_element and not path.is_fpga and (sparse := sparse_product(path, *operands)):
        return sparse.rearranged(lambda array: array.reshape(shape))
    if by_element or any(x.fraction.ndim for x in operands if not x.is_constant):
        exponents = _balance(*(_exponents(x, True) for x in operands))
        # Without a format for each sum, the rows and the columns each share the largest.
        exponents = [fx.compact(e if by_element else e - e[..., :1] + e[..., :1].max()) for e in exponents]
    else:
        exponents = [fx.compact(_exponents(x, False).max()) for x in operands]
    in_halves = _sums_top_halves(path)
    left, right, bound = _fit(path, operands, exponents, lambda a, b: a @ b.swapaxes(1, 2), not in_halves)
    for value, x in zip(node.inputs, (left, right)):
        if not x.fraction.ndim:
            emitter.rounded(value, x)

    fraction = _fractions_of_sums(left, right)
    bound = bound if by_element else bound.max()
    if in_halves:
        terms = path.top_half(jnp.asarray(left.data)[:, :, None], jnp.asarray(right.data)[:, None])
        data, fraction = terms.sum(axis=3, dtype=np.int32), fraction - 32
        data = data + like(path.shortfall(terms.shape[3]) * (bound > 0), data)
        bound = (bound >> 32) + 2 * terms.shape[3] * (bound > 0)
    else:
        numbers = (((2,), (2,)), ((0,), (0,)))
        data = lax.dot_general(left.data, right.data, numbers, preferred_element_type=fx.working_type(bound))
    return _finish(path, data, fraction, bound).rearranged(lambda array: array.reshape(shape))


def _fractions_of_sums(left: Fixed, right: Fixed) -> Numbers:
    if not (left.fraction.ndim or right.fraction.ndim):
        return left.fraction + right.fraction
    a, b = (np.where(x.is_zero, _NOTHING, np.broadcast_to(x.fraction, x.data.shape)) for x in (left, right))
    found = (a[:, :, None] + b[:, None]).max(axis=3)
    return fx.compact(found, found < _NOTHING // 2)


def convolution(emitter: Emitter, node: Node) -> Fixed:
    path, numbers = emitter.formats.path(node.outputs[0]), node.params["dimension_numbers"]
    operands = [emitter.factor(value, node, by_element=False) for value in node.inputs]
    if _is_short_filter(node) and not path.is_fpga and not path.long_accumulate:
        return _unrolled_filter(path, node, *operands)

    def bound(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.asarray(left.max(initial=0) * right.sum(axis=tuple(numbers.rhs_spec[1:])).max(initial=0))

    left, right, worst = _fit(path, operands, [fx.compact(_exponents(x, False).max()) for x in operands], bound)
    for value, x in zip(node.inputs, (left, right)):
        emitter.rounded(value, x)
    (data,) = node.apply(left.data, right.data, preferred_element_type=fx.working_type(worst), precision=None)
    return _finish(path, data, left.fraction + right.fraction, worst)


def _is_short_filter(node: Node) -> bool:
    """Constant taps along the one axis of a signal, perhaps of several signals."""
    (signal, taps), params = node.inputs, node.params
    numbers = params["dimension_numbers"]
    is_plain = len(signal.shape) == 3 and params["lhs_dilation"] == (1,) and numbers.lhs_spec == numbers.out_spec
    is_single = is_plain and count(taps) == taps.shape[numbers.rhs_spec[2]] and count(node.outputs[0]) > 0
    return is_single and taps.is_constant and count(taps) <= _MOST_UNROLLED_TAPS


def _unrolled_filter(path: Datapath, node: Node, signal: Fixed, taps: Fixed) -> Fixed:
    """Where a product and its sum are two instructions, each tap is a constant, and equal taps multiply once."""
    params, axis = node.params, node.params["dimension_numbers"].lhs_spec[2]
    if path.keeps_top_half:  # two inputs are added before they are multiplied
        signal = fx.saturate(signal, signal.fraction + 30 - signal.bits, 31, rounds=False)
    else:
        signal = fx.saturate(signal, signal.fraction - max(signal.bits - (path.bits - 1), 0), path.bits)
    real = np.ldexp(taps.data.ravel().astype(np.float64), -taps.fraction)
    largest = max(-int(signal.low), int(signal.high), 1)
    total = (2.0**62 if path.keeps_top_half else 2.0**31) / largest - real.size
    fraction = min(fx.fraction_for(np.abs(real).max(), 32), -fx.exponent_of(np.abs(real).sum() / total))
    weights = fx.quantize(real, fraction, fx.word_limits(32)).data

    before, after = params["padding"][0]
    padding = [(before, after, 0) if i == axis else (0, 0, 0) for i in range(3)]
    padded, (stride,) = lax.pad(signal.data, signal.data.dtype.type(0), padding), params["window_strides"]
    span = (node.outputs[0].shape[axis] - 1) * stride + 1

    def delayed(tap: int) -> fx.Data:
        start = tap * params["rhs_dilation"][0]
        return lax.slice_in_dim(padded, start, start + span, stride, axis).astype(np.int32)

    terms, last = [], len(weights) - 1
    for tap, weight in enumerate(weights):
        is_paired = abs(weights[last - tap]) == abs(weight) and 2 * tap != last
        if weight and not (is_paired and 2 * tap > last):
            combine = lax.add if weights[last - tap] == weight else lax.sub
            inputs = combine(delayed(tap), delayed(last - tap)) if is_paired else delayed(tap)
            terms.append(path.top_half(inputs, weight) if path.keeps_top_half else inputs * weight)
    bound, shift = largest * int(np.abs(weights.astype(np.int64)).sum()), 32 * path.keeps_top_half
    bound = (bound >> shift) + 2 * len(weights) * path.keeps_top_half
    data = jnp.full(node.outputs[0].shape, path.shortfall(len(terms)), np.int32)
    for term in terms:  # without the barrier, LLVM computes all the products first, and spills them
        data = lax.optimization_barrier(data + term)
    return Fixed(data, signal.fraction + fraction - shift, -bound, bound)
