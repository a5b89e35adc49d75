"""Post-training quantisation: a float function and typical inputs give an integer function."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np
from jax import Array

from barejax.errors import BarejaxWarning, CompileError
from barejax.options import Quantize
from barejax.transforms.arrays import Tensor
from barejax.transforms.int8.affine import Affine, Quantized
from barejax.transforms.int8.calibration import Key, Range, Traced, summarize
from barejax.transforms.int8.layer import Layer
from barejax.transforms.int8.measurement import compare, report_of
from barejax.transforms.int8.plan import Plan, Settings
from barejax.transforms.int8.recognition import weighted_layer
from barejax.transforms.int8.rewrite import Rewrite

Arguments = tuple[object, ...]
Result = TypeVar("Result")
_POOR_SNR_DB = 10
_NO_LAYERS = (
    "quantize found no convolution or matrix product with constant weights\n"
    "  try: close over the parameters, as in quantize(lambda x: model.apply(params, x), inputs)"
)


class QuantizedFunction(Generic[Result]):
    """Takes and returns what the float function does, for any batch size. `report` gives its error."""

    def __init__(self, function: Callable[..., Result], samples: Sequence[Arguments], settings: Settings) -> None:
        # No `__wrapped__`: tools that follow it would compile the float function.
        self.__name__ = getattr(function, "__name__", "quantized")
        with contextlib.suppress(TypeError, ValueError):
            self.__signature__ = inspect.signature(function)
        self._function, self._settings = function, settings
        self._traces: dict[Hashable, Traced] = {}
        self._plans: dict[Traced, Plan] = {}
        self._first = self._trace(samples[0])
        self._ranges = self._calibrate(samples)
        if not any(layer.weights or layer.kind == "product" for layer in self._plan(samples[0]).layers):
            raise CompileError(_NO_LAYERS)
        self._compiled = jax.jit(self._run)
        errors = jax.jit(lambda *arguments: compare(self._plan(arguments), jax.tree.leaves(arguments)))
        self.report = report_of(self._plan(samples[0]), np.array([errors(*sample) for sample in samples], np.float64))

    def __call__(self, *arguments: object) -> Result:
        # Within a trace there is nothing to gain from a call, and it would hide the layers' lines from profiles.
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))
        return (self._run if is_traced else self._compiled)(*arguments)

    @property
    def ports(self) -> tuple[list[Affine | None], list[Affine | None]]:
        """The form of each flat argument and result under `integer_ports`, or None for one that keeps its type."""
        return self._plans[self._first].ports

    def on_integers(self, *leaves: Array) -> list[Tensor]:
        """The function between its integer ports, for flat arguments of the shapes of the first calibration input."""
        rewrite, (inputs, _) = Rewrite(self._plans[self._first]), self.ports
        return rewrite.results([Quantized(x, affine) if affine else x for x, affine in zip(leaves, inputs)], True)

    def _trace(self, arguments: Arguments) -> Traced:
        leaves, tree = jax.tree.flatten(arguments)
        if not all(isinstance(length, int) for leaf in leaves for length in jax.typeof(leaf).shape):
            raise CompileError("a quantised function needs fixed shapes\n  try: variants= in place of bounds=")
        key = tree, tuple(map(jax.typeof, leaves)), jax.dtypes.canonicalize_dtype(float)
        if key not in self._traces:
            traced = Traced(self._function, arguments)
            if self._traces and _contents(traced) != _contents(self._first):
                raise CompileError("for these arguments the function has other layers or weights than were calibrated")
            self._traces[key] = traced
        return self._traces[key]

    def _plan(self, arguments: Arguments) -> Plan:
        traced = self._trace(arguments)
        if traced not in self._plans:
            self._plans[traced] = Plan(traced, traced.ranges(self._ranges), self._settings)
        return self._plans[traced]

    def _run(self, *arguments: object) -> Result:
        plan = self._plan(arguments)
        return jax.tree.unflatten(plan.traced.result_tree, Rewrite(plan).results(jax.tree.leaves(arguments)))

    def _calibrate(self, samples: Sequence[Arguments]) -> dict[Key, Range]:
        keys = sorted(self._first.keys.values())
        extremes = jax.jit(lambda *arguments: self._trace(arguments).extremes(jax.tree.leaves(arguments)))
        seen = np.array([extremes(*sample) for sample in samples], np.float64)
        by_key = summarize(keys, seen)
        ranges = self._first.ranges(by_key)
        for layer in _weighted_layers(self._first):
            watched = [ranges[value] for value in (*layer.inputs, layer.output) if value in ranges]
            if not all(each.is_finite for each in watched):
                number = next(
                    i for i in range(len(seen)) if not self._is_finite(layer, summarize(keys, seen[i : i + 1]))
                )
                problem = f"calibration input {number} gives NaN or infinity at a layer that is to be int8"
                raise CompileError(problem, layer.head.location)
            if watched and watched[0].bounds == (0, 0):
                problem = "every calibration input gives this layer only zeros, so its scale is unknown"
                raise CompileError(f"{problem}: calibrate with real data", layer.head.location)
        return by_key

    def _is_finite(self, layer: Layer, by_key: dict[Key, Range]) -> bool:
        ranges = self._first.ranges(by_key)
        return all(ranges[value].is_finite for value in (*layer.inputs, layer.output) if value in ranges)


def quantize(
    function: Callable[..., Result], calibration_inputs: Iterable[object], activations: Quantize = "int8"
) -> QuantizedFunction[Result]:
    """`function` with int8 weights, a scale for each output channel, and integers between its layers.

    The weights must be constants of the function. Each calibration input is a tuple of arguments, or the only
    argument. Activations saturate outside the range that those inputs give them. They have 16 bits where 8 would
    lose too much, and with `activations="int16"` everywhere.
    """
    if not callable(function):
        raise CompileError(f"quantize takes a function, not {type(function).__name__}")
    if activations not in ("int8", "int16"):
        raise CompileError(f"activations is 'int8' or 'int16', not {activations!r}")
    return checked(
        QuantizedFunction(function, _samples(function, calibration_inputs), Settings(activations == "int16"))
    )


def checked(quantized: QuantizedFunction[Result]) -> QuantizedFunction[Result]:
    for output in quantized.report.outputs:
        if not output.snr_db >= _POOR_SNR_DB:
            message = f"in int8, {output.name} has a signal-to-noise ratio of only {output.snr_db:.1f} dB"
            advice = "the report of barejax.quantize shows which layer loses it, and 16-bit activations may mend it"
            warnings.warn(f"{message}: {advice}", BarejaxWarning, stacklevel=3)
    return quantized


def _samples(function: Callable[..., object], inputs: Iterable[object]) -> list[Arguments]:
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


def _failure(function: Callable[..., object], arguments: Arguments) -> Exception | None:
    try:
        jax.eval_shape(lambda *arguments: function(*arguments), *arguments)
    except Exception as error:  # the user's code may raise anything
        return error
    return None


def _weighted_layers(traced: Traced) -> list[Layer]:
    return [layer for node in traced.nodes if (layer := weighted_layer(node))]


def _contents(traced: Traced) -> tuple[list[Key], list[bytes]]:
    """What must be the same for one calibration to serve two traces."""
    weights = [layer.weights.numbers().tobytes() for layer in _weighted_layers(traced) if layer.weights]
    return sorted(traced.keys.values()), weights
