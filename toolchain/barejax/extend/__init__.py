"""Users' own passes, and calls to their C functions."""

from barejax.extend.c_functions import CFunction, c_function, collect_c_sources
from barejax.extend.passes import STAGES, PassPlugin, check_passes, run_passes

__all__ = ["STAGES", "CFunction", "PassPlugin", "c_function", "check_passes", "collect_c_sources", "run_passes"]
