"""What a place in the user's source says: a line of Python, or the name of a model's layer."""

from collections.abc import Callable

from barejax.frontends.models import LAYER_NAMES
from barejax.locations import Location


def _describe(place: object) -> str:
    if not isinstance(place, Location):
        return ""
    names = LAYER_NAMES.get(place.file, ())
    return names[place.line - 1] if 0 < place.line <= len(names) else place.text


def describer() -> Callable[[object], str]:
    """A function that describes a Location. Anything else has no description."""
    return _describe
