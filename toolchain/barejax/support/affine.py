"""Symbolic integers with known bounds: array indices, and sizes that are given at run time.

An `Index` is a plain int wherever it can be. Otherwise it is a sum of multiples of atoms. `x % n` is kept as
`x - n * (x // n)`, so taking an index apart and putting it together again leaves no division behind.
"""

from __future__ import annotations

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

_serials = itertools.count()


class Atom:
    """Something that an index is a sum of. Later atoms have greater serials, and belong to inner loops."""

    low: int
    high: int
    serial: int


class Symbol(Atom):
    """A loop counter, a run-time size, a vector's lane number, or any other computed integer."""

    def __init__(self, name: str, low: int, high: int, value: Any = None) -> None:
        self.name, self.low, self.high, self.serial = name, low, high, next(_serials)
        self.value = value  # the scalar that holds it, once there is one

    def __repr__(self) -> str:
        return self.name


class Derived(Atom):
    """The "product" of atoms, or the "quotient", "min" or "max" of two indices."""

    def __init__(self, kind: str, operands: tuple[Index, ...], low: int, high: int) -> None:
        self.kind, self.operands, self.low, self.high = kind, operands, low, high
        self.serial = max(symbol.serial for operand in operands for symbol in symbols(operand))
        self._hash = hash((kind, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and (self.kind, self.operands) == (other.kind, other.operands)

    def __repr__(self) -> str:
        return f"{self.kind}{self.operands}"


class Affine:
    """`constant` plus a multiple of each atom. It lies within `low` and `high`, inclusive."""

    __slots__ = ("constant", "high", "low", "terms")

    def __init__(self, terms: Mapping[Atom, int], constant: int, within: tuple[int, int] | None = None) -> None:
        least = greatest = constant
        for atom, k in terms.items():
            least += k * (atom.low if k > 0 else atom.high)
            greatest += k * (atom.high if k > 0 else atom.low)
        if within:
            least, greatest = max(least, within[0]), min(greatest, within[1])
        self.terms, self.constant, self.low, self.high = terms, constant, least, greatest

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and self.constant == other.constant and self.terms == other.terms

    def __repr__(self) -> str:
        terms = [repr(atom) if k == 1 else f"{k}*{atom!r}" for atom, k in self.terms.items()]
        return " + ".join(terms + [str(self.constant)] * bool(self.constant))

    def __add__(self, other: Index) -> Index:
        if not isinstance(other, Affine):
            other = int(other)
            return Affine(self.terms, self.constant + other, (self.low + other, self.high + other)) if other else self
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return _make(terms, self.constant + other.constant, (self.low + other.low, self.high + other.high))

    def __mul__(self, other: Index) -> Index:
        if other == 1:
            return self
        if not isinstance(other, Affine):
            n = int(other)
            within = (self.low * n, self.high * n) if n > 0 else (self.high * n, self.low * n)
            return Affine({a: k * n for a, k in self.terms.items()}, self.constant * n, within) if n else 0
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        within = (min(corners), max(corners))
        total = (self - self.constant) * other.constant + other * self.constant
        for (a, j), (b, k) in itertools.product(self.terms.items(), other.terms.items()):
            total += _product(a, b) * (j * k)
        return assume(total, *within)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        if isinstance(other, Affine) and other.terms == self.terms:
            return self.constant - other.constant
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, divisor: Index) -> Index:
        return _divide(self, divisor)

    def __rfloordiv__(self, dividend: Index) -> Index:
        return _divide(dividend, self)

    def __mod__(self, divisor: Index) -> Index:
        return assume(self - self // divisor * divisor, 0, high(divisor) - 1)

    def __rmod__(self, dividend: Index) -> Index:
        return assume(dividend - dividend // self * self, 0, self.high - 1)


Index: TypeAlias = int | Affine
Shape: TypeAlias = tuple[Index, ...]


def _make(terms: Mapping[Atom, int], constant: int, within: tuple[int, int] | None = None) -> Index:
    terms = {atom: factor for atom, factor in terms.items() if factor}
    return Affine(terms, constant, within) if terms else constant


def of(atom: Atom) -> Affine:
    return Affine({atom: 1}, 0)


def low(index: Index) -> int:
    return index.low if isinstance(index, Affine) else int(index)


def high(index: Index) -> int:
    return index.high if isinstance(index, Affine) else int(index)


def assume(index: Index, least: int, greatest: int) -> Index:
    """`index`, for use only where it is known to be within these bounds."""
    if not isinstance(index, Affine) or least <= index.low and index.high <= greatest:
        return index
    return Affine(index.terms, index.constant, (max(index.low, least), min(index.high, greatest)))


def _product(a: Atom, b: Atom) -> Affine:
    factors = [f for x in (a, b) for f in (x.operands if isinstance(x, Derived) and x.kind == "product" else [of(x)])]
    factors.sort(key=lambda factor: (max(s.serial for s in symbols(factor)), repr(factor)))
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return of(Derived("product", tuple(factors), min(corners), max(corners)))


def _divide(dividend: Index, divisor: Index) -> Index:
    """Floor division. A divisor is the size of an array that has the element, so it is at least 1."""
    if isinstance(divisor, Affine):
        reach = max(abs(low(dividend)), abs(high(dividend)))
        within = (-reach if low(dividend) < 0 else 0, reach // max(divisor.low, 1))
        return of(Derived("quotient", (dividend, divisor), *within)) if reach else 0
    assert isinstance(dividend, Affine)
    divisor = max(int(divisor), 1)
    within = (dividend.low // divisor, dividend.high // divisor)
    whole = {atom: k // divisor for atom, k in dividend.terms.items() if k % divisor == 0}
    quotient = _make(whole, dividend.constant // divisor)
    rest = dividend - quotient * divisor
    least, greatest = low(rest) // divisor, high(rest) // divisor
    if least == greatest:
        return assume(quotient + least, *within)
    if within[0] == within[1]:
        return within[0]
    if least < 0 <= dividend.low:  # unsigned division is cheaper
        return of(Derived("quotient", (dividend, divisor), *within))
    return assume(quotient + of(Derived("quotient", (rest, divisor), least, greatest)), *within)


def minimum(a: Index, b: Index) -> Index:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return a if high(a - b) <= 0 else b
    return of(Derived("min", (a, b), min(low(a), low(b)), min(high(a), high(b))))


def maximum(a: Index, b: Index) -> Index:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return b if high(a - b) <= 0 else a
    return of(Derived("max", (a, b), max(low(a), low(b)), max(high(a), high(b))))


def symbols(index: Index) -> Iterator[Symbol]:
    for atom in index.terms if isinstance(index, Affine) else ():
        if isinstance(atom, Derived):
            for operand in atom.operands:
                yield from symbols(operand)
        elif isinstance(atom, Symbol):
            yield atom


def _multiply(*factors: Any) -> Any:
    return math.prod(factors)


_NOTATION: dict[str, Callable[..., Index]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": minimum,
    "max": maximum,
}
_RULES: dict[str, Callable[..., Any]] = {
    "product": _multiply,
    "quotient": operator.floordiv,
    "min": minimum,
    "max": maximum,
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {**_RULES, "min": np.minimum, "max": np.maximum}


def substitute(index: Index, values: Mapping[Symbol, Index]) -> Index:
    """Each value must be within its symbol's bounds wherever the result is used."""
    if not isinstance(index, Affine):
        return index
    total: Index = index.constant
    for atom, factor in index.terms.items():
        if isinstance(atom, Derived):
            total += factor * _RULES[atom.kind](*(substitute(operand, values) for operand in atom.operands))
        elif isinstance(atom, Symbol):
            total += factor * values.get(atom, of(atom))
    return assume(total, index.low, index.high)


def evaluate(index: Index, values: Mapping[Symbol, np.ndarray]) -> np.ndarray:
    """The index at every point of a grid."""
    if not isinstance(index, Affine):
        return np.asarray(index)
    total = np.asarray(index.constant)
    for atom, factor in index.terms.items():
        if isinstance(atom, Derived):
            rule = _ON_ARRAYS[atom.kind]
            total = total + factor * rule(*(evaluate(operand, values) for operand in atom.operands))
        elif isinstance(atom, Symbol):
            total = total + factor * values[atom]
    return total


def names_in(text: str) -> set[str]:
    """The dimensions that a text for `parse` mentions."""
    return set(re.findall(r"\b[^\W\d]\w*\b(?!\()", text))


def parse(text: str, values: Mapping[str, Index]) -> Index:
    """A dimension as JAX prints it, such as "2*n - 1" or "floordiv(n, 2)"."""

    def visit(node: ast.expr) -> Index:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return values[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -visit(operand)
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))):
                return size([visit(left)] * power)
            case ast.BinOp(left, operation, right):
                return _NOTATION[type(operation).__name__](visit(left), visit(right))
            case ast.Call(ast.Name(name), arguments):
                return _NOTATION[name](*map(visit, arguments))
        raise ValueError(f"cannot read the dimension {text!r}")

    return visit(ast.parse(text.replace("^", "**").strip(), mode="eval").body)


def coefficient(index: Index, symbol: Symbol) -> int | None:
    """How far `index` moves when `symbol` grows by one, or None if that varies."""
    if not isinstance(index, Affine):
        return 0
    if any(isinstance(atom, Derived) and symbol in symbols(of(atom)) for atom in index.terms):
        return None
    return index.terms.get(symbol, 0)


def is_static(shape: Sequence[Index]) -> bool:
    return Affine not in map(type, shape)


def static(shape: Sequence[Index]) -> tuple[int, ...]:
    """A shape that is known to have no run-time size."""
    assert is_static(shape), shape
    return tuple(map(high, shape))


def size(shape: Sequence[Index]) -> Index:
    total: Index = 1
    for extent in shape:
        total = total * extent
    return total


def row_major_strides(shape: Sequence[Index]) -> tuple[Index, ...]:
    return tuple(size(shape[axis + 1 :]) for axis in range(len(shape)))


def dot(index: Sequence[Index], strides: Sequence[Index]) -> Index:
    total: Index = 0
    for position, stride in zip(index, strides, strict=True):
        total = total + position * stride
    return total


def flatten(index: Sequence[Index], shape: Sequence[Index]) -> Index:
    return dot(index, row_major_strides(shape))


def unflatten(position: Index, shape: Sequence[Index]) -> tuple[Index, ...]:
    index = []
    for axis in reversed(range(len(shape))):
        extent = shape[axis]
        if extent == 1 or size(shape[:axis]) == 1:
            index.append(0 if extent == 1 else assume(position, 0, high(extent) - 1))
            position = position if extent == 1 else 0
        else:
            index.append(position % extent)
            position = position // extent
    return tuple(reversed(index))
