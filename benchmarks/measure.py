"""Link a saved program with the GNU toolchain, run it in QEMU and measure it from outside.

This uses only the C interface, as a firmware engineer's own build would, so its figures are a check on the ones that
barejax reports. The count includes about 10 instructions of call.
"""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from barejax.deploy.library.timing.cycles import MODELS, block_cycles


@dataclass(frozen=True)
class Machine:
    prefix: str
    flags: str
    qemu: str
    flash: tuple[int, int]
    ram: tuple[int, int]
    clock: str  # C statements that return a rising 32-bit count
    ticks_per_instruction: float
    start_clock: str = ""


# With -icount shift=7 one instruction takes 128 ns of guest time, so a timer counts instructions.
MACHINES = {
    "cortex-m0plus": Machine(
        "arm-none-eabi-",
        "-mcpu=cortex-m0plus -mthumb",
        "qemu-system-arm -M microbit -icount shift=7",
        (0, 0x40000),
        (0x20000000, 0x4000),
        "REG(0x40008040) = 1; return REG(0x40008540);",
        16 * 0.128,
        "REG(0x40008504) = 0; REG(0x40008508) = 3; REG(0x40008510) = 0; REG(0x40008000) = 1;",
    ),
    "cortex-m4f": Machine(
        "arm-none-eabi-",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard",
        "qemu-system-arm -M mps2-an386 -icount shift=7",
        (0, 0x400000),
        (0x20000000, 0x400000),
        "return REG(0x40028018);",
        25 * 0.128,
    ),
    "cortex-m55": Machine(
        "arm-none-eabi-",
        "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard",
        "qemu-system-arm -M mps3-an547 -icount shift=7",
        (0, 0x80000),
        (0x20000000, 0x80000),
        "return REG(0x49302018);",
        20 * 0.128,
    ),
    "rv32imac": Machine(
        "riscv64-unknown-elf-",
        "-march=rv32imac -mabi=ilp32",
        "qemu-system-riscv32 -M virt -bios none -icount shift=0",
        (0x80000000, 0x400000),
        (0x80400000, 0x400000),
        'uint32_t n; __asm__ volatile(".insn i 0x73,2,%0,x0,-1278" : "=r"(n)); return n;',
        1,
    ),
}
MACHINES["cortex-m3"] = replace(
    MACHINES["cortex-m4f"], flags="-mcpu=cortex-m3 -mthumb", qemu="qemu-system-arm -M mps2-an385 -icount shift=7"
)
# QEMU's one Cortex-M0 has too little memory for a model. A Cortex-M3 runs the same instructions.
MACHINES["large cortex-m0plus"] = replace(MACHINES["cortex-m3"], flags=MACHINES["cortex-m0plus"].flags)

_QEMU_FLAGS = ("-nographic", "-nic", "none", "-semihosting")

MAIN = """
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include "%(name)s.h"
#define REG(a) (*(volatile uint32_t *)(a))
#define PAINT 0xA5A5A5A5u
static __attribute__((noinline)) uint32_t now(void) { %(clock)s }
static struct { uint8_t before[16], bytes[%(NAME)s_WORKSPACE_BYTES], after[16]; } __attribute__((aligned(16))) work;
%(buffers)s
static void dump(const uint8_t *p, size_t n) { printf("out "); while (n--) printf("%%02x", *p++); puts(""); }
int main(void) {
    volatile uint32_t *top, *p;
    __asm__ volatile(%(read_sp)s : "=r"(top));
    %(start_clock)s
    memset(&work, 0xA5, sizeof work);
    for (p = top - %(stack_words)d; p < top; p++) *p = PAINT;
    uint32_t idle = now(), start = now();
    int32_t status = %(name)s_run(%(arguments)s, work.bytes);
    uint32_t end = now();
    for (p = top - %(stack_words)d; p < top && *p == PAINT; p++) {}
    int intact = p > top - %(stack_words)d;
    for (int i = 0; i < 16; i++) intact &= work.before[i] == 0xA5 && work.after[i] == 0xA5;
    printf("figures %%ld %%d %%lu %%u %%u\\n", (long)status, intact, (unsigned long)(end - start - (start - idle)),
           (unsigned)((top - p) * 4), (unsigned)%(NAME)s_WORKSPACE_BYTES);
    %(dumps)s
    return 0;
}
"""


