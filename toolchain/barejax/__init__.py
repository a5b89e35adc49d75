"""Compile JAX and PennyLane functions to heap-free code for microcontrollers and FPGAs."""

import importlib
from typing import Any

from barejax.errors import BarejaxError, BarejaxWarning, CompileError, RunError

__version__ = "0.1.0"

# Loaded on first use, so that `barejax --help` does not wait for JAX.
_LAZY = {
    "compile": "barejax.compiler",
    "Program": "barejax.program",
    "autograph": "barejax.capture.autograph",
    "c_function": "barejax.extend",
    "PassPlugin": "barejax.extend",
    "HlsOptions": "barejax.hls.options",
    "quantize": "barejax.quantization.post_training",
}

__all__ = ["BarejaxError", "BarejaxWarning", "CompileError", "RunError", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'barejax' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
