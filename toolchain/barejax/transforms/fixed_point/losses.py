"""Which line's rounding costs the results most: run the float program with the values of one line rounded at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Never

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.locations import Location
from barejax.support.signature import Signature
from barejax.transforms.arrays import Tensor
from barejax.transforms.fixed_point.arithmetic import Numbers
from barejax.transforms.fixed_point.calibration import QUICKLY, in_sequence
from barejax.transforms.fixed_point.report import Loss
from barejax.transforms.fixed_point.tally import Tally, Tallying
from barejax.transforms.inliner import Body, Value

_SAMPLES = 64
_VISIBLE_BITS = 18  # float32 hides finer rounding, so that of longer words is magnified

Source = Location | str


class _Rounder(Tallying[Never]):
    def __init__(self, tally: Tally, steps: Mapping[Value, tuple[Array, np.ndarray]]) -> None:
        super().__init__(tally)
        self._steps = steps

    def _rounded(self, value: Value, data: Tensor) -> Tensor:
        if value not in self._steps:
            return data
        is_chosen, scale = self._steps[value]

        def rounded(part: Array) -> Array:
            steps = scale.astype(part.dtype)
            return jnp.where(is_chosen, jnp.floor(part * steps + 0.5) * (1 / steps), part)

        data = jnp.asarray(data)
        return lax.complex(rounded(data.real), rounded(data.imag)) if jnp.iscomplexobj(data) else rounded(data)

    def read(self, value: Value) -> Tensor:
        return self._rounded(value, super().read(value)) if value.is_constant else super().read(value)

    def write(self, value: Value, data: Tensor) -> None:
        super().write(value, self._rounded(value, data))

    def pack(self, holder: Value, source: Value) -> Tensor:
        data = jnp.asarray(self.read(source), holder.dtype)
        return data if holder.users else self._rounded(holder, data)


def _source(value: Value, ports: Sequence[Value]) -> Source:
    return f"the port {value.name}" if value in ports else value.location or "the function"


def find_losses(
    program: Body,
    results: Sequence[Value],
    fractions: Mapping[Value, Numbers],
    bits: int,
    samples: Sequence[np.ndarray],
    signature: Signature,
) -> tuple[Loss, ...]:
    sources = {value: _source(value, [*program.inputs, *results]) for value in fractions}
    numbers = {source: i for i, source in enumerate(dict.fromkeys(sources.values()))}
    magnified = max(bits - _VISIBLE_BITS, 0)
    scales = {value: 2.0 ** np.clip(fraction - magnified, -100, 100) for value, fraction in fractions.items()}

    def run(chosen: Array) -> list[Tensor]:
        is_chosen = {source: chosen == number for source, number in numbers.items()}
        steps = {value: (is_chosen[source], np.asarray(scales[value])) for value, source in sources.items()}

        def step(tally: Tally, arguments: list[Array]) -> tuple[Tally, list[Tensor]]:
            rounder = _Rounder(tally, steps)
            outputs = rounder.run(program, arguments, results)
            return rounder.state, outputs

        return in_sequence(step, {}, [column[:_SAMPLES] for column in samples], signature)[1]

    compiled = jax.jit(run, compiler_options=QUICKLY)

    def outputs(number: int) -> list[np.ndarray]:
        return [np.asarray(x, np.complex128) for x, y in zip(compiled(np.int32(number)), results) if y in fractions]

    exact = outputs(-1)
    with np.errstate(all="ignore"):
        powers = [
            sum(
                np.nan_to_num(np.sum(abs(a - b) ** 2) / np.sum(abs(b) ** 2), posinf=0)
                for a, b in zip(outputs(n), exact)
            )
            for n in numbers.values()
        ]
    ranked = sorted(((power, source) for power, source in zip(powers, numbers) if power), key=lambda pair: -pair[0])
    return tuple(Loss(str(x), getattr(x, "text", ""), float(power / sum(powers))) for power, x in ranked)
