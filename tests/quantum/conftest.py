import importlib.util
import warnings

import pytest

from barejax.support.jax_internals import enable_x64

WITHOUT_QNODES = ("test_decoding.py", "test_graph_decoder.py")


def pytest_ignore_collect(collection_path):
    needs_catalyst = collection_path.name.startswith("test_") and collection_path.name not in WITHOUT_QNODES
    return needs_catalyst and not importlib.util.find_spec("catalyst") or None


@pytest.fixture(autouse=True)
def as_catalyst_leaves_it(request):
    """Catalyst turns float64 on when it is imported, so its users work that way."""
    if request.path.name not in WITHOUT_QNODES:
        request.getfixturevalue("catalyst")
    with enable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "float64 arithmetic")
        yield
