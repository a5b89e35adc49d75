"""Resolve a name, triple or file, with a CPU, a float ABI and a board, to one exact target."""

import os
import platform
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, get_args

from barejax.errors import CompileError
from barejax.registry import files
from barejax.registry.boards import Board, FloatAbi, Fpu, find_board
from barejax.registry.profiles import FPGA_BACKENDS, Architecture, Backend, FpuProfile, Kernel, Profile

FLOAT_ABIS: tuple[FloatAbi, ...] = get_args(FloatAbi)

_VENDORS = {"none", "unknown", "pc", "apple"}
_HOST_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
# SSE4.1 has the rounding instructions, and JAX itself needs more than that.
_HOST_CPUS = {"x86_64": "x86-64-v2"}
_RISCV_HARD_ABIS = {"single": "ilp32f", "double": "ilp32d"}


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    backend: Backend
    architecture: Architecture
    llvm_triple: str
    llvm_cpu: str
    llvm_features: str
    llvm_abi: str  # RISC-V's; otherwise empty
    float_abi: FloatAbi
    fpu: Fpu  # what code may use, so "none" under the soft ABI
    kernel: Kernel
    integer_registers: int  # how many a kernel may use
    float_registers: int
    fused_multiply_add: bool  # only where it beats a multiply and an add
    wide_multiply: bool  # a 32 x 32 -> 64 bit instruction exists
    zig_target: str
    zig_cpu: str
    gcc_flags: tuple[str, ...]
    triples: tuple[str, ...]
    float_abis: tuple[FloatAbi, ...]  # all that this core can be compiled for
    test_board: str | None  # the emulated machine that programs run on
    file: Path = field(compare=False, repr=False)
    core: str = field(default="", compare=False, repr=False)  # the CPU that was named: the same code, another timing

    @property
    def is_host(self) -> bool:
        """Whether programs run in this process, through cffi."""
        return self.architecture in ("host", "neutral")

    @property
    def is_fpga(self) -> bool:
        return self.backend in FPGA_BACKENDS

    @property
    def has_status(self) -> bool:
        """Whether a call can report that it failed."""
        return self.backend != "verilog"

    @property
    def keeps_our_order(self) -> bool:
        """Whether LLVM's schedulers are off. They know neither the stall after float arithmetic, nor runs of loads."""
        is_scalar = self.architecture == "arm" and self.fpu == "single" and self.kernel == "dsp"
        return is_scalar and not self.fused_multiply_add

    @property
    def has_machine_code(self) -> bool:
        """Whether barejax writes the object itself, and not source for another tool."""
        return self.architecture != "neutral"

    @property
    def zig_flags(self) -> list[str]:
        """For `zig cc`. Where the back end writes C, these compile it for the host."""
        flags = ["-target", self.zig_target, f"-mcpu={self.zig_cpu}"]
        if self.architecture == "arm":
            flags.append(f"-mfloat-abi={self.float_abi}")
        if self.architecture == "riscv":
            flags.append(f"-mabi={self.llvm_abi}")
        return flags


class _Machine(NamedTuple):
    llvm_triple: str
    llvm_cpu: str
    llvm_abi: str
    zig_target: str
    zig_cpu: str
    gcc_flags: tuple[str, ...]


def all_targets() -> list[Target]:
    """Each target with its default FPU and float ABI."""
    return [_resolve(profile, None, None) for profile in _all_profiles()]


def host_target() -> Target:
    return find_target("host")


def find_target(
    name: str | os.PathLike[str] | Target | None = None,
    *,
    cpu: str | None = None,
    float_abi: str | None = None,
    board: Board | str | os.PathLike[str] | None = None,
) -> Target:
    """`name` is a target's name, a triple or a file's path, and may be left out where a board implies it."""
    if float_abi is not None and float_abi not in FLOAT_ABIS:
        raise CompileError(f"unknown float ABI {float_abi!r}; choose one of {', '.join(FLOAT_ABIS)}")
    if isinstance(name, Target):
        if cpu is None and float_abi is None and board is None:
            return name
        name = name.file
    if board is None:
        if name is None:
            raise CompileError("give a target or a board; `barejax targets` and `barejax boards` list them")
        profile, float_abi = _find_profile(name, cpu, float_abi)
        return _resolve(profile, None, float_abi, cpu)

    board = find_board(board)
    own, _ = _find_profile(_beside(board.file, board.target), board.cpu if name else cpu or board.cpu, None)
    if name is not None:
        asked, float_abi = _find_profile(name, cpu or next(iter(own.cpus), None), float_abi, strict=cpu is not None)
        if asked.backend == "c" and own.backend == "object":  # any processor can take portable C
            return _resolve(asked, board.fpu or own.default_fpu, float_abi)
        if asked.backend == "verilog" and board.fpga:  # and any FPGA Verilog
            return _resolve(asked, asked.default_fpu, float_abi)
        if asked.name != own.name:
            raise CompileError(f"the board {board.name} has the target {own.name}, not {asked.name}; leave one out")
    if board.fpu and board.fpu not in own.fpu:
        raise CompileError(f"in the board file {board.file}: 'fpu' is '{board.fpu}', which {own.name} cannot have")
    return _resolve(own, board.fpu, float_abi or board.float_abi, board.cpu or cpu)


def _beside(file: Path, name: str) -> str:
    """A path that one file gives for another starts from its own folder."""
    return str(file.parent / name) if files.is_path(name) else name


def _all_profiles() -> list[Profile]:
    return [files.load(Profile, "target", path) for _, path in sorted(files.listed_files("target").items())]


