"""Tests of a bounded size that JAX would answer wrongly.

JAX takes `n == 1` to be false, and `if n % 2` to be true, when they merely depend on `n`. In the user's code we
raise instead, so that the function is converted and the test is made at run time.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

from barejax.locations import is_users
from barejax.support.jax_internals import DimensionExpression


def _guarded(answer: Callable[..., bool]) -> Callable[..., bool]:
    def test(size: DimensionExpression, other: object = 0) -> bool:
        if is_users(sys._getframe(1).f_code.co_filename) and isinstance(other, DimensionExpression | int):
            _ = size < other or size > other  # these raise unless they hold, or fail, for every size
        return answer(size, other)

    return test


@contextmanager
def sound_size_tests() -> Iterator[None]:
    equal, unequal = DimensionExpression.__eq__, DimensionExpression.__ne__
    tests = {"__eq__": _guarded(equal), "__ne__": _guarded(unequal), "__bool__": _guarded(unequal)}
    with patch.multiple(DimensionExpression, create=True, **tests):  # type: ignore[call-overload]
        yield
