"""Where a computed jump can go. Too many targets only loosen a bound; an unknown form gives none."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Sequence

from elftools.elf.constants import SH_FLAGS
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from barejax.deploy.library.elf import Address, Elf, Function
from barejax.deploy.library.machine_code import Instruction


def _inline(function: Function, instructions: Sequence[Instruction], position: int) -> list[int]:
    """Thumb keeps the table straight after the jump."""
    jump, following = instructions[position], instructions[position + 1 :]
    start = jump.address + jump.size
    if following and following[0].address == start and following[0].text.startswith("b.w "):
        return [x.address for x in itertools.takewhile(lambda x: x.text.startswith("b.w "), following)]
    if not jump.text.startswith("tb"):
        start += -start % 4
    end = next((x.address for x in following if x.address >= start), function.start + len(function.code))
    if jump.text.startswith(("mov pc", "ldr")):
        width, base, scale = 4, -1, 1
    else:
        load = next((x.text for x in reversed(instructions[: position + 1]) if x.text.startswith(("tb", "ldr"))), "")
        width, base, scale = 2 if load.startswith(("tbh", "ldrh")) else 1, jump.address + 4, 2
    places = range(start - function.start, end - function.start, width)
    return [base + scale * int.from_bytes(function.code[at : at + width], "little") for at in places]


def _apart(elf: Elf, function: Function) -> dict[Address, list[int]]:
    """Other processors keep it among the constants, where the linker fills it in."""
    starts = sorted({place for place in function.references.values() if not isinstance(place, str)})
    tables: dict[Address, list[int]] = defaultdict(list)
    for section in elf.file.iter_sections():
        if not isinstance(section, RelocationSection):
            continue
        flags = elf.file.get_section(section["sh_info"])["sh_flags"]
        if not flags & SH_FLAGS.SHF_ALLOC or flags & SH_FLAGS.SHF_EXECINSTR:
            continue
        symbols = elf.file.get_section(section["sh_link"])
        assert isinstance(symbols, SymbolTableSection)
        for entry in section.iter_relocations():
            symbol = symbols.get_symbol(entry["r_info_sym"])
            at = bisect.bisect(starts, (section["sh_info"], entry["r_offset"]))
            if at and starts[at - 1][0] == section["sh_info"] and symbol["st_shndx"] == function.section:
                target = symbol["st_value"] + entry.entry.get("r_addend", 0)
                from_table = entry["r_offset"] - starts[at - 1][1] if elf.machine == "EM_X86_64" else 0
                tables[starts[at - 1]].append(target - from_table)
    return tables


def table_targets(elf: Elf, function: Function, instructions: Sequence[Instruction], run: range) -> set[int]:
    """Of the jump that ends the straight run of instructions at these positions."""
    if elf.machine == "EM_ARM":
        return set(_inline(function, instructions, run[-1]))
    tables = _apart(elf, function) if elf.machine != "EM_AARCH64" else {}
    # The table's address is formed just before the jump, unless it was hoisted out of a loop.
    addresses = range(instructions[run[0]].address, instructions[run[-1]].address)
    named = [table for place, table in tables.items() if place in map(function.references.get, addresses)]
    return {target for table in named or tables.values() for target in table}
