"""What each kind of target makes of the lowered program."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barejax.backends.protocol import Backend
    from barejax.registry import Target

# By the `backend` key of a target's file. Each is loaded when a build needs it.
_BACKENDS = {
    "object": "barejax.backends.llvm:LlvmBackend",
    "c": "barejax.backends.c.backend:CBackend",
    "hls": "barejax.backends.hls.backend:HlsBackend",
}


def backend_of(target: Target) -> Backend:
    return pkgutil.resolve_name(_BACKENDS[target.backend])()
