"""Where the toolchain may keep files, also for a user whose home cannot be written."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path


def _writable(variable: str, default: str, below: str = "") -> Path | None:
    """The folder that `variable` names, or else `default` in the user's cache."""
    with contextlib.suppress(OSError, RuntimeError):
        named = os.environ.get(variable) or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", default)
        folder = Path(named, below).absolute()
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
    return _writable("BAREJAX_CACHE_DIR", "barejax", "runtime") or _private_folder()


def zig_cache_folder() -> Path:
    return _writable("ZIG_GLOBAL_CACHE_DIR", "zig") or cache_folder() / "zig"
