"""Keep the results of slow work on disk, under a hash of everything that they depend on.

An entry is a zip file, written under another name and then renamed. So parallel builds need no lock, an interrupted
one leaves no half entry, and damage shows in the checksums. A cache that cannot be read or written is only slow.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from platformdirs import user_cache_path

from barejax.registry.resources import data_folder

MAX_BYTES = 512 * 2**20
_TOOLS = ("jax", "jaxlib", "llvmlite", "numpy")

Entry = Mapping[str, bytes]


def cache_folder() -> Path:
    return Path(os.environ.get("BAREJAX_CACHE_DIR") or user_cache_path("barejax", appauthor=False)).absolute()


def _digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part.encode(errors="surrogatepass") if isinstance(part, str) else part).digest())
    return total.hexdigest()


@functools.cache
def _toolchain() -> str:
    """The compiler's own source counts, and not just its version, so that an edited checkout gets no stale code."""
    files = sorted([*Path(__file__).parents[1].rglob("*.py"), *data_folder("hls").glob("*.*")])
    return _digest(*map(importlib.metadata.version, _TOOLS), *(file.read_bytes() for file in files))


def _read(path: Path) -> Entry | None:
    try:
        with zipfile.ZipFile(path) as archive:
            entry = {name: archive.read(name) for name in archive.namelist()}
            if archive.comment.decode() != _digest(path.name, *entry):  # a zip has no checksum of its own list
                return None
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return entry


def _write(path: Path, entry: Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, scratch = tempfile.mkstemp(".part", dir=path.parent)
    try:
        with open(descriptor, "wb") as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in entry.items():
                archive.writestr(name, content)
            archive.comment = _digest(path.name, *entry).encode()
        os.replace(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    """Remove the entries that were used longest ago, and with them whatever a killed build left."""
    files = [(file.stat(), file) for file in folder.iterdir() if file.suffix in (".zip", ".part")]
    total = 0
    for status, file in sorted(files, key=lambda found: -found[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            file.unlink(missing_ok=True)


def cached(make: Callable[[], Entry], *depends_on: str | bytes) -> Entry:
    """Return what `make` returned for the same `depends_on` before, or else call it. BAREJAX_CACHE=off always calls."""
    if os.environ.get("BAREJAX_CACHE") == "off":
        return make()
    path = cache_folder() / "programs" / f"{_digest(_toolchain(), *depends_on)}.zip"
    entry = _read(path)
    if entry is None:
        entry = make()
        with contextlib.suppress(OSError):
            _write(path, entry)
            _evict(path.parent)
    return entry
