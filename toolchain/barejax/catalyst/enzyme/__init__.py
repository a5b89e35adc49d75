"""Reverse mode on LLVM IR: a function goes through the pipeline on its own, and Enzyme differentiates the result."""

from barejax.catalyst.enzyme.derivative import differentiate

__all__ = ["differentiate"]
