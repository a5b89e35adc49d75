"""From planned loops to MLIR, LLVM IR and machine code."""
