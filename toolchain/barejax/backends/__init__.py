"""What each kind of target makes of the lowered program."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from barejax.backends.protocol import Backend, FpgaBackend
    from barejax.registry import Target
    from barejax.support.artifacts import Estimates, Library

# By the `backend` key of a target's file. Each is loaded when a build needs it.
_BACKENDS = {
    "object": "barejax.backends.llvm:LlvmBackend",
    "c": "barejax.backends.c.backend:CBackend",
    "hls": "barejax.backends.hls.backend:HlsBackend",
    "verilog": "barejax.backends.verilog.backend:VerilogBackend",
}


def backend_of(target: Target) -> Backend:
    return pkgutil.resolve_name(_BACKENDS[target.backend])()


def synthesize(library: Library, folder: Path, announce: Callable[[str], None]) -> Estimates:
    """For an FPGA target."""
    return cast("FpgaBackend", backend_of(library.target)).synthesize(library, folder, announce)
