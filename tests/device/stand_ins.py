"""Libraries written by hand in C, which can misbehave in ways that compiled programs do not."""

import tempfile
from pathlib import Path

import numpy as np

from barejax.artifacts import Library, Lowered
from barejax.firmware.link import clang_flags
from barejax.firmware.zig import run_zig
from barejax.registry import find_board, find_target
from barejax.signature import Leaf, Signature

PROCESSORS = [
    *("cortex-m0plus", "cortex-m3", "cortex-m4f", "cortex-m7", "cortex-m33", "cortex-m55"),
    *("rv32imc", "rv32imac", "rv32imafc"),
]


def leaf(name, dtype, *shape, **more):
    return Leaf(name, shape, np.dtype(dtype), **more)


def stand_in(source, inputs, outputs, target=None, *, board=None, name="probe", float_abi=None, **more):
    target = find_target(target, board=board, float_abi=float_abi)
    source = "#include <stdint.h>\n" + source.replace("NAME", name)
    signature = Signature(name, tuple(inputs), tuple(outputs), more.get("dimensions", ()), more.get("qubits"))
    lowered = Lowered(signature, target, "", 64, external_functions=more.get("external", ()))
    files = {f"{name}.c": source.encode()} if target.backend == "c" else {f"lib{name}.a": _archive(source, target)}
    return Library(lowered, files, 0, 128, board and find_board(board), more.get("c_sources", {}))


def _archive(source, target):
    flags = [f"--target={target.llvm_triple}", "-ffreestanding", "-fPIC"] if target.is_host else clang_flags(target)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "code.c").write_text(source.replace("#include <stdint.h>", _INTEGERS))
        run_zig(["clang", *flags, "-O2", "-c", "code.c"], folder)
        run_zig(["ar", "rcsD", "code.a", "code.o"], folder)
        return (folder / "code.a").read_bytes()


_INTEGERS = "".join(
    f"typedef __{sign.upper()}INT{bits}_TYPE__ {sign}int{bits}_t;" for sign in ("", "u") for bits in (8, 16, 32, 64)
)


def add_one(target=None, *, length=4, **more):
    source = f"""int32_t NAME_run(const float *x, float *y, void *workspace) {{
        for (int i = 0; i < {length}; i++) y[i] = x[i] + 1;
        return 0;
    }}"""
    return stand_in(source, [leaf("x", "f4", length)], [leaf("y", "f4", length)], target, **more)
