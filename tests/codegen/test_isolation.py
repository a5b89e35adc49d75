"""Nothing that happens inside LLVM reaches the user's process."""

import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

from barejax import CompileError
from barejax.codegen import isolation, llvm
from barejax.registry import find_target
from tests.agreement import check

RETURNS = "define void @f() {\n  ret void\n}"


def test_an_abort_is_an_error_and_the_next_build_works():
    target = find_target("cortex-m4f")
    unselectable = "define i32 @f(i32 %x) {\n %y = call i32 @llvm.riscv.orc.b.i32(i32 %x)\n ret i32 %y\n}"
    with pytest.raises(CompileError, match="LLVM failed on this program: .*Cannot select"):
        llvm.object_code(unselectable, target)
    assert llvm.object_code(RETURNS, target).startswith(b"\x7fELF")


def test_a_killed_child_is_replaced():
    child = isolation.start()
    child.kill()
    child.wait()
    assert llvm.object_code(RETURNS, find_target("cortex-m4f")).startswith(b"\x7fELF")


def test_helium_conversions_beside_a_scaling():
    def scaled(e, f, g):
        half = (e.astype(np.float32) * 0.5).astype(np.uint32)
        doubled = (f.astype(np.float32) * 2).astype(np.int32) + (g != 0)
        return jnp.where(f == -2, jnp.sign(g) - half, np.uint32(2**32 - 1)) ^ jnp.arange(37, dtype=np.uint32), doubled

    check(scaled, *(np.arange(-5, 32).astype(t) for t in (np.uint8, np.int32, np.uint32)), target="cortex-m55")


@pytest.mark.skipif(os.name != "posix", reason="it limits the size of files with setrlimit")
def test_a_build_needs_no_large_scratch_file():
    script = """import resource, barejax, numpy as np
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
weights = np.random.default_rng(0).random((100, 300), np.float32)
assert barejax.compile(lambda x: x @ weights, weights[:, 0], target="cortex-m4f").report.flash_bytes > 120_000"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
