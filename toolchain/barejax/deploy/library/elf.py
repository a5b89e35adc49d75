"""What an ELF file holds: its sizes, its symbols and the code of its functions."""

import bisect
import io
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Section, Symbol, SymbolTableSection

from barejax.errors import CompileError

Address = tuple[int, int]  # the number of a section, and a symbol's value in it
_MARKS = ("$d", "$t", "$x")  # symbols at which data, Thumb code and other code start


@dataclass(frozen=True)
class Function:
    name: str
    section: int
    start: int
    code: bytes  # literal pools and jump tables included
    runs: tuple[tuple[int, int], ...]  # the ranges of addresses that hold instructions
    references: dict[int, Address | str]  # what the linker puts at an address: a place here, or a name from outside


class Elf:
    def __init__(self, content: bytes) -> None:
        if not content.startswith(b"\x7fELF"):
            raise CompileError("the target's object format is not ELF, which is the only one that barejax supports")
        self.content = content
        self.file = ELFFile(io.BytesIO(content))
        self.machine: str = self.file["e_machine"]
        self._sections: list[Section] = list(self.file.iter_sections())
        tables = [section for section in self._sections if isinstance(section, SymbolTableSection)]
        self._symbols: list[Symbol] = [symbol for table in tables for symbol in table.iter_symbols()]

    def _loaded_bytes(self, wanted: int = 0, unwanted: int = 0) -> int:
        wanted |= SH_FLAGS.SHF_ALLOC
        sections = [s for s in self._sections if s["sh_flags"] & (wanted | unwanted) == wanted]
        return sum(s["sh_size"] + -s["sh_size"] % max(s["sh_addralign"], 1) for s in sections)

    @property
    def code_bytes(self) -> int:
        return self._loaded_bytes(wanted=SH_FLAGS.SHF_EXECINSTR)

    @property
    def constant_bytes(self) -> int:
        return self._loaded_bytes(unwanted=SH_FLAGS.SHF_EXECINSTR)

    @property
    def mutable_sections(self) -> list[str]:
        flags = SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_WRITE
        writable = [s.name for s in self._sections if s["sh_flags"] & flags == flags and s["sh_size"]]
        return [name for name in writable if not name.startswith(".data.rel.ro")]  # only a loader writes those

    def _global_names(self, defined: bool) -> list[str]:
        symbols = [s for s in self._symbols if s["st_info"]["bind"] != "STB_LOCAL"]
        return sorted(s.name for s in symbols if (s["st_shndx"] != "SHN_UNDEF") == defined)

    @property
    def exported(self) -> list[str]:
        return self._global_names(defined=True)

    @property
    def undefined(self) -> list[str]:
        return [name for name in self._global_names(defined=False) if name != "_GLOBAL_OFFSET_TABLE_"]

    def labels(self) -> list[tuple[str, Address]]:
        """The symbols that only name a place."""
        plain = [s for s in self._symbols if s["st_info"]["type"] == "STT_NOTYPE" and isinstance(s["st_shndx"], int)]
        return [(s.name, (s["st_shndx"], s["st_value"])) for s in plain]

    def without_sections(self, names: Collection[str]) -> bytes:
        """The file with those sections' headers blank, which makes linkers pass over them."""
        content = bytearray(self.content)
        size = self.file["e_shentsize"]
        for number, section in enumerate(self._sections):
            if section.name in names:
                start = self.file["e_shoff"] + number * size
                content[start : start + size] = bytes(size)
        return bytes(content)

    def _value(self, symbol: Symbol) -> int:
        is_thumb = self.machine == "EM_ARM" and symbol["st_info"]["type"] == "STT_FUNC"
        return symbol["st_value"] & ~1 if is_thumb else symbol["st_value"]

    def _references(self) -> dict[int, dict[int, Address | str]]:
        references: dict[int, dict[int, Address | str]] = defaultdict(dict)
        for table in self._sections:
            if not isinstance(table, RelocationSection):
                continue
            if not self._sections[table["sh_info"]]["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
                continue
            for entry in table.iter_relocations():
                symbol = self._symbols[entry["r_info_sym"]]
                if symbol["st_shndx"] != "SHN_UNDEF":
                    # x86 counts from the end of the four bytes that are filled in.
                    addend = entry.entry.get("r_addend", 0) + 4 * (self.machine == "EM_X86_64")
                    references[table["sh_info"]][entry["r_offset"]] = (symbol["st_shndx"], self._value(symbol) + addend)
                elif symbol.name:
                    references[table["sh_info"]][entry["r_offset"]] = symbol.name
        return references

    @cached_property
    def functions(self) -> list[Function]:
        """In the order of their addresses."""
        references = {number: sorted(found.items()) for number, found in self._references().items()}
        symbols = [symbol for symbol in self._symbols if isinstance(symbol["st_shndx"], int)]
        marks = sorted((s["st_shndx"], s["st_value"], s.name[1] == "d") for s in symbols if s.name[:2] in _MARKS)
        functions = []
        for symbol in symbols:
            number, start = symbol["st_shndx"], self._value(symbol)
            if symbol["st_info"]["type"] != "STT_FUNC":
                continue
            end = start + symbol["st_size"]
            inside = marks[bisect.bisect(marks, (number, start, True)) : bisect.bisect(marks, (number, end))]
            edges = [(start, False), *(mark[1:] for mark in inside), (end, True)]
            runs = tuple((first, last) for (first, is_data), (last, _) in zip(edges, edges[1:]) if not is_data)
            found = references.get(number, [])
            own = dict(found[bisect.bisect(found, (start,)) : bisect.bisect(found, (end,))])
            offset = self._sections[number]["sh_offset"] - self._sections[number]["sh_addr"]
            functions.append(
                Function(symbol.name, number, start, self.content[offset + start : offset + end], runs, own)
            )
        return sorted(functions, key=lambda function: (function.section, function.start))
