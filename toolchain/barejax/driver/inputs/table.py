"""Tables of numbers in text, as spreadsheets, loggers and people write them.

The text is read with every separator and decimal mark. Where several readings succeed and differ, the header or the
shape that the program expects must settle it. Otherwise the file is refused.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from barejax.driver.inputs.cells import (
    SEPARATORS,
    Line,
    as_array,
    gaps,
    is_ignored,
    is_missing,
    lines_of,
    objection,
    split,
)
from barejax.driver.inputs.cells import number as to_number
from barejax.errors import CompileError


@dataclass(frozen=True)
class _Reading:
    rows: list[list[float]]
    skipped: list[Line]  # titles and headers
    header_width: int
    has_labels: bool
    problem: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def __str__(self) -> str:
        return f"{self.shape[1]} column{'s' * (self.shape[1] != 1)} starting {self.rows[0][:3]}"


def _read(lines: list[Line], separator: str, decimal: str) -> _Reading:
    rows: list[list[float]] = []
    skipped: list[Line] = []
    header: list[str] = []
    first_column = 0

    def reading(problem: str | None = None) -> _Reading:
        return _Reading(rows, skipped, len(header) - first_column, bool(first_column), problem)

    for number, line in lines:
        cells = split(line, separator)
        values = [to_number(cell, decimal) for cell in cells[first_column:]]
        numbers = [value for value in values if value is not None]
        is_whole = bool(values) and len(numbers) == len(values)
        # A first row whose values are missing looks like a second header.
        is_gap = all(map(is_missing, cells[first_column:])) and bool(first_column or any(cells))
        is_gap |= bool(first_column) and to_number(cells[0], decimal) is not None
        if not rows and not is_whole and not is_gap:
            # pandas and R leave the cell above the row labels empty, and pandas may number the columns.
            has_labels = len(cells) > 1 and not cells[0] and all(cells[1:])
            if not numbers or (has_labels and numbers == list(range(len(numbers)))):
                if len(cells) > len(header):  # and not a row of units under the header
                    header, first_column = cells, int(has_labels)
                skipped.append((number, line))
                continue
        if not is_whole:
            if not rows and not is_gap and _is_title(cells, lines[-1][1], separator):
                skipped.append((number, line))
                continue
            column = first_column + (values.index(None) if values else 0)
            return reading(f"line {number}, column {column + 1}: {objection(''.join(cells[column : column + 1]))}")
        if rows and len(numbers) != len(rows[0]):
            return reading(f"line {number} has {len(numbers)} values, and the lines before it have {len(rows[0])}")
        rows.append(numbers)
    return reading(None if rows else "no line holds only numbers")


def _is_title(cells: list[str], last_line: str, separator: str) -> bool:
    """A line with words and numbers may be a damaged row, unless it starts with a word and has another width."""
    return cells[0][:1].isalpha() and len(cells) != len(split(last_line, separator))


def _readings(lines: list[Line], decimal: str | None) -> Iterator[_Reading]:
    is_quoted = any('"' in line for _, line in lines[-20:])
    for separator in SEPARATORS.replace(",", "") if decimal == "," and not is_quoted else SEPARATORS:
        if separator == "\t" or any(separator in line for _, line in lines[-20:]):
            has_comma = any("," in cell for _, line in lines for cell in split(line, separator) if cell[-1:].isdigit())
            for mark in [decimal] if decimal else ".," if has_comma else ".":
                yield _read(lines, separator, mark)


def _refuse_column_numbers(reading: _Reading, name: str) -> None:
    first, width = reading.rows[0], reading.shape[1]
    is_counting = width > 1 and first == list(range(width)) and all(isinstance(value, int) for value in first)
    rest = [value for row in reading.rows[1:] for value in row]
    if is_counting and not reading.skipped and rest and all(isinstance(value, float) for value in rest):
        raise CompileError(
            f"{name} is ambiguous: its first row counts from 0, and may be data or a header of column numbers\n"
            "  try: remove the row, or write it as 0.0, 1.0, ..."
        )


def read_table(
    content: bytes, name: str, fit: Callable[[tuple[int, int]], int], decimal: str | None = None
) -> tuple[np.ndarray, list[str]]:
    """Return the numbers in two dimensions, and notes for the user. `fit` ranks a shape by how well it would serve."""
    every_line = lines_of(content, name)
    lines = [(number, line) for number, line in every_line if not is_ignored(line)]
    readings = list(_readings(lines, decimal))
    # A wrong separator makes rows look like titles, so only the readings that start first are in the running.
    start = min(len(reading.skipped) for reading in readings)
    earliest = [reading for reading in readings if len(reading.skipped) == start]
    sound = [reading for reading in earliest if not reading.problem]
    if not sound:
        raise CompileError(f"{name}: {max(earliest, key=lambda reading: len(reading.rows)).problem}")
    sound = [r for r in sound if r.header_width == r.shape[1] > 1] or sound
    best = max(fit(reading.shape) for reading in sound)
    chosen, *others = [reading for reading in sound if fit(reading.shape) == best]
    for other in others:
        if not np.array_equal(np.array(other.rows, float), np.array(chosen.rows, float), equal_nan=True):
            raise CompileError(
                f"{name} is ambiguous: line {lines[start][0]}, {lines[start][1][:40]!r}, could be {chosen} or {other}\n"
                f"  try: --decimal point or --decimal comma, or give the shape, as in f32[{chosen.shape[1]}]:{name}"
            )
    _refuse_column_numbers(chosen, name)
    notes = [f"{name}: passed over line {n}, {line[:40]!r}" for n, line in chosen.skipped[:3]]
    notes += [f"{name}: passed over the first column, which has no heading"] * chosen.has_labels
    header = chosen.skipped[-1][0] if chosen.skipped else 0
    return as_array(chosen.rows), notes + gaps(every_line, name, header, lines[-1][0], chosen.shape[1])
