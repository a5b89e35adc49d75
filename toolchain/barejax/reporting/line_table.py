"""From an address in a firmware image to the line of Python, or the layer, that it was compiled from."""

import bisect
import os
from collections.abc import Iterator
from typing import Any

from barejax.errors import Location
from barejax.library.elf import Elf

_NOT_THE_USERS = (".c", ".h", ".s", ".S", ".zig")


def _file_names(unit: Any, program: Any) -> dict[int, str]:
    compiled_in = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    root = compiled_in.value if compiled_in else b""
    first = int(program["version"] < 5)  # since DWARF 5, files and folders count from 0
    folders = [root] * first + list(program["include_directory"])
    return {
        number: os.fsdecode(os.path.join(root, folders[entry.dir_index], entry.name))
        for number, entry in enumerate(program["file_entry"], first)
    }


def _ranges(elf: Elf) -> Iterator[tuple[int, int, Location]]:
    dwarf = elf.file.get_dwarf_info()
    for unit in dwarf.iter_CUs() if dwarf.has_debug_info else ():
        program = dwarf.line_program_for_CU(unit)
        files = _file_names(unit, program) if program else {}
        if not program or any(name.endswith(_NOT_THE_USERS) for name in files.values()):
            continue
        rows = [entry.state for entry in program.get_entries() if entry.state]
        location = None
        for row, following in zip(rows, rows[1:]):
            if row.end_sequence:
                location = None
                continue
            # Line 0 marks code that the optimiser made up or merged, which serves the line before it.
            location = Location(files[row.file], row.line) if row.line else location
            if location and following.address > row.address:
                yield row.address, following.address, location


class LineTable:
    def __init__(self, elf: Elf) -> None:
        self._ranges = sorted(_ranges(elf), key=lambda found: found[0])
        self._functions = sorted(elf.functions, key=lambda function: (function.start, len(function.code)))

    def owner(self, address: int) -> Location | str:
        """The user's line, or else the name of the function, such as a helper of the compiler."""
        index = bisect.bisect(self._ranges, address, key=lambda found: found[0]) - 1
        if index >= 0 and address < self._ranges[index][1]:
            return self._ranges[index][2]
        index = bisect.bisect(self._functions, address, key=lambda function: function.start) - 1
        return self._functions[index].name if index >= 0 else "unknown"
