"""The back end from LLVM IR to C99."""
