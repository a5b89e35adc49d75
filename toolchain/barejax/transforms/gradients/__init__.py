"""Reverse-mode derivatives that also go backwards through a `while`."""

from barejax.transforms.gradients.matrices import finite_differences, jacobians
from barejax.transforms.gradients.pullback import partial, pull_back
from barejax.transforms.gradients.settings import current, differentiating

__all__ = ["current", "differentiating", "finite_differences", "jacobians", "partial", "pull_back"]
