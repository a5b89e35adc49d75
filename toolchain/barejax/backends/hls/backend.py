"""The back end for Vitis HLS: C, with a testbench and scripts."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from barejax.backends.c.backend import CBackend
from barejax.backends.hls import vitis
from barejax.backends.hls.project import build_project
from barejax.backends.hls.vectors import Vectors, make_vectors
from barejax.backends.protocol import Order
from barejax.errors import BarejaxWarning
from barejax.frontends.calling import without_key_type
from barejax.frontends.captured import Captured
from barejax.loops.tuning import PLAIN, Tuning
from barejax.support.artifacts import Estimates, Library, Lowered
from barejax.transforms import jaxprs


class HlsBackend(CBackend):
    caller_owns_memory = False

    def tuning(self, asked: Tuning) -> Tuning:
        return replace(PLAIN, sums_in_blocks=False)

    def deliver(self, lowered: Lowered, code: bytes, order: Order) -> Library:
        return build_project(lowered, order, vectors_for(order.captured))

    def synthesize(self, library: Library, folder: Path, announce: Callable[[str], None]) -> Estimates:
        announce("Running Vitis HLS")
        return vitis.synthesize(folder, library.signature.name)


def vectors_for(captured: Captured) -> Vectors:
    assert captured.flat_reference is not None
    examples = [
        x if isinstance(x, jax.ShapeDtypeStruct) else np.asarray(without_key_type(x))
        for x in captured.arguments.arrays_of(captured.examples)
    ]
    vectors = make_vectors(
        captured.signature, captured.flat_reference, examples, captured.fixed, _always_ends(captured)
    )
    if vectors.prove_nothing:
        warnings.warn(
            f"every result of {captured.signature.name} is 0 on the testbench's inputs, so it refuses to pass"
            "\n  try: an example, or calibration samples, with other results",
            BarejaxWarning,
            stacklevel=2,
        )
    return vectors


def _always_ends(captured: Captured) -> bool:
    if captured.jaxpr is None:  # in StableHLO a scan is a while too
        return not any("stablehlo.while" in version.text for version in captured.versions)
    return not any(equation.primitive.name == "while" for equation in jaxprs.equations(captured.jaxpr.jaxpr))
