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
