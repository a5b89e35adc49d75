"""libNAME.a: one object in the System V archive format, with the symbol index that linkers search."""

import struct
from collections.abc import Sequence

_MAGIC = b"!<arch>\n"
_MEMBER_HEADER_BYTES = 60


def _member(name: str, content: bytes) -> bytes:
    """The date and the owner are zero, so that the same object always gives the same archive."""
    fields = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return fields.encode() + content + b"\n" * (len(content) % 2)


def archive(name: str, code: bytes, symbols: Sequence[str]) -> bytes:
    """An archive of the object `code`, which defines `symbols`."""
    names = b"".join(symbol.encode() + b"\0" for symbol in symbols)
    names += b"\0" * (len(names) % 2)
    object_offset = len(_MAGIC) + _MEMBER_HEADER_BYTES + 4 * (1 + len(symbols)) + len(names)
    index = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[object_offset] * len(symbols)) + names
    return _MAGIC + _member("/", index) + _member(f"{name[:13]}.o/", code)


def archived_object(content: bytes) -> bytes:
    """The object in an archive that `archive` made."""
    start, size = len(_MAGIC), 0
    for _ in ("index", "object"):
        start += size + _MEMBER_HEADER_BYTES
        size = int(content[start - 12 : start - 2])
    return content[start : start + size]
