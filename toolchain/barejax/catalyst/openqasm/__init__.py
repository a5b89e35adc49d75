"""An OpenQASM 3 file as a function that calls a QNode. This module needs neither PennyLane nor the parser."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from barejax.errors import CompileError
from barejax.options import is_whole
from barejax.quantum.operators import import_pennylane

if TYPE_CHECKING:
    from jax import Array


def is_openqasm(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".qasm", ".qasm3")


def load_openqasm(path: str | os.PathLike[str], shots: int | None = None) -> Callable[..., dict[str, Array]]:
    """A function for `barejax.compile`, from the file's inputs to a dict of its outputs.

    A call is one shot. With `shots`, each output has a row for each. `.example_inputs()` gives the inputs' types.
    """
    if shots is not None and not is_whole(shots, 1):
        raise CompileError(f"shots is a whole number of at least 1, not {shots!r}")
    import_pennylane("OpenQASM")
    try:
        import openqasm3.parser  # noqa: F401
    except ImportError:
        raise CompileError('reading OpenQASM needs its parser\n  try: pip install "openqasm3[parser]"') from None
    from barejax.catalyst.openqasm.program import Program

    return Program(Path(path), shots).function()
