import warnings

import pytest
from jax.experimental import enable_x64


@pytest.fixture(autouse=True)
def as_catalyst_leaves_it(catalyst):
    """Catalyst turns float64 on when it is imported, so its users work that way."""
    with enable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "float64 arithmetic")
        yield
