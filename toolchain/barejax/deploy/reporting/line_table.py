"""From an address in a firmware image to the line of Python, or the layer, that it was compiled from."""

import bisect
import os
from collections.abc import Iterator, Sequence
from typing import Any

from barejax.deploy.library.elf import Elf, Function
from barejax.locations import Location
from barejax.support.timing import NO_SOURCE

_NOT_THE_USERS = (".c", ".h", ".s", ".S", ".zig")


def _file_names(program: Any, source_files: Sequence[str]) -> dict[int, str]:
    """Line tables have only a file's name. It gets its folder back, unless two files have that name."""
    names = [os.fsdecode(entry.name) for entry in program["file_entry"]]
    paths = [[path for path in source_files if os.path.basename(path) == name] for name in names]
    first = int(program["version"] < 5)  # since DWARF 5, files count from 0
    return dict(enumerate((found[0] if len(found) == 1 else name for name, found in zip(names, paths)), first))


def _ranges(elf: Elf, source_files: Sequence[str]) -> Iterator[tuple[int, int, Location]]:
    dwarf, starts = elf.file.get_dwarf_info(), {function.start for function in elf.functions}
    for unit in dwarf.iter_CUs() if dwarf.has_debug_info else ():
        program = dwarf.line_program_for_CU(unit)
        files = _file_names(program, source_files) if program else {}
        if not program or any(name.endswith(_NOT_THE_USERS) for name in files.values()):
            continue
        rows = [entry.state for entry in program.get_entries() if entry.state]
        # Line 0 marks code that the optimiser made up or merged. It serves its neighbours in the same function.
        location = None
        unowned: list[tuple[int, int]] = []
        for row, following in zip(rows, rows[1:]):
            if row.end_sequence or row.address in starts:
                location, unowned = None, []
            location = Location(files[row.file], row.line) if row.line and files[row.file] != NO_SOURCE else location
            if not row.end_sequence and following.address > row.address:
                unowned.append((row.address, following.address))
            while location and unowned:
                yield *unowned.pop(), location


class LineTable:
    def __init__(self, elf: Elf, source_files: Sequence[str]) -> None:
        self._ranges = sorted(_ranges(elf, source_files), key=lambda found: found[0])
        self._functions = sorted(elf.functions, key=lambda function: (function.start, len(function.code)))

    def function(self, address: int) -> Function:
        return self._functions[bisect.bisect(self._functions, address, key=lambda function: function.start) - 1]

    def owner(self, address: int) -> Location | str:
        """The user's line, or else the name of the function, such as a helper of the compiler."""
        index = bisect.bisect(self._ranges, address, key=lambda found: found[0]) - 1
        if index >= 0 and address < self._ranges[index][1]:
            return self._ranges[index][2]
        return self.function(address).name.removeprefix(".L")
