"""The back end from LLVM IR to C99."""

from barejax.backends.c.passes import optimize
from barejax.backends.c.portable import to_c

__all__ = ["optimize", "to_c"]
