"""The cycles that a core waits for its flash. Prefetching gets no credit, and arguments are taken to be in RAM."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from barejax.deploy.library.timing.cycles import Text, listed_words
from barejax.deploy.library.timing.line_rows import Row
from barejax.registry import Flash
from barejax.support.timing import RAM_MARKS

_LOAD = re.compile(r"v?ld[rm]|tb[bh]")
_FROM_STACK = re.compile(r"sp\b|.*\[sp\b")


@dataclass(frozen=True)
class Waits:
    flash: Flash
    is_worst: bool

    def fetching(self, size: int) -> float:
        """For this many bytes of instructions that the cache does not hold."""
        return self.flash.wait_states * size / self.flash.line_bytes

    @property
    def branching(self) -> int:
        """A taken branch uses only part of the line that it leaves, and of the one that it enters."""
        return self.flash.wait_states * (2 if self.is_worst else 1)

    def keeps_loop(self, size: float) -> bool:
        """Whether a loop over this many bytes is fetched only once. Constants could push it out of a shared cache."""
        return not self.flash.shared_cache and size + 3 * self.flash.line_bytes <= self.flash.cache_bytes

    def keeps_program(self, size: int) -> bool:
        """Whether code and constants are each fetched only once: either could have one of the cache's two ways."""
        return self.flash.shared_cache and size + 3 * self.flash.line_bytes <= self.flash.cache_bytes // 2

    def filling(self, size: int) -> int:
        """For the one fetch of what the cache then keeps."""
        return math.ceil(self.fetching(size)) + 2 * self.branching

    def reading(self, instructions: Iterable[tuple[Text, Row]]) -> Iterator[float]:
        """For each instruction of a run. A load is taken to read the flash unless it is known not to."""
        spent = None  # the row whose mark an earlier load has used
        for (mnemonic, operands), row in instructions:
            if not _LOAD.match(mnemonic) or _FROM_STACK.match(operands):
                yield 0
            elif row.mark in RAM_MARKS and row is not spent and "[pc" not in operands:
                spent = row
                yield 0
            else:
                is_pair = mnemonic.startswith("ldrd") or operands.startswith("d")
                yield self._read(4 * listed_words(operands) if "{" in operands else 8 if is_pair else 4)

    def _read(self, size: int) -> float:
        if self.is_worst:
            return self.flash.wait_states * (math.ceil(size / self.flash.line_bytes) + (size > 4))
        return self.fetching(size if self.flash.cache_bytes else max(size, self.flash.line_bytes))
