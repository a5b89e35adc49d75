"""Plain text that several parts of the product print."""

from collections.abc import Sequence


def table(heading: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1, indent: str = "") -> str:
    """The first `left` columns are set to the left, and the others to the right."""
    from tabulate import tabulate

    sides = ["left" if column < left else "right" for column in range(len(heading))]
    lines = tabulate([heading, *rows], tablefmt="plain", colalign=sides, disable_numparse=True).splitlines()
    return "\n".join(indent + line for line in lines)
