"""`qjit` functions, traced by JAX alone: Catalyst's Python runs with its operations bound to `lax`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def bound_to_lax() -> Iterator[None]:
    """Within this, `qjit` functions and Catalyst's control flow and gradients are ordinary JAX.

    Importing Catalyst turns on 64-bit types for the whole process, so we never do it first.
    """
    if "catalyst" not in sys.modules:
        yield
        return
    from barejax.catalyst.qjit.bindings import bound

    with bound():
        yield
