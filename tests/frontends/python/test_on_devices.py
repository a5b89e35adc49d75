"""Python control flow, C calls and passes, compiled and run on the emulated cores."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir import ir

import barejax
from barejax.deploy.firmware import link_firmware
from barejax.deploy.run import run_to_end
from barejax.errors import Status
from barejax.support.jax_internals import enable_x64

CORES = ["cortex-m4f", "rv32imac"]
EXAMPLES = Path(__file__).parents[3] / "examples"
X = np.float32([3, -0.5, 0.25, -4, 1.5])


def huber(value):
    if abs(value) > 1:
        return abs(value) - 0.5
    return value * value / 2


@pytest.mark.parametrize("target", CORES)
def test_if_under_vmap_and_grad(target):
    program = barejax.compile(
        lambda x: (jax.vmap(huber)(x), jax.vmap(jax.grad(huber))(x), jax.grad(huber)(x[0])), X, target=target
    )
    values, slopes, first = program(X)
    np.testing.assert_array_equal(values, [huber(value) for value in X])
    np.testing.assert_array_equal(slopes, np.clip(X, -1, 1))
    assert first == 1


@pytest.mark.parametrize("target", CORES)
def test_if_and_loops_with_bounds(target):
    def step(x):
        if x.mean() > 0.7 or len(x) == 4:
            x = -x
        for i in range(1, len(x)):
            x[i] += huber(x[i - 1])
        return x

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    program = barejax.compile(step, shape, target=target, bounds={"n": 8})
    for size in range(1, 6):
        np.testing.assert_allclose(program(X[:size]), step(X[:size].copy()), rtol=1e-6)


def scaled_by_size(x):
    """Plain JAX traces this without an error, and takes each test to be the same for every size."""
    return x * (2 if x.shape[0] == 1 else 1) * (3 if x.shape[0] % 2 else 1) * (5 if x.shape != (2,) else 1)


def test_tests_of_a_bounded_size():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    program = barejax.compile(scaled_by_size, shape, bounds={"n": 8})
    for size in range(1, 5):
        np.testing.assert_array_equal(program(X[:size]), scaled_by_size(X[:size]))
    with pytest.raises(barejax.CompileError, match="try: variants="):
        barejax.compile(jnp.fft.fft, shape, bounds={"n": 8})


def test_tests_of_a_bounded_size_in_an_installed_package(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "gains.py").write_text("def step(x):\n    return x * (2 if x.shape[0] == 1 else 1)\n")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    example = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    program = barejax.compile(importlib.import_module("gains").step, example, bounds={"n": 4})
    assert [program(np.ones(n, np.float32))[0] for n in (1, 2)] == [2, 1]


def test_code_does_not_grow_with_the_count():
    def flash(count):
        def step(x):
            for i in range(count):
                if x[i % 5] > 0:
                    x[i % 5] -= 0.125
            return x

        return barejax.compile(step, X, target="cortex-m4f").report.flash_bytes

    assert flash(100_000) < flash(100) + 32


TRAINING_LOOP = """#include "train.h"
static const float points[500][32] = {%(points)s}, expected[500] = {%(losses)s};
static const int32_t labels[500][16] = {%(labels)s};
static train_workspace_t workspace;
%(state)s
int main(void) {
    train_init(%(names)s);
    for (int i = 0; i < 500; i++) {
        float loss;
        if (train_run(%(names)s, points[i], labels[i], &loss, &workspace)) return 1;
        if (!(loss > expected[i] * 0.999f && loss < expected[i] * 1.001f)) return 2;
    }
    return 0;
}"""


@pytest.mark.parametrize("target", CORES)
def test_training_in_place_follows_the_host(target):
    """One firmware image takes all 500 steps, and its state never leaves the device."""
    example = runpy.run_path(str(EXAMPLES / "train_with_optax.py"))
    library = barejax.compile(
        example["step"], *example["example_inputs"](), target=target, name="train", state=(0, 1)
    ).library
    host, (points, labels), states = (
        example["train"](jax.jit(example["step"])),
        example["batches"](),
        library.signature.states,
    )
    assert host[-20:].mean() < host[:20].mean() / 3

    def listed(array):
        return ", ".join(f"{{{listed(row)}}}" if np.ndim(row) else repr(row.item()) for row in array)

    main = TRAINING_LOOP % {
        "points": listed(points.reshape(500, -1)),
        "labels": listed(labels),
        "losses": listed(host),
        "state": "".join(f"static {'float' if x.dtype.kind == 'f' else 'int32_t'} {x.name}[{x.size}];" for x in states),
        "names": ", ".join(leaf.name for leaf in states),
    }
    elf = link_firmware({**library.files, "main.c": main}, library.target, stack_bytes=8192)
    assert run_to_end(elf, library.target, timeout=300)[0] == 0


def test_single_precision():
    def step(x):
        return jnp.cumsum(x * np.float64(0.1)) + jnp.ones(5, jnp.float64)

    with enable_x64():
        program = barejax.compile(step, X.astype(float), target="cortex-m4f", precision="f32")
        assert jax.config.jax_enable_x64
        np.testing.assert_allclose(program(X), np.float32(step(X.astype(float))), rtol=1e-6, strict=True)
    assert "double" not in program.library.lowered.llvm_ir


def test_jax_settings_are_left_alone(catalyst):
    code = """
