import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import barejax
from barejax.support.jax_internals import enable_x64
from tests.agreement import check, normal


def test_pytrees_name_the_parameters(tmp_path):
    def step(params, x):
        return {"y": params["w"] @ x + params["b"], "count": (x > 0).sum()}

    check(step, {"w": normal(3, 4), "b": 1.5}, normal(4), target="cortex-m4f", name="dense").save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dense.h", "dense.json", "libdense.a"]
    header = " ".join((tmp_path / "dense.h").read_text().split())
    assert (
        "const float *params_b, const float *params_w, const float *x, int32_t *result_count, float *result_y" in header
    )


def test_no_inputs_empty_arrays_and_repeated_results():
    check(lambda: jnp.arange(3.0), target="rv32imac")
    check(lambda x, empty: (x, x, empty + 1, empty.sum(), 2), normal(20), normal(0, 3), target="rv32imac")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((normal(5), 1), r"x has the shape \[5\], and the program takes \[4\]"),
        ((normal(4),), "takes 2 arguments, and got 1"),
        ((np.arange(4), 1), "x is int64, and the program takes float32"),
        ((normal(4), 1.5), "k is float64, and the program takes int32"),
        ((normal(4), 2**40), "k has a value that int32 cannot hold"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(barejax.RunError, match=message):
        barejax.compile(lambda x, k: x * k, normal(4), np.int32(2))(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "cortex-m4g"}, "cortex-m4f"),
        ({"optimise": "size"}, "did you mean optimize"),
        ({"optimize": "fast"}, "'speed' or 'size'"),
        ({"state": (1,)}, "only 1 examples"),
        ({"state": (0,)}, r"the state x is float32\[4\], and the result that replaces it is float32\[\]"),
        ({"hls": barejax.HlsOptions()}, "for an FPGA target"),
        ({"target": "fpga-hls", "hls": {"reuse": 2}}, "hls is a barejax.HlsOptions"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(barejax.CompileError, match=message):
        barejax.compile(lambda x: x.sum(), normal(4), **options)


def test_threads_leave_each_other_and_jax_alone():
    """One thread must not lift the guard on tests of a size while another still traces."""
    size_class, inside, overlaps = type(export.symbolic_shape("n")[0]), [], []
    equal = size_class.__eq__

    def step(x):
        inside.append(x)
        time.sleep(0.05)
        overlaps.append(len(inside))
        return jnp.add(inside.pop(), 1)

    with ThreadPoolExecutor(3) as threads:
        programs = list(threads.map(lambda n: barejax.compile(step, normal(n)), (1, 2, 3)))
    assert set(overlaps) == {1} and size_class.__eq__ is equal
    assert [program(np.zeros(n, np.float32)).sum() for n, program in enumerate(programs, 1)] == [1, 2, 3]


def test_float64_gets_a_warning_that_names_its_line():
    def step(x):
        return x * x

    with enable_x64():
        with pytest.warns(barejax.BarejaxWarning, match=f"test_interface.py:{step.__code__.co_firstlineno + 1}"):
            check(step, np.float64([1.1, 2.2]), target="cortex-m4f")
        check(step, np.float64([1.1, 2.2]), target="host")


def test_the_llvm_ir_stands_alone():
    program = check(lambda x: jnp.exp(jnp.sort(x)), normal(50), target="cortex-m4f")
    assert list(program.stages) == ["stablehlo", "linalg", "loops", "llvm", "assembly"]
    assert "scf.for" in program.stages["loops"]
    declared = [line for line in program.stages["llvm"].splitlines() if line.startswith("declare")]
    assert all("@llvm." in line for line in declared)


def test_division_by_a_constant_has_the_last_bit_of_xla():
    def divide(x):
        return x / 3, x / jax.lax.optimization_barrier(jnp.float32(3))

    x = normal(200)
    by_reciprocal, divided = barejax.compile(divide, x, target="cortex-m4f", strict=True)(x)
    np.testing.assert_array_equal(by_reciprocal, jax.jit(divide)(x)[0])
    np.testing.assert_array_equal(divided, x / np.float32(3))  # some releases of XLA look through the barrier
    check(lambda x: x / 3, normal(200), target="cortex-m4f", tolerance=0)
