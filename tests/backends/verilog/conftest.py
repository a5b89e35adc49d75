import shutil

import pytest


@pytest.fixture(autouse=True)
def tools():
    pytest.importorskip("amaranth")
    if not (shutil.which("iverilog") and shutil.which("verilator")):
        pytest.skip("Icarus Verilog and Verilator are not both installed")
