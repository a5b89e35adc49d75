"""Where one call spends its instructions, by line of Python or by layer."""

from __future__ import annotations

import html
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import THUMB
from barejax.deploy.library.timing.traced import Edges, TracedCycles
from barejax.deploy.reporting.descriptions import describer
from barejax.deploy.reporting.line_table import LineTable
from barejax.locations import Location
from barejax.support.artifacts import Library
from barejax.support.timing import duration_text

Calls = Mapping[tuple[int, ...], Edges]  # by the addresses of the calls that were under way, outermost first
Owner = Location | str

_ROWS_SHOWN, _HELPERS_SHOWN = 20, 5


@dataclass(frozen=True)
class Row:
    where: str  # such as "ekf.py:31", or "kws.tflite:4" for a layer
    text: str  # the line itself, or the layer's operator
    instructions: int
    cycles: int | None


@dataclass(frozen=True)
class Profile:
    """Counted in QEMU. Cycles are modelled, for the Cortex-M0 to M4 only: they are not a measurement of silicon."""

    rows: tuple[Row, ...]  # the dearest first
    clock_hz: int | None = None  # the board's
    helpers: Mapping[str, int] = field(default_factory=dict)  # their instructions, which the rows include
    method: str | None = None  # of an object
    has_wait_states: bool = False  # the cycles include those of the board's flash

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
        return totals | {"rows": [vars(row) for row in self.rows], "helpers": dict(self.helpers)}

    def summary(self) -> str:
        parts = [f"{self.instructions:,} instructions"]
        if self.cycles:
            parts.append(f"{self.cycles:,} modelled cycles")
        if self.seconds and self.clock_hz:
            waits = "with" if self.has_wait_states else "without"
            parts.append(f"{duration_text(self.seconds)} at {self.clock_hz / 1e6:g} MHz {waits} wait states")
        return f"{self.method}: " * bool(self.method) + ", ".join(parts)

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
        if self.helpers:
            dearest = ", ".join(f"{name} {count:,}" for name, count in list(self.helpers.items())[:_HELPERS_SHOWN])
            lines.append(f"{sum(self.helpers.values()):,} of those instructions are in helpers: {dearest}")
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


def _charged(table: LineTable, calls: Calls) -> dict[Owner | None, Counter[tuple[tuple[int, ...], int]]]:
    """The edges by the line that they are charged to. Those under None go to their own lines.

    A helper has no line. Equal loop nests share one function, with the first's lines. Both are their caller's.
    """
    first = {sites: next(iter(edges))[0][0] for sites, edges in calls.items()}
    callers: dict[int, set[Owner]] = defaultdict(set)
    for sites in filter(None, calls):
        callers[table.function(first[sites]).start].add(table.owner(sites[-1]))

    def has_own_line(address: int) -> bool:
        return isinstance(table.owner(address), Location) and len(callers[table.function(address).start]) < 2

    charged: dict[Owner | None, Counter[tuple[tuple[int, ...], int]]] = defaultdict(Counter)
    for sites, edges in calls.items():
        lines = (table.owner(site) for site in reversed(sites) if has_own_line(site))
        caller = next(lines, None)
        for edge, count in edges.items():
            charged[None if has_own_line(edge[0][0]) else caller][edge] += count
    return charged


def profile(library: Library, image: bytes, calls: Calls) -> Profile:
    """Attribute the trace of one call in `image`, the ELF file that ran, to the user's source."""
    elf = Elf(image)
    table = LineTable(elf, library.lowered.source_files)
    instructions: Counter[Owner] = Counter()
    cycles: Counter[Owner] = Counter()
    helpers: Counter[str] = Counter()
    traced = TracedCycles(library, elf, calls.values())
    for caller, found in _charged(table, calls).items():
        edges = _thumb_edges(elf, found) if elf.machine == "EM_ARM" else found
        modelled = traced.of(edges)
        for (block, _), count in edges.items():
            for owner in map(table.owner, block):
                instructions[caller or owner] += count
                if caller and isinstance(owner, str):
                    helpers[owner] += count
        for address, count in modelled.items():
            cycles[caller or table.owner(address)] += count
    describe = describer()
    rows = [Row(str(owner), describe(owner), count, cycles[owner] or None) for owner, count in instructions.items()]
    rows.sort(key=lambda row: (-(row.cycles or row.instructions), row.where))
    board = library.board
    waits = bool(board and board.flash and board.flash.wait_states)
    return Profile(tuple(rows), board.clock_hz if board else None, dict(helpers.most_common()), has_wait_states=waits)
