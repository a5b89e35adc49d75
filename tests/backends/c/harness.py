"""Build generated C strictly, run it under the sanitizers, and run LLVM IR itself as the reference."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from barejax.backends.c.portable import to_c
from barejax.codegen.llvm import link
from barejax.registry import find_target
from barejax.support.artifacts import Lowered
from barejax.support.signature import Leaf, Signature

COMPILERS = ["gcc", "clang"]
STRICT = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]

# Every buffer is a heap block of its exact size, so that the sanitizer sees any access outside one.
MAIN = """
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int32_t {name}_run({parameters});
int main(void) {{
    static const size_t sizes[] = {{{sizes}}};
    void *p[{count}];
    for (int i = 0; i < {count}; i++) p[i] = malloc(sizes[i]);
    while (getchar() != EOF) {{
        for (int i = 0; i < {count}; i++) {{
            memset(p[i], 0xA5, sizes[i]);
            if (i < {inputs} && fread(p[i], 1, sizes[i], stdin) != sizes[i]) return 2;
        }}
        int32_t status = {name}_run({arguments});
        fwrite(&status, 4, 1, stdout);
        for (int i = 0; i < {count} - 1; i++) fwrite(p[i], 1, sizes[i], stdout);
    }}
    for (int i = 0; i < {count}; i++) free(p[i]);
    return 0;
}}
"""


def build(compiler, folder, *arguments):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    done = subprocess.run(
        [compiler, *STRICT, *arguments, "-o", "main"], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[:4000]
    return Path(folder) / "main"


def run_sanitized(source, signature, workspace_bytes, calls, compiler="gcc", level="-O1", sizes=()):
    """Return the status and the results of NAME_run for each list of inputs."""
    leaves = signature.inputs + signature.outputs
    count = len(leaves) + 1
    main = MAIN.format(
        name=signature.name,
        parameters=", ".join(["int32_t"] * len(sizes) + ["void *"] * count),
        sizes=", ".join(str(size) for size in [*(leaf.nbytes for leaf in leaves), workspace_bytes]),
        count=count,
        inputs=len(signature.inputs),
        arguments=", ".join([*map(str, sizes), *(f"p[{i}]" for i in range(count))]),
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.c").write_text(source)
        Path(folder, "main.c").write_text(main)
        program = build(compiler, folder, "-std=c99", "-pedantic", level, "program.c", "main.c")
        stream = b"".join(b"c" + b"".join(np.asarray(x).tobytes() for x in inputs) for inputs in calls)
        done = subprocess.run([program], input=stream, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    outcomes, position = [], 0
    for _ in calls:
        status, arrays = int(np.frombuffer(done.stdout, np.int32, 1, position)[0]), {}
        position += 4
        for leaf in leaves:
            arrays[leaf] = np.frombuffer(done.stdout, leaf.dtype, leaf.size, position).reshape(leaf.shape)
            position += leaf.nbytes
        outcomes.append((status, [arrays[leaf] for leaf in signature.results]))
    return outcomes


def lower(ir, inputs, outputs, workspace_bytes=16, optimized=True):
    """`ir` defines f_run(x, y, workspace). `inputs` and `outputs` are the (dtype, length) of x and y."""
    target = find_target("c")
    x, y = (Leaf(name, (length,), np.dtype(dtype)) for name, (dtype, length) in zip("xy", (inputs, outputs)))
    text = link([ir], target, ["f_run"], "clean_up").text if optimized else str(llvm.parse_assembly(ir))
    return Lowered(Signature("f", (x,), (y,)), target, text, workspace_bytes)


def run_with_llvm(ir, lowered, calls):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(ir), machine)
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(engine.get_function_address("f_run"))
    (output,) = lowered.signature.outputs
    outcomes = []
    for (x,) in calls:
        y, workspace = np.full(output.nbytes, 0xA5, np.uint8), np.full(lowered.workspace_bytes, 0xA5, np.uint8)
        outcomes.append((function(x.ctypes.data, y.ctypes.data, workspace.ctypes.data), [y.view(output.dtype)]))
    return outcomes


def check_against_llvm(ir, lowered, calls, compiler="gcc", labels=None):
    source = to_c(lowered)
    got = run_sanitized(source, lowered.signature, lowered.workspace_bytes, calls, compiler)
    for (x,), (status, (y,)), (wanted_status, (wanted,)) in zip(calls, got, run_with_llvm(ir, lowered, calls)):
        assert status == wanted_status
        wrong = np.flatnonzero(y != wanted)
        assert not wrong.size, (x, [(labels[i] if labels else i, y[i], wanted[i]) for i in wrong[:8]])
    return source
