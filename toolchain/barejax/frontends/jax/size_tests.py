"""Tests of a bounded size that JAX would answer wrongly.

JAX takes `n == 1` to be false, and `if n % 2` to be true, when they merely depend on `n`. In the user's code we
raise instead, so that the function is converted and the test is made at run time.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from jax._src.export.shape_poly import _DimExpr

from barejax.locations import is_users


def _guarded(answer: Callable[..., bool]) -> Callable[..., bool]:
    def test(size: Any, other: Any = 0) -> bool:
        if is_users(sys._getframe(1).f_code.co_filename) and isinstance(other, _DimExpr | int):
            _ = size < other or size > other  # these raise unless they hold, or fail, for every size
        return answer(size, other)

    return test


@contextmanager
def sound_size_tests() -> Iterator[None]:
    equal, unequal = _DimExpr.__eq__, _DimExpr.__ne__
    tests = {"__eq__": _guarded(equal), "__ne__": _guarded(unequal), "__bool__": _guarded(unequal)}
    with patch.multiple(_DimExpr, create=True, **tests):  # type: ignore[call-overload]
        yield