def _plain(triple: str) -> str:
    """Tools disagree on a triple's filler words, so compare without them."""
    return "-".join(part for part in triple.lower().split("-") if part not in _VENDORS)


def _triples(profile: Profile) -> tuple[str, ...]:
    return (_host_machine().llvm_triple,) if profile.architecture == "host" else profile.triples


def _find_profile(
    name: str | os.PathLike[str], cpu: str | None, float_abi: str | None, strict: bool = True
) -> tuple[Profile, str | None]:
    """Also return the float ABI, which a triple may imply. Without `strict`, `cpu` only settles a tie."""
    files.require_name("target", name)
    path = Path(name).expanduser() if files.is_path(name) else files.listed_files("target").get(str(name).lower())
    path = path or files.listed_files("target").get(str(name))
    if path:
        profile = files.load(Profile, "target", path)
        if strict and cpu is not None and cpu not in profile.cpus:
            raise CompileError(f"the target {profile.name} does not have the CPU '{cpu}'; leave the CPU out")
        return profile, float_abi

    triple, profiles = _plain(str(name)), _all_profiles()
    meant = [p for p in profiles if triple in map(_plain, _triples(p))]
    possible = meant + [p for p in profiles if triple in map(_plain, p.triples_with_cpu)]
    if not possible:
        known = [word for p in profiles for word in (p.name, *_triples(p), *p.triples_with_cpu)]
        raise files.unknown("target", str(name), known)
    with_cpu = [p for p in possible if cpu in p.cpus]
    chosen = with_cpu if cpu is not None and (strict or with_cpu) else meant
    if not chosen:
        cpus = ", ".join(sorted({known for p in possible for known in p.cpus}))
        problem = f"has no CPU '{cpu}'" if strict and cpu else "needs a CPU (--cpu, or cpu= in Python)"
        raise CompileError(f"the triple {name} {problem}; choose one of {cpus}")
    return chosen[0], _triple_float_abi(str(name), chosen[0], float_abi)


def _triple_float_abi(name: str, profile: Profile, float_abi: str | None) -> str | None:
    """LLVM's Thumb triples carry the calling convention. GNU's arm-none-eabi does not."""
    triple = _plain(name)
    if triple.endswith("eabihf"):
        if float_abi not in (None, "hard"):
            raise CompileError(f"the triple {name} means the hard float ABI, not {float_abi}; use {profile.name}")
        return "hard"
    return float_abi or ("soft" if triple.startswith("thumb") else None)


def _resolve(profile: Profile, fpu: Fpu | None, wanted_abi: str | None, cpu: str | None = None) -> Target:
    fpu = fpu or profile.default_fpu
    abis: list[FloatAbi] = [] if fpu == "none" else ["hard"] if profile.architecture == "host" else ["hard", "softfp"]
    if "none" in profile.fpu:
        abis.append("soft")
    if wanted_abi is not None and wanted_abi not in abis:
        reason = "has no FPU" if fpu == "none" else "has no such convention"
        raise CompileError(f"the float ABI cannot be {wanted_abi}: {profile.name} {reason}; use {' or '.join(abis)}")
    float_abi = next(abi for abi in abis if wanted_abi in (None, abi))
    fpu = "none" if float_abi == "soft" else fpu
    unit = profile.fpu[fpu]
    return Target(
        name=profile.name,
        description=profile.description,
        backend=profile.backend,
        architecture=profile.architecture,
        llvm_features=unit.llvm_features,
        float_abi=float_abi,
        fpu=fpu,
        kernel=unit.kernel or profile.kernel,
        integer_registers=profile.integer_registers,
        float_registers=unit.float_registers,
        fused_multiply_add=unit.fused_multiply_add,
        wide_multiply=profile.wide_multiply,
        triples=_triples(profile),
        float_abis=tuple(abis),
        test_board=profile.test_board and _beside(profile.file, profile.test_board),
        file=profile.file,
        core=cpu or profile.llvm_cpu,
        **_machine(profile, unit, fpu, float_abi)._asdict(),
    )


def _machine(profile: Profile, unit: FpuProfile, fpu: Fpu, float_abi: FloatAbi) -> _Machine:
    if profile.architecture == "arm":
        # llvmlite reads a triple of three parts as soft-float, whatever its ending.
        ending = "eabihf" if float_abi == "hard" else "eabi"
        triple = f"{profile.llvm_architecture}-unknown-none-{ending}"
        flags = (*unit.gcc_flags, f"-mfloat-abi={float_abi}")
        return _Machine(triple, profile.llvm_cpu, "", f"thumb-freestanding-{ending}", unit.zig_cpu, flags)
    if profile.architecture == "riscv":
        abi = _RISCV_HARD_ABIS[fpu] if float_abi == "hard" else "ilp32"
        flags = (*unit.gcc_flags, f"-mabi={abi}")
        triple = f"{profile.llvm_architecture}-unknown-none-elf"
        return _Machine(triple, profile.llvm_cpu, abi, "riscv32-freestanding-none", unit.zig_cpu, flags)
    host = _host_machine()
    if profile.architecture == "host":
        return host
    return host._replace(llvm_triple="riscv32-unknown-none-elf", llvm_cpu="generic-rv32", llvm_abi="ilp32")


def _host_machine() -> _Machine:
    machine = _HOST_MACHINES.get(platform.machine().lower(), platform.machine())
    cpu = _HOST_CPUS.get(machine, "generic")
    llvm_system, zig_system = (
        ("apple-macosx", "macos") if sys.platform == "darwin" else ("unknown-linux-gnu", "linux-gnu")
    )
    return _Machine(f"{machine}-{llvm_system}", cpu, "", f"{machine}-{zig_system}", cpu.replace("-", "_"), ())
