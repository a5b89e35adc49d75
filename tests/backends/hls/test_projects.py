"""Whole projects: their testbenches under the sanitizers, their pragmas, their scripts and their reports."""

import configparser
import json
import re
import runpy
import shutil
import subprocess
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import barejax
from barejax import BarejaxWarning, CompileError, HlsOptions
from barejax.backends.hls.subset import violations
from barejax.registry import all_boards
from tests.backends.c.harness import COMPILERS
from tests.backends.hls.simulation import simulate

EXAMPLES = Path(__file__).parents[3] / "examples"
JET = runpy.run_path(str(EXAMPLES / "workloads" / "jet_tagger.py"))
RNG = np.random.default_rng(0)
MATRIX = RNG.standard_normal((80, 8), np.float32)
LINE = RNG.standard_normal(80, np.float32)


def fpga(function, *examples, state=(), board=None, **options):
    where = {"board": board} if board else {"target": "fpga-hls"}
    return barejax.compile(function, *examples, name="f", state=state, hls=HlsOptions(**options), **where)


def source(program):
    return program.library.files["f.c"].decode()


@pytest.fixture(scope="module")
def jet_tagger():
    calibration = [(x,) for x in np.random.default_rng(1).standard_normal((200, 16), np.float32)]

    def compile_for(board, reuse):
        options = {"fixed_point": 16, "calibration": calibration, "hls": HlsOptions(reuse=reuse)}
        return barejax.compile(JET["step"], *JET["example_inputs"](), board=board, name="f", **options)

    return compile_for


def test_jet_tagger_at_16_bits(jet_tagger, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", BarejaxWarning)
        program = jet_tagger("zcu216", 1)
    inputs = np.random.default_rng(0).standard_normal((1000, 16), np.float32)
    errors = np.stack([program(x) for x in inputs]) - jax.jit(jax.vmap(JET["step"]))(inputs)
    assert np.abs(errors).max() < 0.001 and np.sqrt(np.square(errors).mean()) < 0.0002

    text = source(program)
    top = text[text.index("int32_t f_run(const int16_t features[16], int16_t result0[5])") :]
    assert re.findall("PIPELINE.*", top) == ["PIPELINE II=1"]
    assert top.count("for (") == top.count("#pragma HLS UNROLL") <= 16
    assert "/* jet_tagger.py:15: features = jax.nn.relu(features @ weights + bias) */" in top
    assert "float" not in text and len(top.splitlines()) < 160
    assert 16 * 64 + 64 * 32 + 32 * 32 + 32 * 5 <= program.report.hardware.dsp_slices <= 4272
    assert "#define F_FEATURES_FRACTION_BITS (12)" in program.library.files["f.h"].decode()
    program.save(tmp_path)
    for compiler in COMPILERS:
        assert simulate(tmp_path, compiler).stdout.startswith("PASS")


def test_the_warning_names_the_smallest_reuse_factor_that_fits(jet_tagger):
    with pytest.warns(BarejaxWarning, match=r"DSP slices, and the xc7z020clg400-1 has 220\n  try: reuse=20,"):
        jet_tagger("pynq-z2", 19)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BarejaxWarning)
        program = jet_tagger("pynq-z2", 20)
    assert re.search(r"PIPELINE II=20\n#pragma HLS ALLOCATION operation instances=mul limit=21\d\n", source(program))


def tracker(average, count, sample, flags):
    average = 0.75 * average + 0.25 * sample
    return average, count + 1, average @ MATRIX, count, ~flags, sample[:3].astype(jnp.float16)


