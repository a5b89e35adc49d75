"""Where one call spends its instructions, by line of Python or by layer."""

from __future__ import annotations

import html
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import capstone

from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import THUMB
from barejax.deploy.reporting.cycles import MODELLED_CPU, TAKEN_BRANCH, block_cycles
from barejax.deploy.reporting.descriptions import describer
from barejax.deploy.reporting.line_table import LineTable
from barejax.locations import Location
from barejax.support.artifacts import Library

# How often a block, given as the addresses of its instructions, was followed by the block at another address.
Edges = Mapping[tuple[tuple[int, ...], int], int]

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Row:
    where: str  # such as "ekf.py:31", "kws.tflite:4" for a layer, or "memcpy"
    text: str  # the line itself, or the layer's operator
    instructions: int
    cycles: int | None


@dataclass(frozen=True)
class Profile:
    """Counted in QEMU. Cycles are modelled, and only for the Cortex-M4: they are not a measurement of silicon."""

    rows: tuple[Row, ...]  # the dearest first
    clock_hz: int | None = None  # the board's

    @property
    def instructions(self) -> int:
        return sum(row.instructions for row in self.rows)

    @property
    def cycles(self) -> int | None:
        return sum(row.cycles or 0 for row in self.rows) or None

    @property
    def seconds(self) -> float | None:
        return self.cycles / self.clock_hz if self.cycles and self.clock_hz else None

    def share(self, row: Row) -> float:
        return (row.cycles or row.instructions) / (self.cycles or self.instructions)

    def as_dict(self) -> dict[str, Any]:
        totals = {key: getattr(self, key) for key in ("instructions", "cycles", "clock_hz", "seconds")}
        return totals | {"rows": [vars(row) for row in self.rows]}

    def summary(self) -> str:
        parts = [f"{self.instructions:,} instructions"]
        if self.cycles:
            parts.append(f"{self.cycles:,} modelled cycles")
        if self.seconds and self.clock_hz:
            time = f"{self.seconds * 1e3:,.2f} ms" if self.seconds >= 1e-3 else f"{self.seconds * 1e6:.1f} us"
            parts.append(f"{time} at {self.clock_hz / 1e6:g} MHz without wait states")
        return ", ".join(parts)

    def __str__(self) -> str:
        rows, rest = list(self.rows[:_ROWS_SHOWN]), Profile(self.rows[_ROWS_SHOWN:])
        if rest.rows:
            rows.append(Row(f"{len(rest.rows)} more", "", rest.instructions, rest.cycles))
        width = max((len(row.where) for row in rows), default=0)
        lines = [self.summary(), f"  share  instructions{'      cycles' * bool(self.cycles)}  where"]
        for row in rows:
            cycles = f"{row.cycles:>12,}" if row.cycles else ""
            lines.append(
                f"{self.share(row):>7.1%}{row.instructions:>14,}{cycles}  {row.where:<{width}}  {row.text[:70]}"
            )
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _thumb_edges(elf: Elf, edges: Edges) -> Edges:
    """QEMU's log lists an instruction that its disassembler does not know, as Helium's are, as two."""
    whole: Counter[tuple[tuple[int, ...], int]] = Counter()
    for (block, following), count in edges.items():
        addresses, address = [], block[0]
        offset = next(elf.file.address_offsets(address)) - address
        while address <= block[-1]:
            addresses.append(address)
            address += THUMB.length(elf.content[offset + address : offset + address + 2])
        whole[tuple(addresses), following] += count
    return whole


def _cycles_by_address(elf: Elf, edges: Edges) -> Counter[int]:
    decoder = capstone.Cs(*THUMB.decoder)
    cycles: Counter[int] = Counter()
    for (block, following), count in edges.items():
        offset = next(elf.file.address_offsets(block[0]))
        code = elf.content[offset : offset + block[-1] - block[0] + 4]
        decoded = list(decoder.disasm_lite(code, block[0], len(block)))
        for address, cost in zip(block, block_cycles(instruction[2:] for instruction in decoded), strict=True):
            cycles[address] += cost * count
        if following != block[-1] + decoded[-1][1]:
            cycles[block[-1]] += TAKEN_BRANCH * count
    return cycles


def _callers_of_shared_code(table: LineTable, edges: Edges) -> dict[int, Counter[Location | str]]:
    """Equal loop nests share one function, which has the lines of the first. Its callers tell whose it really is."""
    callers: dict[int, Counter[Location | str]] = defaultdict(Counter)
    for (block, following), count in edges.items():
        callee = table.function(following)
        is_call = following == callee.start != table.function(block[-1]).start
        if is_call and isinstance(table.owner(following), Location):
            callers[following][table.owner(block[-1])] += count
    return {start: lines for start, lines in callers.items() if len(lines) > 1}


def _split(total: int, weights: Mapping[Location | str, int]) -> dict[Location | str, int]:
    """Whole shares that add up to `total`."""
    edges = [total * weight // sum(weights.values()) for weight in itertools.accumulate(weights.values(), initial=0)]
    return {owner: end - start for owner, start, end in zip(weights, edges, edges[1:])}


def profile(library: Library, image: bytes, edges: Edges) -> Profile:
    """Attribute the trace of one call in `image`, the ELF file that ran, to the user's source."""
    elf = Elf(image)
    edges = _thumb_edges(elf, edges) if elf.machine == "EM_ARM" else edges
    executed: Counter[int] = Counter()
    for (block, _), count in edges.items():
        executed.update(dict.fromkeys(block, count))
    modelled = _cycles_by_address(elf, edges) if library.target.llvm_cpu == MODELLED_CPU else Counter()
    table = LineTable(elf, library.lowered.source_files)
    callers = _callers_of_shared_code(table, edges)
    instructions: Counter[Location | str] = Counter()
    cycles: Counter[Location | str] = Counter()
    for address, count in executed.items():
        owners = callers.get(table.function(address).start) or {table.owner(address): 1}
        instructions.update(_split(count, owners))
        cycles.update(_split(modelled[address], owners))
    describe = describer()
    rows = [Row(str(owner), describe(owner), count, cycles[owner] or None) for owner, count in instructions.items()]
    rows.sort(key=lambda row: (-(row.cycles or row.instructions), row.where))
    return Profile(tuple(rows), library.board.clock_hz if library.board else None)
