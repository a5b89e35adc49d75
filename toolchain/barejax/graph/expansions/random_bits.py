"""`rng_bit_generator`, on which JAX's "rbg" keys rest, with the streams of XLA on a CPU."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import threefry2x32_p

from barejax.graph.expansions.operation import Expansion, Operation, Rule

_PHILOX_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_PHILOX_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


def _halves(word: jax.Array) -> tuple[jax.Array, jax.Array]:
    return word.astype(np.uint32), (word >> 32).astype(np.uint32)


def _joined(low: jax.Array, high: jax.Array) -> jax.Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


def _philox_round(_: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    a, b, c, d, key0, key1 = state
    low0, high0 = _halves(a.astype(np.uint64) * _PHILOX_MULTIPLIERS[0])
    low1, high1 = _halves(c.astype(np.uint64) * _PHILOX_MULTIPLIERS[1])
    return high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0, key0 + _PHILOX_KEY_STEPS[0], key1 + _PHILOX_KEY_STEPS[1]


def _philox(state: jax.Array, shape: tuple[int, ...], wide: bool) -> tuple[jax.Array, jax.Array]:
    # A state of two words has no room for the counter's upper half, and the key stands in for it.
    key, low, high = state[0], state[1], state[2 % len(state)]
    size = math.prod(shape)
    blocks = -(-size // (2 if wide else 4))

    def advanced(count: jax.Array | np.uint64) -> tuple[jax.Array, jax.Array]:
        return low + count, high + (low + count < low)

    def block(number: jax.Array) -> jax.Array:
        start = tuple(half for word in (*advanced(number), key) for half in _halves(word))
        words = lax.fori_loop(np.int32(0), np.int32(10), _philox_round, start)[:4]
        return jnp.stack([_joined(*words[:2]), _joined(*words[2:])] if wide else words)

    bits = lax.map(block, lax.iota(np.uint64, blocks)).reshape(-1)[:size].reshape(shape)
    return jnp.stack([key, *advanced(np.uint64(blocks))])[: len(state)], bits


def _threefry(state: jax.Array, shape: tuple[int, ...], wide: bool) -> tuple[jax.Array, jax.Array]:
    # Narrow results come in pairs along the first even axis, or else along the longest.
    counted = list(shape or (1,))
    axis = next((i for i, n in enumerate(counted) if n % 2 == 0), int(np.argmax(counted)))
    length = counted[axis]
    if not wide:
        counted[axis] = (length + 1) // 2
    size = math.prod(counted)
    counters = _halves(state[1] + lax.iota(np.uint64, size).reshape(counted))
    words = threefry2x32_p.bind(*(jnp.broadcast_to(half, counted) for half in _halves(state[0])), *counters)
    if wide:
        bits = _joined(*words)
    else:
        counted[axis] *= 2
        bits = lax.slice_in_dim(jnp.stack(words, axis + 1).reshape(counted), 0, length, axis=axis)
    return jnp.stack([state[0], state[1] + np.uint64(size)]), bits.reshape(shape)


def _expand(operation: Operation) -> Expansion | None:
    (state,), (_, result) = operation.operands, operation.results
    threefry = operation.attributes["rng_algorithm"] == "THREE_FRY"
    if state.dtype != np.uint64 or state.shape not in ([(2,)] if threefry else [(2,), (3,)]):
        return None
    width = result.dtype.itemsize

    def generate(state: jax.Array) -> list[jax.Array]:
        state, bits = (_threefry if threefry else _philox)(state, result.shape, wide=width == 8)
        return [state, lax.bitcast_convert_type(bits.astype(f"u{width}"), result.dtype)]

    return generate


RULES: dict[str, Rule] = {"stablehlo.rng_bit_generator": _expand}
