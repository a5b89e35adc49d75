"""The instructions granted to the compiler's helpers, against the longest paths through libgcc's and Zig's."""

import functools
import re
import shutil
import subprocess
import sys

import pytest

from barejax.deploy.library.elf import Elf, Function
from barejax.deploy.library.machine_code import Listing
from barejax.deploy.library.timing.helpers import helper_instructions
from barejax.deploy.library.timing.nests import components
from barejax.deploy.library.timing.transfers import TRANSFERS
from barejax.registry import find_target
from tests.deploy.library.test_stack import ARM_HELPERS, RISCV_HELPERS

MORE = {"arm": "fcmpeq dcmpeq dcmpun llsr ui2d", "riscv": "subdf3 ltdf2 unorddf2 fixdfsi floatsidf ashldi3 popcountsi2"}


def width(helper):
    return 32 if re.fullmatch(r"__aeabi_(u?idiv(mod)?|fmul|fdiv)|__(mul|div)sf3", helper) else 64


def most_instructions(elf, start, bits):
    """A helper's loop handles at least one bit a trip, and is charged all its code on each."""
    text = next(section for section in elf.file.iter_sections() if section.name == ".text")
    code, base = text.data(), text["sh_addr"]

    @functools.cache
    def run_from(address):
        window = code[address - base :][:600]
        piece = Function("", 0, address, window, ((address, address + len(window)),), {})
        instructions = Listing(piece, elf.machine).instructions
        position, transfer = next(TRANSFERS[elf.machine](piece, instructions))
        following = [instructions[position].address + instructions[position].size]
        if transfer.kind == "call":
            return position + 1 + longest(transfer.target), following
        if transfer.kind == "computed":  # libgcc's short cases for zeros and NaN; its range check leads to the rest
            return position + 100, []
        return position + 1, [transfer.target] * (transfer.kind == "jump") + following * transfer.is_conditional

    @functools.cache
    def longest(entry):
        graph, pending, found = {}, [entry], {}
        while pending:
            if (block := pending.pop()) not in graph:
                graph[block] = run_from(block)[1]
                pending += graph[block]
        for part in components(graph, graph.keys()):
            blocks = part if isinstance(part, set) else {part}
            own = sum(run_from(block)[0] for block in blocks) * (bits + 1 if isinstance(part, set) else 1)
            rest = max((found[x] for block in blocks for x in graph[block] if x not in blocks), default=0)
            found |= dict.fromkeys(blocks, own + rest)
        return found[entry]

    return longest(start)


@pytest.mark.parametrize("toolchain", ["gnu", pytest.param("zig", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", ["cortex-m0plus", "cortex-m3", "rv32imc"])
def test_the_allowance_covers_the_toolchains_helpers(name, toolchain, tmp_path):
    target = find_target(name)
    is_arm = target.architecture == "arm"
    gcc = "arm-none-eabi-gcc" if is_arm else "riscv64-unknown-elf-gcc"
    if not shutil.which(gcc):
        pytest.skip(f"{gcc} is not installed")
    listed = f"{ARM_HELPERS if is_arm else RISCV_HELPERS} {MORE[target.architecture]}".split()
    helpers = [f"__aeabi_{helper}" if is_arm else f"__{helper}" for helper in listed]
    source = "".join(f'extern char at_{helper}[] __asm__("{helper}");' for helper in helpers)
    source += f"void *const all[] = {{at_{', at_'.join(helpers)}}}; void *_start(int i) {{ return all[i]; }}"
    (tmp_path / "main.c").write_text(source)
    commands = {
        "gnu": [gcc, *target.gcc_flags, "-nostartfiles", "--specs=picolibc.specs"],
        "zig": [sys.executable, "-m", "ziglang", "cc", *target.zig_flags, "-O2", "-g"],
    }
    subprocess.run([*commands[toolchain], "main.c", "-o", "main.elf"], cwd=tmp_path, check=True, timeout=300)
    elf = Elf((tmp_path / "main.elf").read_bytes())
    starts = {function.name: function.start for function in elf.functions}
    found = {helper: most_instructions(elf, starts[helper], width(helper)) for helper in helpers}
    assert max(found.values()) > 100
    assert {helper: count for helper, count in found.items() if count > helper_instructions(helper, target)} == {}