@dataclass(frozen=True)
class Measurement:
    outputs: list[np.ndarray]
    instructions: int
    cycles: int | None  # modelled, for cortex-m4f only
    flash: int  # code, constants and compiler helpers reachable from NAME_run
    workspace: int
    stack: int
    static_ram: int
    io_bytes: int
    undefined: list[str]  # what the archive needs beyond libgcc
    warnings: str  # of the compiler and the linker

    @property
    def cost(self) -> int:
        """Modelled cycles on the Cortex-M4, and instructions elsewhere."""
        return self.cycles or self.instructions

    @property
    def ram(self) -> int:
        """All the RAM that one call needs, its inputs and outputs included."""
        return self.workspace + self.stack + self.static_ram + self.io_bytes


def run_tool(*words: object, timeout: int = 300) -> str:
    done = subprocess.run(
        list(map(str, words)), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
    )
    if done.returncode:
        raise RuntimeError(f"{words[0]} failed: {(done.stderr + done.stdout)[-600:]}")
    return done.stdout + done.stderr


def missing_tools(target: str) -> list[str]:
    machine = MACHINES[target]
    return [tool for tool in (f"{machine.prefix}gcc", machine.qemu.split()[0]) if not shutil.which(tool)]


def link(target: str, elf: Path, *sources_and_flags: object) -> str:
    """Link firmware that prints and exits through semihosting, and return what the tools said."""
    machine = MACHINES[target]
    layout = {
        "flash": machine.flash[0],
        "flash_size": machine.flash[1],
        "ram": machine.ram[0],
        "ram_size": machine.ram[1],
        "stack_size": min(machine.ram[1] // 4, 32768),
    }
    return run_tool(
        f"{machine.prefix}gcc",
        *machine.flags.split(),
        "-O2",
        "--specs=picolibc.specs",
        "--oslib=semihost",
        "--crt0=semihost",
        *(f"-Wl,--defsym=__{key}={value}" for key, value in layout.items()),
        *sources_and_flags,
        "-o",
        elf,
    )


def emulate(target: str, elf: Path) -> str:
    return run_tool(*MACHINES[target].qemu.split(), *_QEMU_FLAGS, "-kernel", elf)


def cortex_m4_cycles(elf: Path, function: str) -> int:
    """Modelled cycles from the first entry to `function` until it returns, from QEMU's trace."""
    listing = run_tool("arm-none-eabi-objdump", "-d", elf)
    entry = int(re.findall(rf"^(\w+) <{re.escape(function)}>:", listing, re.M)[0], 16)
    lines = re.findall(r"^ +(\w+):\t([^\t]+)\t(\S+)\t?([^\t\n]*)", listing, re.M)
    code = {int(address, 16): (len(raw.split()) * 2, *instruction) for address, raw, *instruction in lines}
    with tempfile.NamedTemporaryFile("r") as log:
        tracing = ["-d", "in_asm,exec,nochain", "-D", log.name]
        run_tool("qemu-system-arm", "-M", "mps2-an386", *_QEMU_FLAGS, *tracing, "-kernel", elf, timeout=600)
        blocks, translated, total, falls_to, returns_to = {}, [], 0, None, None
        for line in log:
            if line.startswith("0x"):
                translated.append(int(line.split(":")[0], 16))
            elif line.startswith("Trace"):
                key = line.split()[2]
                if translated:
                    cost = sum(block_cycles(code[address][1:] for address in translated))
                    blocks[key], translated = (translated[0], translated[-1] + code[translated[-1]][0], cost), []
                start, end, cost = blocks[key]
                if start == returns_to:
                    return total
                if returns_to is None and start == entry:
                    returns_to = falls_to
                if returns_to is not None:
                    total += cost + MODELS["cortex-m4"].typical.refill * (start != falls_to)
                falls_to = end
    raise RuntimeError(f"{function} did not return")


def _main_source(name: str, machine: Machine, inputs: list[np.ndarray], like: list[np.ndarray]) -> str:
    arrays = [*inputs, *like]
    offsets = [a.dtype.alignment for a in arrays]  # no more alignment than the interface promises
    contents = [a.tobytes() for a in inputs] + [b"\xa5" * a.nbytes for a in like]
    buffers = [
        f"static uint8_t array{i}[] __attribute__((aligned(16))) = {{{str(list(bytes(offset) + content))[1:-1]}}};"
        for i, (offset, content) in enumerate(zip(offsets, contents))
    ]
    names = [f"(array{i} + {offset})" for i, offset in enumerate(offsets)]
    return MAIN % {
        "name": name,
        "NAME": name.upper(),
        "clock": machine.clock,
        "start_clock": machine.start_clock,
        "buffers": "\n".join(buffers),
        "arguments": ", ".join(f"(void *){n}" for n in names),
        "dumps": " ".join(f"dump({n}, {a.nbytes});" for n, a in zip(names, arrays)),
        "read_sp": '"mv %0, sp"' if "riscv" in machine.prefix else '"mov %0, sp"',
        "stack_words": min(machine.ram[1] // 16, 8192) - 64,
    }


def measure(folder: Path, name: str, target: str, inputs: list[np.ndarray], like: list[np.ndarray]) -> Measurement:
    """Call NAME_run from `folder` once on `inputs`; `like` gives the outputs' shapes and types."""
    machine = MACHINES[target]
    gcc, archive = [f"{machine.prefix}gcc", *machine.flags.split()], folder / f"lib{name}.a"
    with tempfile.TemporaryDirectory() as scratch:
        main, elf, part = (Path(scratch) / n for n in ("main.c", "main.elf", "part.o"))
        main.write_text(_main_source(name, machine, inputs, like))
        warnings = link(target, elf, f"-I{folder}", main, archive)
        lines = [line.split() for line in emulate(target, elf).splitlines()]
        cycles = cortex_m4_cycles(elf, f"{name}_run") if target == "cortex-m4f" else None
        run_tool(
            *gcc, "-nostdlib", "-r", f"-Wl,--gc-sections,-u,{name}_run,-e,{name}_run", archive, "-lgcc", "-o", part
        )
        text, data, bss = map(int, run_tool(f"{machine.prefix}size", part).splitlines()[1].split()[:3])
        undefined = run_tool(f"{machine.prefix}nm", "-uj", part).split()
    status, intact, ticks, stack, workspace = next(map(int, line[1:]) for line in lines if line[:1] == ["figures"])
    if status or not intact:
        guards = "intact" if intact else "broken"
        raise RuntimeError(f"{name}_run returned {status}; the guards of the workspace and stack are {guards}")
    dumps = [bytes.fromhex("".join(line[1:])) for line in lines if line[:1] == ["out"]]
    if dumps[: len(inputs)] != [a.tobytes() for a in inputs]:
        raise RuntimeError(f"{name}_run wrote to an input")
    outputs = [np.frombuffer(d, a.dtype).reshape(a.shape) for d, a in zip(dumps[len(inputs) :], like, strict=True)]
    io_bytes = sum(a.nbytes for a in [*inputs, *like])
    return Measurement(
        outputs,
        round(ticks / machine.ticks_per_instruction),
        cycles,
        text + data,
        workspace,
        stack,
        data + bss,
        io_bytes,
        undefined,
        warnings,
    )


def relative_error(outputs: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest difference, as a share of its array's largest expected magnitude."""
    wide = [(np.asarray(o, complex), np.asarray(e, complex)) for o, e in zip(outputs, expected, strict=True)]
    return float(np.max([np.abs(o - e).max() / max(np.abs(e).max(), 1e-30) for o, e in wide]))
