"""Reverse-mode derivatives that also go backwards through a `while`."""

from barejax.gradients.matrices import finite_differences, jacobians
from barejax.gradients.pullback import partial, pull_back
from barejax.gradients.settings import differentiating

__all__ = ["differentiating", "finite_differences", "jacobians", "partial", "pull_back"]