TRACKER_EXAMPLES = (LINE[::-1].copy(), np.uint8(254), LINE, np.array([True, False]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["mode=ap_memory port=sample", "mode=ap_none port=flags", "mode=ap_vld port=result", "mode=ap_ctrl_hs"]),
        ({"interval": 12}, ["mode=ap_none port=sample", "variable=f_state_average type=complete", "II=12"]),
        (
            {"interface": "axi-lite"},
            ["port=reset bundle=control offset=0x20", "port=sample bundle=control offset=0x200"],
        ),
        ({"interface": "axi-stream"}, ["mode=axis port=sample", "mode=s_axilite port=return"]),
        ({"interface": "axi-stream", "reuse": 8}, ["PIPELINE II=80", "instances=fmul limit=100"]),
    ],
)
def test_state_and_interfaces(options, expected, tmp_path):
    program = fpga(tracker, *TRACKER_EXAMPLES, state=(0, 1), **options)
    program.save(tmp_path)
    text = "".join(path.read_text() for path in tmp_path.glob("f*.c*"))
    assert [line for line in expected if line not in text] == []
    assert simulate(tmp_path).stdout.startswith("PASS")
    for _ in range(2):  # in Python, the call is pure
        for got, wanted in zip(program(*TRACKER_EXAMPLES), jax.jit(tracker)(*TRACKER_EXAMPLES)):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "interface"),
    [
        ("f.c", "0.25f", "0.26f", "plain"),
        ("f.c", "if (reset)", "if (reset && false)", "plain"),
        ("f_axis.h", "i == Length - 1", "i == 0", "axi-stream"),
    ],
)
def test_the_testbench_fails_a_wrong_design(file, right, wrong, interface, tmp_path):
    fpga(tracker, *TRACKER_EXAMPLES, state=(0, 1), interface=interface).save(tmp_path)
    text = (tmp_path / file).read_text()
    assert right in text
    (tmp_path / file).write_text(text.replace(right, wrong))
    done = simulate(tmp_path)
    assert done.returncode == 1 and "FAIL" in done.stdout


@pytest.mark.parametrize(
    ("example", "options"),
    [(3, {}), (-1, {"fixed_point": 16, "calibration": [(np.float32(3),), (np.float32(5),)]})],
    ids=["float", "fixed point"],
)
def test_the_testbench_makes_up_no_input_for_a_loop_that_may_not_end(example, options, tmp_path):
    def count_down(x):
        return lax.while_loop(lambda s: s[0] != 0, lambda s: (s[0] - 1, s[1] + 1), (x, 0))[1]

    program = barejax.compile(count_down, np.float32(example), target="fpga-hls", name="f", **options)
    assert program(np.float32(4)) == 4
    program.save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")


def loop_pragmas(program):
    return re.findall(r"\{.*\n#pragma HLS (PIPELINE.*|UNROLL)\n(?:#pragma HLS LOOP_TRIPCOUNT (.*))?", source(program))


def test_a_loop_waits_only_for_a_real_dependence():
    def intervals(function, example):
        return [int(n) for n in re.findall(r"PIPELINE II=(\d+)", source(fpga(function, example)))]

    assert intervals(lambda x: x * 2 + 1, LINE) == [1]
    assert intervals(lambda x: x.sum(), LINE.astype(np.int32)) == [1]
    assert intervals(lambda x: x.sum(), LINE) == [4]
    assert max(intervals(lambda i: jnp.zeros(100).at[i].add(1.0), np.arange(80, dtype=np.int32))) > 4


def test_the_sections_of_a_filter_do_not_wait_for_each_other():
    biquad = runpy.run_path(str(EXAMPLES / "workloads" / "biquad.py"))
    program = fpga(biquad["step"], *biquad["example_inputs"](), state=(0,))
    (interval,) = re.findall(r"PIPELINE II=(\d+)", source(program))
    assert 12 <= int(interval) <= 18  # one section's multiplication and three additions, not all four sections'


def test_short_inner_loops_are_unrolled_and_their_arrays_banked():
    program = fpga(lambda x: x.max(axis=1), np.arange(1200, dtype=np.int32).reshape(100, 12), interface="axi-lite")
    assert "variable=x_local type=cyclic factor=16" in source(program)
    assert [style for style, _ in loop_pragmas(program)][1:3] == ["PIPELINE II=1", "UNROLL"]


def halve(x):
    return lax.while_loop(lambda c: (c[0] < 30) & (c[1] > 1), lambda c: (c[0] + 1, c[1] / 2), (0, x))[0]


