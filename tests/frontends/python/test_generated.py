"""Generated programs over Python's ints and bools and NumPy's narrow arrays, against CPython."""

import pytest

from tests.frontends.python.generator import check

BATCH = 15


def test_a_sample_on_a_core(tmp_path):
    wrong, refused = check(range(10), tmp_path, "cortex-m4f")
    assert not wrong, "\n\n".join(wrong)
    assert refused.total() <= 1, refused


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 1500, BATCH))
def test_gives_cpythons_answer(first, tmp_path):
    wrong, refused = check(range(first, first + BATCH), tmp_path)
    assert not wrong, "\n\n".join(wrong)
    assert refused.total() <= BATCH // 3, refused
