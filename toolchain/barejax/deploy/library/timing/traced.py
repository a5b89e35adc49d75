"""The modelled cycles of one call that has run: the typical timings, along the path that it took."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import capstone

from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import THUMB
from barejax.deploy.library.timing.cycles import MODELS, block_cycles
from barejax.deploy.library.timing.flash import Waits
from barejax.deploy.library.timing.line_rows import LineRows
from barejax.deploy.library.timing.nests import components
from barejax.support.artifacts import Library

# How often a block, given as the addresses of its instructions, was followed by the block at another address.
Edges = Mapping[tuple[tuple[int, ...], int], int]


class TracedCycles:
    """For a call in the linked `image`, with the waits for the flash of the library's board. `whole` is its trace."""

    def __init__(self, library: Library, image: Elf, whole: Iterable[Edges]) -> None:
        self._image, self._model = image, MODELS.get(library.target.core)
        self._decoder = capstone.Cs(*THUMB.decoder)
        flash = library.board and library.board.flash
        waits = Waits(flash, is_worst=False) if self._model and flash and flash.wait_states else None
        self._waits = None if waits and waits.keeps_program(library.flash_bytes) else waits
        self._rows = LineRows(image) if self._waits else None
        self._graph: dict[int, set[int]] = defaultdict(set)
        self._sizes: dict[int, dict[int, int]] = defaultdict(dict)  # of each block's instructions
        for block, following in (edge for edges in whole for edge in edges) if self._waits else ():
            self._graph[block[0]].add(following)
            self._sizes[block[0]] |= {address: size for address, size, _, _ in self._decoded(block)}
        self._loops = {block: loop for loop in self._cached_loops(set(self._graph), None) for block in loop}

    def _decoded(self, block: tuple[int, ...]) -> list[tuple[int, int, str, str]]:
        offset = next(self._image.file.address_offsets(block[0]))
        code = self._image.content[offset : offset + block[-1] - block[0] + 4]
        return list(self._decoder.disasm_lite(code, block[0], len(block)))

    def _size(self, blocks: Collection[int]) -> int:
        return sum(dict(item for block in blocks for item in self._sizes[block].items()).values())

    def _cached_loops(self, blocks: set[int], head: int | None) -> Iterator[set[int]]:
        """The outermost cycles that fit the cache."""
        for loop in components(self._graph, blocks, head) if self._waits and self._waits.flash.cache_bytes else ():
            if isinstance(loop, set) and self._waits and self._waits.keeps_loop(self._size(loop)):
                yield loop
            elif isinstance(loop, set):
                entries = {successor for block in self._graph.keys() - loop for successor in self._graph[block]} & loop
                yield from self._cached_loops(loop, min(entries or loop))

    def _fetching(self, start: int, end: int, following: int) -> float:
        """A loop in the cache waits once each time that it is entered."""
        waits, entered = self._waits, self._loops.get(following, {start})
        if not waits:
            return 0
        own = 0 if start in self._loops else waits.fetching(end - start) + waits.branching * (following != end)
        return own + (0 if start in entered else waits.fetching(self._size(entered)))

    def of(self, edges: Edges) -> Counter[int]:
        """By address, for a part of the trace. Empty where the core has no model."""
        cycles: dict[int, float] = defaultdict(float)
        for (block, following), count in edges.items() if self._model else ():
            assert self._model
            decoded, core, waits, rows = self._decoded(block), self._model.typical, self._waits, self._rows
            texts, end = [instruction[2:] for instruction in decoded], block[-1] + decoded[-1][1]
            reads = waits.reading(zip(texts, (rows.at(0, x) for x in block))) if waits and rows else [0] * len(block)
            for address, cost, read in zip(block, block_cycles(texts, core), reads, strict=True):
                cycles[address] += (cost + read) * count
            cycles[block[-1]] += (core.refill * (following != end) + self._fetching(block[0], end, following)) * count
        return Counter({address: round(count) for address, count in cycles.items()})
