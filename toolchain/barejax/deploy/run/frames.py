"""The serial protocol's frames. runtime_c/link/ is the other end."""

import re
import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

PROTOCOL_VERSION = 1
REPLY_BIT = 0x80

_FLAG = b"\x7e"
_HEADER = struct.Struct("<BBHI")
_CRC_BYTES = 4
_ESCAPED = re.compile(rb"\x7d(.)", re.DOTALL)


class Kind(IntEnum):
    HELLO = 1
    WRITE = 2
    CALL = 3
    READ = 4
    ANSWER = 5
    GREETING = 0x81
    DONE = 0x82
    RESULT = 0x83
    DATA = 0x84
    EXCHANGE = 0x85
    FAULT = 0x86
    REFUSED = 0x87


class Frame(NamedTuple):
    kind: int
    sequence: int
    session: int
    payload: bytes
    version: int = PROTOCOL_VERSION

    def encode(self) -> bytes:
        body = _HEADER.pack(self.version, self.kind, self.sequence, self.session) + self.payload
        body += struct.pack("<I", zlib.crc32(body))
        return _FLAG + body.replace(b"\x7d", b"\x7d\x5d").replace(_FLAG, b"\x7d\x5e") + _FLAG


class Decoder:
    """Finds the sound frames in a stream of bytes."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self.received_bytes = 0

    def feed(self, received: bytes) -> list[Frame]:
        self.received_bytes += len(received)
        self._pending += received
        if _FLAG not in received:
            return []
        *pieces, self._pending = self._pending.split(_FLAG)
        frames = []
        for piece in pieces:
            body = _ESCAPED.sub(lambda match: bytes([match[1][0] ^ 0x20]), bytes(piece))
            body, crc = body[:-_CRC_BYTES], body[-_CRC_BYTES:]
            if len(body) >= _HEADER.size and struct.pack("<I", zlib.crc32(body)) == crc:
                version, kind, sequence, session = _HEADER.unpack_from(body)
                frames.append(Frame(kind, sequence, session, body[_HEADER.size :], version))
        return frames
