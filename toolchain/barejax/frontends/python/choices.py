"""Run-time values that are not numbers: one of a few constants, or something that may be None."""

from __future__ import annotations

import enum
import functools
import operator
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax

from barejax.frontends import session
from barejax.frontends.numpy import arrays, values
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import BOOL, INT, StandIn, Value


def code_of(constant: enum.Enum | str) -> int:
    """An enum's members are numbered by their values if those are all int32, and else in order from 0."""
    if not isinstance(constant, enum.Enum):
        return zlib.crc32(constant.encode(errors="surrogatepass")) >> 1
    members = list(type(constant))
    if all(isinstance(member.value, int) and -(2**31) <= member.value < 2**31 for member in (constant, *members)):
        return constant.value
    return members.index(constant)


def is_option(thing: object) -> bool:
    return isinstance(thing, enum.Enum | str) and not isinstance(thing, enum.IntFlag)


def members(kind: type[enum.Enum]) -> dict[int, enum.Enum]:
    return {code_of(member): member for member in kind}


@dataclass(frozen=True, eq=False, repr=False)
class Choice(StandIn):
    """A member of an enum, a string, or an item of a table."""

    code: Any  # an int32, or None where only the options matter
    options: Mapping[int, object]
    key: int = field(default_factory=lambda: values.key_for(object()))
    shape = ()

    def remaining(self) -> dict[int, object]:
        codes = session.current().facts.get(self.key)
        kept = {code: x for code, x in self.options.items() if not isinstance(codes, frozenset) or code in codes}
        return kept or dict(self.options)

    @property
    def is_integer(self) -> bool:
        return all(isinstance(option, int) and option == code for code, option in self.options.items())

    def read(self) -> Value:
        if not self.is_integer:
            example = next(iter(self.options.values()))
            raise session.refusal(f"a {type(example).__name__} that is chosen at run time is used as a number")
        return values.make(self.code, INT, Span(min(self.remaining()), max(self.remaining())))

    def satisfies(self, test: Callable[[object], object]) -> bool | Value:
        options = self.remaining()
        passing = frozenset(code for code, option in options.items() if test(option))
        if len(passing) in (0, len(options)):
            return bool(passing)
        raw = functools.reduce(operator.or_, (self.code == code for code in sorted(passing)))
        return values.make(raw, BOOL, facts=({self.key: frozenset(options) - passing}, {self.key: passing}))

    def truth(self) -> bool | Value:
        return self.satisfies(bool)


@dataclass(frozen=True, eq=False, repr=False)
class Maybe(StandIn):
    """None on one path, and `value` on another. A test for None makes it one or the other."""

    is_set: bool | Value | jax.Array
    value: object

    def read(self) -> Value:
        raise session.refusal("this is None on one path, and not on another\n  try: test it with `is None` first")

    def settled(self) -> object:
        known = self.is_set if isinstance(self.is_set, bool) else arrays.read(self.is_set).span.constant
        return self if known is None else self.value if known else None


def settled(thing: object) -> object:
    """What the tests so far have shown it to be."""
    if isinstance(thing, Choice) and len(options := thing.remaining()) == 1:
        return next(iter(options.values()))
    return thing.settled() if isinstance(thing, Maybe) else thing
