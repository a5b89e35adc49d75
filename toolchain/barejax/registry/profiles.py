"""The format of a target's file: one core, with each floating-point unit that it may have."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from barejax.registry.boards import Fpu
from barejax.registry.schema import SchemaError

Architecture = Literal["arm", "riscv", "host", "neutral"]
Backend = Literal["object", "c", "hls", "verilog"]
FPGA_BACKENDS = ("hls", "verilog")
Kernel = Literal["scalar", "dsp", "helium"]


@dataclass(frozen=True)
class FpuProfile:
    llvm_features: str = ""
    zig_cpu: str = ""
    gcc_flags: tuple[str, ...] = ()
    float_registers: int = 0
    fused_multiply_add: bool = False
    kernel: Kernel | None = None  # where this unit brings a better family than the core's own


@dataclass(frozen=True)
class Profile:
    name: str
    file: Path = field(compare=False, repr=False)
    architecture: Architecture
    integer_registers: int
    default_fpu: Fpu
    fpu: dict[Fpu, FpuProfile]
    description: str = ""
    backend: Backend = "object"
    llvm_architecture: str = ""
    llvm_cpu: str = ""
    kernel: Kernel = "scalar"
    wide_multiply: bool = True
    cpus: tuple[str, ...] = ()
    triples: tuple[str, ...] = ()  # these mean this target
    triples_with_cpu: tuple[str, ...] = ()  # these do once `cpu` is one of `cpus`
    test_board: str | None = None

    def __post_init__(self) -> None:
        if self.default_fpu not in self.fpu:
            raise SchemaError(f"'default_fpu' is '{self.default_fpu}', and there is no [fpu.{self.default_fpu}] table")
        if (self.architecture == "neutral") == (self.backend == "object"):
            raise SchemaError(
                "the back ends 'c', 'hls' and 'verilog', and only they, take `architecture = \"neutral\"`"
            )
        if self.architecture in ("arm", "riscv"):
            needed = {"llvm_architecture": self.llvm_architecture, "llvm_cpu": self.llvm_cpu}
            needed |= {f"fpu.{name}.zig_cpu": unit.zig_cpu for name, unit in self.fpu.items()}
            if missing := [key for key, value in needed.items() if not value]:
                raise SchemaError(f"the key '{missing[0]}' is missing")
            if not self.llvm_architecture.startswith({"arm": "thumbv", "riscv": "riscv32"}[self.architecture]):
                raise SchemaError(f"'llvm_architecture' is '{self.llvm_architecture}', not a thumbv... or riscv32 one")
