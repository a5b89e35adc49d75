"""An ELF image in the forms that programmers and bootloaders take."""

import io
import struct

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

Segments = list[tuple[int, bytes]]

_HEX_DATA, _HEX_END, _HEX_UPPER_ADDRESS = 0, 1, 4
_UF2_START, _UF2_END, _UF2_HAS_FAMILY, _UF2_PAGE = (0x0A324655, 0x9E5D5157), 0x0AB16F30, 0x2000, 256


def load_segments(elf: bytes) -> Segments:
    """The bytes to be programmed, by address."""
    segments = ELFFile(io.BytesIO(elf)).iter_segments("PT_LOAD")
    return sorted((segment["p_paddr"], segment.data()) for segment in segments if segment["p_filesz"])


def ram_bytes(elf: bytes) -> int:
    """Data, zeroed data and the stack."""
    sections = ELFFile(io.BytesIO(elf)).iter_sections()
    return sum(s["sh_size"] for s in sections if s["sh_flags"] & SH_FLAGS.SHF_WRITE or s.name == ".stack")


def to_binary(segments: Segments, origin: int) -> bytes:
    """Flash from `origin` on. Gaps read as erased."""
    image = bytearray()
    for address, content in segments:
        if address >= origin:
            image += b"\xff" * (address - origin - len(image)) + content
    return bytes(image)


def _hex_record(kind: int, address: int, content: bytes) -> str:
    record = struct.pack(">BHB", len(content), address, kind) + content
    return f":{record.hex()}{-sum(record) & 0xFF:02x}\n".upper()


def to_intel_hex(segments: Segments) -> bytes:
    lines, upper = [], None
    for start, content in segments:
        address, end = start, start + len(content)
        while address < end:
            if address >> 16 != upper:
                upper = address >> 16
                lines.append(_hex_record(_HEX_UPPER_ADDRESS, 0, upper.to_bytes(2, "big")))
            stop = min(address // 16 * 16 + 16, end)
            lines.append(_hex_record(_HEX_DATA, address & 0xFFFF, content[address - start : stop - start]))
            address = stop
    return "".join([*lines, _hex_record(_HEX_END, 0, b"")]).encode()


def to_uf2(binary: bytes, origin: int, family: int) -> bytes:
    pages = [binary[start : start + _UF2_PAGE].ljust(_UF2_PAGE, b"\xff") for start in range(0, len(binary), _UF2_PAGE)]
    blocks = []
    for number, page in enumerate(pages):
        header = (*_UF2_START, _UF2_HAS_FAMILY, origin + number * _UF2_PAGE, _UF2_PAGE, number, len(pages), family)
        blocks.append(struct.pack("<8I476sI", *header, page, _UF2_END))
    return b"".join(blocks)


def image_files(elf: bytes, origin: int, uf2_family: int | None) -> dict[str, bytes]:
    segments = load_segments(elf)
    binary = to_binary(segments, origin)
    files = {"firmware.elf": elf, "firmware.bin": binary, "firmware.hex": to_intel_hex(segments)}
    if uf2_family is not None:
        files["firmware.uf2"] = to_uf2(binary, origin, uf2_family)
    return files
