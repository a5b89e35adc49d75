"""The float routines for cores with no FPU, against the host's own arithmetic, bit for bit."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.driver import generation
from barejax.loops import softfloat
from barejax.registry import find_target
from barejax.support.jax_internals import enable_x64

CORES = ["cortex-m0plus", "cortex-m3", "rv32imac"]
OPERATIONS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "comparisons": lambda a, b: (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * (a > b) + 32 * (a >= b),
    "with constants": lambda a, b: (a < 1.5) + 2 * (a <= 0) + 4 * (a == 0) + 8 * (a != a) + 16 * (a < -2),
    "from int32": lambda a, b: a.view("int32").astype("float32"),
    "from uint32": lambda a, b: (a.view("uint32") >> (b.view("uint32") & 31)).astype("float32"),
    "from int16": lambda a, b: a.view("int32").astype("int16").astype("float32"),
    "from int64": lambda a, b: (a.view("int32").astype("int64") * b.view("int32")).astype("float32"),
}
INTEGERS = ["int8", "int32", "uint32", "int64", "uint64"]


def everything(a, b):
    results = {name: operation(a, b) for name, operation in OPERATIONS.items()}
    return results | {"sqrt": jnp.sqrt(a)} | {name: a.astype(name) for name in INTEGERS}


def edge_pairs():
    """The ends of each routine's ranges of exponents, with fractions that carry, cancel and tie."""
    exponents = np.uint32([0, 1, 2, 24, 25, 26, 49, 50, 63, 64, 102, 103, 126, 127, 128, 158, 189, 190, 253, 254, 255])
    fractions = np.uint32([0, 1, 0x400000, 0x7FFFFF])
    values = (np.uint32([0, 1 << 31])[:, None, None] | exponents[:, None] << 23 | fractions).ravel().view(np.float32)
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def random_pairs(count, seed):
    """Any bits; close exponents; few bits, for ties; neighbours, for cancellation; results near the subnormals."""
    generator = np.random.default_rng(seed)
    a, b = generator.integers(0, 2**32, (2, 5, count // 5), np.uint32)
    gaps = generator.integers(-27, 28, a.shape[1]).astype(np.uint32) << 23
    b[1:3] = b[1:3] & 0x807FFFFF | (a[1:3] + gaps) & 0x7F800000
    for x in (a, b):
        x[2] &= np.uint32(2**32 - 1) << generator.integers(0, 24, a.shape[1], np.uint32)
    b[3] = a[3] + (b[3].view(np.int32) >> generator.integers(7, 32, a.shape[1], np.int32)).view(np.uint32) ^ b[3] << 31
    b[4] = b[4] & 0x807FFFFF | np.where(b[4] & 1, (115 << 23) - a[4] + gaps, a[4] + (138 << 23) + gaps) & 0x7F800000
    return a.ravel().view(np.float32), b.ravel().view(np.float32)


def check(program, a, b):
    with np.errstate(all="ignore"):
        expected = {name: operation(a, b) for name, operation in OPERATIONS.items()} | {"sqrt": np.sqrt(a)}
        with enable_x64():
            expected |= jax.jit(lambda a: {name: a.astype(name) for name in INTEGERS})(a)
    for name, got in program(a, b).items():
        want = np.asarray(expected[name])
        is_wrong = got != want
        if got.dtype == np.float32:
            is_wrong = np.where(np.isnan(want), ~np.isnan(got), got.view(np.uint32) != want.view(np.uint32))
        at = is_wrong.argmax()
        assert not is_wrong.any(), f"{name} of {float(a[at]).hex()} and {float(b[at]).hex()}: {got[at]}, not {want[at]}"


def compiled(function, count, target):
    with enable_x64():
        return barejax.compile(function, *[np.zeros(count, np.float32)] * 2, target=target, strict=True)


@pytest.fixture(params=[True, False], ids=["long products", "short products"])
def soft_host(request, monkeypatch, tmp_path):
    """The same routines compiled for this computer, which gets through millions of cases in a second."""
    host = dataclasses.replace(find_target("host"), wide_multiply=request.param, description="with soft floats")
    monkeypatch.setattr(generation, "builder_for", softfloat._SoftBuilder)
    return host


def test_millions_of_cases(soft_host):
    program = compiled(everything, 500_000, soft_host)
    assert "float_divide" in program.stages["loops"]
    for seed in range(4):
        check(program, *random_pairs(500_000, seed))
    check(program, *(np.resize(x, 500_000) for x in edge_pairs()))


def test_every_mantissa_under_the_root_and_as_a_divisor(soft_host):
    program = compiled(lambda a, b: (jnp.sqrt(b), a / b), 1 << 22, soft_host)
    for part in range(4):
        b = (np.arange(1 << 22, dtype=np.uint32) + (0x3F800000 + (part << 22))).view(np.float32)
        a = np.nextafter(b, 0) if part < 2 else np.random.default_rng(part).uniform(1, 2, b.size).astype(np.float32)
        root, quotient = program(a, b)
        assert np.array_equal(root, np.sqrt(b)) and np.array_equal(quotient, a / b)


@pytest.mark.parametrize("count", [5_000, pytest.param(2_000_000, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("core", CORES)
def test_on_the_core(core, count):
    program = compiled(everything, 10_000, core)
    pairs = np.concatenate([edge_pairs(), random_pairs(count, seed=9)], axis=1)
    for start in range(0, pairs.shape[1], 10_000):
        check(program, *(np.resize(x[start:], 10_000) for x in pairs))


@pytest.mark.parametrize("core", CORES)
def test_float32_needs_no_helper_of_the_compiler(core):
    def function(a, b):
        smooth = [jnp.sin, jnp.tan, jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.tanh, jax.lax.erf, jnp.sqrt, jnp.floor]
        others = a**b, jnp.arctan2(a, b), jnp.maximum(a, b), jnp.isnan(a), jnp.isfinite(b), a.astype(int) / b
        chosen = jnp.where(a > 0, abs(a), -b)
        return [f(a) for f in smooth], others, chosen == 0, jnp.isnan(chosen), jnp.isinf(chosen), jnp.ceil(chosen)

    program = barejax.compile(function, np.float32(1), np.float32(1), target=core)
    assert "__" not in program.stages["assembly"]
