"""Boards: a target, its memory, and how to run, emulate and upload to it. The dataclasses are the file format."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from barejax.registry import files
from barejax.registry.schema import SchemaError

FloatAbi = Literal["hard", "softfp", "soft"]
Fpu = Literal["none", "single", "double"]


@dataclass(frozen=True)
class SetupStep:
    """One access to a 32-bit register at start-up, in the order of these fields."""

    address: int
    write: int | None = None
    clear: int = 0
    set: int = 0
    wait_for: int = 0  # until all these bits read as 1


@dataclass(frozen=True)
class Firmware:
    """What barejax's own start-up code and serial driver need to know."""

    flash_origin: int
    ram_origin: int
    uart: Literal["cmsdk", "nrf51", "ns16550", "sifive", "stm32"]
    uart_address: int
    counter: Literal["fpgaio", "mcycle", "nrf51", "systick"]
    counter_address: int = 0
    counter_hz: int | None = None  # if not the board's clock
    vector_origin: int | None = None  # where the core looks for its vector table, if not at the start of flash
    setup: tuple[SetupStep, ...] = ()


@dataclass(frozen=True)
class Flash:
    """What reading the flash costs, at the board's clock."""

    wait_states: int  # for each line that is read
    line_bytes: int = 4
    cache_bytes: int = 0  # for instructions
    shared_cache: bool = False  # constants go through the same cache

    def __post_init__(self) -> None:
        if self.line_bytes < 2 or self.line_bytes & self.line_bytes - 1:
            raise SchemaError(f"'flash.line_bytes' must be a power of two, from 2 up, and is {self.line_bytes}")


@dataclass(frozen=True)
class Qemu:
    program: str
    arguments: tuple[str, ...]
    serial_index: int = 0


@dataclass(frozen=True)
class PlatformIO:
    id: str | None = None
    platform: str | None = None  # without one, projects carry a local platform around barejax's own runtime
    framework: str | None = None
    cpu_flags: tuple[str, ...] = ()  # those that the framework compiles with
    upload_command: str | None = None  # for the local platform
    options: dict[str, str] = field(default_factory=dict, hash=False)  # more lines for platformio.ini


@dataclass(frozen=True)
class Pins:
    """The balls of the clock and of the serial port to the host."""

    clk: str
    rx: str
    tx: str

    def __post_init__(self) -> None:
        for key, site in vars(self).items():
            if not (site.isascii() and site.isalnum()):
                raise SchemaError(f"'fpga.pins.{key}' is {site!r}, not a ball such as 'G2'")


@dataclass(frozen=True)
class Fpga:
    part: str
    luts: int
    flip_flops: int
    dsp_slices: int
    bram_18k: int
    uram: int = 0
    pins: Pins | None = None


@dataclass(frozen=True)
class Board:
    name: str
    file: Path = field(compare=False, repr=False)
    target: str  # a name, or a path from this file's folder
    description: str = ""
    aliases: tuple[str, ...] = ()
    cpu: str | None = None  # one of the target's, where its timing differs
    fpu: Fpu | None = None
    float_abi: FloatAbi | None = None
    flash_bytes: int | None = None  # None on an FPGA
    ram_bytes: int | None = None
    clock_hz: int | None = None
    baud: int = 115200
    tested: Literal["untested", "compiled", "emulated", "hardware"] = "untested"
    uf2_family: int | None = None
    stack_bytes: int | None = None  # what the framework gives the caller, where that is less than all free RAM
    constants_section: str | None = None  # where constants have to go to stay in flash
    code_ram_bank_bytes: int | None = None  # the code is copied to RAM, and takes whole banks of this size
    flash: Flash | None = None
    firmware: Firmware | None = None
    qemu: Qemu | None = None
    platformio: PlatformIO | None = None
    fpga: Fpga | None = None

    def __post_init__(self) -> None:
        for key in ("flash_bytes", "ram_bytes"):
            if not getattr(self, key) and not self.fpga:
                raise SchemaError(f"the key '{key}' is missing or 0")
        if self.platformio and self.platformio.platform and not self.platformio.id:
            raise SchemaError("the key 'platformio.id' is missing")
        if self.qemu and not self.firmware:
            raise SchemaError("a [qemu] table needs a [firmware] table")

    @property
    def names(self) -> tuple[str, ...]:
        """Everything that `find_board` accepts for this board. A variant, named ID-SOMETHING, leaves the id alone."""
        known_id = self.platformio and self.platformio.id
        known_as = [known_id] if known_id and not self.name.startswith(f"{known_id}-") else []
        return tuple(dict.fromkeys([self.name, *self.aliases, *known_as]))


def all_boards() -> list[Board]:
    return [files.load(Board, "board", path) for _, path in sorted(files.listed_files("board").items())]


def find_board(name: str | os.PathLike[str] | Board) -> Board:
    """Look a board up by its name, an alias, its PlatformIO id, or the path of its file."""
    if isinstance(name, Board):
        return name
    files.require_name("board", name)
    path = Path(name).expanduser() if files.is_path(name) else files.listed_files("board").get(str(name))
    if path:
        return files.load(Board, "board", path)
    known = {alias.lower(): board for board in all_boards() for alias in board.names}
    if str(name).lower() not in known:
        raise files.unknown("board", str(name), list(known))
    return known[str(name).lower()]
