"""`precision="f32"`: trace a float64 program in float32."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import jax.experimental


@contextmanager
def single_precision() -> Iterator[None]:
    """Within this, JAX makes every 64-bit value, also those asked for by name, a 32-bit one."""
    with jax.experimental.disable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype", UserWarning)
        yield
