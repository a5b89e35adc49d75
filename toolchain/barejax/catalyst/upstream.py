"""From MLIR's loops to LLVM IR by upstream's passes, for what a user's passes leave."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from barejax.catalyst.program import run_catalyst
from barejax.errors import CompileError

TO_LLVM_DIALECT = (
    "convert-linalg-to-loops",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "finalize-memref-to-llvm",
    "convert-math-to-llvm",
    "convert-arith-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
    "reconcile-unrealized-casts",
    "canonicalize{region-simplify=disabled}",
    "ensure-debug-info-scope-on-llvm-func",
)


def _run(arguments: Sequence[str], text: str, doing: str) -> str:
    done = run_catalyst(arguments, text, doing)
    if done.returncode:
        lines = done.stderr.splitlines() or ["no message"]
        raise CompileError(f"{doing} failed: {next((line for line in lines if 'error' in line), lines[0])[:400]}")
    return done.stdout


def printed(text: str) -> str:
    return _run(["--tool=opt", "--pass-pipeline=builtin.module(symbol-dce)"], text, "verifying MLIR")


def to_llvm_dialect(text: str) -> str:
    pipeline = f"--pass-pipeline=builtin.module({','.join(TO_LLVM_DIALECT)})"
    flags = ["--tool=opt", "--mlir-print-debuginfo", "--mlir-disable-threading", pipeline]
    return _run(flags, text, "lowering MLIR")


def to_llvm_ir(text: str) -> str:
    """The translator writes its result only among its intermediate files."""
    with tempfile.TemporaryDirectory(prefix="barejax-") as folder:
        _run(["--tool=translate", "--keep-intermediate", f"--workspace={folder}"], text, "translating MLIR")
        return next(Path(folder).glob("*.ll")).read_text()
