import warnings

import jax
import pytest
from jax.experimental import enable_x64


@pytest.fixture(autouse=True)
def catalyst():
    """Catalyst turns float64 on when it is imported. Its users work that way, and the other tests must not."""
    before = jax.config.jax_enable_x64
    import catalyst

    jax.config.update("jax_enable_x64", before)
    with enable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "float64 arithmetic")
        yield catalyst
