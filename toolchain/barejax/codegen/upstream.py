"""Runs upstream MLIR passes, with the `catalyst` program that PennyLane's Catalyst ships."""

import functools
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from barejax.errors import CompileError

_TIMEOUT_SECONDS = 900

# Indices are int32 until they reach an address, so LLVM narrows MLIR's 64-bit `index` at no cost.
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


@functools.cache
def catalyst_program() -> Path:
    """It lies beside the environment's Python, which need not be on PATH."""
    folders = [sysconfig.get_path("scripts"), Path(sys.executable).parent, sysconfig.get_path("scripts", "posix_user")]
    found = shutil.which("catalyst", path=":".join(map(str, folders))) or shutil.which("catalyst")
    if found is None:
        raise CompileError("the `catalyst` program is missing\n  try: pip install --force-reinstall pennylane-catalyst")
    return Path(found)


def run_catalyst(arguments: Sequence[str], text: str, doing: str) -> str:
    command = [str(catalyst_program()), *arguments, "-"]
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise CompileError(f"{doing} did not finish in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        lines = done.stderr.splitlines() or ["no message"]
        raise CompileError(f"{doing} failed: {next((line for line in lines if 'error' in line), lines[0])[:400]}")
    return done.stdout


def to_llvm_dialect(text: str) -> str:
    pipeline = f"--pass-pipeline=builtin.module({','.join(TO_LLVM_DIALECT)})"
    flags = ["--tool=opt", "--mlir-print-debuginfo", "--mlir-disable-threading", pipeline]
    return run_catalyst(flags, text, "lowering MLIR")


def to_llvm_ir(text: str) -> str:
    """The translator writes its result only among its intermediate files."""
    with tempfile.TemporaryDirectory(prefix="barejax-") as folder:
        run_catalyst(["--tool=translate", "--keep-intermediate", f"--workspace={folder}"], text, "translating MLIR")
        return next(Path(folder).glob("*.ll")).read_text()
