"""`raise`, `assert` and `try`. An exception that depends on run-time values ends the call with a status code."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NoReturn

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy.methods import PLACEHOLDER
from barejax.transforms.failures import fail_if

if TYPE_CHECKING:
    from jax.typing import ArrayLike

_USES_NONE = re.compile(r"(operand type|not supported between).*'NoneType'|'NoneType' object is not subscriptable")
_PLACE = "_barejax_raised_at"


def raised(error: object) -> object:
    """Mark the operand of a `raise` statement."""
    error = error() if isinstance(error, type) else error
    if isinstance(error, Exception):
        vars(error)[_PLACE] = locations.here()
    return error


def at_run_time(error: Exception) -> Exception | None:
    """What a call that reaches this branch fails with. A state machine may have a None in the states that cannot."""
    if isinstance(error, TypeError) and _USES_NONE.search(str(error)) and (place := locations.raised_at(error)):
        error = TypeError("None is used as a value")
        vars(error)[_PLACE] = place
    return error if _PLACE in vars(error) else None


def fail(condition: ArrayLike, error: Exception) -> None:
    place = vars(error)[_PLACE]
    try:
        session.may_raise(type(error))
    except session.Refusal as refusal:
        raise session.Refusal(str(refusal).partition("\n  at ")[0], place) from None
    fail_if(condition, f"{type(error).__name__}: {error}".removesuffix(": "), place)


def catching(kinds: Callable[[], tuple[object, ...]]) -> AbstractContextManager[session.Session]:
    """Around the body of a `try` whose handlers name these."""
    return session.changed(handlers=(*session.current().handlers, *kinds()))


def let_refusal_through() -> None:
    if isinstance(error := sys.exception(), session.Refusal):
        raise error


class Message(str):
    """Text that would show a run-time value. It can be printed or raised, but nothing may depend on it."""

    def _refuse(self, *_: object) -> NoReturn:
        raise session.refusal("this text depends on a run-time value\n  try: a number, or an enum")

    __eq__ = __ne__ = __hash__ = __len__ = __contains__ = __getitem__ = __iter__ = _refuse  # type: ignore[assignment]


def text(result: object) -> object:
    return Message(result) if type(result) is str and PLACEHOLDER in result else result
