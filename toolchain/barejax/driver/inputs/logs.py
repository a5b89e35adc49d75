"""A log: a table whose header names its columns. Only those that are asked for need to hold numbers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.driver.inputs import cells
from barejax.driver.inputs.cells import Line
from barejax.errors import CompileError

_HEADER_LINES = 100  # how far down a header is looked for
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|avg):?", re.IGNORECASE)
_UNIT = re.compile(r"\s*(\((?![\d, ]+\))[^()]*\)|\[(?![\d, ]+\])[^\[\]]*\])$")
_ELEMENT = re.compile(r"_?(?:(\d+(?:_\d+)*)|([wxyz]))")


def key(name: str) -> str:
    """A heading without its unit, case and punctuation: "Gyro X (rad/s)" is gyro_x."""
    return "_".join(re.findall(r"[^\W_]+", _UNIT.sub("", name).casefold()))


def named(header: Sequence[str], name: str) -> list[int]:
    exact = [column for column, heading in enumerate(header) if heading == name]
    return exact or [column for column, heading in enumerate(header) if key(heading) == key(name) != ""]


def elements(header: Sequence[str], name: str) -> list[int]:
    """The columns of an array, such as gyro_x, gyro_y or gyro[0], gyro[1], in the order of its elements."""
    found, stem = {}, key(name)
    for column, text in enumerate(map(key, header)):
        if text.startswith(stem) and (parts := _ELEMENT.fullmatch(text, len(stem))):
            found[column] = (parts[2] or "", *map(int, (parts[1] or "0").split("_")))
    if len(found) < 2:
        return []
    if any(order[0] == "w" for order in found.values()):  # a quaternion's w may be first or last: the file says which
        others = sorted((column for column in found if found[column][0] != "w"), key=found.__getitem__)
        scalar = [column for column in found if column not in others]
        return scalar + others if scalar[0] == min(found) else others + scalar
    return sorted(found, key=found.__getitem__)


@dataclass(frozen=True)
class Log:
    name: str
    header: list[str]  # empty where columns go by number
    rows: list[tuple[int, list[str]]]  # each with its line's number
    width: int
    notes: list[str]

    def checked(self) -> "Log":
        """A row with a cell too few or too many would give other columns' values."""
        for number, row in self.rows:
            if len(row) < self.width or any(row[self.width :]):
                above = "the header has" if self.header else "the first has"
                raise CompileError(f"{self.name}: line {number} has {len(row)} cells, and {above} {self.width}")
        return self

    def column(self, name: str) -> int:
        found = named(self.header, name)
        if len(found) > 1:
            raise CompileError(f"{self.name} has {len(found)} columns called {name}; give a column's number, from 1")
        if not found and not (name.isdecimal() and 1 <= int(name) <= self.width):
            known = f"its columns are {', '.join(self.header)}" if self.header else f"it has {self.width} columns"
            raise CompileError(f"{self.name} has no column {name!r}; {known}")
        return found[0] if found else int(name) - 1

    def values(self, columns: Sequence[int], decimal: str | None) -> np.ndarray:
        """A row for each sample."""
        readings = [self._numbers(columns, mark) for mark in ([decimal] if decimal else self._marks())]
        sound = [numbers for numbers in readings if not isinstance(numbers, str)]
        if not sound:
            raise CompileError(f"{self.name}: {readings[0]}")
        if differing := [i for i, pair in enumerate(zip(sound[0], sound[-1])) if repr(pair[0]) != repr(pair[1])]:
            number, row = self.rows[differing[0]]
            raise CompileError(
                f"{self.name} is ambiguous: {', '.join(repr(row[column]) for column in columns)} on line {number} "
                f"could be {sound[0][differing[0]]} or {sound[-1][differing[0]]}\n"
                "  try: --decimal point or --decimal comma"
            )
        return cells.as_array(sound[0])

    def _marks(self) -> str:
        """The decimal marks that the whole file allows, since another column may settle it."""
        if not any("," in cell for _, row in self.rows for cell in row):
            return "."
        texts = {cell for _, row in self.rows for cell in row}
        counts = {mark: sum(cells.number(cell, mark) is not None for cell in texts) for mark in ".,"}
        return "".join(mark for mark in counts if counts[mark] == max(counts.values()))

    def _numbers(self, columns: Sequence[int], decimal: str) -> list[list[float]] | str:
        found = []
        for number, row in self.rows:
            numbers = [cells.number(row[column], decimal) for column in columns]
            if None in numbers:
                column = columns[numbers.index(None)]
                heading = f" ({self.header[column]})" if self.header else ""
                return f"line {number}, column {column + 1}{heading}: {cells.objection(row[column])}"
            found.append([value for value in numbers if value is not None])
        return found


