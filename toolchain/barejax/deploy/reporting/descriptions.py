"""What a place in the user's source says: a line of Python, or the operator of a model's layer."""

import functools
from collections.abc import Callable
from pathlib import Path

from barejax.errors import CompileError
from barejax.locations import Location


def _operator_names(file: str) -> dict[int, str]:
    from barejax.frontends.tflite.reader import read_subgraphs

    try:
        return {layer: operator.name for layer, operator in enumerate(read_subgraphs(Path(file))[0].operators, 1)}
    except CompileError:  # the file has gone since it was compiled
        return {}


def describer() -> Callable[[object], str]:
    """A function that describes a Location, and reads each model only once. Anything else has no description."""
    operators = functools.cache(_operator_names)

    def describe(place: object) -> str:
        if not isinstance(place, Location):
            return ""
        return operators(place.file).get(place.line, "") if place.file.lower().endswith(".tflite") else place.text

    return describe
