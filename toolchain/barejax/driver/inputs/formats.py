"""Readers of binary files. Nothing is unpickled, and no header is trusted with the size of an allocation."""

import io
import math
import re
import tokenize
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np

from barejax.errors import CompileError

MAX_BYTES = 256 * 2**20

_DAMAGE = (ValueError, TypeError, EOFError, SyntaxError, OverflowError, tokenize.TokenError)
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def check_size(nbytes: int, name: str) -> None:
    if nbytes > MAX_BYTES:
        raise CompileError(f"{name} has {nbytes:,} bytes of data, and the limit is {MAX_BYTES:,}")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise CompileError(f"{path.name} is larger than the limit of {MAX_BYTES:,} bytes")
    return content


def read_npy(content: bytes, name: str) -> np.ndarray:
    """The array in row-major order and this machine's endianness."""
    stream = io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, _, dtype = _HEADER_READERS[np.lib.format.read_magic(stream)](stream)
            if dtype.kind not in "biufc":
                raise CompileError(f"{name} holds {'Python objects' if dtype.hasobject else dtype}, not numbers")
            expected, present = math.prod(shape) * dtype.itemsize, len(content) - stream.tell()
            if expected > present:
                raise CompileError(
                    f"{name} is truncated: it should have {expected:,} bytes of data, and has {present:,}"
                )
            array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (*_DAMAGE, KeyError):
        raise CompileError(f"{name} is damaged, or is not a .npy file") from None
    return array.astype(dtype.newbyteorder("="), order="C")


def read_npz(content: bytes, name: str) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            check_size(sum(member.file_size for member in members), name)
            contents = {m.filename.removesuffix(".npy"): archive.open(m).read(m.file_size) for m in members}
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, OSError, RuntimeError):
        raise CompileError(f"{name} is damaged, or is not a .npz file") from None
    if not contents:
        raise CompileError(f"{name} holds no arrays")
    return {key: read_npy(data, f"{key!r} in {name}") for key, data in contents.items()}


def read_wav(content: bytes, name: str) -> tuple[np.ndarray, list[str]]:
    """Return frames by channels, with full scale at 1 whatever the encoding, and notes for the user."""
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as sound:
            check_size(sound.frames * sound.channels * 4, name)
            frames = sound.read(sound.frames, "float64", always_2d=True)
            notes = [f"{name}: {len(frames):,} frames at {sound.samplerate:,} Hz, which are not resampled"]
            sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
    except soundfile.SoundFileError:
        raise CompileError(f"{name} is damaged, or is not a WAV file in a known encoding") from None
    # A recorder that writes to a pipe cannot know the length, and gives a huge one.
    if sizes and int(sizes[2]) < int(sizes[1]) < 0x7FFF0000:
        raise CompileError(f"{name} is truncated: it should have {sizes[1]} bytes of sound, and has {sizes[2]}")
    if not len(frames):
        raise CompileError(f"{name} holds no sound")
    return frames, notes
