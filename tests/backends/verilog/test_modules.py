"""Each kind of design, simulated against JAX."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import barejax
from tests.agreement import load, normal
from tests.backends.verilog.simulated import agree, module, pass_its_testbench, run

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-100, 100, (6, 5)).astype(np.int32)
HALF = RANDOM.integers(1000, 9000, 8).astype(np.int32) | 21
TAPS = np.concatenate([HALF, HALF[::-1]])


def samples(*shape):
    return RANDOM.integers(-30000, 30000, shape).astype(np.int16)


def dense(x):
    return jnp.clip((x.astype(np.int32) @ WEIGHTS + 32) >> 6, 0, 32767).astype(np.int16)


def fir(history, block):
    line = jnp.append(history, block)
    return line[-15:], (jnp.convolve(line.astype(np.int32), TAPS, "valid", preferred_element_type=np.int32) >> 17)


def fir_sample(history, sample):
    line = jnp.append(history, sample)
    return line[1:], line.astype(np.int32) @ TAPS >> 17


def gcd(a, b):
    return lax.while_loop(lambda s: s[1] != 0, lambda s: (s[1], s[0] % s[1]), (a, b))[0]


@pytest.mark.parametrize(("interval", "most"), [(1, 30), (6, 5), (12, 3), (30, 1), (None, 1)])
def test_a_longer_interval_shares_multipliers(interval, most, tmp_path):
    program = module(dense, x := samples(6), interval=interval)
    hardware = program.report.hardware
    latency, calls, clocks = map(int, re.findall(r"\d+", pass_its_testbench(program, tmp_path))[:3])
    assert 0 < hardware.multipliers <= most and hardware.interval_cycles == (interval or latency + 1)
    assert latency == hardware.latency_cycles == program.call_entry([x], {}).cycles
    assert clocks == latency + 1 + (calls - 1) * hardware.interval_cycles


@pytest.mark.parametrize(("interval", "multipliers"), [(1, 8), (6, 3), (16, 1)])
def test_a_filter_has_pre_adders_or_a_ring(interval, multipliers, tmp_path):
    program = module(fir_sample, samples(15), np.int16(5), state=(0,), interval=interval)
    pass_its_testbench(program, tmp_path)
    agree(program, fir_sample, samples(15), np.int16(-77))
    assert program.report.hardware.multipliers == multipliers


@pytest.mark.parametrize("interval", [40, 160])
def test_a_convolution_over_a_block_streams(interval, tmp_path):
    program = module(fir, samples(15), samples(40), state=(0,), interval=interval, interface="axi-stream")
    pass_its_testbench(program, tmp_path)
    agree(program, fir, samples(15), samples(40))
    assert program.report.hardware.style == "streaming pipeline" and program.report.hardware.multipliers <= 8


def test_a_scan_streams_and_a_mean_does_not(tmp_path):
    def smooth(level, block):
        return lax.scan(lambda s, x: ((s + (x - s >> 3)).astype(np.int16), s), level, block)

    def centred(level, block):
        return level, smooth(level, block)[1] - block.max()

    for function, style in ((smooth, "streaming pipeline"), (centred, "pipeline")):
        program = module(function, np.int16(9), samples(12), state=(0,), interval=12, interface="axi-stream")
        pass_its_testbench(program, tmp_path)
        assert program.report.hardware.style == style


@pytest.mark.filterwarnings("ignore::barejax.BarejaxWarning")
@pytest.mark.parametrize(("interval", "look_ups", "in_ram"), [(1, 1, True), (2, 2, True), (2, 1, True), (1, 2, False)])
def test_a_state_comes_round_through_block_ram(interval, look_ups, in_ram, tmp_path):
    table = RANDOM.integers(0, 512, 512).astype(np.uint16)

    def step(state, x):
        now, before = state
        for _ in range(look_ups):
            now = jnp.asarray(table)[(now ^ x) & 511] ^ before >> 3
        return jnp.stack([now, state[0]]), state[0] * x + now

    program = module(step, np.uint16([7, 300]), np.uint16(5), state=(0,), interval=interval)
    pass_its_testbench(program, tmp_path)
    agree(program, step, np.uint16([400, 9]), np.uint16(77))
    assert ("rom_style" in program.stages["verilog"]) == in_ram


def test_a_loop_that_depends_on_the_data(tmp_path):
    program = module(gcd, np.int32(1071), np.int32(462))
    assert program(np.int32(17 * 391), np.int32(17 * 1000)) == 17 and program.report.hardware.latency_cycles is None
    with pytest.raises(barejax.CompileError, match="how often this loop runs depends on the data"):
        module(gcd, np.int32(4), np.int32(6), interval=1)


def test_a_reset_restores_a_state_in_ram(tmp_path):
    def step(kept, x):
        return jnp.sort(kept + x), kept[::3]

    program = module(step, samples(20), np.int16(5), state=(0,))
    pass_its_testbench(program, tmp_path)
    agree(program, step, samples(20), np.int16(-9))


def test_fixed_point_ports_are_as_wide_as_the_word(tmp_path):
    rows = [(row,) for row in normal(30, 3)]
    program = module(lambda wire: jnp.tanh(wire * 0.7), *rows[0], fixed_point=12, calibration=rows, interval=1)
    pass_its_testbench(program, tmp_path)
    np.testing.assert_allclose(program(*rows[1]), np.tanh(rows[1][0] * 0.7), atol=0.01)
    assert r"input [35:0] \wire " in program.stages["verilog"]
    assert json.loads((tmp_path / "f.json").read_text())["hardware"]["port_bits"] == {"wire": 12, "result0": 12}


def test_an_int8_cnn_is_bit_exact():
    kernel, head, images = normal(3, 3, 2, 4), normal(16, 3), normal(20, 1, 6, 6, 2)

    def network(x):
        x = jax.nn.relu(
            lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        )
        return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID").reshape(1, -1) @ head

    options = {"quantize": "int8", "integer_ports": True, "calibration": [(x,) for x in images]}
    x = 2 * normal(1, 6, 6, 2)
    got = module(network, images[0], **options)(x)
    np.testing.assert_array_equal(got, barejax.compile(network, images[0], **options)(x), strict=True)
    assert len(set(got.flat)) > 1


def test_the_testbench_fails_a_wrong_design(tmp_path):
    program = module(dense, samples(6), interval=1)
    program.save(tmp_path)
    (tmp_path / "f.v").write_text(module(lambda x: dense(x) | 1, samples(6), interval=1).stages["verilog"])
    run(tmp_path, "iverilog", "-g2012", "-o", "simulation", "f.v", "f_tb.v")
    with pytest.raises(AssertionError, match="FATAL"):
        run(tmp_path, "vvp", "-n", "simulation")


def test_feedback_that_is_too_slow_draws_a_warning():
    with pytest.warns(barejax.BarejaxWarning, match="to come round in time"):
        module(lambda s, x: (s * s * s + x, s), np.int16(1), np.int16(2), state=(0,), interval=1)


@pytest.mark.parametrize(
    ("function", "example", "options", "message"),
    [
        (jnp.sin, np.float32(1), {}, 'x is float32\n.*fixed_point.*"fpga-hls"'),
        (lambda x: (x * 0.3).astype(np.int8), np.int8(1), {}, "this value is float32"),
        (lambda x: 100 // int(x), np.int8(1), {}, "no status for a check that can fail .*by zero"),
        (lambda clk: clk, np.int8(1), {}, "a port called clk"),
        (dense, samples(6), {"interface": "axi-lite"}, "does not take interface='axi-lite'"),
        (dense, samples(6), {"interface": "axi-stream", "interval": 2}, "takes 6 clocks"),
    ],
)
def test_refusals(function, example, options, message):
    with pytest.raises(barejax.CompileError, match=message):
        module(function, example, **options)


@pytest.mark.sweep
def test_verilator_simulates_where_icarus_is_missing(monkeypatch):
    import shutil

    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **rest: None if name == "iverilog" else which(name, **rest))
    agree(module(fir_sample, samples(15), np.int16(5), state=(0,), interval=6), fir_sample, samples(15), np.int16(9))


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["fir", "biquad"])
def test_the_workloads_stream(name, tmp_path):
    step, *x = load(name)
    program = module(
        step, *x, state=(0,), fixed_point=16, calibration=[tuple(x)], interval=256, interface="axi-stream", clock=20
    )
    pass_its_testbench(program, tmp_path)
    assert program.report.hardware.style == "streaming pipeline"


@pytest.mark.parametrize(("stages", "interval"), [(1, 5), (2, 2), (3, 12)])
def test_products_before_and_after_a_delay_that_is_not_fed_back(stages, interval, tmp_path):
    weights = np.random.default_rng(0).integers(-999, 999, (stages + 1, 5, 5), np.int32)

    def step(delayed, x):
        *following, y = [v.astype(np.int32) @ matrix >> 12 for v, matrix in zip([x, *delayed], weights)]
        return jnp.stack(following).astype(np.int16), y

    arguments = np.arange(5 * stages, dtype=np.int16).reshape(stages, 5), np.int16([300, -20, 9000, 4, -777])
    program = module(step, *arguments, state=(0,), interval=interval)
    pass_its_testbench(program, tmp_path)
    agree(program, step, *arguments)
