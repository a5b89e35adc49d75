"""Read the types and constants of one line of printed LLVM IR."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from barejax.backends.c.ir import FLOAT_BITS, size_of, unsupported

_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@]?[-\w.$+]+|\S')
_SCALAR = re.compile(r"i\d+|float|double|ptr|void|half|bfloat")
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
ZERO_WORDS = {"zeroinitializer", "undef", "poison", "null", "false"}


@dataclass(frozen=True)
class Type:
    """A scalar, an "array" of its one member, or a "struct" with its members at `offsets`."""

    name: str
    size: int
    alignment: int
    members: tuple[Type, ...] = ()
    offsets: tuple[int, ...] = ()

    @property
    def innermost(self) -> str:
        return self.members[0].innermost if self.members else self.name


def unescape(text: str) -> bytes:
    return _ESCAPE.sub(lambda match: b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)]), text.encode())


def scalar_number(type_: str, word: str) -> int:
    """The value of an integer literal, or the bits of a floating-point one."""
    if word in ZERO_WORDS or word == "true":
        return int(word == "true")
    if type_ not in FLOAT_BITS:
        return int(word)
    wide = int(word, 16) if word.startswith("0x") else int.from_bytes(struct.pack("<d", float(word)), "little")
    if type_ == "double":
        return wide
    if wide >> 52 & 0x7FF == 0x7FF:  # a conversion would not keep a NaN's payload
        return wide >> 63 << 31 | 0xFF << 23 | wide >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack("<f", *struct.unpack("<d", wide.to_bytes(8, "little"))), "little")


class Tokens:
    def __init__(self, line: str, named_types: Mapping[str, str]) -> None:
        self._words = [*_TOKEN.findall(line), ""]
        self._position = 0
        self._named_types = named_types

    def peek(self) -> str:
        return self._words[self._position]

    def take(self) -> str:
        self._position += 1
        return self._words[self._position - 1]

    def accept(self, word: str) -> bool:
        found = self.peek() == word
        self._position += found
        return found

    def skip_attribute(self) -> str:
        """Pass one word with its arguments, such as `nsw`, `align 4` or `range(i32 0, 8)`."""
        word = self.take()
        if word == "align":
            self.take()
        elif self.accept("("):
            while not self.accept(")"):
                self.skip_attribute()
        return word

    def flags(self) -> list[str]:
        """Take the words before the next type."""
        words = []
        while not (_SCALAR.fullmatch(self.peek()) or self.peek()[:1] in "[{<%"):
            words.append(self.skip_attribute())
        return words

    def type(self) -> Type:
        word = self.take()
        if word == "[":
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            return Type("array", count * element.size, element.alignment, (element,))
        if word == "{":
            return self._struct(packed=False)
        if word == "<" and self.accept("{"):
            packed, _ = self._struct(packed=True), self.take()
            return packed
        if word in self._named_types:
            return Tokens(self._named_types[word], self._named_types).type()
        if word in ("ptr", "void"):
            return Type(word, 4, 4)
        if word in ("half", "bfloat") or not _SCALAR.fullmatch(word) or size_of(word) > 8:
            raise unsupported("vector types" if word == "<" else f"the type {word}")
        size = 1 << (size_of(word) - 1).bit_length()
        return Type(word, size, size)

    def _struct(self, packed: bool) -> Type:
        members, offsets, end, alignment = [], [], 0, 1
        while not self.accept("}"):
            self.accept(",")
            members.append(member := self.type())
            step = 1 if packed else member.alignment
            offsets.append(end + -end % step)
            end, alignment = offsets[-1] + member.size, max(alignment, step)
        return Type("struct", end + -end % alignment, alignment, tuple(members), tuple(offsets))

    def initialiser(self, type_: Type) -> bytes:
        """The little-endian bytes of a constant of this type."""
        word = self.take()
        if word in ZERO_WORDS:
            return bytes(type_.size)
        if word.startswith('c"'):
            return unescape(word[2:-1])
        if type_.name == "ptr":
            raise unsupported("a table of pointers")
        if not type_.members:
            return (scalar_number(type_.name, word) % (1 << 8 * type_.size)).to_bytes(type_.size, "little")
        if word == "<":
            self.take()
        data = bytearray()
        offsets = iter(type_.offsets)
        while not (self.accept("]") or self.accept("}")):
            self.accept(",")
            data += bytes(next(offsets, len(data)) - len(data))
            data += self.initialiser(self.type())
        if word == "<":
            self.take()
        return bytes(data.ljust(type_.size, b"\0"))
