"""Tensors while code is generated. Each is a way to get the element at a position."""

from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import numpy as np

from barejax.graph.ir import compact
from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Shape, Symbol

Position: TypeAlias = "tuple[Index, ...]"


def is_flat(shape: Shape, address: Callable[[Position], Index]) -> bool:
    """Whether one loop can go through `shape` and compute `address` without dividing."""
    counter = Symbol("i", 0, max(affine.high(affine.size(shape)) - 1, 0))
    return affine.coefficient(address(affine.unflatten(affine.of(counter), shape)), counter) is not None


class Tensor:
    cost = 0  # roughly, instructions for an element
    in_registers = 0  # the size of the largest tensor in registers that it reads
    flat = True  # a single loop over its elements needs no division
    has_vector_form = True  # a position may contain a Lane
    same_position: Sequence["Tensor"] = ()  # the operands of an elementwise operation

    def __init__(self, builder: Builder, dtype: np.dtype, shape: Shape) -> None:
        self.builder, self.dtype, self.shape = builder, dtype, shape

    @property
    def size(self) -> Index:
        return affine.size(self.shape)

    def at(self, position: Position) -> Scalar:
        raise NotImplementedError

    def load(self, position: Position) -> None:
        """Make the loads for this element now. On a Cortex-M, one that follows another takes a cycle less."""
        for operand in self.same_position:
            operand.load(position)

    def view(self, shape: Shape, source: Callable[[Position], Position]) -> "Tensor":
        result = Computed(self.builder, self.dtype, shape, lambda position: self.at(source(position)), [self], 0)
        result.flat = self.flat and is_flat(shape, lambda position: affine.flatten(source(position), self.shape))
        return result

    def reshape(self, shape: Shape) -> "Tensor":
        if shape == self.shape:
            return self
        return self.view(shape, lambda position: affine.unflatten(affine.flatten(position, shape), self.shape))


class Stored(Tensor):
    """Elements of a buffer that does not change while the tensor is in use."""

    cost = 1

    def __init__(
        self, builder: Builder, buffer: ir.Buffer, shape: Shape, address: Callable[[Position], Index] | None = None
    ) -> None:
        super().__init__(builder, buffer.dtype, shape)
        self.buffer = buffer
        self.address = address or (lambda position: affine.flatten(position, shape))
        self.flat = address is None or is_flat(shape, address)

    @property
    def is_dense(self) -> bool:
        """Whether it is all of its buffer, in order."""
        position = tuple(0 if n == 1 else affine.of(Symbol("i", 0, max(affine.high(n) - 1, 0))) for n in self.shape)
        return self.size == self.buffer.length and self.address(position) == affine.flatten(position, self.shape)

    def at(self, position: Position) -> Scalar:
        index = self.address(position)
        return self.builder.shared((self.buffer, index), lambda: self.builder.load(self.buffer, index))

    def load(self, position: Position) -> None:
        self.at(position)

    def view(self, shape: Shape, source: Callable[[Position], Position]) -> "Stored":
        return Stored(self.builder, self.buffer, shape, lambda position: self.address(source(position)))


class Constant(Tensor):
    """It takes flash only if it is read at a position that is not known, and integers take no more than they need."""

    def __init__(self, builder: Builder, array: np.ndarray) -> None:
        super().__init__(builder, array.dtype, array.shape)
        self.array, self._distinct = array, compact(array)
        if array.size and self._distinct.tobytes() == self._distinct.flat[:1].tobytes() * self._distinct.size:
            self._distinct = self._distinct.flat[:1].reshape((1,) * array.ndim)
        self.flat = self._distinct.size in (1, array.size)
        self.cost = int(self._distinct.size > 1)
        self._table: ir.Buffer | None = None
        self._range = (int(array.min()), int(array.max())) if dtypes.is_integer(array.dtype) and array.size else None

    def at(self, position: Position) -> Scalar:
        if not self.array.size:
            return self.builder.constant(0, self.dtype)
        shape = self._distinct.shape
        index = affine.flatten([0 if n == 1 else i for i, n in zip(position, shape)], shape)
        if not isinstance(index, affine.Affine):
            return self.builder.constant(self._distinct.flat[index], self.dtype)
        table = self._table = self._table or self.builder.table(self._distinct.astype(self._storage_type()))

        def load() -> Scalar:
            return self.builder.shared((table, index), lambda: self.builder.load(table, index, within=self._range))

        return (self.builder.hoisted(index, load) if self.builder.tuning.kernels else load()).astype(self.dtype)

    def _storage_type(self) -> np.dtype:
        for dtype in (dtypes.I8, dtypes.U8, dtypes.I16, dtypes.U16, dtypes.I32) if self._range else ():
            least, greatest = dtypes.limits(dtype)
            if self._range and least <= self._range[0] and self._range[1] <= greatest:
                return dtype if dtype.itemsize < self.dtype.itemsize else self.dtype
        return self.dtype


