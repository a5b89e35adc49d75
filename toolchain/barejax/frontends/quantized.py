"""Captures a program again, as the integer function that the option `quantize` makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from barejax.errors import BarejaxError, CompileError
from barejax.frontends.calling import checked_inputs
from barejax.frontends.captured import Captured
from barejax.frontends.jax.tracing import stablehlo_text
from barejax.frontends.models import types_of
from barejax.options import Options
from barejax.support.jax_internals import enable_x64
from barejax.support.signature import Leaf, Signature
from barejax.transforms import jaxprs
from barejax.transforms.int8.affine import Affine
from barejax.transforms.int8.plan import Settings
from barejax.transforms.int8.post_training import QuantizedFunction, checked

Ports = Sequence[Affine | None]


def _integers(ports: Ports, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [affine.nearest(x) if affine else x for affine, x in zip(ports, arrays)]


@dataclass(frozen=True, kw_only=True)
class _WithIntegerPorts(Captured):
    """Python still passes and gets floats."""

    original: Signature
    input_ports: Ports
    output_ports: Ports

    def flatten(self, arguments: Sequence[object]) -> tuple[list[np.ndarray], dict[str, int]]:
        arrays, sizes = checked_inputs(self.original, self.arguments.arrays_of(arguments))
        return _integers(self.input_ports, arrays), sizes

    def unflatten(self, results: Sequence[np.ndarray]) -> object:
        parts = zip(self.output_ports, results, self.original.states + self.original.outputs)
        return super().unflatten([np.asarray(a.dequantize(x), leaf.dtype) if a else x for a, x, leaf in parts])

    def reference(self, *arguments: object) -> object:
        assert self.flat_reference is not None
        return self.unflatten(self.flat_reference(*self.flatten(arguments)[0]))


def check_quantize(options: Options) -> None:
    if options.quantize is None:
        if options.integer_ports:
            raise CompileError("integer_ports is a setting of quantize, which was not given")
    elif options.fixed_point is not None:
        raise CompileError("quantize and fixed_point are two ways to integers: give one")
    elif options.methods is not None or options.parameters or options.dimensions:
        raise CompileError(
            "the option quantize takes a function or a model with fixed shapes, not an object, variants or bounds\n"
            "  try: barejax.quantize on the network, and call its result from your code"
        )
    elif not len(options.samples):
        raise CompileError("quantize needs typical inputs\n  try: calibration=[(x,), ...], or --calibration FILE")


def _samples(
    captured: Captured, calibration: Sequence[object], function: Callable[..., Sequence[jax.Array]]
) -> list[tuple[np.ndarray, ...]]:
    leaves, samples = captured.signature.inputs, []
    for number, sample in enumerate(calibration):
        try:
            arrays = captured.arguments.arrays_of(sample if isinstance(sample, tuple) else (sample,))
            # The rows of a data set lack the batch axis.
            arrays = [x[None] if (1, *np.shape(x)) == leaf.shape != (1,) else x for x, leaf in zip(arrays, leaves)]
            samples.append(checked_inputs(captured.signature, arrays)[0])
        except BarejaxError as error:
            raise CompileError(f"calibration input {number} does not fit: {error}") from None
    states = [i for i, leaf in enumerate(leaves) if leaf.is_state]
    if states and all(np.array_equal(sample[i], samples[0][i]) for sample in samples for i in states):
        step = jax.jit(function)  # they are a recording, through which the state is carried
        for before, after in zip(samples, samples[1:]):
            for i, new in zip(states, step(*before)):
                after[i] = np.asarray(new)
    return list(map(tuple, samples))


def _retyped(leaves: Sequence[Leaf], ports: Ports) -> tuple[Leaf, ...]:
    return tuple(
        replace(leaf, dtype=affine.dtype, scale=affine.scale, zero_point=affine.zero_point) if affine else leaf
        for leaf, affine in zip(leaves, ports)
    )


def quantized(captured: Captured, options: Options) -> Captured:
    if captured.jaxpr is None:
        raise CompileError("quantize needs a function or a model, not a .mlir file")
    signature, function = captured.signature, jaxpr_as_fun(captured.jaxpr)
    states = [i for i, leaf in enumerate(signature.inputs) if leaf.is_state]
    settings = Settings(options.quantize == "int16", options.integer_ports, tuple((i, j) for j, i in enumerate(states)))
    is_wide = jaxprs.has_64_bits(captured.jaxpr.jaxpr)  # a Python number in it would otherwise change its type
    with enable_x64(is_wide):
        integer = checked(QuantizedFunction(function, _samples(captured, options.samples, function), settings))
        inputs, outputs = integer.ports
        results = _retyped(signature.outputs, outputs[len(states) :])
        retyped = replace(signature, inputs=_retyped(signature.inputs, inputs), outputs=results)
        jitted = jax.jit(integer.on_integers, keep_unused=True)
        traced = jitted.trace(*types_of(retyped.inputs))
        text = stablehlo_text(traced)

    def reference(*values: np.ndarray) -> list[np.ndarray]:
        with enable_x64(is_wide):
            return list(map(np.asarray, jitted(*values)))

    changed = replace(
        captured,
        signature=retyped,
        versions=(replace(captured.versions[0], text=text),),
        initial_state=tuple(_integers([inputs[i] for i in states], captured.initial_state)),
        flat_reference=reference,
        jaxpr=traced.jaxpr,
    )
    if not options.integer_ports:
        return changed
    parts = {field.name: getattr(changed, field.name) for field in fields(Captured)}
    return _WithIntegerPorts(**parts, original=signature, input_ports=inputs, output_ports=outputs)
