"""Files of an earlier build that would no longer match the header which replaces theirs."""

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from barejax.deploy.library.files import write_files
from barejax.deploy.library.manifest import manifest_file
from barejax.support.artifacts import Library

_FIRMWARE = ("firmware.elf", "firmware.bin", "firmware.hex", "firmware.uf2")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return None


def _earlier(manifest: Path) -> tuple[list[str], dict[str, str]]:
    """The library's files in that manifest, and the hashes of those that were made from it."""
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        content = json.loads(_read(manifest) or b"")
        files = [name for name in content["files"] if Path(name).name == name]
        return files, {name: text for name, text in content.get("derived", {}).items() if Path(name).name == name}
    return [], {}


def write_build(
    library: Library,
    folder: str | os.PathLike[str],
    derived: Mapping[str, bytes] | None = None,
    executable: Collection[str] = (),
) -> list[str]:
    """Write the library and what was `derived` from it, and remove what that outdates. Returns notes for the user.

    Only a file that barejax knows for its own is removed. Any other that may mislead is named.
    """
    folder, name, derived = Path(folder), library.signature.name, dict(derived or {})
    files = {**library.files, **derived}
    listed, hashes = _earlier(folder / f"{name}.json")
    known = dict.fromkeys([*listed, *hashes, *_FIRMWARE, *[name] * bool(listed)])
    left = {file: text for file in known if file not in files and (text := _read(folder / file)) is not None}
    ours = {file: hashes[file] for file, text in left.items() if _digest(text) == hashes.get(file)}
    is_same = all(_read(folder / file) == text for file, text in library.files.items() if file != f"{name}.json")
    current = ours if is_same and set(listed) <= set(files) else {}
    other_code = {f"lib{name}.a", f"{name}.c"} & set(listed)
    removed = [file for file in left if file not in current and (file in ours or file in other_code)]
    if recorded := current | {file: _digest(text) for file, text in derived.items()}:
        manifest = json.loads(files[f"{name}.json"])
        files[f"{name}.json"] = manifest_file(manifest | {"derived": dict(sorted(recorded.items()))})
    write_files(files, folder, executable, removed)
    notes = [f"removed {', '.join(removed)}, left by an earlier build of {name}"] if removed else []
    if unknown := [file for file in left if file not in current and file not in removed]:
        notes.append(f"{folder} also holds {', '.join(unknown)}, not made from this {name}.h")
    return notes
