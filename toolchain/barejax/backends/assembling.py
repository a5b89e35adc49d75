"""Objects with routines in assembly. llvmlite has no assembler for these cores, and the clang in `ziglang` has.

The routines travel in the LLVM IR, as `module asm` lines.
"""

import tempfile
from pathlib import Path

from barejax.codegen import llvm
from barejax.deploy.firmware.zig import run_zig
from barejax.registry import Target

_START = 'module asm "'


def with_routines(llvm_ir: str, routines: str) -> str:
    lines = routines.replace('"', r"\22").splitlines()
    return llvm_ir + "".join(f'{_START}{line}"\n' for line in lines)


def assembly(llvm_ir: str, target: Target) -> str:
    own, _, routines = llvm_ir.partition(f"\n{_START}")
    lines = [line.removeprefix(_START).removesuffix('"').replace(r"\22", '"') for line in routines.splitlines()]
    return llvm.assembly(own, target) + "".join(f"{line}\n" for line in lines)


def object_code(llvm_ir: str, target: Target) -> bytes:
    if f"\n{_START}" not in llvm_ir:
        return llvm.object_code(llvm_ir, target)
    features = [word for feature in target.llvm_features.split(",") if feature for word in ("-target-feature", feature)]
    abi = ["-target-abi", target.llvm_abi] if target.llvm_abi else []
    machine = ["-triple", target.llvm_triple, "-target-cpu", target.llvm_cpu, *features, *abi]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "code.s").write_text(assembly(llvm_ir, target), encoding="utf-8")
        run_zig(["-cc1as", *machine, "-filetype", "obj", "-dwarf-version=4", "code.s", "-o", "code.o"], cwd=folder)
        return (folder / "code.o").read_bytes()
