import json

import pytest

from benchmarks.gate import regressions

RECORDED = {"fir": {"cortex-m4f": {"cost": 1000, "flash": 1000, "ram": 1000}}}


@pytest.mark.parametrize("key", ["cost", "flash", "ram"])
def test_the_gate_closes_just_past_two_percent(key):
    def measured(value):
        return {"fir": {"cortex-m4f": RECORDED["fir"]["cortex-m4f"] | {key: value}}}

    assert regressions(measured(500), RECORDED) == regressions(measured(1020), RECORDED) == []
    assert regressions(measured(1021), RECORDED) == [f"fir on cortex-m4f: {key} rose from 1,000 to 1,021 (+2.1%)"]


def test_a_work_without_a_record_does_not_pass():
    assert regressions(RECORDED, {}) == ["fir on cortex-m4f has no recorded figures"]


def test_the_page_shows_the_recorded_figures():
    from benchmarks import __main__ as command
    from benchmarks.tables import with_tables

    page = command.PAGE.read_text()
    assert with_tables(page, json.loads(command.RECORD.read_text())) == page
