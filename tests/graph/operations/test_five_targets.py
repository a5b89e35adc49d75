"""The programs that similar compilers get wrong, and the workloads that rest on expansions, on each kind of core."""

import pytest

from tests.agreement import check, load
from tests.edge_cases import CASES
from tests.graph.operations.cases import Case, Table

TARGETS = ["host", "cortex-m0plus", "cortex-m4f", "cortex-m55", "rv32imac"]
TABLE = Table({name: Case(function, *arguments) for name, (function, arguments) in CASES.items()})


@pytest.mark.parametrize("core", TARGETS)
def test_edge_cases(core):
    for name in CASES:
        TABLE.check(name, core)


@pytest.mark.parametrize(
    ("name", "core"),
    [
        pytest.param(name, core, marks=[pytest.mark.sweep] * ((i + j) % 2))
        for i, name in enumerate(["ekf", "mfcc", "rfft", "train"])
        for j, core in enumerate(TARGETS)
    ],
)
def test_workload(name, core):
    check(*load(name), target=core)
