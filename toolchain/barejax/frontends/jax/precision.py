"""`precision="f32"`: trace a float64 program in float32."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from barejax.support.jax_internals import enable_x64


@contextmanager
def single_precision() -> Iterator[None]:
    """Within this, JAX makes every 64-bit value, also those asked for by name, a 32-bit one."""
    with enable_x64(False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype", UserWarning)
        yield
