"""What each back end makes of the generated code: an archive, a C source or an HLS project."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from barejax.backends import c as csource
from barejax.backends.hls.options import HlsOptions
from barejax.deploy.library import build_library
from barejax.driver.generation import Generated
from barejax.errors import CompileError
from barejax.frontends.calling import without_key_type
from barejax.frontends.captured import Captured
from barejax.options import Options
from barejax.registry import Board
from barejax.support.artifacts import Library
from barejax.transforms import jaxprs


def deliver(
    generated: Generated, captured: Captured, options: Options, board: Board | None, c_sources: Mapping[str, str]
) -> Library:
    """`c_sources` are those that the program's C functions brought."""
    lowered = generated.lowered
    c_sources = {**c_sources, **_read_sources(options.c_sources)}
    if lowered.target.backend == "hls":
        return _hls_project(generated, captured, options.hls or HlsOptions(), board)
    code = csource.to_c(lowered) if lowered.target.backend == "c" else generated.code
    reserved = {"reserve_ram": options.reserve_ram, "reserve_flash": options.reserve_flash}
    return build_library(lowered, code, board=board, c_sources=c_sources, **reserved)


def _hls_project(generated: Generated, captured: Captured, options: HlsOptions, board: Board | None) -> Library:
    from barejax.backends.hls.project import build_project
    from barejax.backends.hls.vectors import make_vectors

    assert captured.flat_reference is not None
    examples = [
        x if isinstance(x, jax.ShapeDtypeStruct) else np.asarray(without_key_type(x))
        for x in captured.arguments.arrays_of(captured.examples)
    ]
    vectors = make_vectors(
        captured.signature, captured.flat_reference, examples, captured.fixed, _always_ends(captured)
    )
    return build_project(generated.lowered, options, vectors, board, captured.fixed)


def _always_ends(captured: Captured) -> bool:
    if captured.jaxpr is None:  # in StableHLO a scan is a while too
        return not any("stablehlo.while" in version.text for version in captured.versions)
    return not any(equation.primitive.name == "while" for equation in jaxprs.equations(captured.jaxpr.jaxpr))


def _read_sources(paths: Any) -> dict[str, str]:
    try:
        return {
            Path(path).name: Path(path).read_text()
            for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        }
    except (OSError, UnicodeDecodeError, TypeError) as error:
        raise CompileError(f"cannot read one of c_sources: {error}") from None
