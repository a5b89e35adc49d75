"""What a routine for a full layer looks like from outside."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barejax.graph.layer import Layer
from barejax.loops.kernels.int8.scaling import Scaling, rounding_twice
from barejax.loops.tuning import Tuning

_PANEL_BYTES = 512  # beyond this, a call's own cost no longer shows
_LARGE_PANEL_BYTES = 4096


@dataclass(frozen=True)
class Panel:
    """The windows of `tiles` times `height` pixels, each of `length` terms, that one call takes.

    Terms are bytes or halves, pixel by pixel. "pairs" is [tile, term, pair] of words, each a pixel plus 2**16 times
    the next.
    """

    form: Literal["bytes", "halves", "pairs"]
    height: int
    length: int
    tiles: int

    @classmethod
    def of(cls, form: Literal["bytes", "halves", "pairs"], height: int, length: int, pixels: int) -> "Panel":
        tiles, most = -(-pixels // height), _PANEL_BYTES // (height * length * (1 if form == "bytes" else 2))
        return cls(form, height, length, max(n for n in range(1, max(most, 1) + 1) if tiles % n == 0))

    @property
    def pixels(self) -> int:
        return self.tiles * self.height


@dataclass(frozen=True)
class Product:
    """The routine writes every channel of the panel's pixels."""

    panel: Panel
    text: str
    table: np.ndarray


def is_a_vector(layer: Layer, pixels: int) -> bool:
    """Whether the only window is the operand's first pixel, which a routine can read in place."""
    return pixels == 1 and all(x.size == 1 and x.before == 0 for x in (layer.rows, layer.columns))


def affordable(heights: Iterable[int], layer: Layer, bytes_a_term: int) -> list[int]:
    """The heights of tile whose panels are small, or small beside the operand."""
    most = max(_LARGE_PANEL_BYTES, layer.rows.length * layer.columns.length * layer.weights.shape[3] // 2)
    return [height for height in heights if height * layer.weights[0].size * bytes_a_term <= most]


def plain_scaling(layer: Layer) -> Scaling:
    scaling = rounding_twice(layer)
    assert scaling, "a layer's sums fit 32 bits"
    return scaling


def unrolling(steps: int, lines_a_step: int, loop_lines: int, tuning: Tuning) -> int:
    """Steps in a trip of the inner loop. A remainder is code of its own, so a number that leaves none is preferred."""
    most = max(loop_lines // lines_a_step // (1 if tuning.unroll > 1 else 8), 1)
    if steps <= most:
        return steps
    trips = range(most, most // 2, -1)
    return min(trips, key=lambda trip: 2 * (steps % trip) - trip / 2)


def padded(array: np.ndarray, *multiples: int) -> np.ndarray:
    """With zeros after the end of each axis, up to a multiple."""
    return np.pad(array, [(0, -n % multiple) for n, multiple in zip(array.shape, multiples, strict=True)])
