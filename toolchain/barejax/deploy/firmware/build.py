"""What `barejax build` writes beside the library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.deploy.firmware import formats, host
from barejax.deploy.firmware.link import link_library
from barejax.deploy.firmware.runtime import emulated_board
from barejax.deploy.firmware.service import QpuDriver
from barejax.errors import CompileError
from barejax.registry import Board
from barejax.support.artifacts import Library


@dataclass(frozen=True)
class Firmware:
    files: Mapping[str, bytes]  # firmware.elf, .bin, .hex and perhaps .uf2; or the host's executable
    executable: tuple[str, ...] = ()  # the files to mark so
    board: Board | None = None
    flash_bytes: int | None = None  # of the whole image
    ram_bytes: int | None = None  # its stack included


def can_build_firmware(library: Library) -> bool:
    """False where another toolchain has to finish the job: PlatformIO, HLS, or a main() that keeps an object."""
    target, board = library.target, library.board
    if target.is_host:
        return not target.is_fpga and board is None and not library.signature.methods
    return board.firmware is not None if board else target.test_board is not None


def build_firmware(
    library: Library,
    qpu: QpuDriver | None = None,
    inputs: Sequence[np.ndarray] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Firmware:
    """Firmware for the library's board, or else for its target's emulated machine.

    On the host it is an executable, which runs on `inputs` (of these `sizes`) when it is given no arguments.
    """
    name = library.signature.name
    if not can_build_firmware(library):
        place = library.board.name if library.board else library.target.name
        raise CompileError(f"barejax has no start-up code for {place}; `barejax package` writes a project to build")
    if library.target.is_host:
        return Firmware({name: host.executable(library, qpu, inputs, sizes)}, executable=(name,))
    board = library.board or emulated_board(library.target)
    assert board.firmware
    elf = link_library(library, qpu, board, emulated=False)
    files = formats.image_files(elf, board.firmware.flash_origin, board.uf2_family)
    return Firmware(files, (), board, len(files["firmware.bin"]), formats.ram_bytes(elf))
