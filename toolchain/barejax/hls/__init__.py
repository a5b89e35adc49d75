"""Projects for high-level synthesis."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barejax.hls.options import HlsOptions
    from barejax.hls.project import build_project, host_source
    from barejax.hls.report import HardwareReport
    from barejax.hls.vectors import make_vectors

# Loaded on first use, so that the command line reads `options` and `vitis` without JAX.
_MODULES = {
    "HardwareReport": "report",
    "HlsOptions": "options",
    "build_project": "project",
    "host_source": "project",
    "make_vectors": "vectors",
}

__all__ = ["HardwareReport", "HlsOptions", "build_project", "host_source", "make_vectors"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'barejax.hls' has no attribute {name!r}")
    return getattr(importlib.import_module(f"barejax.hls.{_MODULES[name]}"), name)
