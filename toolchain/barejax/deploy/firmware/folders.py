"""Where the toolchain may keep files, also for a user whose home cannot be written."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from barejax.support import cache


def _writable(folder: Path) -> Path | None:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None


@functools.cache
def _private_folder() -> Path:
    """It lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="barejax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def cache_folder() -> Path:
    return _writable(cache.cache_folder() / "runtime") or _private_folder()


def zig_cache_folder() -> Path:
    named = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or user_cache_path("zig", appauthor=False)
    return _writable(Path(named).absolute()) or cache_folder() / "zig"
