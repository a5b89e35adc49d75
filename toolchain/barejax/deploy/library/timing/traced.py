"""The modelled cycles of one call that has run: the typical timings, along the path that it took."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

import capstone

from barejax.deploy.library.elf import Elf
from barejax.deploy.library.machine_code import THUMB
from barejax.deploy.library.timing.cycles import MODELS, block_cycles
from barejax.deploy.library.timing.flash import Waits
from barejax.deploy.library.timing.line_rows import LineRows
from barejax.deploy.library.timing.nests import Graph, components
from barejax.support.artifacts import Library

# How often a block, given as the addresses of its instructions, was followed by the block at another address.
Edges = Mapping[tuple[tuple[int, ...], int], int]


def _cached_loops(
    graph: Graph, blocks: Collection[int], head: int | None, sizes: Mapping[int, int], waits: Waits
) -> Iterator[set[int]]:
    """The outermost cycles that fit the cache."""
    for loop in components(graph, blocks, head):
        if isinstance(loop, set) and waits.keeps_loop(sum(sizes[block] for block in loop)):
            yield loop
        elif isinstance(loop, set):
            entries = {successor for block in graph.keys() - loop for successor in graph[block]} & loop
            yield from _cached_loops(graph, loop, min(entries or loop), sizes, waits)


def _fetches(edges: Edges, sizes: Mapping[int, int], waits: Waits) -> dict[int, float]:
    """The waits for instructions, by block. A loop in the cache waits once each time that it is entered."""
    graph: dict[int, set[int]] = defaultdict(set)
    for block, following in edges:
        graph[block[0]].add(following)
    loops = list(_cached_loops(graph, graph.keys(), None, sizes, waits)) if waits.flash.cache_bytes else []
    loop_of = {block: loop for loop in loops for block in loop}
    stalls: dict[int, float] = defaultdict(float)
    for ((start, *_), following), count in edges.items():
        if start not in loop_of:
            stalls[start] += count * (
                waits.fetching(sizes[start]) + waits.branching * (following != start + sizes[start])
            )
        if following in loop_of and start not in loop_of[following]:
            stalls[following] += count * waits.fetching(sum(sizes[block] for block in loop_of[following]))
    return stalls


def traced_cycles(library: Library, image: Elf, edges: Edges) -> Counter[int]:
    """By address in the linked `image`, with the waits for the flash of the library's board. Empty without a model."""
    model, flash = MODELS.get(library.target.core), library.board and library.board.flash
    if not model:
        return Counter()
    waits = Waits(flash, is_worst=False) if flash and flash.wait_states else None
    stays_cached = waits is not None and waits.keeps_program(library.flash_bytes)
    rows = LineRows(image) if waits and not stays_cached else None
    decoder, sizes = capstone.Cs(*THUMB.decoder), {}
    cycles: dict[int, float] = defaultdict(float)
    for (block, following), count in edges.items():
        offset = next(image.file.address_offsets(block[0]))
        decoded = list(
            decoder.disasm_lite(image.content[offset : offset + block[-1] - block[0] + 4], block[0], len(block))
        )
        texts, sizes[block[0]] = [instruction[2:] for instruction in decoded], block[-1] + decoded[-1][1] - block[0]
        reads = waits.reading(zip(texts, (rows.at(0, x) for x in block))) if waits and rows else [0] * len(block)
        for address, cost, read in zip(block, block_cycles(texts, model.typical), reads, strict=True):
            cycles[address] += (cost + read) * count
        cycles[block[-1]] += model.typical.refill * count * (following != block[0] + sizes[block[0]])
    for address, stall in _fetches(edges, sizes, waits).items() if waits and rows else ():
        cycles[address] += stall
    return Counter({address: round(count) for address, count in cycles.items()})
