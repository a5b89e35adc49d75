import jax
import pytest


@pytest.fixture(scope="session")
def catalyst():
    """Catalyst, without the 64-bit mode that importing it turns on for every other test."""
    before = jax.config.jax_enable_x64
    import catalyst

    jax.config.update("jax_enable_x64", before)
    return catalyst
