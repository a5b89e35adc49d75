"""Typed C arrays, and the loads and stores on them. No pointer is ever cast."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from barejax.backends.c import expressions as c
from barejax.backends.c.expressions import Expression, binary, integer
from barejax.backends.c.ir import FLOAT_BITS, is_integer, size_of
from barejax.backends.c.statements import Line, Statement
from barejax.deploy.library.c_header import c_length, c_type
from barejax.locations import Location
from barejax.support.signature import Leaf

_LINE_WIDTH = 116


@dataclass(frozen=True)
class Array:
    name: str
    type: str  # LLVM's type for one element
    c_type: str
    length: int
    data: bytes | None = None
    location: Location | None = None

    @classmethod
    def of_leaf(cls, leaf: Leaf) -> Array:
        element = c_type(leaf.dtype)
        type_ = element if element in FLOAT_BITS else f"i{8 * leaf.dtype.itemsize}"
        return cls(leaf.name, type_, element, c_length(leaf))

    @property
    def declarator(self) -> str:
        return f"{self.c_type} {self.name}[{max(self.length, 1)}]"

    @property
    def values(self) -> np.ndarray:
        assert self.data is not None
        kind = "f" if self.type in FLOAT_BITS else "i" if self.c_type.startswith("int") else "u"
        return np.frombuffer(self.data, f"<{kind}{size_of(self.type)}", self.length)

    def holding(self, data: bytes) -> Array:
        """With these contents. C has no constant for NaN or infinity without <math.h>, so then they are bits."""
        array = replace(self, data=data.ljust(self.length * size_of(self.type), b"\0"))
        if np.isfinite(array.values).all():
            return array
        return replace(array, type=f"i{FLOAT_BITS[self.type]}", c_type=f"uint{FLOAT_BITS[self.type]}_t")

    def initialiser(self) -> str:
        values = self.values
        if self.type in FLOAT_BITS:
            return braced(map(c.float_literal, values))
        if values.dtype.kind == "u" and values.itemsize >= 4:
            return braced(c.unsigned_integer(n, 8 * values.itemsize).text for n in values.tolist())
        return braced(integer(n).text for n in values.tolist())

    def view(self, type_: str) -> Array:
        """The array through which to reach a value of `type_`."""
        return self


@dataclass(frozen=True)
class Workspace(Array):
    """A pointer to a union of one array for each type. Through it, C lets the same bytes be reused at any type."""

    def view(self, type_: str) -> Array:
        member = f"f{FLOAT_BITS[type_]}" if type_ in FLOAT_BITS else type_
        return Array(f"{self.name}->{member}", type_, c.c_type(type_), self.length // size_of(type_))


def braced(items: Iterable[str]) -> str:
    lines = [""]
    for item in items:
        if len(lines[-1]) + len(item) > _LINE_WIDTH:
            lines.append("")
        lines[-1] += item + ", "
    if len(lines) == 1 and len(lines[0]) < _LINE_WIDTH // 2:
        return f"{{{lines[0][:-2] or 0}}}"
    return "{\n" + "".join(f"    {line.rstrip()}\n" for line in lines) + "}"


@dataclass(frozen=True)
class Offset:
    """A count of bytes: `constant` plus each term times its coefficient. It is a multiple of `alignment`."""

    terms: tuple[tuple[Expression, int], ...]
    constant: int
    alignment: int
    wraps: bool = False  # the sum is to be taken modulo 2**32

    def plus(self, count: int) -> Offset:
        alignment = min(self.alignment, count & -count or self.alignment)
        return replace(self, constant=self.constant + count, alignment=alignment)

    def _wrapped_bytes(self) -> Expression:
        parts = [binary(c.unsigned_integer(factor, 32), "*", c.low_bits(term, "i32")) for term, factor in self.terms]
        parts += [c.unsigned_integer(self.constant, 32)] * bool(self.constant)
        return c.wrapped(functools.reduce(lambda a, b: binary(a, "+", b), parts), "i32")

    def _divides(self, size: int) -> bool:
        return not any(number % size for number in (self.constant, *(factor for _, factor in self.terms)))

    def is_aligned(self, size: int) -> bool:
        return self.alignment >= size or self._divides(size)

    def index(self, size: int) -> Expression:
        """In elements of `size` bytes, rounded down."""
        if not self.terms:
            return integer(self.constant % (1 << 32) // size)
        if self.wraps and size == 1:
            return self._wrapped_bytes()
        if self.wraps or not self._divides(size):
            return binary(self.index(1), "/", integer(size))
        parts = [(term, factor // size) for term, factor in sorted(self.terms, key=lambda part: -part[1])]
        if self.constant:
            parts.insert(
                len(parts) if parts[0][1] > 0 else 0, (integer(abs(self.constant) // size), np.sign(self.constant))
            )
        total = None
        for term, factor in parts:
            scaled = term if abs(factor) == 1 else binary(integer(abs(factor)), "*", term)
            if total:
                total = binary(total, "+" if factor > 0 else "-", scaled)
            else:
                total = scaled if factor > 0 else c.unary("-", scaled)
        assert total
        return total


def _stored_as(type_: str) -> str:
    return f"i{8 * size_of(type_)}" if is_integer(type_) else type_


def _view(array: Array, offset: Offset, type_: str) -> Array:
    size = size_of(type_)
    return array.view(_stored_as(type_) if size in (1, 2, 4, 8) and offset.is_aligned(size) else "i8")


def is_one_element(array: Array, offset: Offset, type_: str) -> bool:
    size = size_of(_view(array, offset, type_).type)
    return size == size_of(type_) and offset.is_aligned(size)


def _pieces(array: Array, offset: Offset, size: int) -> tuple[str, range]:
    """The type and the places of the parts in which to move `size` bytes."""
    unit = size_of(array.type)
    unit = unit if size % unit == 0 and offset.is_aligned(unit) else 1
    return f"i{8 * unit}", range(0, size, unit)


def _byte_within(array: Array, offset: Offset) -> tuple[str, Offset, Expression]:
    """The type of the element that holds a byte, an offset whose index is that element's, and the byte's first bit."""
    size = size_of(array.type)
    shift = binary(binary(offset.index(1), "%", integer(size)), "*", integer(8))
    return (
        f"i{8 * size}",
        replace(offset, alignment=size),
        shift if offset.terms else integer(offset.constant % size * 8),
    )


def load(array: Array, offset: Offset, type_: str) -> Expression:
    size, whole = size_of(type_), f"i{8 * size_of(type_)}"
    if is_one_element(array, offset, type_):
        view = _view(array, offset, type_)
        element = c.element(view.name, view.c_type, offset.index(size))
        element = c.reinterpreted(c.cast(c.c_type(view.type), element), view.type, _stored_as(type_))
        return element if type_ == _stored_as(type_) else c.wrapped(element, type_)
    array = array.view("i8")
    if size == 1:
        holder, start, shift = _byte_within(array, offset)
        return c.wrapped(binary(c.low_bits(load(array, start, holder), holder), ">>", shift), type_)
    piece, places = _pieces(array, offset, size)
    parts = [c.low_bits(c.unsigned(load(array, offset.plus(at), piece), piece), whole) for at in places]
    shifted = [binary(part, "<<", integer(8 * at)) if at else part for part, at in zip(parts, places)]
    joined = functools.reduce(lambda a, b: binary(a, "|", b), shifted)
    return c.wrapped(joined, type_) if is_integer(type_) else c.reinterpreted(joined, whole, type_)


def store(array: Array, offset: Offset, type_: str, value: Expression) -> list[Statement]:
    size, whole = size_of(type_), f"i{8 * size_of(type_)}"
    if is_one_element(array, offset, type_):
        view = _view(array, offset, type_)
        value = c.reinterpreted(value, _stored_as(type_), view.type)
        if view.c_type != c.c_type(view.type):
            value = c.cast(view.c_type, value)
        return [Line(f"{view.name}[{offset.index(size).text}] = {value.text}")]
    array = array.view("i8")
    if size == 1:
        holder, start, shift = _byte_within(array, offset)
        mask, byte = (binary(c.low_bits(x, holder), "<<", shift) for x in (integer(255), c.unsigned(value, "i8")))
        kept = binary(c.low_bits(load(array, start, holder), holder), "&", c.unary("~", mask))
        return store(array, start, holder, c.wrapped(binary(kept, "|", byte), holder))
    piece, places = _pieces(array, offset, size)
    bits = c.low_bits(c.reinterpreted(value, type_, whole), whole)
    parts = [c.wrapped(binary(bits, ">>", integer(8 * at)) if at else bits, piece) for at in places]
    return [line for part, at in zip(parts, places) for line in store(array, offset.plus(at), piece, part)]


def pointer(array: Array, offset: Offset) -> Expression:
    """For a function that takes `void *`."""
    view = array.view("i8")
    size = size_of(view.type)
    if not offset.terms and not offset.constant:
        return Expression(view.name, "pointer")
    if offset.is_aligned(size):
        return Expression(f"&{view.name}[{offset.index(size).text}]", "pointer", c.UNARY)
    return Expression(f"(char *){view.name} + {offset.index(1).within(c.PRODUCT)}", "pointer", c.SUM)
