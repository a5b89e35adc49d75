"""Move a program's constants to a section that the user names, such as one that lies in external flash."""

import io
import re
import struct

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from barejax.deploy.library.archive import archive, archived_object
from barejax.deploy.library.elf import Elf
from barejax.errors import CompileError

_OFFSET_AND_SIZE_AT = 16  # in a section's header, in a 32-bit file


def check_section_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_.][\w.]*", name, re.ASCII):
        raise CompileError(f"{name!r} cannot name a section: use letters, digits, dots and underscores, as in .weights")


def archive_with_section(name: str, content: bytes, section: str) -> bytes:
    """The few literals that the linker merges, and those among the instructions, stay where they are."""
    code = bytearray(archived_object(content))
    elf = ELFFile(io.BytesIO(code))
    names = elf.get_section(elf["e_shstrndx"]).data()

    def header_at(number: int) -> int:
        return int(elf["e_shoff"] + number * elf["e_shentsize"])

    for number, found in enumerate(elf.iter_sections()):
        if found.name.startswith((".rodata", ".srodata")) and not found["sh_flags"] & SH_FLAGS.SHF_MERGE:
            struct.pack_into("<I", code, header_at(number), len(names))
    # The table of names moves to the end of the file, where it has room for one more.
    names += section.encode() + b"\0"
    struct.pack_into("<II", code, header_at(elf["e_shstrndx"]) + _OFFSET_AND_SIZE_AT, len(code), len(names))
    return archive(name, bytes(code + names), Elf(archived_object(content)).exported)


def source_with_section(source: bytes, section: str) -> bytes:
    attribute = f'__attribute__((section("{section}"))) '.encode()
    return re.sub(rb"^(?=static const [^=(]*\[[^=]*=)", attribute, source, flags=re.MULTILINE)
