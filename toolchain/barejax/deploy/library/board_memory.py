"""What a board's framework does with memory, beyond its sizes: where constants and code go, and the caller's stack."""

import io
import re
import struct
import warnings

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from barejax.deploy.library.report import Report
from barejax.errors import BarejaxWarning, CompileError
from barejax.support.artifacts import Library

_OFFSET_AND_SIZE_AT = 16  # in a section's header, in a 32-bit file
_NOT_PLAIN_CONSTANTS = SH_FLAGS.SHF_MERGE | SH_FLAGS.SHF_EXECINSTR | SH_FLAGS.SHF_WRITE | SH_FLAGS.SHF_ALLOC
_CALLERS_STACK_BYTES = 512  # for the framework's own frames above the call, and an interrupt's


def check_section_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_.][\w.]*", name, re.ASCII):
        raise CompileError(f"{name!r} cannot name a section: use letters, digits, dots and underscores, as in .weights")


def with_constants_in(content: bytes, section: str) -> bytes:
    """The object. The few literals that the linker merges, and those among the instructions, stay where they are."""
    check_section_name(section)
    code, elf = bytearray(content), ELFFile(io.BytesIO(content))
    names = elf.get_section(elf["e_shstrndx"]).data()

    def header_at(number: int) -> int:
        return int(elf["e_shoff"] + number * elf["e_shentsize"])

    for number, found in enumerate(elf.iter_sections()):
        if found["sh_type"] == "SHT_PROGBITS" and found["sh_flags"] & _NOT_PLAIN_CONSTANTS == SH_FLAGS.SHF_ALLOC:
            struct.pack_into("<I", code, header_at(number), len(names))
    # The table of names moves to the end of the file, where it has room for one more.
    names += section.encode() + b"\0"
    struct.pack_into("<II", code, header_at(elf["e_shstrndx"]) + _OFFSET_AND_SIZE_AT, len(code), len(names))
    return bytes(code + names)


def stack_shortage(library: Library) -> str | None:
    """Whether the call needs more stack than the board's framework gives its caller."""
    board = library.board
    if not board or not board.stack_bytes or library.stack_bytes + _CALLERS_STACK_BYTES <= board.stack_bytes:
        return None
    return (
        f"{library.signature.name} needs up to {library.stack_bytes:,} bytes of stack and its caller about "
        f"{_CALLERS_STACK_BYTES}, and the framework of {board.name} gives {board.stack_bytes:,}\n"
        '  try: optimize="size", or call it from a task with more stack, and say so in a board file\'s stack_bytes'
    )


def check_board_memory(library: Library, code_bytes: int, reserve_ram: int) -> None:
    """The stack is only a warning here, as the user's own task may have more."""
    board = library.board
    if shortage := stack_shortage(library):
        warnings.warn(shortage, BarejaxWarning, stacklevel=2)
    if not board or not board.code_ram_bank_bytes or not board.ram_bytes:
        return
    banks = -(-code_bytes // board.code_ram_bank_bytes) * board.code_ram_bank_bytes
    needed = banks + Report.of(library).ram_bytes
    if needed + reserve_ram > board.ram_bytes:
        has = f"{board.ram_bytes:,}" + (f", of which {reserve_ram:,} are reserved" if reserve_ram else "")
        raise CompileError(
            f"{library.signature.name} needs {needed:,} bytes of RAM, and {board.name} has {has}\n"
            f"  this board runs the code from RAM, where it takes {banks:,}\n"
            '  try: optimize="size", or a larger board (barejax boards)'
        )
