"""Write a set of files so that a failure or Ctrl-C leaves the earlier set as it was."""

import contextlib
import errno
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from barejax.errors import CompileError
from barejax.support.cache import cache_folder

_LOCKS = 64


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Parallel builds into one folder take turns, so that it never ends up with a mix of their files."""
    number = zlib.crc32(os.fsencode(folder.resolve())) % _LOCKS
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # a home that cannot be written, or cannot lock
            stack.enter_context(FileLock(cache_folder() / "locks" / f"folder{number}.lock"))
        yield


def _swap_in(staged: Mapping[Path, Path]) -> None:
    """Move each staged file to its destination, or, if any of that fails, put back what was there."""
    earlier: dict[Path, Path | None] = {}
    try:
        for destination, new in staged.items():
            if destination.is_dir():
                raise IsADirectoryError(errno.EISDIR, f"{destination.name} is a folder")
            destination.parent.mkdir(parents=True, exist_ok=True)
            copy = new.with_suffix(".earlier") if os.path.lexists(destination) else None
            if copy:
                shutil.copy2(destination, copy, follow_symlinks=False)
            earlier[destination] = copy
            os.replace(new, destination)
    except BaseException:
        for destination, copy in earlier.items():
            if copy:
                os.replace(copy, destination)
            else:
                destination.unlink(missing_ok=True)
        raise


def write_files(
    files: Mapping[str, bytes],
    folder: str | os.PathLike[str],
    executable: Collection[str] = (),
    removed: Collection[str] = (),
) -> None:
    """Write all of `files`, whose names may include subfolders, or none. Of the others, only `removed` go."""
    folder = Path(folder)
    try:
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "it is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder), tempfile.TemporaryDirectory(prefix=".barejax-", dir=folder) as scratch:
            staged = {folder / name: Path(scratch, str(number)) for number, name in enumerate(files)}
            for (name, content), path in zip(files.items(), staged.values()):
                path.touch(0o777 if name in executable else 0o666)
                path.write_bytes(content)
            _swap_in(staged)
            for name in removed:
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise CompileError(f"cannot write to {folder}: {error.strerror or error}") from None
