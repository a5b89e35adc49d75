import re
from html.parser import HTMLParser

import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.deploy.reporting.page import page
from barejax.deploy.run import Runner
from benchmarks.measure import measure, missing_tools

pytestmark = pytest.mark.skipif(
    missing_tools("cortex-m4f") + missing_tools("rv32imac") != [], reason="needs QEMU and GCC"
)

LARGE, SMALL = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
X = np.ones(64, np.float32)


def layers(x):
    hidden = x @ LARGE
    return jnp.maximum(hidden, 0) @ SMALL[:, :4]


@pytest.fixture(scope="module")
def program():
    return barejax.compile(layers, X, board="nucleo_f446re")


def test_the_profile_agrees_with_the_measurement_from_outside(tmp_path):
    program = barejax.compile(layers, X, board="netduinoplus2")  # it has no wait states
    program.save(tmp_path)
    outside = measure(tmp_path, "layers", "cortex-m4f", [X], [np.zeros(4, np.float32)])
    profile = program.profile(X)
    assert 0 <= outside.instructions - profile.instructions <= 15
    assert abs(outside.cycles - profile.cycles) <= outside.cycles / 100  # QEMU also ends a block at the end of a page
    assert profile.seconds == profile.cycles / program.library.board.clock_hz


def test_the_dearest_line_comes_first(program):
    profile = program.profile(X)
    assert profile.rows[0].text == "hidden = x @ LARGE" and profile.share(profile.rows[0]) > 0.8
    assert re.search(r"test_profile.py:\d+ +hidden = x @ LARGE", str(profile))


def test_helpers_are_named_and_other_cores_have_no_cycles():
    profile = barejax.compile(layers, X, target="rv32imac").profile(X)
    assert all(any(word in name for name in list(profile.helpers)[:4]) for word in ("add", "mul"))
    assert sum(profile.helpers.values()) > 0.7 * profile.instructions
    assert all(row.where.startswith("test_profile.py:") for row in profile.rows)
    assert profile.rows[0].text == "hidden = x @ LARGE" and profile.share(profile.rows[0]) > 0.8
    assert profile.cycles is None and "cycles" not in str(profile)


def test_the_page_is_whole_and_needs_nothing_else(program):
    opened = []

    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "link", "img") and not {"src", "href"} & dict(attributes).keys()
            opened.extend([tag] * (tag != "meta"))

        def handle_endtag(self, tag):
            assert opened.pop() == tag

    text = page(program.library, program.profile(X))
    Checker().feed(text)
    assert not opened and "url(" not in text
    assert f"RAM: {program.report.ram_bytes:,} bytes of 131,072" in text
    assert text.count("<rect") == len(program.library.lowered.placements) > 0
    assert "hidden = x @ LARGE" in text.partition("Instructions by source line")[2]


def test_a_notebook_shows_the_report(program):
    assert f"Flash: {program.report.flash_bytes:,} bytes" in program._repr_html_()
    assert f"{program.report.flash_bytes:,} bytes" in program.report._repr_html_()


def test_lines_that_share_a_kernel_each_pay_for_it():
    def twice(x):
        hidden = x @ LARGE
        again = hidden @ SMALL
        return again @ LARGE.T

    rows = barejax.compile(twice, X, target="cortex-m4f").profile(X).rows
    assert {row.text for row in rows[:3]} == {"hidden = x @ LARGE", "again = hidden @ SMALL", "return again @ LARGE.T"}
    assert rows[2].cycles > 0.9 * rows[0].cycles


def test_a_model_is_profiled_by_layer(shared_data):
    program = barejax.compile(shared_data / "mlperf-tiny" / "ad.tflite", target="cortex-m4f")
    rows = program.profile(np.zeros((1, 640), np.int8)).rows
    assert {(row.where, row.text) for row in rows[:2]} == {(f"ad.tflite:{n}", "FULLY_CONNECTED") for n in (1, 10)}


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m55", "rv32imafc"])
def test_the_trace_counts_what_the_emulators_clock_counts(target):
    weights = (LARGE * 30).astype(np.int8)

    def mixed(x, small):
        return layers(x), jnp.dot(small, weights, preferred_element_type=np.int32)

    inputs = [X, np.ones((3, 64), np.int8)]
    program = barejax.compile(mixed, *inputs, target=target)
    assert abs(program.profile(*inputs).instructions - Runner(program.library).call(inputs).instructions) <= 12
