import pytest

OTHER_TARGETS = ["host", "cortex-m0plus", "cortex-m55", "rv32imac", "c", "fpga-hls"]


@pytest.fixture(params=["cortex-m4f", *(pytest.param(name, marks=pytest.mark.sweep) for name in OTHER_TARGETS)])
def target(request):
    return request.param
