"""The back end from LLVM IR to C99."""

from barejax.csource.passes import optimize
from barejax.csource.portable import to_c

__all__ = ["optimize", "to_c"]
