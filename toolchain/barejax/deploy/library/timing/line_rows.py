"""The rows of an object's line table. pyelftools is too slow for every build, and cannot relocate RISC-V's."""

import bisect
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from barejax.deploy.library.elf import Address, Elf

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 1, 2, 3, 4, 5, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class Row(NamedTuple):
    address: int
    file: str
    line: int
    mark: int  # 0 for none


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def unpack(self, form: str) -> tuple[int, ...]:
        self.at += struct.calcsize(form)
        return struct.unpack_from(form, self.data, self.at - struct.calcsize(form))

    def number(self, signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte, self.at = self.data[self.at], self.at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << shift) if signed and byte & 64 else value

    def text(self) -> bytes:
        start, self.at = self.at, self.data.index(0, self.at) + 1
        return self.data[start : self.at - 1]


def _relocations(elf: Elf) -> dict[int, list[Address]]:
    """The places that the linker puts at each offset of the table. A distance has two: the later one first."""
    found: dict[int, list[Address]] = defaultdict(list)
    for name in (".rel.debug_line", ".rela.debug_line"):
        if isinstance(section := elf.file.get_section_by_name(name), RelocationSection):
            symbols = elf.file.get_section(section["sh_link"])
            assert isinstance(symbols, SymbolTableSection)
            for entry in section.iter_relocations():
                symbol = symbols.get_symbol(entry["r_info_sym"])
                found[entry["r_offset"]].append(
                    (symbol["st_shndx"], symbol["st_value"] + entry.entry.get("r_addend", 0))
                )
    return found


def _unit_rows(reader: _Reader, end: int, relocations: dict[int, list[Address]]) -> Iterator[tuple[int, Row]]:
    """Of one unit, in DWARF 4, each with its section."""
    _, step, _, _, line_base, line_range, first_special = reader.unpack("<IBBBbBB")
    operand_counts, files = reader.unpack(f"{first_special - 1}B"), [""]
    while reader.text():
        pass
    while name := reader.text():
        files.append(os.fsdecode(name))
        for _ in ("folder", "time", "size"):
            reader.number()
    section, address, file, line, column = 0, 0, 1, 1, 0
    while reader.at < end:
        opcode, reader.at = reader.data[reader.at], reader.at + 1
        if opcode >= first_special:
            advance, lines = divmod(opcode - first_special, line_range)
            address, line = address + advance * step, line + line_base + lines
        if opcode >= first_special or opcode == _COPY:
            yield section, Row(address, files[file], line, column if line else 0)  # line 0 repeats an old column
        elif opcode == _SET_COLUMN:
            column = reader.number()
        elif opcode == _ADVANCE_LINE:
            line += reader.number(signed=True)
        elif opcode == _SET_FILE:
            file = reader.number()
        elif opcode in (_ADVANCE_PC, _CONSTANT_ADVANCE):
            address += step * (reader.number() if opcode == _ADVANCE_PC else (255 - first_special) // line_range)
        elif opcode == _FIXED_ADVANCE:
            ends = [value for _, value in relocations.get(reader.at, [(0, 0)])]
            address += reader.unpack("<H")[0] + max(ends) - min(ends)
        elif opcode:
            for _ in range(operand_counts[opcode - 1]):
                reader.number()
        else:
            size = reader.number()
            kind, start, reader.at = reader.data[reader.at], reader.at + 1, reader.at + size
            if kind == _SET_ADDRESS:
                section, address = relocations.get(start, [(0, 0)])[0]
                address += int.from_bytes(reader.data[start : reader.at], "little")
            elif kind == _END_SEQUENCE:
                yield section, Row(address, "", 0, 0)
                file, line, column = 1, 1, 0


class LineRows:
    def __init__(self, elf: Elf) -> None:
        self._rows: dict[int, list[Row]] = defaultdict(list)
        table = elf.file.get_section_by_name(".debug_line")
        data, relocations, start = table.data() if table else b"", _relocations(elf), 0
        while start < len(data):
            reader = _Reader(data, start)
            size, version = reader.unpack("<IH")
            start += 4 + size
            for section, row in _unit_rows(reader, start, relocations) if version == 4 else ():
                self._rows[section].append(row)
        for rows in self._rows.values():
            rows.sort(key=lambda row: (row.address, bool(row.file)))
        self._addresses = {section: [row.address for row in rows] for section, rows in self._rows.items()}

    def at(self, section: int, address: int) -> Row:
        index = bisect.bisect(self._addresses.get(section, ()), address)
        return self._rows[section][index - 1] if index else Row(0, "", 0, 0)
