"""Keep what every firmware for a target shares, such as the runtime's objects, from one process to the next."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock

from barejax.deploy.firmware.folders import cache_folder
from barejax.deploy.firmware.zig import zig_version

Files = Mapping[str, str | bytes]


def write_tree(files: Files, folder: Path) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def include_flags(files: Files) -> list[str]:
    return [f"-I{parent}" for parent in sorted({Path(name).parent for name in files if name.endswith(".h")})]


def stored(name: str, depends_on: object, build: Callable[[Path], None]) -> Path:
    """The file that `build` writes as `name` into the folder it is given. `repr(depends_on)` tells builds apart."""
    key = hashlib.sha256(repr((zig_version(), depends_on)).encode()).hexdigest()[:24]
    path = cache_folder() / f"{key}-{name}"
    if _is_whole(path):
        return path
    with FileLock(path.with_suffix(".lock")):
        if not _is_whole(path):
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                build(Path(scratch))
                digest = _digest(Path(scratch, name))
                os.replace(Path(scratch, name), path)
                path.with_suffix(".sha256").write_bytes(digest)
    return path


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _is_whole(path: Path) -> bool:
    try:
        return _digest(path) == path.with_suffix(".sha256").read_bytes()
    except OSError:
        return False
