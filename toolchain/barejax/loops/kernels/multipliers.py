"""The multiply-accumulate of each kind of core, and the tile of sums that its registers hold."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from barejax.loops import intrinsics, nests
from barejax.loops.ir import Buffer
from barejax.loops.kernels.contraction import Contraction, Point
from barejax.loops.kernels.panels import Panel
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Stored
from barejax.support import dtypes
from barejax.support.affine import Index

Sums: TypeAlias = list[list[Scalar]]  # by row, then column


class Tile(NamedTuple):
    rows: Sequence[Point]
    columns: Sequence[Point]
    weights: Callable[[Index, int], tuple[Buffer, Index]] | None  # where the constants of a term and a column are


class Multiplier:
    """One term at a time, for any type. Subclasses take `depth` terms at a time."""

    depth = 1
    lanes = 1  # columns in each sum
    terms_in_loop = 64  # about how many multiplications make the loop's own cost small

    def __init__(self, problem: Contraction, vectors: bool) -> None:
        self.problem, self.builder = problem, problem.builder
        self.panel: Panel | None = None
        lhs, rhs = problem.lhs, problem.rhs
        self.reads_in_place = lhs.filler is None and lhs.stride(problem.depth) is not None
        loads_vectors = problem.has_weights or rhs.tensor.has_vector_form and rhs.stride(problem.columns) == 1
        if vectors and problem.dtype == dtypes.F32 and loads_vectors:
            self.lanes = nests.lanes_for(self.builder, problem.dtype)

    def shapes(self) -> Iterator[tuple[int, int]]:
        """The tiles that fit the registers."""
        registers = 8 if self.lanes > 1 else accumulator_registers(self.problem)
        is_scheduled = self.problem.dtype == dtypes.F32 and self.builder.target.keeps_our_order
        for rows in range(1, 5):
            for columns in range(1, 25 if is_scheduled and rows == 1 else 17):
                operands = columns if self.lanes > 1 else rows + (columns if self.problem.dtype.kind == "f" else 1) + 1
                operands = 7 if is_scheduled and rows == 1 else operands  # constants are loaded a few at a time
                if rows * columns + operands <= registers or rows * columns == 1:
                    yield rows, columns

    def cost(self, rows: int, columns: int) -> float:
        """Of one step of a tile, in instructions."""
        return rows + columns + 2 * rows * columns + 2

    def prepare(self, rows: int) -> None:
        if not self.reads_in_place:
            self.panel = Panel(self.problem, rows, self.length)

    @property
    def length(self) -> int:
        return -(-self.problem.depth.size // self.depth) * self.depth

    def arrange(self, weights: np.ndarray) -> np.ndarray:
        """The order of the constants of one step, along the last axis."""
        return weights

    def step(self, sums: Sums, tile: Tile, k: Index) -> None:
        problem, builder, (rows, columns, weights) = self.problem, self.builder, tile
        term = problem.depth.point(k)

        def left(i: int) -> Scalar:
            if self.panel:
                return builder.load(self.panel.buffer, i * self.length + k)
            return problem.lhs.at({**rows[i], **term})

        def right(j: int) -> Scalar:
            return builder.load(*weights(k, j)) if weights else problem.rhs.at({**columns[j], **term})

        # Loads cost less in a run, so they all come first where the registers have room.
        room = accumulator_registers(problem) - len(rows) * len(columns) > len(rows) + len(columns)
        a = [left(i) for i in range(len(rows))]
        b = [right(j) for j in range(len(columns))] if room else []
        intrinsics.load_now(a + b)
        for j in range(len(columns)):
            factor = b[j] if room else right(j)
            for i, row in enumerate(sums):
                if problem.dtype == dtypes.I32:  # or all the products are computed first, and spilled
                    factor = intrinsics.pinned(factor.astype(problem.dtype))
                row[j] = intrinsics.pinned(row[j] + problem.product(a[i], factor))

    def _bytes(self, tile: Tile, i: int, k: Index) -> tuple[Buffer, Index]:
        if self.panel:
            return self.panel.buffer, (i * self.length + k) * (1 + self.panel.widened)
        lhs = self.problem.lhs
        assert isinstance(lhs.tensor, Stored)
        return lhs.tensor.buffer, lhs.address({**tile.rows[i], **self.problem.depth.point(0)}) + k

    def _is_contiguous(self) -> bool:
        lhs, depth = self.problem.lhs, self.problem.depth
        whole = depth.size % self.depth == 0
        return whole and lhs.filler is None and isinstance(lhs.tensor, Stored) and lhs.stride(depth) == 1


class PairMultiplier(Multiplier):
    """SMLAD: two int16 products at once. Rows are widened once, into a panel, and constants as they are loaded."""

    depth = 4
    terms_in_loop = 96

    def __init__(self, problem: Contraction, vectors: bool) -> None:
        super().__init__(problem, vectors)
        self.reads_in_place = problem.rows.size == 1 and self._is_contiguous()

    def shapes(self) -> Iterator[tuple[int, int]]:
        yield from [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (2, 2), (3, 1), (4, 1), (3, 2)]

    def cost(self, rows: int, columns: int) -> float:
        return 3 * columns + 2 * rows + 2 * rows * columns + 3

    def prepare(self, rows: int) -> None:
        if not self.reads_in_place:
            self.panel = Panel(self.problem, rows, self.length, widened=True)

    def arrange(self, weights: np.ndarray) -> np.ndarray:
        return weights[..., self.panel.order[[0, 2, 1, 3]]] if self.panel else weights

    def step(self, sums: Sums, tile: Tile, k: Index) -> None:
        builder, (rows, columns, weights) = self.builder, tile
        assert weights is not None

        def word(i: int, offset: int) -> Scalar:
            buffer, index = self._bytes(tile, i, k)
            return builder.load_as(dtypes.I32, buffer, index + offset)

        packed = [builder.load_as(dtypes.I32, *weights(k, j)) for j in range(len(columns))]
        narrow = None if self.panel else word(0, 0)
        for half, widen in enumerate((intrinsics.even_bytes, intrinsics.odd_bytes)):
            # Loads cost less in a run, but the first half of the largest tile has one register for them.
            ahead = 1 if half == 0 and len(rows) * len(columns) > 4 else len(rows)
            a = [word(i, 4 * half) for i in range(ahead)] if narrow is None else [widen(narrow)]
            for i, row in enumerate(sums):
                pair = a[i] if i < ahead else word(i, 4 * half)
                for j in range(len(columns)):
                    row[j] = intrinsics.pinned(intrinsics.add_pair_products(row[j], pair, widen(packed[j])))


class LaneMultiplier(Multiplier):
    """Helium's VMLADAV: sixteen int8 products, or eight, summed into a general register."""

    terms_in_loop = 256

    def __init__(self, problem: Contraction, vectors: bool) -> None:
        super().__init__(problem, vectors)
        self.depth = 8 if problem.depth.size < 64 and 0 < problem.depth.size % 16 <= 8 else 16
        self.reads_in_place = self._is_contiguous()

    def shapes(self) -> Iterator[tuple[int, int]]:
        yield 1, nests.VECTOR_LANES  # the sums of a tile become one vector

    def step(self, sums: Sums, tile: Tile, k: Index) -> None:
        assert tile.weights is not None
        dtype = dtypes.I8 if self.depth == 16 else dtypes.I16
        a = self.builder.load(*self._bytes(tile, 0, k), self.depth).astype(dtype)
        for j in range(len(tile.columns)):
            b = self.builder.load(*tile.weights(k, j), self.depth).astype(dtype)
            sums[0][j] = intrinsics.add_lane_products(sums[0][j], a, b)


def accumulator_registers(problem: Contraction) -> int:
    """How many values of the sum's type the registers hold, beside the pointers and the counter of a loop."""
    target, words = problem.builder.target, problem.dtype.itemsize // 4
    if problem.dtype.kind != "f":
        return (target.integer_registers - 3) // words
    in_hardware = target.fpu == "double" or target.fpu == "single" and words == 1
    return target.float_registers // (words if target.architecture == "arm" else 1) if in_hardware else 0


def takes_bytes(problem: Contraction) -> bool:
    types = {problem.lhs.tensor.dtype, problem.rhs.tensor.dtype}
    return problem.has_weights and types == {dtypes.I8} and problem.dtype == dtypes.I32


def choose(problem: Contraction, vectors: bool) -> Multiplier:
    kinds = {"dsp": PairMultiplier, "helium": LaneMultiplier} if takes_bytes(problem) else {}
    return kinds.get(problem.builder.target.kernel, Multiplier)(problem, vectors)
