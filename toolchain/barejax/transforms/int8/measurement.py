"""Runs a function in float and quantised, and compares each layer. In a loop, that is its last iteration."""

from collections.abc import Sequence
from typing import Never

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.transforms.arrays import Tensor
from barejax.transforms.inliner import Value
from barejax.transforms.int8.affine import Quantized
from barejax.transforms.int8.plan import HALFWORD, Plan
from barejax.transforms.int8.recognition import PRODUCTS
from barejax.transforms.int8.report import Deviation, QuantizationReport
from barejax.transforms.int8.rewrite import Rewrite, Watched
from barejax.transforms.walker import Own, Walker


class _Exact(Walker[Watched | None, Own]):
    """Keeps the latest of each value that has an entry in `state`."""

    state: Watched

    def write(self, value: Value, data: Own | Tensor) -> None:
        super().write(value, data)
        if value.number in self.state:
            self.state[value.number] = jnp.asarray(self.read(value), value.dtype)


class _Rewritten(_Exact[Quantized | None], Rewrite):
    pass


def compare(plan: Plan, leaves: Sequence[Array]) -> Array:
    """A row of `_errors` for each layer, and then for each result."""
    watched = {layer.output.number: np.zeros(layer.output.shape, layer.output.dtype) for layer in plan.layers}
    exact, rewritten = _Exact[Never](dict(watched)), _Rewritten(plan, dict(watched))
    results = zip(exact.run(plan.traced.body, leaves), rewritten.results(leaves))
    return jnp.array([_errors(*pair) for pair in (*((exact.state[n], rewritten.state[n]) for n in watched), *results)])


def _errors(exact: Tensor, quantized: Tensor) -> Array:
    """The largest error, the sums of squared errors and of squared values, and the number of elements."""
    if jnp.issubdtype(jax.typeof(exact).dtype, jax.dtypes.prng_key):
        return jnp.zeros(4, np.float32)
    exact, quantized = (jnp.asarray(x, np.complex64 if jnp.iscomplexobj(x) else np.float32) for x in (exact, quantized))
    error = jnp.where(exact == quantized, 0, abs(exact - quantized))
    value = jnp.where(jnp.isfinite(exact), abs(exact), 0)
    return jnp.array([error.max(initial=0), (error**2).sum(), (value**2).sum(), exact.size], np.float32)


def report_of(plan: Plan, errors: np.ndarray) -> QuantizationReport:
    """From what `compare` gave for each sample."""
    largest, squared_error, squared_value, count = errors.T
    rms_error, rms_value = (np.sqrt(x.sum(1) / np.maximum(count.sum(1), 1)) for x in (squared_error, squared_value))
    labels = [
        (f"{i}: {layer.kind}{' (16 bits)' * (plan.widths.get(layer.output) == HALFWORD)}", layer.head.location)
        for i, layer in enumerate(plan.layers)
    ]
    labels += [(f"output {i}", None) for i in range(len(plan.traced.body.outputs))]
    rows = tuple(
        Deviation(name, location, *map(float, figures))
        for (name, location), *figures in zip(labels, largest.max(1), rms_error, rms_value)
    )
    left = tuple(f"{PRODUCTS[node.name]} at {node.location}" for node in plan.float_products)
    return QuantizationReport(rows[len(plan.layers) :], rows[: len(plan.layers)], left, len(errors))
