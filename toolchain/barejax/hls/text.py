"""Plain-text tables, and the project's templates."""

from collections.abc import Sequence
from string import Template

from barejax import __version__
from barejax.resources import data_folder


def table(heading: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    lines = [
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths))
        )
        for row in (heading, *rows)
    ]
    return "\n".join(f"  {line}".rstrip() for line in lines)


def fill(template: str, **fields: object) -> str:
    text = (data_folder("hls") / template).read_text(encoding="ascii")
    return Template(text).substitute(fields, version=__version__)
