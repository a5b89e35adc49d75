"""Frames are read from machine code, and held here against what LLVM says it laid out."""

import re
import shutil
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

from barejax import CompileError
from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import Listing
from barejax.deploy.library.stack import MEMORY_FUNCTIONS, allowance, stack_bound, stack_depths
from barejax.registry import find_target

MACHINES = {
    "m0plus": ("thumbv6m-unknown-none-eabi", "cortex-m0plus", ""),
    "m4f": ("thumbv7em-unknown-none-eabihf", "cortex-m4", ""),
    "m55": ("thumbv8.1m.main-unknown-none-eabihf", "cortex-m55", ""),
    "rv32i": ("riscv32-unknown-none-elf", "generic-rv32", ""),
    "rv32imafc": ("riscv32-unknown-none-elf", "generic-rv32", "+m,+a,+f,+c"),
    "zcmp": ("riscv32-unknown-none-elf", "generic-rv32", "+m,+zca,+zcmp,+zba,+zbb,+zbs"),
    "x86-64": ("x86_64-unknown-linux-gnu", "x86-64-v2", ""),
    "aarch64": ("aarch64-unknown-linux-gnu", "generic", ""),
}


def compiled(ir, machine):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, cpu, features = MACHINES[machine]
    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, codemodel="small", reloc="static")
    module = llvm.parse_assembly(ir)
    module.triple = triple
    return Elf(target.emit_object(module))


def function(name, size, body="", alignment=4, attributes="", linkage=""):
    return f"""
    define {linkage} void @{name}(ptr %p) noinline nounwind {attributes} {{
      %local = alloca [{size} x i8], align {alignment}
      %kept = load volatile float, ptr %p
      call void @outside(ptr %local)
      store volatile float %kept, ptr %p
      {body}
      ret void
    }}"""


OUTSIDE = "declare void @outside(ptr)"


@pytest.mark.parametrize("machine", MACHINES)
def test_frames_cover_what_llvm_laid_out(machine, capfd):
    cases = [(size, alignment) for size in (4, 100, 600, 2040, 2100, 5000, 70_000, 1_234_568) for alignment in (4, 64)]
    functions = [function(f"f{n}_{a}", n, alignment=a, attributes='"warn-stack-size"="0"') for n, a in cases]
    elf = compiled(OUTSIDE + "".join(functions), machine)
    warnings = re.findall(r"stack frame size \((\d+)\) exceeds limit \(0\) in function '(\w+)'", capfd.readouterr().err)
    laid_out = {name: int(size) for size, name in warnings}
    assert len(laid_out) == len(elf.functions) == len(cases)
    for found in elf.functions:
        slack = 4 * 64 if found.name.endswith("_64") else 8
        assert 0 <= Listing(found, elf.machine).frame_bytes() - laid_out[found.name] <= slack, found.name


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("call", ["call", "tail call"])
@pytest.mark.parametrize("own_sections", [False, True])
def test_the_bound_follows_the_deepest_path(machine, call, own_sections):
    def internal(name, size, body=""):
        return function(name, size, body, linkage="internal", attributes=f'section ".text.{name}"' * own_sections)

    ir = OUTSIDE + internal("leaf", 4000) + internal("wide", 3000)
    ir += internal("middle", 2000, f"{call} void @leaf(ptr %p)")
    ir += function("top", 1000, f"call void @wide(ptr %p)\n{call} void @middle(ptr %p)")
    assert 7000 <= stack_bound(compiled(ir, machine), left_out=["outside"]) <= 7000 + 3 * 48 + 128


@pytest.mark.parametrize("machine", MACHINES)
def test_arguments_passed_on_the_stack_count(machine):
    ir = f"""declare void @many({", ".join(["i32"] * 600)})
    define void @top(i32 %x) nounwind {{ call void @many({", ".join(["i32 %x"] * 600)})
    ret void }}"""
    assert stack_bound(compiled(ir, machine), left_out=["many"]) >= 4 * (600 - 8)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_frame_sized_at_run_time_is_refused(machine):
    ir = f"""{OUTSIDE}
    define void @top(i32 %n) nounwind {{ %local = alloca i8, i32 %n
    call void @outside(ptr %local)
    ret void }}"""
    with pytest.raises(CompileError, match="stack of top cannot be bounded"):
        stack_bound(compiled(ir, machine))


def test_recursion_is_refused():
    ir = OUTSIDE + function("ping", 8, "call void @pong(ptr %p)") + function("pong", 8, "call void @ping(ptr %p)")
    with pytest.raises(CompileError, match="recursive: p.ng -> p.ng"):
        stack_bound(compiled(ir, "m4f"))


ARM_HELPERS = """fadd fsub fmul fdiv fcmplt fcmpun f2iz f2uiz i2f ui2f idiv uidiv idivmod uidivmod f2d d2f f2lz f2ulz
    l2f ul2f dadd dsub dmul ddiv dcmplt d2iz d2uiz d2lz d2ulz i2d l2d ul2d lmul llsl lasr ldivmod uldivmod"""
RISCV_HELPERS = """addsf3 subsf3 mulsf3 divsf3 ltsf2 fixsfsi fixunssfsi floatsisf extendsfdf2 truncdfsf2 fixsfdi
    floatdisf floatundisf adddf3 muldf3 divdf3 fixdfdi fixunsdfdi floatdidf divdi3 moddi3 udivdi3 umoddi3 clzsi2"""


@pytest.mark.parametrize("toolchain", ["gnu", pytest.param("zig", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", ["cortex-m0plus", "cortex-m4f", "rv32imc"])
def test_the_allowance_covers_the_toolchains_helpers(name, toolchain, tmp_path):
    target = find_target(name)
    is_arm = target.architecture == "arm"
    gcc = "arm-none-eabi-gcc" if is_arm else "riscv64-unknown-elf-gcc"
    if not shutil.which(gcc):
        pytest.skip(f"{gcc} is not installed")
    helpers = [f"__aeabi_{n}" for n in ARM_HELPERS.split()] if is_arm else [f"__{n}" for n in RISCV_HELPERS.split()]
    helpers += MEMORY_FUNCTIONS
    source = "".join(f'extern char at_{helper}[] __asm__("{helper}");' for helper in helpers)
    source += f"void *const all[] = {{at_{', at_'.join(helpers)}}}; void *_start(int i) {{ return all[i]; }}"
    (tmp_path / "main.c").write_text(source)
    commands = {
        "gnu": [gcc, *target.gcc_flags, "-nostartfiles", "--specs=picolibc.specs"],
        "zig": [sys.executable, "-m", "ziglang", "cc", *target.zig_flags, "-O2", "-g"],
    }
    subprocess.run([*commands[toolchain], "main.c", "-o", "main.elf"], cwd=tmp_path, check=True, timeout=300)
    elf = Elf((tmp_path / "main.elf").read_bytes())
    depths = stack_depths(elf)
    assert max(depths[helper] for helper in helpers) >= 32
    assert {helper: depths[helper] for helper in helpers if depths[helper] > allowance(elf).of(helper)} == {}
