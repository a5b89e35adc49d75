"""Run the float program on the calibration inputs, and find the largest value of every tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.errors import CompileError
from barejax.support.signature import Signature
from barejax.transforms.fixed_point.tally import ENDLESS, MOST_ITERATIONS, NO_LOOP, Tally, Tallying
from barejax.transforms.inliner import Body, Value

# Minus infinity masks the inputs of a softmax. It saturates, so it needs room to reach where exp is nothing.
_MASK_MAGNITUDE = 16.0


def values_of(program: Body) -> list[Value]:
    nodes = list(program.walk())
    variables = [x for node in nodes for body in node.bodies for x in body.inputs]
    return [*program.inputs, *variables, *(x for node in nodes for x in node.outputs)]


def stack_samples(signature: Signature, calibration: Sequence[Sequence[Any]]) -> list[np.ndarray]:
    """One array for each input, with the samples along its first axis."""
    columns: list[list[np.ndarray]] = [[] for _ in signature.inputs]
    for index, sample in enumerate(calibration):
        if len(sample) != len(columns):
            raise CompileError(f"calibration[{index}] has {len(sample)} arrays, and the function takes {len(columns)}")
        for leaf, column, value in zip(signature.inputs, columns, sample):
            array = np.asarray(value)
            is_real = jnp.issubdtype(leaf.dtype, jnp.floating) and jnp.issubdtype(array.dtype, jnp.floating)
            if array.shape != leaf.shape or not (is_real or array.dtype.kind in "biu"):
                found = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
                raise CompileError(f"calibration[{index}] gives {leaf.name} as {found}, and it is {leaf.type_text}")
            with np.errstate(over="ignore"):
                column.append(array.astype(leaf.dtype))
            if not np.isfinite(column[-1]).all():
                raise CompileError(f"calibration[{index}] has NaN or infinity in {leaf.name}")
    return [np.stack(column) for column in columns]


def run_samples(
    program: Body,
    function: Callable[[Tally, list[Array]], tuple[Tally, list[Array]]],
    tally: Tally,
    samples: Sequence[np.ndarray],
    signature: Signature,
) -> tuple[Tally, list[np.ndarray]]:
    """Call `function` on each sample. With state, then do so again, each call taking the state that the last left."""
    states = [index for index, leaf in enumerate(signature.inputs) if leaf.is_state]
    count = len(samples[0])
    continues = np.arange(count * (2 if states else 1)) > count

    def call(carry: Any, row: Any) -> Any:
        (tally, previous), (continuing, arguments) = carry, row
        for index, state in zip(states, previous):
            arguments[index] = jnp.where(continuing, state, arguments[index])
        tally, results = function(tally, arguments)
        return (tally, results[: len(states)]), results

    rows = [np.concatenate([column] * (2 if states else 1)) for column in samples]
    start = {**tally, ENDLESS: jnp.int64(NO_LOOP)}, [samples[i][0] for i in states]
    (tally, _), results = jax.device_get(lax.scan(call, start, (continues, rows)))
    if (endless := int(tally.pop(ENDLESS))) != NO_LOOP:
        raise CompileError(
            f"a loop has not ended after {MOST_ITERATIONS:,} iterations on the calibration inputs\n"
            "  try: a limit on its iterations, or a tolerance that the word length can resolve",
            next(x for x in values_of(program) if x.number == endless).location,
        )
    return tally, results


class _Recorder(Tallying):
    def write(self, tensor: Value, value: Array) -> None:
        super().write(tensor, value)
        self._note(tensor, value)

    def pack(self, holder: Value, source: Value) -> Array:
        self._note(holder, self.read(source))
        return self.read(source)

    def unpack(self, holder: Value, array: Array) -> Array:
        return array

    def _note(self, tensor: Value, value: Array) -> None:
        if tensor.number in self.state:
            sizes = abs(jnp.nan_to_num(jnp.asarray(value, jnp.float64), posinf=0, neginf=_MASK_MAGNITUDE))
            self.state[tensor.number] = jnp.maximum(self.state[tensor.number], sizes.max(initial=0))


def calibrate(
    program: Body, results: Sequence[Value], samples: Sequence[np.ndarray], signature: Signature
) -> tuple[dict[int, float], list[np.ndarray]]:
    """The largest magnitude of each float tensor, by its number, and the values that reach the ports in `results`."""

    def record(tally: Tally, arguments: list[Array]) -> tuple[Tally, list[Array]]:
        recorder = _Recorder(tally)
        outputs = recorder.run(program, arguments, results)
        return recorder.state, outputs

    start: Any = {
        tensor.number: np.float64(0)
        for tensor in [*values_of(program), *results]
        if tensor.is_float and not tensor.is_constant
    }
    peaks, outputs = run_samples(program, record, start, samples, signature)
    return {number: float(peak) for number, peak in peaks.items()}, outputs
