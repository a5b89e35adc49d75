"""Captures a program again, as the integer function that fixed point makes of it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import jax

from barejax.errors import BarejaxError, CompileError
from barejax.frontends.calling import Tree
from barejax.frontends.captured import Captured
from barejax.frontends.jax.tracing import stablehlo_text
from barejax.options import Options
from barejax.registry import Target
from barejax.support.artifacts import StableHlo
from barejax.support.jax_internals import enable_x64

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def in_fixed_point(captured: Captured, options: Options, target: Target | None = None) -> Captured:
    from barejax.transforms.fixed_point import convert  # it loads SciPy

    if captured.jaxpr is None and not captured.signature.dimensions:
        raise CompileError("fixed_point needs a function or a .tflite model, not a .mlir file")
    samples = [_flat_sample(captured.arguments, sample) for sample in options.samples]
    with enable_x64(jax.config.read("jax_enable_x64") and options.precision is None):
        fixed = convert(
            captured.jaxpr,  # type: ignore[arg-type]  # None only with dimensions, which it refuses first
            captured.signature,
            options.fixed_point,
            samples,
            target,
            options.count_saturation,
        )
    types = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in fixed.signature.inputs]
    with enable_x64():
        text = stablehlo_text(jax.jit(fixed.function, keep_unused=True).trace(*types))
    state = tuple(fixed.state_to_integers(captured.initial_state))
    versions = (StableHlo(text, {}),)
    return replace(captured, signature=fixed.signature, versions=versions, initial_state=state, fixed=fixed)


def _flat_sample(arguments: Tree, sample: object) -> list[ArrayLike]:
    try:
        return arguments.arrays_of(sample if isinstance(sample, tuple | list) else (sample,))
    except BarejaxError as error:
        raise CompileError(f"calibration is a list of argument tuples: {error}") from None
