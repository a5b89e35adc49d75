"""Tables of numbers in text, as spreadsheets, loggers and people write them.

The text is read with every separator and decimal mark. Where several readings succeed and differ, the header or the
shape that the program expects must settle it. Otherwise the file is refused.
"""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from barejax.errors import CompileError

Line = tuple[int, str]

_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_SEPARATORS = "\t;|, "
_SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\ufeff": None, "\u200b": None, "\x1a": None})
# Empty rows, Excel's "sep=" line and comments. A spreadsheet's #N/A or #DIV/0! is no comment.
_IGNORED_LINE = re.compile(r'[\s,;|"]*$|"?sep=|\s*#(?![A-Z/0]+[!?]|N/?[AV]\b|#+$)')
_WORDS = {"true": 1, "false": 0}


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}' ][0-9]{{3}})+)"
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:{fraction})?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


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


def _decode(content: bytes) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    if encoding is None and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _number(cell: str, decimal: str) -> float | None:
    cell = cell.lower()
    if not _NUMBERS[decimal].fullmatch(cell):
        return _WORDS.get(cell)
    plain = re.sub("[.' ]", "", cell).replace(",", ".") if decimal == "," else re.sub("[,' ]", "", cell)
    # Integers stay integers, because a double cannot hold every int64.
    return int(plain) if len(plain) <= 20 and plain.lstrip("+-").isdigit() else float(plain)


def _cells(line: str, separator: str) -> list[str]:
    try:
        found = (
            line.split() if separator == " " else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        )
    except csv.Error:
        return [line]
    cells = [cell.strip().strip('"') for cell in found]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _read(lines: list[Line], separator: str, decimal: str) -> _Reading:
    rows: list[list[float]] = []
    skipped: list[Line] = []
    header: list[str] = []
    first_column = 0

    def reading(problem: str | None = None) -> _Reading:
        return _Reading(rows, skipped, len(header) - first_column, bool(first_column), problem)

    for number, line in lines:
        cells = _cells(line, separator)
        values = [_number(cell, decimal) for cell in cells[first_column:]]
        numbers = [value for value in values if value is not None]
        is_whole = bool(values) and len(numbers) == len(values)
        if not rows and not is_whole:
            # pandas and R leave the cell above the row labels empty, and pandas may number the columns.
            has_labels = len(cells) > 1 and not cells[0] and all(cells[1:])
            if not numbers or (has_labels and numbers == list(range(len(numbers)))):
                if len(cells) > len(header):  # and not a row of units under the header
                    header, first_column = cells, int(has_labels)
                skipped.append((number, line))
                continue
        if not is_whole:
            if not rows and _is_title(cells, lines[-1][1], separator):
                skipped.append((number, line))
                continue
            column = first_column + (values.index(None) if values else 0)
            found = (
                f"{cells[column][:40]!r} is not a number" if any(cells[column : column + 1]) else "the cell is empty"
            )
            return reading(f"line {number}, column {column + 1}: {found}")
        if rows and len(numbers) != len(rows[0]):
            return reading(f"line {number} has {len(numbers)} values, and the lines before it have {len(rows[0])}")
        rows.append(numbers)
    return reading(None if rows else "no line holds only numbers")


def _is_title(cells: list[str], last_line: str, separator: str) -> bool:
    """A line with words and numbers may be a damaged row, unless it starts with a word and has another width."""
    return cells[0][:1].isalpha() and len(cells) != len(_cells(last_line, separator))


def _readings(lines: list[Line], decimal: str | None) -> Iterator[_Reading]:
    is_quoted = any('"' in line for _, line in lines[-20:])
    for separator in _SEPARATORS.replace(",", "") if decimal == "," and not is_quoted else _SEPARATORS:
        if separator == "\t" or any(separator in line for _, line in lines[-20:]):
            has_comma = any("," in cell for _, line in lines for cell in _cells(line, separator) if cell[-1:].isdigit())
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
    text = _decode(content).translate(_SPELLINGS)
    if "\0" in text:
        raise CompileError(f"{name} is not text; save it as CSV")
    numbered = enumerate(re.split(r"\r*\n|\r", text), 1)
    lines = [(number, line) for number, line in numbered if not _IGNORED_LINE.match(line)]
    if not lines:
        raise CompileError(f"{name} is empty")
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
    values = np.array(chosen.rows)
    return values.astype(float) if values.dtype == object else values, notes
