"""Which code is the user's, and the line of it that an operation or an error belongs to."""

import functools
import itertools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent) + os.sep
_DRIVER = _PACKAGE + "driver" + os.sep
_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib", "purelib", "platlib")})

# The folders, or single files, of installed packages whose functions were compiled, and so count as the user's.
adopted: set[str] = set()


@dataclass(frozen=True)
class Location:
    """A line of the user's source. In a model file, the line is the layer's number, from 1."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"

    @property
    def text(self) -> str:
        """The line itself, where it is Python that can still be read."""
        return linecache.getline(self.file, self.line).strip() if self.file.endswith(".py") else ""


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def starts_a_build(file: str) -> bool:
    """The callers of such a file are no part of the program: its code must not depend on who compiles it."""
    return file.startswith(_DRIVER)


@functools.cache
def is_installed(file: str) -> bool:
    is_in_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return is_in_packages or is_ours(file) or file.startswith((*_LIBRARIES, "<frozen"))


def is_users(file: str) -> bool:
    return not is_installed(file) or file.startswith(tuple(adopted))


def first_of_user(lines: Iterable[tuple[str, int]]) -> Location | None:
    """The first of these files and lines, innermost first, that is the user's."""
    within = itertools.takewhile(lambda line: not starts_a_build(line[0]), lines)
    return next((Location(file, line) for file, line in within if is_users(file)), None)


def _lines(frames: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[str, int]]:
    return ((frame.f_code.co_filename, line) for frame, line in frames)


def here() -> Location | None:
    """The line of the user's code that is running."""
    return first_of_user(_lines(traceback.walk_stack(sys._getframe())))


def raised_at(error: BaseException) -> Location | None:
    """The last line of the user's code that an exception passed through."""
    return first_of_user(_lines(reversed(list(traceback.walk_tb(error.__traceback__)))))
