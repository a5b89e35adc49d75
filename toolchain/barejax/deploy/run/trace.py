"""Read QEMU's log of the blocks that it runs, and keep those of one call."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from barejax.deploy.firmware.service import caller_name
from barejax.deploy.run.faults import functions
from barejax.support.signature import Signature

LOG_ARGUMENTS = ("-d", "in_asm,exec,nochain")

Block = tuple[int, ...]  # the address of each instruction


@dataclass(frozen=True)
class Trace:
    """What ran from the start of an entry until its return, callees included."""

    elf: bytes
    edges: Counter[tuple[Block, int]]  # how often each block ran and was followed by the one at this address

    @property
    def counts(self) -> Counter[int]:
        """How often each instruction ran, by address."""
        counts: Counter[int] = Counter()
        for (block, _), times in self.edges.items():
            for address in block:
                counts[address] += times
        return counts


def read_edges(log: Iterable[bytes], elf: bytes, called: Signature) -> Counter[tuple[Block, int]]:
    known = functions(elf)
    entry = known[called.symbol].start
    callers = {*known[caller_name(called)], *known["barejax_enter"]}
    edges: Counter[tuple[Block, int]] = Counter()
    blocks: dict[bytes, Block] = {}  # by the address of QEMU's translation
    translated: list[int] = []
    running: Block | None = None  # None outside the call; empty where the last block was left before it began
    for line in log:
        if line.startswith(b"Trace"):
            key = line.split(None, 3)[2]
            if translated:
                blocks[key], translated = tuple(translated), []
            block = blocks[key]
            if running:
                edges[running, block[0]] += 1
            if running is not None or block[0] == entry:
                running = None if block[0] in callers else block
        elif line.startswith(b"0x"):
            translated.append(int(line[: line.index(b":")], 16))
        elif line.startswith(b"Stopped") and running:
            running = ()
    return edges