def collatz(n):
    return lax.while_loop(
        lambda c: c[1] > 1, lambda c: (c[0] + 1, jnp.where(c[1] % 2, 3 * c[1] + 1, c[1] // 2)), (0, n)
    )[0]


def test_loops_that_depend_on_the_data():
    bounded, unbounded = fpga(halve, np.float32(100)), fpga(collatz, np.int32(27))
    assert (bounded(np.float32(100)), unbounded(np.int32(27))) == (7, 111)
    assert loop_pragmas(bounded)[0][1] == "min=0 max=30" and bounded.report.hardware.latency_cycles > 30
    assert "max is a guess" in source(unbounded) and unbounded.report.hardware.latency_cycles is None
    with pytest.raises(
        CompileError, match=r"(?s)reuse=2 pipelines the whole function.*test_projects.py:\d+: return lax.while"
    ):
        fpga(collatz, np.int32(27), reuse=2)


@pytest.mark.parametrize("interface", ["plain", "axi-lite"])
def test_bounded_sizes(interface, tmp_path):
    shape = jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32)
    options = {"bounds": {"n": 80}, "hls": HlsOptions(interface=interface)}
    program = barejax.compile(lambda x: (x * x.sum()).at[0].add(1), shape, target="fpga-hls", name="f", **options)
    np.testing.assert_allclose(program(LINE[:7]), LINE[:7] * LINE[:7].sum() + np.eye(7)[0], rtol=1e-5)
    assert "max=80" in source(program)
    program.save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS: 0 of")


def test_the_scripts_say_the_same(tmp_path):
    if not shutil.which("tclsh"):
        pytest.skip("tclsh is not installed")
    folder = tmp_path / "my [project]"
    fpga(jnp.negative, LINE, part="xcvu9p-flga2104-2-i", clock=2.5, uncertainty=0.4).save(folder)
    recorder = "proc unknown args {puts $args}; source [lindex $argv 0]"
    (tmp_path / "record.tcl").write_text(recorder)
    done = subprocess.run(["tclsh", "record.tcl", folder / "run_hls.tcl"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "open_project -reset f_hls",
        "set_top f_run",
        "add_files f.c",
        "add_files -tb f_tb.c",
        "open_solution -reset solution -flow_target vivado",
        "set_part xcvu9p-flga2104-2-i",
        "create_clock -period 2.5 -name default",
        "set_clock_uncertainty 0.4",
        "csim_design",
        "csynth_design",
        "cosim_design",
        "export_design -format ip_catalog",
    ]
    (tmp_path / "record.tcl").write_text("proc open_component args {puts $args}; " + recorder)
    newer = subprocess.run(done.args, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert newer == ["-reset f_hls -flow_target vivado", *(x for x in done.stdout.splitlines() if "open_" not in x)]
    config = configparser.ConfigParser()
    config.read_string("[general]\n" + (folder / "hls_config.cfg").read_text())
    assert config["general"]["part"] == "xcvu9p-flga2104-2-i"
    assert [config["hls"][key] for key in ("clock", "clock_uncertainty", "syn.top")] == ["2.5ns", "0.4ns", "f_run"]
    assert json.loads((folder / "f.json").read_text())["hardware"]["part_dsp_slices"] is None


def test_each_board_sets_its_part():
    boards = [board for board in all_boards() if board.target == "fpga-hls"]
    assert len(boards) >= 7
    for board in boards:
        program = fpga(jnp.negative, LINE[:2], board=board.name)
        assert f"set_part {{{board.fpga.part}}}" in program.library.files["run_hls.tcl"].decode()
        assert f"of {board.fpga.dsp_slices:,}" in str(program.report) and "estimates" in str(program.report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": 2, "reuse": 4}, "interval=2 conflicts with reuse=4"),
        ({"interval": 8, "interface": "axi-stream"}, "takes 80 cycles"),
        ({"board": "kv260", "part": "xc7z020clg400-1"}, "conflicts with the board kv260"),
        ({"clock": 2, "uncertainty": 2}, "leaves nothing"),
        ({"clock": float("nan")}, "clock must be a time in ns"),
        ({"reuse": 0}, "reuse must be a whole number from 1"),
        ({"reuse": True}, "reuse must be"),
        ({"interface": "axi"}, "one of plain, axi-lite, axi-stream"),
        ({"part": "x} ; exec rm {"}, "part must be a part number"),
    ],
)
def test_settings_that_conflict_or_make_no_sense(options, message):
    with pytest.raises(CompileError, match=message):
        fpga(jnp.negative, LINE, **options)


def test_warnings_about_state():
    with pytest.warns(BarejaxWarning, match="has no output"):
        fpga(lambda total, x: total + x, LINE, LINE, state=(0,))
    with pytest.warns(BarejaxWarning, match="interval of 1, but each call needs the state from the last"):
        fpga(lambda total, x: (0.9 * total + x, total), LINE[0], LINE[0], state=(0,), interval=1)


def test_names_that_the_generated_code_also_uses(tmp_path):
    def function(i, reset, t1, call):
        return i + reset.sum(), t1 * call + i

    program = fpga(function, *[LINE[:20]] * 4, state=(0,), interface="axi-lite")
    assert violations(source(program)) == []
    program.save(tmp_path)
    assert simulate(tmp_path).stdout.startswith("PASS")


def test_the_example(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "hls_project.py"))["main"](tmp_path)
    assert float(capsys.readouterr().out.split()[-1]) < 0.01
    assert simulate(tmp_path, name="envelope").stdout.startswith("PASS")
