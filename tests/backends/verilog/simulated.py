"""Compile a function to Verilog, and hold it to JAX in a simulator."""

import subprocess

import jax
import numpy as np

import barejax


def module(function, *examples, interval=None, interface="plain", clock=None, **options):
    hls = barejax.HlsOptions(interval=interval, interface=interface, clock=clock)
    return barejax.compile(function, *examples, **{"target": "fpga-verilog", "name": "f", **options}, hls=hls)


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pass_its_testbench(program, folder):
    """With many calls in flight, and with stalls."""
    program.save(folder)
    run(folder, "verilator", "--lint-only", "f.v")
    run(folder, "iverilog", "-g2012", "-o", "simulation", "f.v", "f_tb.v")
    output = run(folder, "vvp", "-n", "simulation")
    assert "PASS" in output
    return output


def agree(program, function, *arguments):
    for got, wanted in zip(*map(jax.tree.leaves, (program(*arguments), jax.jit(function)(*arguments))), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
