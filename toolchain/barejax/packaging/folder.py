"""Write a package over an earlier one, without losing the user's edits or the other programs."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from barejax.deploy.library import write_files
from barejax.errors import CompileError
from barejax.packaging.contents import File, Tree

RECORD_NAME = ".barejax.json"
_RECORD_VERSION = 1
_SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".ino")


@dataclass
class Record:
    """What barejax last wrote into a folder."""

    library: str
    is_project: bool
    stack_bytes: dict[str, int] = field(default_factory=dict)  # of each program
    hashes: dict[str, str] = field(default_factory=dict)  # of each file, as it was generated
    paths: dict[str, list[str]] = field(default_factory=dict)  # each program's own files


def read_record(folder: Path) -> Record | None:
    path = folder / RECORD_NAME
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_text())
        version = content.pop("version")
        if version != _RECORD_VERSION:
            raise CompileError(f"{path} has the version {version}, and this barejax reads {_RECORD_VERSION}")
        record = Record(**content)
        listed = [*record.hashes.keys(), *(name for names in record.paths.values() for name in names)]
        is_sound = record.stack_bytes.keys() == record.paths.keys() and record.library.isidentifier()
        if is_sound and not any(Path(name).is_absolute() or ".." in Path(name).parts for name in listed):
            return record
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise CompileError(f"{path} is damaged; delete it, then package each program again")


def content_hash(content: bytes) -> str:
    """Git may have changed the line endings, which is no edit."""
    return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _unused_name(folder: Path, path: str) -> str:
    names = (f"{path}.edited{n or ''}" for n in count())
    return next(name for name in names if not (folder / name).exists())


def _has_own_main(folder: Path, record: Record) -> bool:
    sources = [path.relative_to(folder).as_posix() for path in folder.glob("src/*") if path.suffix in _SOURCE_ENDINGS]
    return any(record.hashes.get(path) != content_hash((folder / path).read_bytes()) for path in sources)


def _plan(folder: Path, path: str, file: File, record: Record, notes: list[str]) -> dict[str, bytes]:
    """What to write for one file."""
    earlier, fresh = record.hashes.get(path), content_hash(file.content)
    if not (folder / path).is_file():
        is_main = file.is_users and path.startswith("src/main.")
        if file.is_users and (earlier or (is_main and _has_own_main(folder, record))):
            return {}  # the user has removed it, or has a main of their own
        return {path: file.content}
    present = (folder / path).read_bytes()
    if content_hash(present) == fresh:
        return {}
    if content_hash(present) == earlier:
        return {path: file.content}
    if fresh == earlier:
        notes.append(f"kept your {path}")
        return {}
    if file.is_users:
        notes.append(f"kept your {path}; what barejax would write is in {path}.new")
        return {f"{path}.new": file.content}
    # A stale header or archive would give wrong results, so it has to go.
    copy = _unused_name(folder, path)
    notes.append(f"replaced {path}, which has to match the program; yours is now {copy}")
    return {path: file.content, copy: present}


def update_folder(folder: Path, files: Tree, record: Record) -> list[str]:
    """Write `files`, and remove those of `record` that no program needs any more. Returns notes for the user."""
    notes: list[str] = []
    changes: dict[str, bytes] = {}
    for path, file in files.items():
        changes |= _plan(folder, path, file, record, notes)
    others = {path for paths in record.paths.values() for path in paths}
    obsolete = [path for path in record.hashes if path not in files and path not in others]
    removed = [path for path in obsolete if (folder / path).is_file()]
    for path in list(removed):
        present = (folder / path).read_bytes()
        if content_hash(present) == record.hashes[path]:
            continue
        if path.startswith("src/main.") or path.endswith(".ino"):
            removed.remove(path)
        else:
            changes[copy := _unused_name(folder, path)] = present
            notes.append(f"removed {path}, which is no longer needed; yours is now {copy}")
    record.hashes = {path: digest for path, digest in record.hashes.items() if path not in obsolete}
    record.hashes |= {path: content_hash(file.content) for path, file in files.items()}
    changes[RECORD_NAME] = json.dumps({"version": _RECORD_VERSION, **asdict(record)}, indent=2).encode() + b"\n"
    write_files(changes, folder)
    for path in removed:
        _remove(folder, path)
    return notes


def _remove(folder: Path, path: str) -> None:
    (folder / path).unlink()
    for parent in Path(path).parents[:-1]:
        if any((folder / parent).iterdir()):
            return
        (folder / parent).rmdir()
