"""Send a long run of gates from tables. Each distinct gate is stored once, and so is each block that is repeated."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from barejax.quantum.qnodes.circuit import Block, is_traced
from barejax.quantum.qnodes.execution.indexing import lookup, loop, stack
from barejax.transforms.arrays import Integer, Real

_SHARED_FROM = 8  # gates in a block. A shorter one is smaller written out again than referred to

Use = tuple[Block, Sequence[Integer], Sequence[Real]]  # a block, with its computed wires and angles
Send = Callable[[Integer, Integer, Integer, Real], None]  # takes a gate's kind, its two qubits and its angle


class _Numbering(dict[Hashable, int]):
    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return self[key]


class _Operands:
    """Values that gates refer to by number, of which some may be traced."""

    def __init__(self, dtype: type) -> None:
        self.dtype, self.numbers = dtype, _Numbering()
        self.values: dict[int, Integer | Real] = {}

    def number(self, value: Any) -> int:
        number = self.numbers[
            ("traced", id(value)) if is_traced(value) else value.item() if hasattr(value, "item") else value
        ]
        self.values[number] = value
        return number

    def reader(self, *columns: Sequence[int]) -> Callable[[int, Integer], Any]:
        """A function from a column and a row to the value. Constants stay in flash."""
        traced = {number: place for place, number in enumerate(n for n, x in self.values.items() if is_traced(x))}
        constants: np.ndarray = np.array([0 if is_traced(x) else x for x in self.values.values()], self.dtype)
        computed = stack([self.values[number] for number in traced], self.dtype) if traced else None

        def read(column: int, row: Integer) -> Integer | Real:
            numbers = columns[column]
            value = _read(constants[list(numbers)], row)
            if computed is not None:
                place = _read(np.array([traced.get(number, -1) + 1 for number in numbers]), row)
                value = jnp.where(place == 0, value, lookup(computed, place - 1, self.dtype))
            return value

        return read


def _read(column: np.ndarray, row: Integer) -> Any:
    """Integers are stored as narrow as they can be, and a column of one value is not stored."""
    dtype = np.float32 if column.dtype.kind == "f" else np.int32
    if (column == column[0]).all():
        return dtype(column[0])
    return lookup(column, row, dtype if dtype is np.float32 else np.min_scalar_type(column.max())).astype(dtype)


def send_table(uses: Sequence[Use], send: Send) -> None:
    wires, angles, rows = _Operands(np.int32), _Operands(np.float32), _Numbering()
    order: list[int] = []  # of rows
    shared: dict[Hashable, tuple[int, int]] = {}
    spans: list[tuple[int, int]] = []  # of `order`
    for block, own_wires, own_angles in uses:
        key = block, tuple(map(wires.number, own_wires)), tuple(map(angles.number, own_angles))
        if key not in shared or len(block.gates) < _SHARED_FROM:
            shared[key] = len(order), len(order) + len(block.gates)
            for native, first, second, angle in block.resolved(own_wires, own_angles):
                order.append(rows[native.kind, wires.number(first), wires.number(second), angles.number(angle)])
        start, stop = shared[key]
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))

    is_indexed = 3 * len(rows) < 2 * len(order)
    kinds, firsts, seconds, turns = np.array(list(rows))[slice(None) if is_indexed else order].T
    wire, angle_of = wires.reader(firsts, seconds), angles.reader(turns)

    def send_gate(index: Integer, _: None) -> None:
        row = _read(np.array(order), index) if is_indexed else index
        send(_read(kinds, row), wire(0, row), wire(1, row), angle_of(0, row))

    starts, stops = np.array(spans).T
    loop(0, len(spans), lambda span, _: loop(_read(starts, span), _read(stops, span), send_gate, None), None)
