"""The quantum examples, for tests that may run without PennyLane."""

import runpy
from functools import cache
from pathlib import Path

CORES = ("cortex-m4f", "rv32imac")
EXAMPLES = Path(__file__).parents[2] / "examples" / "quantum"


@cache
def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))
