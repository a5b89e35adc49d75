"""The operators that converted code calls, under the names that `rewriting` and malt give them."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence

import jax

from barejax.frontends.numpy.values import StandIn
from barejax.frontends.python import (
    branches,
    calls,
    comparisons,
    flats,
    items,
    loops,
    overloads,
    raising,
    sequences,
    source,
    special,
)
from barejax.frontends.python.flats import NoResultYet


def _result(value: object, _returned: object) -> object:
    if isinstance(value, NoResultYet):
        return None
    for buffer in filter(None, flats.buffers_in(value)):
        buffer.is_returned = False
    return items.load(value, "the function's result")


def _call_for_loop(function: Callable[..., object], /, *arguments: object, **options: object) -> object:
    combine = sequences.combinator(function)
    return combine(*arguments, **options) if combine else calls.call(function, *arguments, **options)


def _is_sequence(subject: object, count: int, has_star: bool) -> bool:
    if not isinstance(subject, Sequence) or isinstance(subject, str | bytes | bytearray):
        return False
    return len(subject) >= count - 1 if has_star else len(subject) == count


def _part(subject: Sequence[object], at: int | tuple[int, int]) -> object:
    return subject[at] if isinstance(at, int) else list(subject)[at[0] : len(subject) - at[1]]


def _field(subject: object, kind: type, at: int) -> object:
    return items.get_attribute(subject, kind.__match_args__[at]) if hasattr(kind, "__match_args__") else subject


# The parts of a `match` statement's patterns.
_PATTERNS: dict[str, Callable[..., object]] = {
    "sequence": _is_sequence,
    "item": _part,
    "mapping": lambda subject, keys: isinstance(subject, Mapping) and all(key in subject for key in keys),
    "rest": lambda subject, keys: {key: value for key, value in subject.items() if key not in keys},
    "instance": lambda subject, kind, names: branches.both(
        overloads.is_instance(subject, kind), lambda: all(hasattr(subject, name) for name in names)
    ),
    "field": _field,
}

OPERATORS = {
    "Attributes": items.Attributes,
    "INDEX": items.INDEX,
    "UndefinedReturnValue": NoResultYet,
    "and_": branches.both,
    "arithmetic": lambda *arguments: raising.text(special.arithmetic(*arguments)),
    "attribute": items.attribute,
    "call": calls.call,
    "call_for_loop": _call_for_loop,
    "catching": raising.catching,
    "choose": branches.choose,
    "compare": comparisons.compare,
    "decorator": lambda decorator: functools.partial(calls.call, decorator),
    "filtered": sequences.filtered,
    "for_loop": loops.for_loop,
    "formatted": lambda value: StandIn() if isinstance(value, jax.core.Tracer) else value,
    "get_attribute": items.get_attribute,
    "get_item": items.get_item,
    "kept": sequences.kept,
    "let_refusal_through": raising.let_refusal_through,
    "load": items.load,
    "matches": lambda name, *arguments: _PATTERNS[name](*arguments),
    "not_": branches.negate,
    "or_": branches.either,
    "raised": raising.raised,
    "ret": _result,
    "scope": contextlib.nullcontext,
    "temporary": items.temporary,
    "text": raising.text,
    "unary": special.unary,
    "updating_attribute": items.updating_attribute,
    "variable": items.variable,
    "while_loop": loops.while_loop,
}
vars(source.operators).update(OPERATORS)
