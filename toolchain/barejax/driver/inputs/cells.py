"""The lines, cells and numbers of a table in text."""

import codecs
import csv
import re
from collections.abc import Sequence

import numpy as np

from barejax.errors import CompileError

Line = tuple[int, str]

SEPARATORS = "\t;|, "

_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\ufeff": None, "\u200b": None, "\x1a": None})
_EMPTY_ROW = r'[\s,;|"]*$'
# Empty rows, Excel's "sep=" line and comments. A spreadsheet's #N/A or #DIV/0! is no comment.
_IGNORED_LINE = re.compile(rf'{_EMPTY_ROW}|"?sep=|\s*#(?![A-Z/0]+[!?]|N/?[AV]\b|#+$)')
_MISSING = re.compile(r"|n/a|<?na>?|null|none|nil|nat|missing|\\n|\?|-+|\.|#.*", re.IGNORECASE)
_WORDS = {"true": 1, "false": 0}
_LINES_NAMED = 5


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}' ][0-9]{{3}})+)"
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:{fraction})?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _decode(content: bytes) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    if encoding is None and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def lines_of(content: bytes, name: str) -> list[Line]:
    text = _decode(content).translate(_SPELLINGS)
    if "\0" in text:
        raise CompileError(f"{name} is not text; save it as CSV")
    lines = list(enumerate(re.split(r"\r*\n|\r", text), 1))
    if all(is_ignored(line) for _, line in lines):
        raise CompileError(f"{name} is empty")
    return lines


def is_ignored(line: str) -> bool:
    return bool(_IGNORED_LINE.match(line))


def is_missing(cell: str) -> bool:
    """Whether this is how a program writes that it has no value."""
    return bool(_MISSING.fullmatch(cell))


def split(line: str, separator: str, trimmed: bool = True) -> list[str]:
    """If `trimmed`, without empty cells at the end."""
    try:
        found = (
            line.split()
            if separator == " "
            else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        )
    except csv.Error:
        return [line]
    cells = [cell.strip().strip('"') for cell in found]
    while trimmed and cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str, decimal: str) -> float | None:
    cell = cell.lower()
    if not _NUMBERS[decimal].fullmatch(cell):
        return _WORDS.get(cell)
    plain = re.sub("[.' ]", "", cell).replace(",", ".") if decimal == "," else re.sub("[,' ]", "", cell)
    # Integers stay integers, because a double cannot hold every int64.
    return int(plain) if len(plain) <= 20 and plain.lstrip("+-").isdigit() else float(plain)


def objection(cell: str) -> str:
    """To a cell that is not a number."""
    advice = "\n  try: fill in the missing value, write nan, or delete the row" * is_missing(cell)
    return (f"{cell[:40]!r} is not a number" if cell else "the cell is empty") + advice


def as_array(rows: Sequence[Sequence[float]]) -> np.ndarray:
    values = np.array(rows)
    return values.astype(float) if values.dtype == object else values


def gaps(lines: Sequence[Line], name: str, header: int, last: int, width: int) -> list[str]:
    """Notes on the empty rows after line `header`. Each may be a missing sample, and `""` in one column surely is."""
    empty = [(number, line.strip(" ")) for number, line in lines[header:] if re.match(_EMPTY_ROW, line)]
    if quoted := [number for number, line in empty if line == '""' and width == 1]:
        raise CompileError(f"{name}: line {quoted[0]}, column 1: {objection('')}")
    numbers = [number for number, line in empty if line or width == 1 and number < last]
    if not numbers:
        return []
    listed = ", ".join(f"line {number}" for number in numbers[:_LINES_NAMED])
    listed += f" and {len(numbers) - _LINES_NAMED:,} more" * (len(numbers) > _LINES_NAMED)
    return [f"{name}: passed over empty rows ({listed}); where a sample is missing, write nan, or later ones shift"]
