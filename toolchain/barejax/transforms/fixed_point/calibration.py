"""Run the float program on the calibration inputs, and find how large each value gets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Never

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from barejax.errors import CompileError
from barejax.support.signature import Signature
from barejax.transforms.arrays import Integer, Tensor
from barejax.transforms.fixed_point.recursion import SMALL, count, is_inexact
from barejax.transforms.fixed_point.tally import ENDLESS, MOST_ITERATIONS, NO_LOOP, Tally, Tallying
from barejax.transforms.inliner import Body, Value

# Minus infinity masks the inputs of a softmax. It saturates, so it needs room to reach where exp is nothing.
_MASK_MAGNITUDE = 16.0
# These programs run once, so XLA's time to compile them is what counts.
QUICKLY = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 8) else {}),
}

Step = Callable[[Tally, list[Array]], tuple[Tally, list[Tensor]]]
_Carry = tuple[Tally, list[Tensor]]  # with the states that the last call left


def values_of(body: Body, repeats: int = 1) -> Iterator[tuple[Value, int]]:
    """Each value that is not a constant, and how often a call is sure to compute it if it does so at all."""
    yield from ((value, repeats) for value in body.inputs)
    for node in body.nodes:
        if not node.is_constant:
            for inner in node.bodies:
                yield from values_of(inner, repeats * max(node.params.get("length", 1), 1))
            yield from ((value, repeats) for value in node.outputs)


def stack_samples(signature: Signature, calibration: Sequence[Sequence[ArrayLike]]) -> list[np.ndarray]:
    """One array for each input, with the samples along its first axis."""
    columns: list[list[np.ndarray]] = [[] for _ in signature.inputs]
    for index, sample in enumerate(calibration):
        if len(sample) != len(columns):
            raise CompileError(f"calibration[{index}] has {len(sample)} arrays, and the function takes {len(columns)}")
        for leaf, column, value in zip(signature.inputs, columns, sample):
            array = np.asarray(value)
            if array.shape != leaf.shape or _breadth(array.dtype) > _breadth(leaf.dtype):
                found = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
                raise CompileError(f"calibration[{index}] gives {leaf.name} as {found}, and it is {leaf.type_text}")
            with np.errstate(over="ignore"):
                column.append(array.astype(leaf.dtype))
            if not np.isfinite(column[-1]).all():
                raise CompileError(f"calibration[{index}] has NaN or infinity in {leaf.name}")
    samples = [np.stack(column) for column in columns]
    # One block of a signal shows a range, and so do samples that differ.
    if all((x == (x[0] if len(x) > 1 else x.flat[:1])).all() for x in samples):
        raise CompileError(
            "the calibration inputs are constant, so they show no range to choose the formats from\n"
            "  try: a log of real inputs, or samples that reach the largest values that the program will see"
        )
    return samples


def _breadth(dtype: np.dtype) -> int:
    return {"b": 0, "i": 0, "u": 0, "c": 2}.get(dtype.kind, 1 if jnp.issubdtype(dtype, jnp.floating) else 3)


def in_sequence(
    step: Step, tally: Tally, samples: Sequence[np.ndarray], signature: Signature
) -> tuple[Tally, list[Tensor]]:
    """Call `step` on each sample. With state, then do so again, each call taking the state that the last left."""
    states = [index for index, leaf in enumerate(signature.inputs) if leaf.is_state]
    length = len(samples[0])
    turns = np.arange(length * (2 if states else 1))

    def call(carry: _Carry, turn: Integer) -> tuple[_Carry, list[Tensor]]:
        (tally, previous), arguments = carry, [jnp.asarray(column)[turn % length] for column in samples]
        for index, state in zip(states, previous):
            arguments[index] = jnp.where(turn > length, state, arguments[index])
        tally, results = step(tally, arguments)
        return (tally, results[: len(states)]), results

    start: _Carry = {**tally, ENDLESS: jnp.int64(NO_LOOP)}, [samples[i][0] for i in states]
    (tally, _), results = lax.scan(call, start, turns)
    return tally, results


def run_samples(
    program: Body, step: Step, tally: Tally, samples: Sequence[np.ndarray], signature: Signature
) -> tuple[Tally, list[np.ndarray]]:
    run = jax.jit(lambda samples: in_sequence(step, tally, samples, signature), compiler_options=QUICKLY)
    final, results = jax.device_get(run(samples))
    if (endless := int(final.pop(ENDLESS))) != NO_LOOP:
        raise CompileError(
            f"a loop has not ended after {MOST_ITERATIONS:,} iterations on the calibration inputs\n"
            "  try: a limit on its iterations, or a tolerance that the word length can resolve",
            next(value for value, _ in values_of(program) if value.number == endless).location,
        )
    return final, results


class _Recorder(Tallying[Never]):
    def write(self, value: Value, data: Tensor) -> None:
        super().write(value, data)
        self._note(value, data)

    def pack(self, holder: Value, source: Value) -> Array:
        self._note(holder, self.read(source))
        return jnp.asarray(self.read(source), holder.dtype)

    def _note(self, value: Value, data: Tensor) -> None:
        if value.number not in self.state:
            return
        peak = self.state[value.number]
        for part in (jnp.real(data), jnp.imag(data)) if jnp.iscomplexobj(data) else (jnp.asarray(data),):
            part = part.astype(peak.dtype)
            sizes = lax.select(lax.is_finite(part), abs(part), (part < 0).astype(peak.dtype) * _MASK_MAGNITUDE)
            if peak.ndim < sizes.ndim:
                sizes = sizes.max(initial=0)
            peak = lax.max(peak, sizes)
        self.state[value.number] = peak


@dataclass(frozen=True)
class Ranges:
    peaks: dict[Value, np.ndarray]  # the largest magnitude seen: of each element, or of all
    observations: dict[Value, int]

    def peak(self, value: Value) -> float:
        return float(self.peaks[value].max(initial=0))

    def share(self, value: Value, better_known: Value) -> None:
        if self.peaks[value].shape == self.peaks[better_known].shape:
            self.peaks[value], self.observations[value] = self.peaks[better_known], self.observations[better_known]

    def expected(self, value: Value, spread: int = 3) -> np.ndarray:
        """The largest magnitude to allow for, without headroom, or 0 if nothing is known.

        An element has its own only if that is 2**spread times less than the rest, even if it was small by chance.
        """
        peaks, peak = self.peaks[value].astype(np.float64), self.peak(value)
        # Of normal noise, so many samples show less than the usual peak over this factor once in 10,000 times.
        own = np.where(peaks > 0, peaks * 10 ** (4 / self.observations[value]), peak)
        return np.minimum(own, peak) if own.min(initial=peak) * 2**spread < peak else np.asarray(peak)


def calibrate(
    program: Body,
    results: Sequence[Value],
    by_element: Collection[Value],
    samples: Sequence[np.ndarray],
    signature: Signature,
) -> tuple[Ranges, list[np.ndarray]]:
    """The ranges, and the values that reach the ports in `results`."""

    def record(tally: Tally, arguments: list[Array]) -> tuple[Tally, list[Tensor]]:
        recorder = _Recorder(tally)
        outputs = recorder.run(program, arguments, results)
        return recorder.state, outputs

    def nothing(value: Value) -> np.ndarray:
        is_apart = value in by_element and value.is_float and count(value) <= SMALL
        return np.zeros(value.shape if is_apart else (), _real(value.dtype))

    repeats = {value: n for value, n in [*values_of(program), *((x, 1) for x in results)] if is_inexact(value)}
    start: Tally = {value.number: nothing(value) for value in repeats}
    peaks, outputs = run_samples(program, record, start, samples, signature)
    observations = {value: n * len(samples[0]) for value, n in repeats.items()}
    return Ranges({value: np.asarray(peaks[value.number]) for value in repeats}, observations), outputs


def _real(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64 if dtype in (np.float64, np.complex128) else np.float32)
