"""How often each loop of the loop IR can run: proved, enforced where there is no proof, and marked for later stages."""

from barejax.loops.bounds.limits import limit_iterations
from barejax.loops.bounds.marks import mark_loops

__all__ = ["limit_iterations", "mark_loops"]
