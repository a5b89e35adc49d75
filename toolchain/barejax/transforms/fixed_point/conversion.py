"""Turn a float function into an integer one that the ordinary pipeline compiles."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from barejax.errors import BarejaxWarning, CompileError, RunError
from barejax.support.jax_internals import enable_x64
from barejax.support.signature import Leaf, Signature
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.calibration import calibrate, run_samples, stack_samples, values_of
from barejax.transforms.fixed_point.emitter import Emitter
from barejax.transforms.fixed_point.report import FixedPointReport, ResultError, TensorFormat
from barejax.transforms.fixed_point.rewrites import find_rewrite
from barejax.transforms.fixed_point.rules import RULES, check_supported
from barejax.transforms.fixed_point.tally import Tally
from barejax.transforms.inliner import Body, Value, inline

WORD_LENGTHS = range(4, 33)
_SPARE_BIT_FROM = 12  # words this long keep a bit for values up to twice those seen
_POOR_ACCURACY = 0.1  # the RMS error, as a part of the result's own RMS, that draws a warning


def convert(
    jaxpr: core.ClosedJaxpr, signature: Signature, word_length: Any, calibration: Sequence[Sequence[Any]] | None
) -> FixedPoint:
    """`jaxpr` maps `signature.inputs` to `signature.results`. Each calibration sample has an array for each input."""
    if not isinstance(word_length, numbers.Integral) or word_length not in WORD_LENGTHS:
        raise CompileError(f"fixed_point is a word length from 4 to 32 bits, not {word_length!r}")
    if signature.dimensions:
        raise CompileError("fixed_point needs static shapes, so it cannot go with variants or bounds")
    if not signature.inputs:
        raise CompileError("fixed_point needs a function that has inputs to calibrate with")
    if calibration is None or not len(calibration):
        raise CompileError(
            "fixed_point needs calibration inputs, from which each tensor gets its binary point\n"
            "  try: calibration=[(x0,), (x1,), ...], a list of argument tuples like those the hardware will see"
        )
    samples = stack_samples(signature, calibration)
    program = inline(jaxpr, find_rewrite)
    for value, leaf in zip(program.inputs, signature.inputs):
        value.name = leaf.name
    with enable_x64():
        return FixedPoint(program, signature, int(word_length), samples)


class FixedPoint:
    """`function` has the ports in `signature`. It computes with int64, so trace and lower it with x64 on."""

    def __init__(self, program: Body, original: Signature, bits: int, samples: list[np.ndarray]) -> None:
        self._program, self._bits, self.original, self.samples = program, bits, original, samples
        inputs = program.inputs
        # A state leaves in the format that it came in.
        self._results = [tensor for tensor, leaf in zip(inputs, original.inputs) if leaf.is_state]
        self._results += [Value(leaf, name=leaf.name) for leaf in original.outputs]
        self._check_types()
        self._peaks, expected = calibrate(program, self._results, samples, original)
        headroom = 2 if bits >= _SPARE_BIT_FROM else 1
        self._fractions = {number: fx.fraction_for(headroom * peak, bits) for number, peak in self._peaks.items()}
        self.signature = replace(
            original,
            inputs=tuple(map(self._port, original.inputs, inputs)),
            outputs=tuple(map(self._port, original.outputs, self._results[len(original.states) :])),
        )
        for tensor in inputs:
            if tensor.is_float and tensor.users and 0 not in tensor.shape and not self._peaks[tensor.number]:
                _warn(f"{tensor.name} is zero in every calibration sample, so its range is taken to be -1 to 1")
        self._jitted = jax.jit(self.function)
        self.report = self._measure(expected)

    def _check_types(self) -> None:
        check_supported(self._program)
        for tensor in self._program.inputs + self._results:
            if jnp.issubdtype(tensor.dtype, jnp.complexfloating):
                raise CompileError(f"{tensor.name} is complex, and complex numbers have no fixed-point form")
        if not any(tensor.is_float for tensor in values_of(self._program)):
            raise CompileError("fixed_point is for float functions, and this one computes only with integers")

    def _port(self, leaf: Leaf, tensor: Value) -> Leaf:
        if not tensor.is_float:
            return leaf
        return replace(leaf, dtype=fx.container(self._bits), scale=2.0 ** -self._fractions[tensor.number], zero_point=0)

    def _run(self, emitter: Emitter, arguments: Sequence[Array]) -> list[Array]:
        values = emitter.unpack_all(self._program.inputs, arguments)
        for index, value in enumerate(values):
            if isinstance(value, fx.Fixed):  # its C type may hold more than a word
                low, high = fx.word_limits(8 * value.data.dtype.itemsize)
                values[index] = fx.clip(replace(value, low=low, high=high), value.low, value.high)
        return emitter.run(self._program, values, self._results)

    def function(self, *arguments: Array) -> list[Array]:
        return self._run(Emitter(RULES, self._bits, self._fractions, {}), arguments)

    def evaluate(self, *arguments: np.ndarray) -> list[np.ndarray]:
        """What XLA computes for `function`."""
        with enable_x64():
            return jax.device_get(self._jitted(*arguments))

    def to_integers(self, inputs: Sequence[Any], warn: bool = True) -> list[np.ndarray]:
        """What the ports receive for these inputs of the float function."""
        arrays, (low, high) = [], fx.word_limits(self._bits)
        for value, leaf, tensor in zip(inputs, self.signature.inputs, self._program.inputs):
            array = np.asarray(value)
            if tensor.is_float:
                assert leaf.scale
                array = np.rint(array.astype(np.float64) / leaf.scale)
                if np.isnan(array).any():
                    raise RunError(f"{leaf.name} holds NaN, which fixed point cannot represent")
                if warn and ((array < low) | (array > high)).any():
                    _warn(f"{leaf.name} saturates: its format holds {low * leaf.scale:g} to {high * leaf.scale:g}")
                array = np.clip(array, low, high)
            arrays.append(np.asarray(array, leaf.dtype))
        return arrays

    def _real_values(self, results: Sequence[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(results, self._results, self.signature.results)
        return [
            array.astype(np.float64) * (leaf.scale or 1) if tensor.is_float else array for array, tensor, leaf in pairs
        ]

    def to_floats(self, results: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(x, leaf.dtype) for x, leaf in zip(self._real_values(results), self.original.results)]

    def _measure(self, expected: Sequence[np.ndarray]) -> FixedPointReport:
        formats = {tensor: self._fractions[tensor.number] for tensor in self._program.inputs if tensor.is_float}

        def run(tally: Tally, arguments: list[Array]) -> tuple[Tally, list[Array]]:
            emitter = Emitter(RULES, self._bits, self._fractions, tally)
            results = self._run(emitter, arguments)
            formats.update(emitter.formats)
            return emitter.state, results

        counts: Any = dict.fromkeys(self._peaks, np.int64(0))
        integers = self.to_integers(self.samples, warn=False)
        counts, results = run_samples(self._program, run, counts, integers, self.original)
        errors = map(self._error, self.original.results, self._real_values(results), expected)
        rows = [self._row(tensor, fraction, int(counts.get(tensor.number, 0))) for tensor, fraction in formats.items()]
        return FixedPointReport(self._bits, len(self.samples[0]), tuple(rows), tuple(errors))

    def _row(self, tensor: Value, fraction: int, saturated: int) -> TensorFormat:
        largest = self._peaks[tensor.number] if not tensor.is_constant else float(np.abs(tensor.evaluate()).max())
        name = f"{tensor.name or (tensor.producer and tensor.producer.name)}[{','.join(map(str, tensor.shape))}]"
        return TensorFormat(name, str(tensor.location or ""), self._bits - fraction, fraction, largest, saturated)

    def _error(self, leaf: Leaf, got: np.ndarray, expected: np.ndarray) -> ResultError:
        expected = expected.astype(np.float64)
        if not np.isfinite(expected).all():
            index = int(np.argwhere(~np.isfinite(expected))[0, 0]) % len(self.samples[0])
            raise CompileError(f"for calibration[{index}], {leaf.name} is NaN or infinite, which fixed point cannot be")
        difference = np.abs(got - expected)
        rms, size = (float(np.sqrt(np.square(x).sum() / max(x.size, 1))) for x in (difference, expected))
        if rms > _POOR_ACCURACY * size:
            _warn(
                f"at {self._bits} bits, {leaf.name} has an RMS error of {rms:.3g}, and its own RMS is {size:.3g}\n"
                "  try: a longer word; the report shows the range of each tensor"
            )
        return ResultError(leaf.name, float(difference.max(initial=0)), rms)


def _warn(message: str) -> None:
    warnings.warn(message, BarejaxWarning, stacklevel=2)
