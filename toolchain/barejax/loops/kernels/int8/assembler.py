"""What the int8 kernels ask of an instruction set. An instance collects one routine.

A routine takes three pointers: where its results go, its operand, and its table of constants.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from barejax.loops.kernels.int8.scaling import Scaling
from barejax.loops.routines import NUMBER
from barejax.support.dtypes import I32

Register: TypeAlias = str
_FEWEST_SHARING = 16  # channels, for which the flash that is saved is worth the start of each call


class Pointer:
    """A place that moves for nothing: its register is changed only when an offset would not reach."""

    def __init__(self, code: Assembler, register: Register) -> None:
        self._code, self.register = code, register
        self.ahead = 0  # of the register

    def advance(self, nbytes: int) -> None:
        self.ahead += nbytes

    def settle(self, ahead: int = 0) -> None:
        if self.ahead != ahead:
            self._code.add_constant(self.register, self.ahead - ahead)
        self.ahead = ahead

    def offset(self, offset: int, reach: range) -> int:
        """From the register, which is moved if need be, to `offset` beyond the place."""
        if self.ahead + offset not in reach:
            self.settle(-offset)
        return self.ahead + offset


class Assembler(ABC):
    pointers: Sequence[Register]
    pool: Sequence[Register]  # for a kernel's own use
    finishing_registers: int  # how many `finish` needs, beside the sums
    looks_up = False  # whether `finish` also applies a layer's activation table
    lanes = 1  # channels in a register
    loop_lines = 256  # the longest loop body that is worth its flash, and stays within a small cache
    most_lines = 1 << 16  # the longest that a branch can cross

    def __init__(self, scaling: Scaling | None = None, period: int = 1) -> None:
        """Constants that repeat every `period` channels are in the table once, and wait on the stack."""
        self.scaling = scaling
        self.lines: list[str] = []
        self.slots = 0  # words on the stack
        self._labels = itertools.count(1)
        self.results, self.operand, self.table = (Pointer(self, register) for register in self.pointers)
        self.head = np.zeros(0, np.uint8)  # what the table starts with, which a routine passes over first
        self.own_constants = self.constants(scaling) if scaling else np.zeros((0, 0), I32)  # [channel, word]
        self.shared_slots: list[list[int]] = []
        constants = self.own_constants
        if len(constants) >= _FEWEST_SHARING * period and np.array_equal(constants[period:], constants[:-period]):
            self._share(constants[:period])

    def _share(self, constants: np.ndarray) -> None:
        self.head, self.own_constants = as_bytes(constants.repeat(self.lanes), I32), self.own_constants[:, :0]
        self.shared_slots = [[self.slot(self.lanes) for _ in words] for words in constants]
        scratch = self.allocate(0)[1][0]
        for slot in itertools.chain(*self.shared_slots):
            self.read(scratch, I32)
            self.save(scratch, slot)
        self.table.settle()

    def __call__(self, *lines: str) -> None:
        self.lines += lines

    @classmethod
    def room(cls, work: int) -> int:
        """How many sums fit beside this many registers for other work."""
        return len(cls.pool) - max(work, cls.finishing_registers)

    def allocate(self, sums: int) -> tuple[list[Register], list[Register]]:
        """Registers for the sums, and all that are left for other work."""
        return list(self.pool[:sums]), list(self.pool[sums:])

    def label(self) -> str:
        return f".Lroutine{NUMBER}_{next(self._labels)}"

    def slot(self, words: int = 1) -> int:
        self.slots += words
        return 4 * (self.slots - words)

    def loop_head(self, most_trips: int) -> str:
        """The symbol tells the bound on a call's instructions how often the body can run."""
        head = self.label()
        self(f"trips.{most_trips}.{NUMBER}{len(self.lines):06}:", f"{head}:")
        return head

    @contextmanager
    def loop(self, count: int, scratch: Register, counter: Register | None = None) -> Iterator[None]:
        """Without a `counter`, the count is on the stack, and `scratch` is overwritten around the body."""
        if count == 1:
            yield
            return
        pointers, slot = (self.results, self.operand, self.table), None if counter else self.slot()
        leads = [pointer.ahead for pointer in pointers]
        self.constant(counter or scratch, count)
        if slot is not None:
            self.save(scratch, slot)
        start, head = len(self.lines), self.loop_head(count)
        yield
        for pointer, ahead in zip(pointers, leads):
            pointer.settle(ahead)
        if slot is not None:
            self.restore(scratch, slot)
        self.count_down(counter or scratch, slot)
        self.repeat(head, counter or scratch, len(self.lines) - start)

    def prepare_loop(self, first_read: int = 0) -> None:
        """Moves the pointers once, to where no trip of the next loop needs to move them first."""
        self.operand.settle(-first_read)
        self.results.settle()
        self.table.settle()

    def pieces(self, count: int, width: int, scratch: Register, counter: Register | None = None) -> Iterator[int]:
        """Yields `width` inside a loop, and then what is left of `count`."""
        if count >= width:
            with self.loop(count // width, scratch, counter):
                yield width
        if count % width:
            yield count % width

    @abstractmethod
    def text(self) -> str:
        """The whole function."""

    @abstractmethod
    def constant(self, register: Register, number: int) -> None: ...

    @abstractmethod
    def add_constant(self, register: Register, number: int) -> None: ...

    @abstractmethod
    def save(self, register: Register, slot: int) -> None: ...

    @abstractmethod
    def restore(self, register: Register, slot: int) -> None: ...

    @abstractmethod
    def count_down(self, counter: Register, slot: int | None = None) -> None: ...

    @abstractmethod
    def repeat(self, head: str, counter: Register, distance: int) -> None:
        """Go back, over `distance` lines, unless the count has reached 0."""

    @abstractmethod
    def skip_if_zero(self, register: Register, label: str) -> None: ...

    @abstractmethod
    def load(self, register: Register, dtype: np.dtype, pointer: Pointer, offset: int = 0) -> None: ...

    def read(self, register: Register, dtype: np.dtype) -> None:
        """The next number of the table."""
        self.load(register, dtype, self.table)
        self.table.advance(dtype.itemsize * self.lanes)

    def fetch(self, register: Register, channel: int, word: int) -> None:
        """One of a channel's constants."""
        if self.shared_slots:
            self.restore(register, self.shared_slots[channel % len(self.shared_slots)][word])
        else:
            self.load(register, I32, self.table, 4 * self.lanes * word)

    def pass_constants(self) -> None:
        self.table.advance(4 * self.lanes * self.own_constants.shape[1])

    def whole_table(self, rest: np.ndarray) -> np.ndarray:
        return np.concatenate([self.head, rest.ravel()])

    @abstractmethod
    def move(self, result: Register, source: Register) -> None: ...

    @abstractmethod
    def add(self, result: Register, other: Register) -> None: ...

    @abstractmethod
    def multiply(self, result: Register, other: Register) -> None: ...

    @abstractmethod
    def multiply_add(self, result: Register, addend: Register, a: Register, b: Register, keep: bool = True) -> None:
        """Unless told to `keep` it, `a` may be overwritten."""

    @abstractmethod
    def add_upper_half(self, result: Register, other: Register) -> None:
        """`other` may be overwritten."""

    @abstractmethod
    def subtract_shifted(self, result: Register, other: Register) -> None:
        """Take away `other` times 2**16."""

    @staticmethod
    @abstractmethod
    def choose_scaling(plain: Scaling) -> Scaling:
        """The quickest that is exact, for sums without a gain."""

    @staticmethod
    @abstractmethod
    def constants(scaling: Scaling) -> np.ndarray:
        """The words that `finish` needs, for each channel."""

    @abstractmethod
    def finish(self, sums: Sequence[Register], offsets: Sequence[int], work: Sequence[Register], channel: int) -> None:
        """Store the results for one channel's sums, at these offsets."""


def as_bytes(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A piece of a table."""
    return np.ascontiguousarray(numbers.astype(dtype)).view(np.uint8).ravel()


def in_words(piece: np.ndarray) -> np.ndarray:
    return np.pad(piece, (0, -len(piece) % 4))
