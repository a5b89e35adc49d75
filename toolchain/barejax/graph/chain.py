"""What a `rows` node computes: a chain of stages that take turns, each making one row from a few rows of others.

Each stage is a region of the node. It makes its row `y` at the tick `phase + y * period`, and keeps its last few rows
in a line buffer. The last stage's rows are the result.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Window(NamedTuple):
    """An argument of a stage: for its row `y`, the rows `stride * y + low` to `stride * y + high` of a tensor."""

    axis: int
    stride: int = 1
    low: int = 0
    high: int = 0
    filler: float | None = None  # what the rows beyond the tensor hold, if they are read

    @property
    def rows(self) -> int:
        return self.high - self.low + 1

    def then(self, inner: "Window") -> "Window":
        """What these rows of a result need of an operand, if one row needs `inner`."""
        low, high = self.low * inner.stride + inner.low, self.high * inner.stride + inner.high
        return Window(inner.axis, self.stride * inner.stride, low, high, inner.filler)


class Source(NamedTuple):
    window: Window
    number: int  # of a stage, or of an operand of the node
    slot: int | None  # where the window starts in that stage's line buffer; None for an operand


@dataclass(frozen=True)
class Stage:
    sources: tuple[Source, ...]
    axis: int
    count: int  # of rows
    period: int
    phase: int
    kept: int  # rows in the line buffer
    filler: float | None
