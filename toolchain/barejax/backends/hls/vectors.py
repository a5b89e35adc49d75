"""Inputs for the testbench, and what JAX makes of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.support.signature import Leaf, Signature
from barejax.transforms.fixed_point import FixedPoint

_CALIBRATION_SAMPLES = 7
_VARIATIONS = (0.75, 1.25)  # factors on the example's floats
_DRAWN = (3, 16)  # further inputs: with floats, and with integers alone


@dataclass(frozen=True)
class Call:
    reset: bool
    inputs: list[np.ndarray]  # without the state
    outputs: list[np.ndarray]


@dataclass(frozen=True)
class Vectors:
    """Calls in sequence: each takes the state that the last left, unless it resets."""

    initial_state: list[np.ndarray]
    calls: list[Call]

    @property
    def prove_nothing(self) -> bool:
        """Whether a design that always gives 0 would pass."""
        outputs = [x for call in self.calls for x in call.outputs if x.size]
        return bool(outputs) and not any(x.any() for x in outputs)


def _concrete(leaf: Leaf, example: Any, dtype: np.dtype, generator: np.random.Generator) -> np.ndarray:
    """The example's values. Where it has only a shape: zeros for a state, or else small positive numbers."""
    if not isinstance(example, jax.ShapeDtypeStruct) and np.shape(example) == leaf.shape:
        return np.asarray(example, dtype)
    if leaf.is_state:
        return np.zeros(leaf.shape, dtype)
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.asarray(generator.uniform(0.1, 1, leaf.shape)).astype(dtype)
    return np.asarray(generator.integers(*((0, 2) if dtype.kind == "b" else (1, 8)), leaf.shape)).astype(dtype)


def _drawn(example: np.ndarray, is_exact: bool, generator: np.random.Generator) -> np.ndarray:
    """Another input. Floats stay near the example, where rounding is known to be harmless, unless that is all zeros."""
    if jnp.issubdtype(example.dtype, jnp.inexact):
        return example if example.any() else np.asarray(generator.uniform(0.1, 1, example.shape)).astype(example.dtype)
    if example.dtype.kind == "b":
        return np.asarray(generator.random(example.shape) < 0.5)
    least, greatest = (np.iinfo(example.dtype).min, np.iinfo(example.dtype).max) if is_exact else (0, 7)
    numbers = generator.integers(least, greatest, example.shape, example.dtype, endpoint=True)
    return np.asarray(
        numbers >> example.dtype.type(generator.integers(8 * example.itemsize) * generator.integers(2) * is_exact)
    )


def make_vectors(
    signature: Signature,
    reference: Callable[..., Sequence[Any]],
    examples: Sequence[Any],
    fixed: FixedPoint | None,
    always_ends: bool,
) -> Vectors:
    """`reference` maps the flat inputs to the flat results. With `fixed`, its integer function takes that place.

    A function that may not end gets no inputs but those that it is meant for: the example, or the calibration's.
    """
    generator = np.random.default_rng(0)
    dtypes = [column.dtype for column in fixed.samples] if fixed else [leaf.dtype for leaf in signature.inputs]
    first = [_concrete(*fields, generator) for fields in zip(signature.inputs, examples, dtypes)]
    if fixed:
        initial = fixed.to_integers(
            [x if leaf.is_state else np.zeros_like(x) for x, leaf in zip(first, signature.inputs)]
        )
        rows = [first] if always_ends else []
        rows += map(list, zip(*(column[:_CALIBRATION_SAMPLES] for column in fixed.samples)))
        samples, reference = [fixed.to_integers(row, warn=False) for row in rows], fixed.evaluate
    else:
        initial, samples = first, [first]
        for factor in _VARIATIONS if always_ends else (1,):
            samples.append(
                [np.asarray(x * factor, x.dtype) if jnp.issubdtype(x.dtype, jnp.inexact) else x for x in first]
            )
        is_exact = not any(jnp.issubdtype(leaf.dtype, jnp.inexact) for leaf in signature.inputs + signature.outputs)
        if always_ends and not signature.failures:
            samples += [[_drawn(x, is_exact, generator) for x in first] for _ in range(_DRAWN[is_exact])]

    initial_state = [x for x, leaf in zip(initial, signature.inputs) if leaf.is_state]
    state, calls = initial_state, []
    for index, sample in enumerate(samples + samples[-1:] * bool(state)):
        reset = index == len(samples)  # the first call shows that the state also starts right without one
        carried = iter(initial_state if reset else state)
        arguments = [next(carried) if leaf.is_state else x for x, leaf in zip(sample, signature.inputs)]
        results = [np.asarray(x, leaf.dtype) for x, leaf in zip(reference(*arguments), signature.results)]
        inputs = [x for x, leaf in zip(sample, signature.inputs) if not leaf.is_state]
        calls.append(Call(reset, inputs, results[len(state) :]))
        state = results[: len(state)]
    return Vectors(initial_state, calls)