def _has_number(row: Sequence[str]) -> bool:
    return any(cells.number(cell, mark) is not None for cell in row for mark in ".,")


def _find_header(lines: Sequence[Line], score: Callable[[Sequence[str]], int]) -> tuple[int, str, list[str]]:
    """Its line's number, the separator, and the headings. With no header, the line before the first row."""
    rows = [line for _, line in lines if not cells.is_ignored(line)]
    candidates = []
    for rank, separator in enumerate(cells.SEPARATORS):
        widths = [len(cells.split(line, separator)) for line in rows[-5:]]
        for number, line in lines[:_HEADER_LINES]:
            header = cells.split(line.lstrip("#%/ "), separator)  # numpy.savetxt makes the header a comment
            is_row = _has_number(header) and not cells.is_ignored(line)
            fits = len(header) in widths or separator != " " and len(header) > max(widths) > 1
            if header and not cells.is_ignored(line.lstrip("#%/ ")):
                merit = score(header) * (1 + fits), fits and len(header) > 1, -rank, is_row, -number
                candidates.append((merit, number, separator, header))
    if not candidates:
        return 0, ",", []
    merit, number, separator, header = max(candidates)
    if merit[0]:
        return number, separator, header
    words = [(n, s, h) for (_, fits, _, is_row, _), n, s, h in candidates if s == separator and fits and not is_row]
    return next((found for found in words if found[0] < number or not _has_number(header)), (number - 1, separator, []))


def _records(lines: Sequence[Line], name: str) -> Iterator[Line]:
    """A cell in quotes may go on over several lines."""
    rest = iter(lines)
    for number, line in rest:
        is_open = line.count('"') % 2 and re.search(r'(^|[,;|\t]) *"([^"]|"")*$', line)
        if cells.is_ignored(line):
            continue
        parts = [line]
        for _, more in rest if is_open else ():
            parts.append(more)
            if more.count('"') % 2:
                break
        else:
            if is_open:
                raise CompileError(f"{name}: the quotation mark on line {number} is never closed")
        yield number, " ".join(parts)


def _is_units(row: Sequence[str]) -> bool:
    return not _has_number(row) and not any(cells.is_missing(cell) for cell in row if cell.strip("-") or len(row) == 1)


def read_log(content: bytes, name: str, score: Callable[[Sequence[str]], int]) -> Log:
    """`score` counts what is wanted among some headings, which tells the header from a title."""
    lines = cells.lines_of(content, name)
    start, separator, header = _find_header(lines, score)
    body = list(_records(lines[start:], name))
    rows = [(number, cells.split(line, separator, trimmed=False)) for number, line in body]
    notes = []
    if rows and header and _is_units(rows[0][1]):
        notes.append(f"{name}: passed over line {body[0][0]}, {body[0][1][:40]!r}")
        del rows[0]
    if len(rows) > 1 and _SUMMARY.fullmatch(rows[-1][1][0]) and not _SUMMARY.fullmatch(rows[0][1][0]):
        notes.append(f"{name}: passed over line {body[-1][0]}, {body[-1][1][:40]!r}")
        del rows[-1]
    if not rows:
        raise CompileError(f"{name} holds no samples")
    width = len(header) or len(cells.split(body[0][1], separator))
    return Log(name, header, rows, width, notes + cells.gaps(lines, name, start, rows[-1][0], width))
