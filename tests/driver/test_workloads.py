import pytest

from tests.agreement import CORES, check, load

ON_EVERY_CORE = ["fir", "biquad", "matmul", "policy", "mpc", "jet_tagger"]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=[pytest.mark.sweep] * ((i + j) % 2))
        for i, name in enumerate(ON_EVERY_CORE)
        for j, target in enumerate(["host", *CORES])
    ],
)
def test_agrees_with_jax(name, target):
    check(*load(name), target=target)


@pytest.mark.parametrize("options", [{"optimize": "size"}, {"strict": True}, {"float_abi": "soft"}], ids=str)
@pytest.mark.parametrize("name", ["fir", "policy", "mpc", "ekf"])
def test_agrees_under_each_option(name, options):
    check(*load(name), target="cortex-m4f", **options)


def test_optimizing_for_size_takes_less_flash():
    small, fast = (check(*load("ekf"), target="cortex-m4f", optimize=goal) for goal in ("size", "speed"))
    assert small.report.flash_bytes < 0.7 * fast.report.flash_bytes
