"""Captures a program again, as the integer function that fixed point makes of it."""

from dataclasses import replace
from typing import Any

import jax

from barejax.artifacts import StableHlo
from barejax.capture.calling import Tree
from barejax.capture.captured import Captured
from barejax.capture.tracing import stablehlo_text
from barejax.errors import BarejaxError, CompileError
from barejax.options import Options


def in_fixed_point(captured: Captured, options: Options) -> Captured:
    from barejax.fixed_point import convert  # it loads SciPy

    if captured.jaxpr is None and not captured.signature.dimensions:
        raise CompileError("fixed_point needs a function or a .tflite model, not a .mlir file")
    calibration = () if options.calibration is None else options.calibration
    samples = [_flat_sample(captured.arguments, sample) for sample in calibration]
    with jax.experimental.enable_x64(jax.config.read("jax_enable_x64") and options.precision is None):
        fixed = convert(captured.jaxpr, captured.signature, options.fixed_point, samples)
    types = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in fixed.signature.inputs]
    with jax.experimental.enable_x64():
        text = stablehlo_text(jax.jit(fixed.function, keep_unused=True).trace(*types))
    return replace(captured, signature=fixed.signature, versions=(StableHlo(text, {}),), fixed=fixed)


def _flat_sample(arguments: Tree, sample: Any) -> list[Any]:
    try:
        return arguments.arrays_of(sample if isinstance(sample, tuple | list) else (sample,))
    except BarejaxError as error:
        raise CompileError(f"calibration is a list of argument tuples: {error}") from None
