"""What goes into a package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.reporting.comparison import Tolerance
from barejax.registry.resources import data_folder
from barejax.support.artifacts import Library


@dataclass(frozen=True)
class Vector:
    """One call for `pio test`. Without anything `expected`, only the status is checked."""

    inputs: Sequence[np.ndarray]
    sizes: Mapping[str, int] = field(default_factory=dict)
    expected: Mapping[str, np.ndarray] = field(default_factory=dict)  # by the result's name
    entry: int = 0


@dataclass(frozen=True)
class Contents:
    """One program. `builds` holds it for each float ABI and as portable C; the first is the one that was asked for."""

    builds: Sequence[Library]
    vectors: Sequence[Vector] = ()
    tolerance: Tolerance = Tolerance()
    qpu: QpuDriver | None = None
    constants_section: str | None = None
    reference: str = "its reference"  # what gave the vectors' results

    @property
    def library(self) -> Library:
        return self.builds[0]

    @property
    def name(self) -> str:
        return self.library.signature.name


@dataclass(frozen=True)
class File:
    content: bytes
    program: str | None = None  # the program that it belongs to; None where all of them share it
    is_users: bool = False  # a starting point, which the user is meant to edit


Tree = dict[str, File]


def tree(files: Mapping[str, str | bytes], program: str | None = None, is_users: bool = False) -> Tree:
    return {
        path: File(content.encode() if isinstance(content, str) else content, program, is_users)
        for path, content in files.items()
    }


def under(folder: str, files: Tree) -> Tree:
    return {f"{folder}/{path}": file for path, file in files.items()}


def templates(folder: str) -> dict[str, str]:
    """The files below runtime_c/packaging/`folder`."""
    root = data_folder("runtime_c") / "packaging" / folder
    paths = [path for path in sorted(root.rglob("[!.]*")) if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(root).as_posix(): path.read_text() for path in paths}
