"""Translates MLIR's func, scf, arith, math, memref and vector to LLVM IR. jaxlib has the parser, and no such passes."""

from barejax.codegen.llvm_ir.module import to_llvm_ir
from barejax.codegen.llvm_ir.types import Untranslatable

__all__ = ["Untranslatable", "to_llvm_ir"]
