import importlib.util
import os
from pathlib import Path

import jax
import pytest

os.environ.setdefault("BAREJAX_CACHE", "off")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
IS_CORE = importlib.util.find_spec("catalyst") is None
NOT_IN_THE_CORE = {"ai_edge_litert", "catalyst", "flax", "keras", "matplotlib", "openqasm3", "pennylane", "sklearn"}
NOT_IN_THE_CORE |= {"lightgbm", "onnxmltools", "skl2onnx", "tflite_micro", "xgboost"}

# What these compile depends most on JAX's release.
EVERY_CASE = ("tests/frontends/", "tests/graph/test_", "tests/transforms/test_")
OPERATIONS = ("arrays", "elementwise", "libraries", "linear_algebra", "mlir_files", "refusals")
EVERY_CASE += tuple(f"tests/graph/operations/test_{name}" for name in OPERATIONS)


def pytest_addoption(parser):
    parser.addoption(
        "--few-cases", action="store_true", help="one case of each test, but all on tracing and operations"
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--few-cases"):
        first = {(item.path, item.originalname): item for item in reversed(items)}
        spared = {x for x in items if first[x.path, x.originalname] is not x and not x.nodeid.startswith(EVERY_CASE)}
        config.hook.pytest_deselected(items=list(spared))
        items[:] = [item for item in items if item not in spared]


def skip_if_not_in_the_core(error):
    if IS_CORE and isinstance(error, ModuleNotFoundError) and error.name.partition(".")[0] in NOT_IN_THE_CORE:
        pytest.skip(f"barejax-core is tested without {error.name}", allow_module_level=True)


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            skip_if_not_in_the_core(error.__cause__)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        skip_if_not_in_the_core(error)
        raise


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def default_precision():
    """Importing Catalyst turns on JAX's 64-bit mode, and so does an example."""
    jax.config.update("jax_enable_x64", False)


@pytest.fixture(scope="session")
def catalyst():
    catalyst = pytest.importorskip("catalyst", reason="barejax-core has no Catalyst")
    jax.config.update("jax_enable_x64", False)
    return catalyst
