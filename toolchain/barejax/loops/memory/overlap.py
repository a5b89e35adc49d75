"""How far a loop nest's result may overlap an operand that is not needed afterwards."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from barejax.loops import ir
from barejax.loops.routines import RoutineCall, Span
from barejax.support.affine import Affine, Atom, Derived, Index, Symbol

_MOST_PAIRS = 20_000
Number: TypeAlias = Fraction | int


class _Run(NamedTuple):
    """Accesses that come one after another and differ by a constant. Each covers a span of bytes beyond `terms`."""

    order: int
    loops: tuple[Symbol, ...]
    terms: dict[Atom, Number]
    spans: list[tuple[Number, Number]]


class Overlap:
    """The answers are worked out when they are first asked for."""

    def __init__(self, nest: ir.Statement, written: ir.Buffer, read: ir.Buffer) -> None:
        self._nest, self._written, self._read = nest, written, read

    @functools.cached_property
    def _pairs(self) -> list[tuple[_Run, _Run]] | None:
        """Each run of writes with each run of reads, or None where the order of accesses is not known."""
        for x in ir.walk([self._nest]):
            if isinstance(x, ir.While) or isinstance(x, ir.Call) and {self._read, self._written} & {*x.arguments}:
                return None
        runs: dict[tuple, _Run] = {}
        order, was_store = 0, None
        for access, loops in _accesses([self._nest], ()):
            if access.buffer is (self._written if access.is_store else self._read):
                order, was_store = order + (access.is_store != was_store), access.is_store
                terms, least, greatest = _linear(access.index * access.buffer.dtype.itemsize)
                key = (access.is_store, order, loops, frozenset(terms.items()))
                runs.setdefault(key, _Run(order, loops, terms, [])).spans.append((least, greatest + access.nbytes))
        writes, reads = ([run for key, run in runs.items() if key[0] == side] for side in (True, False))
        return [(w, r) for w in writes for r in reads] if len(writes) * len(reads) <= _MOST_PAIRS else None

    @functools.cached_property
    def lead(self) -> float:
        """The result may start this many bytes before the operand, or more: no write then reaches an unread byte."""
        if self._pairs is None:
            return math.inf
        reaches = [reach for pair in self._pairs for reach in _reaches(*pair)]
        return math.ceil(max(reaches)) if reaches else -math.inf

    @functools.cached_property
    def in_place(self) -> bool:
        """Whether both may start at one address."""
        return self.lead <= 0 or self._pairs is not None and all(_own_columns(*pair) for pair in self._pairs)


def _accesses(block: ir.Block, loops: tuple[Symbol, ...]) -> Iterator[tuple[ir.Access | Span, tuple[Symbol, ...]]]:
    for statement in block:
        if isinstance(statement, ir.Access):
            yield statement, loops
        elif isinstance(statement, RoutineCall):
            yield from ((span, loops) for span in sorted(statement.spans, key=lambda span: not span.is_store))
        for inner in ir.blocks_of(statement):
            yield from _accesses(inner, (*loops, statement.counter) if isinstance(statement, ir.For) else loops)


def _linear(index: Index) -> tuple[dict[Atom, Number], Number, Number]:
    """Terms, and the least and greatest constant that goes with them. x // n is x / n, less something under one."""
    if not isinstance(index, Affine):
        return {}, index, index
    terms: dict[Atom, Number] = defaultdict(int)
    least: Number = index.constant
    greatest: Number = index.constant
    for atom, factor in index.terms.items():
        if isinstance(atom, Derived) and atom.kind == "quotient" and isinstance(divisor := atom.operands[1], int):
            (inner, a, b), scale = _linear(atom.operands[0]), Fraction(factor, divisor)
            for part, weight in inner.items():
                terms[part] += weight * scale
            a, b = sorted(((a - divisor + 1) * scale, b * scale))
            least, greatest = least + a, greatest + b
        else:
            terms[atom] += factor
    return dict(terms), least, greatest


def _most(factor: Number, atom: Atom) -> Number:
    return factor * (atom.high if factor > 0 else atom.low)


def _reaches(write: _Run, read: _Run, same_trips: int = 0) -> Iterator[Number]:
    """For each way in which the read can come later, the most by which the write can end beyond its start.

    Both are in the same trip of `same_trips` outer loops.
    """
    shared = [a for a, b in zip(write.loops, read.loops) if a is b]
    for depth in range(same_trips, len(shared) + (write.order < read.order)):
        tied = shared[: depth + 1]
        reach = max(end for _, end in write.spans) - min(start for start, _ in read.spans)
        reach += sum(_most(k, atom) for atom, k in write.terms.items() if atom not in tied)
        reach += sum(_most(-k, atom) for atom, k in read.terms.items() if atom not in tied)
        reach += sum(_most(write.terms.get(loop, 0) - read.terms.get(loop, 0), loop) for loop in shared[:depth])
        if depth == len(shared):
            yield reach
        elif last := shared[depth].high:  # the read is in a later trip of this loop
            w, r = write.terms.get(shared[depth], 0), read.terms.get(shared[depth], 0)
            yield reach + max(w * i - r * j for i, j in ((0, 1), (0, last), (last - 1, last)))


def _own_columns(write: _Run, read: _Run) -> bool:
    """Whether each trip of the outer loop keeps to a column of its own, and there writes only what it has read."""
    shared = [a for a, b in zip(write.loops, read.loops) if a is b]
    if not shared or any(reach > 0 for reach in _reaches(write, read, same_trips=1)):
        return False
    width = write.terms.get(shared[0], 0)
    pitch = width * (shared[0].high + 1)
    if width <= 0 or read.terms.get(shared[0]) != width:
        return False
    in_rows = all(k % pitch == 0 for run in (write, read) for atom, k in run.terms.items() if atom is not shared[0])
    return in_rows and all(start % pitch + end - start <= width for start, end in write.spans + read.spans)
