"""Which columns of a log feed which argument."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from barejax.driver.inputs import formats, logs
from barejax.driver.inputs.logs import Log
from barejax.driver.inputs.samples import Data
from barejax.errors import CompileError


def columns_for(header: Sequence[str], name: str, others: Sequence[str] = ()) -> list[int]:
    """`update.z` also answers to `z`. A column that one of the `others` is called by is no element of this one."""
    taken = {column for other in others if other != name for column in logs.named(header, other)}
    for spelling in (name, *name.split(".", 1)[1:]):
        whole = [column for column in logs.named(header, spelling) if column not in taken or spelling != name]
        if found := whole or [column for column in logs.elements(header, spelling) if column not in taken]:
            return found
    return []


def _data(log: Log, columns: Sequence[int], decimal: str | None) -> Data:
    headings = [log.header[column] if log.header else str(column + 1) for column in columns]
    return Data(f"{log.name}:{','.join(headings)}", "log", log.values(columns, decimal))


def chosen_columns(file: Path, names: Sequence[str], decimal: str | None, notes: list[str]) -> Data:
    """For `log.csv:gx,gy,gz`."""
    log = logs.read_log(
        formats.read_bytes(file),
        file.name,
        lambda header: sum(bool(logs.named(header, x)) for x in names if not x.isdecimal()),
    )
    notes += [note for note in log.notes if note not in notes]
    return _data(log.checked(), [log.column(name) for name in names], decimal)


def open_log(file: Path, names: Sequence[str]) -> tuple[Log, dict[str, list[int]]]:
    """The log, and the columns of each of the arguments `names` that its header has."""

    def matches(header: Sequence[str]) -> dict[str, list[int]]:
        found = dict(zip(names, map(partial(columns_for, header, others=names), names)))
        return {name: columns for name, columns in found.items() if columns}

    log = logs.read_log(formats.read_bytes(file), file.name, lambda header: len(matches(header)))
    return log, matches(log.header)


def matched_data(
    log: Log, matches: Mapping[str, Sequence[int]], decimal: str | None, notes: list[str]
) -> dict[str, Data]:
    for name, columns in matches.items():
        if len({logs.key(log.header[column]) for column in columns}) < len(columns):
            numbers = ", ".join(str(column + 1) for column in columns)
            raise CompileError(
                f"{log.name} has several columns for {name}: {numbers}\n  try: {name}={log.name}:{columns[0] + 1}"
            )
    used = {column for columns in matches.values() for column in columns}
    unused = [heading or f"column {column + 1}" for column, heading in enumerate(log.header) if column not in used]
    notes += log.notes + [f"{log.name}: passed over {', '.join(unused)}"] * bool(unused)
    return {name: _data(log.checked(), columns, decimal) for name, columns in matches.items()}
