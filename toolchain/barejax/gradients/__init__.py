"""Reverse-mode derivatives that also go backwards through a `while`."""

from barejax.gradients.reverse import finite_differences, jacobians, partial, pull_back

__all__ = ["finite_differences", "jacobians", "partial", "pull_back"]
