"""Find and read the TOML files of targets and boards."""

import functools
import os
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar

from barejax.errors import CompileError
from barejax.registry.resources import data_folder
from barejax.registry.schema import SchemaError, nearest, parse

T = TypeVar("T")
Kind = Literal["target", "board"]

FORMAT_VERSION = 1
SEARCH_PATH_VARIABLE = "BAREJAX_PATH"


def listed_files(kind: Kind) -> dict[str, Path]:
    """Every file by its name. A user's file hides a built-in one, and an earlier folder a later one."""
    roots = [Path(entry).expanduser() for entry in os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep) if entry]
    found: dict[str, Path] = {}
    for folder in [*(root / f"{kind}s" for root in roots), data_folder(f"{kind}s")]:
        for path in sorted(folder.glob("[!.]*.toml")):
            found.setdefault(path.stem, path)
    return found


def is_path(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or name.endswith(".toml") or os.sep in name or "/" in name


def require_name(kind: Kind, name: object) -> None:
    if not isinstance(name, str | os.PathLike):
        raise CompileError(f"a {kind} is given by its name or by the path of its file, not as {name!r}")


def load(schema: type[T], kind: Kind, path: Path) -> T:
    """Read one file. `schema` has the fields `name` and `file`, which come from the path."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CompileError(f"cannot read the {kind} file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CompileError(f"the {kind} file {path} is not UTF-8 text") from None
    try:
        return _parse_file(schema, path.resolve(), text)  # type: ignore[arg-type]
    except (SchemaError, tomllib.TOMLDecodeError) as error:
        raise CompileError(f"in the {kind} file {path}: {error}") from None


def unknown(kind: Kind, name: str, known: list[str]) -> CompileError:
    guesses = nearest(name, known)
    hint = f"; did you mean {' or '.join(guesses)}?" if guesses else ""
    return CompileError(f"unknown {kind} '{name}'{hint}\n  `barejax {kind}s` lists them all")


@functools.lru_cache(maxsize=256)
def _parse_file(schema: type, path: Path, text: str) -> Any:
    table = tomllib.loads(text)
    version = table.pop("version", None)
    if version is None:
        raise SchemaError(f"the key 'version' is missing; start the file with `version = {FORMAT_VERSION}`")
    if type(version) is not int or version != FORMAT_VERSION:
        raise SchemaError(f"'version' is {version!r}, and this barejax reads version {FORMAT_VERSION}")
    return parse(schema, table, name=path.stem, file=path)
