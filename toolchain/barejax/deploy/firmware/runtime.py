"""The sources of barejax's own start-up code for a board, with the header and linker script made from its file."""

import functools
from string import Template

from barejax.errors import CompileError
from barejax.registry import Board, SetupStep, Target, find_board
from barejax.registry.resources import data_folder

_ALL_BITS = 0xFFFFFFFF
_EMULATED_PAYLOAD_BYTES = 16384  # even with every byte escaped, a frame fits in a pipe


@functools.cache
def runtime_files(*patterns: str) -> dict[str, str]:
    """Files of runtime_c/, without their folders."""
    paths = [path for pattern in patterns for path in sorted(data_folder("runtime_c").glob(pattern))]
    return {path.name: path.read_text() for path in paths}


def emulated_board(target: Target) -> Board:
    """The roomy machine that a target's programs run on."""
    if target.test_board is None:
        raise CompileError(f"the target file {target.file} names no 'test_board', so its programs cannot be run")
    board = find_board(target.test_board)
    if board.qemu is None:
        raise CompileError(f"{board.name}, the 'test_board' of {target.name}, has no [qemu] table")
    return board


def counter_hz(board: Board) -> int:
    assert board.firmware
    hz = board.firmware.counter_hz or board.clock_hz
    if not hz:
        raise CompileError(f"in the board file {board.file}: its counter needs 'clock_hz' or 'firmware.counter_hz'")
    return hz


def _setup_row(step: SetupStep) -> str:
    keep = (_ALL_BITS if step.write is None else 0) & ~step.clear
    words = (step.address, keep, (step.write or 0) & ~step.clear | step.set, step.wait_for)
    return "{" + ", ".join(f"{word:#x}u" for word in words) + "}"


def _board_header(board: Board, emulated: bool) -> str:
    assert board.firmware
    firmware = board.firmware
    macros = {
        "FLASH_ORIGIN": f"{firmware.flash_origin:#x}u",
        "FLASH_BYTES": f"{board.flash_bytes}u",
        "UART_ADDRESS": f"{firmware.uart_address:#x}u",
        "COUNTER_ADDRESS": f"{firmware.counter_address:#x}u",
        "COUNTER_HZ": f"{counter_hz(board)}u" if firmware.counter == "fpgaio" else None,
        "VECTOR_ORIGIN": firmware.vector_origin,
        "EMULATED": 1 if emulated else None,
        "BOARD_SETUP": ", \\\n    ".join([*map(_setup_row, firmware.setup), "{0, 0, 0, 0}"]),
    }
    lines = [f"#define BAREJAX_{name} {value}\n" for name, value in macros.items() if value is not None]
    return f"/* {board.name}: made by barejax from the board's file. */\n" + "".join(lines)


def link_files(payload_bytes: int | None = None) -> dict[str, str]:
    """The serial link, which is the same on every machine."""
    files = dict(runtime_files("link/*"))
    if payload_bytes:
        files["barejax_frame.h"] = f"#define BAREJAX_PAYLOAD_BYTES {payload_bytes}\n" + files["barejax_frame.h"]
    return files


def startup_files(board: Board, target: Target, emulated: bool = False) -> dict[str, str]:
    """Start-up and drivers. With `emulated`, QEMU's standard streams take the place of the UART."""
    assert board.firmware
    uart = "semihosting" if emulated else board.firmware.uart
    parts = ["*.h", "include/*.h", "start.c", "measure.c", "memory.c", f"{target.architecture}.c"]
    return {
        **runtime_files(*(f"baremetal/{part}" for part in parts)),
        "uart.c": runtime_files(f"baremetal/uart/{uart}.c")[f"{uart}.c"],
        "counter.c": runtime_files("baremetal/counter/*.c")[f"{board.firmware.counter}.c"],
        "barejax_board.h": _board_header(board, emulated),
    }


def all_runtime_files(board: Board, target: Target, emulated: bool) -> dict[str, str]:
    return link_files(_EMULATED_PAYLOAD_BYTES if emulated else None) | startup_files(board, target, emulated)


def linker_script(board: Board, stack_bytes: int) -> str:
    assert board.firmware
    firmware = board.firmware
    boot = "" if firmware.vector_origin is None else f".boot {firmware.vector_origin:#x} : {{ KEEP(*(.boot)) }}"
    return Template(runtime_files("baremetal/firmware.ld.in")["firmware.ld.in"]).substitute(
        board=board.name,
        flash_origin=hex(firmware.flash_origin),
        flash_bytes=board.flash_bytes,
        ram_origin=hex(firmware.ram_origin),
        ram_bytes=board.ram_bytes,
        stack_bytes=-(-stack_bytes // 16) * 16,
        boot_section=boot,
    )
