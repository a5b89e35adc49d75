"""Read QEMU's log of the blocks that it runs, and keep those of one call."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from barejax.deploy.firmware.service import caller_name
from barejax.deploy.run.faults import functions
from barejax.support.signature import Signature

LOG_ARGUMENTS = ("-d", "in_asm,exec,nochain")

Block = tuple[int, ...]  # the address of each instruction
Edges = Counter[tuple[Block, int]]  # how often each block ran and was followed by the one at this address
Calls = dict[tuple[int, ...], Edges]  # by the addresses of the calls that were under way, outermost first


@dataclass(frozen=True)
class Trace:
    """What ran from the start of an entry until its return, callees included."""

    elf: bytes
    calls: Calls

    @property
    def edges(self) -> Edges:
        return sum(self.calls.values(), Counter())

    @property
    def counts(self) -> Counter[int]:
        """How often each instruction ran, by address."""
        counts: Counter[int] = Counter()
        for (block, _), times in self.edges.items():
            for address in block:
                counts[address] += times
        return counts


class _CallStack:
    """Tells calls from returns by which function runs next. No program is recursive."""

    def __init__(self, starts: Iterable[int], entry: int) -> None:
        self._starts, self._functions = sorted(set(starts)), [entry]
        self.sites: tuple[int, ...] = ()

    def follow(self, source: int, destination: int) -> None:
        function = self._starts[bisect.bisect(self._starts, destination) - 1]
        if function not in self._functions:
            self._functions.append(function)
            self.sites += (source,)
        elif function != self._functions[-1]:
            depth = self._functions.index(function)
            del self._functions[depth + 1 :]
            self.sites = self.sites[:depth]


def read_calls(log: Iterable[bytes], elf: bytes, called: Signature) -> Calls:
    known = functions(elf)
    entry = known[called.symbol].start
    callers = {*known[caller_name(called)], *known["barejax_enter"]}
    calls: Calls = defaultdict(Counter)
    stack = _CallStack((addresses.start for addresses in known.values()), entry)
    last = entry  # the latest instruction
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
                calls[stack.sites][running, block[0]] += 1
                last = running[-1]
            if running is not None:
                stack.follow(last, block[0])
            if running is not None or block[0] == entry:
                running = None if block[0] in callers else block
        elif line.startswith(b"0x"):
            translated.append(int(line[: line.index(b":")], 16))
        elif line.startswith(b"Stopped") and running:
            running = ()
    return calls
