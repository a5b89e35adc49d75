"""Post-training quantisation: a float function and typical inputs give an int8 function."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import BarejaxWarning, CompileError
from barejax.transforms.int8.affine import Bounds
from barejax.transforms.int8.fixed_point import Array
from barejax.transforms.int8.plan import PRODUCTS, Layer, Plan, plan_layers
from barejax.transforms.int8.report import Deviation, QuantizationReport
from barejax.transforms.int8.rewrite import Rewrite
from barejax.transforms.int8.trace import Trace, Value

Arguments = tuple[Any, ...]
_POOR_SNR_DB = 10


class QuantizedFunction:
    """Takes and returns what the float function does, for any batch size. `report` gives its error."""

    def __init__(self, function: Callable[..., Any], samples: Sequence[Arguments]) -> None:
        # No `__wrapped__`: tools that follow it would compile the float function.
        self.__name__ = getattr(function, "__name__", "quantized")
        with contextlib.suppress(TypeError, ValueError):
            self.__signature__ = inspect.signature(function)
        self._function = function
        self._plans: dict[Any, Plan] = {}
        plan = self._first_plan = self._plan(samples[0])
        if not plan.layers:
            raise CompileError(
                "quantize found no convolution or matrix product with constant weights, outside loops and branches\n"
                "  try: close over the parameters, as in quantize(lambda x: model.apply(params, x), inputs)"
            )
        self._ranges = self._calibrate(samples)
        self._compiled = jax.jit(self._run)
        self.report = self._measure(samples)

    def __call__(self, *arguments: Any) -> Any:
        # Within a trace there is nothing to gain from a call, and it would hide the layers' lines from profiles.
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))
        return (self._run if is_traced else self._compiled)(*arguments)

    def _plan(self, arguments: Arguments) -> Plan:
        leaves, tree = jax.tree.flatten(arguments)
        if not all(isinstance(length, int) for leaf in leaves for length in jax.typeof(leaf).shape):
            raise CompileError("a quantised function needs fixed shapes\n  try: variants= in place of bounds=")
        key = tree, tuple(map(jax.typeof, leaves)), jax.dtypes.canonicalize_dtype(float)
        if key not in self._plans:
            plan = plan_layers(Trace(self._function, arguments))
            if self._plans and not _same_layers(plan.layers, self._first_plan.layers):
                raise CompileError("for these arguments the function has other layers or weights than were calibrated")
            self._plans[key] = plan
        return self._plans[key]

    def _run(self, *arguments: Any) -> Any:
        plan = self._plan(arguments)
        rewrite = Rewrite(plan, self._ranges, jax.tree.leaves(arguments))
        return jax.tree.unflatten(plan.trace.result_tree, map(rewrite.real, plan.trace.outputs))

    def _calibrate(self, samples: Sequence[Arguments]) -> list[list[Bounds]]:
        @jax.jit
        def extremes(*arguments: Any) -> Array:
            plan = self._plan(arguments)
            values = plan.trace.run(jax.tree.leaves(arguments))
            watched = [values[value] for layer in plan.layers for value in (*layer.inputs, layer.output)]
            return jnp.array([[x.min(), x.max(), jnp.isfinite(x).all()] for x in watched], np.float32)

        seen = np.array([extremes(*sample) for sample in samples])
        layers = self._first_plan.layers
        owners = [layer for layer in layers for _ in range(len(layer.inputs) + 1)]
        for number, watched in np.argwhere(seen[:, :, 2] == 0)[:1]:
            problem = f"calibration input {number} gives NaN or infinity at a layer that is to be int8"
            raise CompileError(problem, owners[watched].head.location)
        ranges = zip(seen[:, :, 0].min(0).tolist(), seen[:, :, 1].max(0).tolist())
        by_layer = [[next(ranges) for _ in range(len(layer.inputs) + 1)] for layer in layers]
        for layer, bounds in zip(layers, by_layer):
            if layer.weights and bounds[0] == (0, 0):
                problem = "every calibration input gives this layer only zeros, so its scale is unknown"
                raise CompileError(f"{problem}: calibrate with real data", layer.head.location)
        return by_layer

    def _measure(self, samples: Sequence[Arguments]) -> QuantizationReport:
        def watched(plan: Plan) -> list[Value]:
            return [layer.output for layer in plan.layers] + plan.trace.outputs

        @jax.jit
        def compare(*arguments: Any) -> Array:
            plan, leaves = self._plan(arguments), jax.tree.leaves(arguments)
            exact, rewrite = plan.trace.run(leaves), Rewrite(plan, self._ranges, leaves)
            return jnp.array([_errors(exact[value], rewrite.real(value)) for value in watched(plan)])

        largest, squared_error, squared_value, count = np.array([compare(*s) for s in samples], np.float64).T
        rms_error, rms_value = (np.sqrt(x.sum(1) / np.maximum(count.sum(1), 1)) for x in (squared_error, squared_value))
        plan = self._first_plan
        labels = [(f"{i}: {layer.kind}", layer.head.location) for i, layer in enumerate(plan.layers)]
        labels += [(f"output {i}", None) for i in range(len(plan.trace.outputs))]
        rows = tuple(
            Deviation(name, location, *map(float, figures))
            for (name, location), *figures in zip(labels, largest.max(1), rms_error, rms_value)
        )
        left = tuple(f"{PRODUCTS.get(node.name, node.name)} at {node.location}" for node in plan.float_products)
        return QuantizationReport(rows[len(plan.layers) :], rows[: len(plan.layers)], left, len(samples))


def quantize(function: Callable[..., Any], calibration_inputs: Iterable[Any]) -> QuantizedFunction:
    """`function` with its convolutions and dense layers in int8, and a scale for each output channel.

    The weights must be constants of the function. Each calibration input is a tuple of arguments, or the only
    argument. Activations saturate outside the range that those inputs give them.
    """
    if not callable(function):
        raise CompileError(f"quantize takes a function, not {type(function).__name__}")
    quantized = QuantizedFunction(function, _samples(function, calibration_inputs))
    for output in quantized.report.outputs:
        if not output.snr_db >= _POOR_SNR_DB:
            message = f"in int8, {output.name} has a signal-to-noise ratio of only {output.snr_db:.1f} dB"
            warnings.warn(f"{message}: print `.report` to see which layer loses it", BarejaxWarning, stacklevel=2)
    return quantized


def _samples(function: Callable[..., Any], inputs: Iterable[Any]) -> list[Arguments]:
    try:
        samples = [jax.tree.map(jax.device_put, item if isinstance(item, tuple) else (item,)) for item in inputs]
    except TypeError as error:
        raise CompileError(f"calibration_inputs must be a list of arrays or of tuples of arrays: {error}") from None
    if not samples:
        raise CompileError("quantize needs at least one calibration input")
    # An array is a data set, for a function either of one example or of a batch.
    is_array = isinstance(inputs, np.ndarray | jax.Array)
    if is_array and _failure(function, samples[0]) and not _failure(function, (samples[0][0][None],)):
        samples = [(x[None],) for (x,) in samples]
    checked = set()
    for number, sample in enumerate(samples):
        types = ", ".join(jax.typeof(leaf).str_short() for leaf in jax.tree.leaves(sample))
        if types not in checked and (failure := _failure(function, sample)):
            reason = f"{type(failure).__name__}: {failure}".splitlines()[0]
            raise CompileError(f"the function fails on calibration input {number} ({types}): {reason}") from failure
        checked.add(types)
    return samples


def _failure(function: Callable[..., Any], arguments: Arguments) -> Exception | None:
    try:
        jax.eval_shape(lambda *arguments: function(*arguments), *arguments)
    except Exception as error:  # the user's code may raise anything
        return error
    return None


def _same_layers(first: Sequence[Layer], second: Sequence[Layer]) -> bool:
    def contents(layer: Layer) -> list[Any]:
        # Pools are left out: their gain follows the size of the input.
        numbers = [layer.weights.numbers(), layer.gain, layer.offset] if layer.weights else []
        return [layer.kind, layer.bounds, *(x.tobytes() for x in numbers)]

    return list(map(contents, first)) == list(map(contents, second))


def _errors(exact: Array, quantized: Array) -> Array:
    """The largest error, the sums of squared errors and of squared values, and the number of elements."""
    if jnp.issubdtype(jax.typeof(exact).dtype, jax.dtypes.prng_key):
        return jnp.zeros(4, np.float32)
    exact, quantized = (jnp.asarray(x, np.complex64) for x in (exact, quantized))
    error = jnp.where(exact == quantized, 0, abs(exact - quantized))
    value = jnp.where(jnp.isfinite(exact), abs(exact), 0)
    return jnp.array([error.max(initial=0), (error**2).sum(), (value**2).sum(), exact.size], np.float32)