import sys, jax, numpy as np
before = dict(jax.config.values)
import barejax
barejax.compile(jax.numpy.sin, np.float32(1), target="host")(np.float32(1))
assert jax.config.values == before and "catalyst" not in sys.modules
import catalyst
before = dict(jax.config.values)
program = barejax.compile(catalyst.qjit(catalyst.grad(lambda x: 0.5 * x * x)), np.float32(1), target="host")
assert repr(program(np.float32(3))[()]) == "np.float32(3.0)" and jax.config.values == before
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300, cwd=Path(barejax.__file__).parents[1])


@pytest.mark.parametrize("target", CORES)
def test_pass_sends_products_to_c(target):
    path = EXAMPLES / "matmul_in_c.py"
    assert len(path.read_text().splitlines()) < 40
    example = runpy.run_path(str(path))
    a, b = np.arange(6, dtype=np.float32).reshape(2, 3), np.arange(12, dtype=np.float32).reshape(3, 4)
    # The same function, with a bias that only it can have added.
    marked = barejax.c_function("my_matmul", code=example["CODE"].replace("c[i] = 0", "c[i] = 1000"))
    for function, bias in ((example["matmul"], 0), (marked, 1000)):
        passes = {"stablehlo": lambda module, function=function: example["offload"](module, function)}
        program = barejax.compile(lambda a, b: jnp.maximum(a @ b, 0), a, b, target=target, passes=passes)
        np.testing.assert_array_equal(program(a, b), a @ b + bias)


def test_passes_at_the_later_stages(catalyst):
    def turn(old, new):
        def visit(op):
            if op.name == old:
                with ir.InsertionPoint(op), op.location:
                    replacement = ir.Operation.create(new, [op.result.type], list(op.operands))
                op.result.replace_all_uses_with(replacement.result)
                op.erase()
            return ir.WalkResult.ADVANCE

        return lambda module: module.operation.walk(visit)

    passes = {
        "loops": [turn("arith.subf", "arith.addf"), "canonicalize"],
        "llvm": ["cse", turn("llvm.fdiv", "llvm.fmul")],
    }
    program = barejax.compile(lambda x, y: (x - y) / y, X, X, target="cortex-m4f", passes=passes)
    np.testing.assert_allclose(program(X, X[::-1]), (X + X[::-1]) * X[::-1], rtol=1e-6)


CUBE = """#include <stdint.h>
int32_t cube(const float *x, const int32_t *limit, float *y) {
    for (int i = 0; i < 5; i++) {
        if (x[i] > (float)*limit) return -3;
        y[i] = x[i] * x[i] * x[i];
    }
    return 0;
}"""


@pytest.mark.parametrize("target", ["cortex-m4f", "host", "c"])
def test_c_function(target, tmp_path):
    (tmp_path / "cube.c").write_text(CUBE)
    cube = barejax.c_function("cube", lambda x, limit: x**3, source=tmp_path / "cube.c")

    @jax.jit
    def step(x):
        limited = lambda x: cube(x, np.int32(10))  # noqa: E731
        return jax.vmap(limited)(jnp.stack([x, -x])), jax.grad(lambda x: (limited(x) ** 2).sum())(x)

    expected = step(X)
    program = barejax.compile(step, X, target=target)
    for actual, wanted in zip(program(X), expected):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)
    with pytest.raises(barejax.RunError) as caught:
        program(X * 10)
    assert caught.value.status == Status.EXTERNAL


def test_side_effects_keep_their_order():
    code = """#include <stdint.h>
static int32_t digits;
int32_t push(const int32_t *digit) { digits = digits % 100000 * 10 + *digit; return 0; }
int32_t peek(int32_t *result) { *result = digits; return 0; }"""
    push = barejax.c_function("push", lambda digit: (), code=code, side_effects=True)
    peek = barejax.c_function("peek", lambda: np.int32(0), side_effects=True)

    def step(x):
        for i in range(5):
            if x[i] > 0:
                push(i + 1)
        before = peek()
        push(9)
        return before, peek()

    assert barejax.compile(step, X, target="cortex-m4f")(X) == (135, 1359)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "a-b"}, "not the name of a C function"),
        ({"name": "f", "reference": 3}, "must be a function"),
        ({"name": "f", "source": "absent.c"}, "cannot read the source of f"),
        ({"name": "f", "source": CUBE}, "try: code="),
        ({"name": "f", "source": "f.c", "code": CUBE}, "not both"),
    ],
)
def test_mistaken_declarations(arguments, message):
    with pytest.raises(barejax.CompileError, match=message):
        barejax.c_function(**arguments)