class Registers(Tensor):
    """Scalars in row-major order. They are stored, where they were computed, only if a loop turns out to read them."""

    def __init__(self, builder: Builder, shape: Shape, elements: Sequence[Scalar]) -> None:
        super().__init__(builder, elements[0].dtype, shape)
        self.elements, self.in_registers = list(elements), len(elements)
        self._spill = ir.Group([], builder.location)
        self._buffer: ir.Buffer | None = None
        self.block = builder.block  # where they were computed
        if len(elements) > 1:
            builder.block.append(self._spill)

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        elements = [tensor.at(position) for position in np.ndindex(affine.static(tensor.shape))]
        return cls(tensor.builder, tensor.shape, elements)

    def at(self, position: Position) -> Scalar:
        builder, index = self.builder, affine.flatten(position, self.shape)
        if not isinstance(index, affine.Affine) or all(x is self.elements[0] for x in self.elements):
            return self.elements[index if isinstance(index, int) else 0]
        within = (min(x.low for x in self.elements), max(x.high for x in self.elements))
        return builder.shared((self, index), lambda: builder.load(self.spilled(), index, within=within))

    def store_at_once(self, place: Stored) -> None:
        """Where they were computed, so that they take no registers from there on."""
        with self.builder.inside(self._spill.body, isolated=True):
            for position, element in zip(np.ndindex(affine.static(place.shape)), self.elements):
                self.builder.store(place.buffer, place.address(position), element)

    def spilled(self) -> ir.Buffer:
        if self._buffer is None:
            saved, self.builder.location = self.builder.location, self._spill.location
            with self.builder.inside(self._spill.body, isolated=True):
                self._buffer = self.builder.buffer(self.dtype, len(self.elements))
                for index, element in enumerate(self.elements):
                    self.builder.store(self._buffer, index, element)
            self.builder.location = saved
        return self._buffer


class Computed(Tensor):
    """Computed from `sources` where it is read. That is all there is to fusion."""

    def __init__(
        self,
        builder: Builder,
        dtype: np.dtype,
        shape: Shape,
        element: Callable[[Position], Scalar],
        sources: Sequence[Tensor] = (),
        cost: int = 1,
        has_vector_form: bool = True,
    ) -> None:
        super().__init__(builder, dtype, shape)
        self._element, self._location = element, builder.location
        self.cost = min(cost + sum(x.cost for x in set(sources)), 1000)
        self.in_registers = max((x.in_registers for x in sources), default=0)
        self.flat = all(x.flat for x in sources)
        self.has_vector_form = has_vector_form and all(x.has_vector_form for x in sources)

    def at(self, position: Position) -> Scalar:
        saved, self.builder.location = self.builder.location, self._location
        element = self.builder.shared((self, position), lambda: self._element(position))
        self.builder.location = saved
        return element


def inside(builder: Builder, position: Sequence[Index], shape: Sequence[Index]) -> Scalar:
    """Whether a position is within a shape. What its bounds already show is not tested."""
    result = builder.constant(True, dtypes.BOOL)
    for index, extent in zip(position, shape):
        if affine.high(index) < 0 or affine.low(index - extent) >= 0:
            return builder.constant(False, dtypes.BOOL)
        if affine.low(index) < 0 or affine.high(index - extent) >= 0:
            result &= builder.scalar(index).astype(dtypes.U32) < builder.scalar(extent).astype(dtypes.U32)
    return result


def assume_inside(position: Sequence[Index], shape: Sequence[Index]) -> Position:
    return tuple(affine.assume(index, 0, affine.high(extent) - 1) for index, extent in zip(position, shape))


def at_or(tensor: Tensor, position: Sequence[Index], filler: Scalar) -> Scalar:
    """The element, or `filler` where the position is outside the tensor."""
    condition = inside(tensor.builder, position, tensor.shape)
    return tensor.builder.branch(condition, lambda: tensor.at(assume_inside(position, tensor.shape)), lambda: filler)
