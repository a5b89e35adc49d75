"""The operators that converted code calls, under the names that `rewriting` and malt give them."""

import contextlib
import sys
from typing import Any

import jax

from barejax.frontends.python import branches, calls, integers, items, loops, sequences, session
from barejax.frontends.python.values import NoResultYet, truth


def _result(value: Any, _returned: Any) -> Any:
    if returned := session.current().returned:
        returned.difference_update(map(id, jax.tree.leaves(value)))
    return None if isinstance(value, NoResultYet) else items.load(value, "the function's result")


def _call_for_loop(function: Any, /, *arguments: Any, **options: Any) -> Any:
    combine = sequences.combinator(function)
    return combine(*arguments, **options) if combine else calls.call(function, *arguments, **options)


def _asserted(condition: Any) -> bool:
    condition = truth(condition)
    if not isinstance(condition, bool):
        raise session.refusal("compiled code cannot raise, so it cannot assert a run-time value\n  try: return a flag")
    return condition


def _formatted(value: Any) -> Any:
    if integers.is_traced_int(value):
        integers.give_up_trial("a changing integer is put in a string")
    return value


def _let_refusal_through() -> None:
    if isinstance(error := sys.exception(), session.Refusal):
        raise error


OPERATORS = {
    "INDEX": items.INDEX,
    "UndefinedReturnValue": NoResultYet,
    "and_": branches.both,
    "arithmetic": integers.arithmetic,
    "asserted": _asserted,
    "attribute": items.attribute,
    "call": calls.call,
    "call_for_loop": _call_for_loop,
    "choose": branches.choose,
    "compare": integers.compare,
    "converted": calls.callable_converted,
    "for_loop": loops.for_loop,
    "formatted": _formatted,
    "get_attribute": items.get_attribute,
    "get_item": items.get_item,
    "let_refusal_through": _let_refusal_through,
    "load": items.load,
    "not_": branches.negate,
    "or_": branches.either,
    "ret": _result,
    "scope": contextlib.nullcontext,
    "temporary": items.temporary,
    "updating_attribute": items.updating_attribute,
    "variable": items.variable,
    "while_loop": loops.while_loop,
}
vars(calls.operators).update(OPERATORS)
