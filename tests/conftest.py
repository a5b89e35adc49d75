import os
from pathlib import Path

import jax
import pytest

os.environ.setdefault("BAREJAX_CACHE", "off")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def catalyst():
    """Catalyst, without the 64-bit mode that importing it turns on for every other test."""
    before = jax.config.jax_enable_x64
    catalyst = pytest.importorskip("catalyst", reason="barejax-core has no Catalyst")
    jax.config.update("jax_enable_x64", before)
    return catalyst
