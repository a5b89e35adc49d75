"""Compare compiled code with jax.jit. A table of cases becomes one program, so that a case costs little."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import barejax
from barejax.support.jax_internals import enable_x64

TOLERANCE = {"bfloat16": 2e-2, "float16": 3e-3, "float32": 2e-5, "float64": 1e-11}


class Case:
    """A function and its arguments. `slack` multiplies the tolerance, and 0 asks for the same bits."""

    def __init__(self, function, *arguments, slack=1):
        self.function, self.arguments, self.slack = function, arguments, slack


class Table:
    def __init__(self, cases, x64=False):
        self.cases, self.x64 = cases, x64
        self._arguments = [case.arguments for case in cases.values()]
        self.compiled = functools.cache(self._compiled)

    def _function(self, arguments):
        return [case.function(*operands) for case, operands in zip(self.cases.values(), arguments)]

    def _compiled(self, target):
        with enable_x64(self.x64):
            try:
                program = barejax.compile(self._function, self._arguments, target=target, name="table")
                return dict(zip(self.cases, program(self._arguments)))
            except Exception as error:  # kept, or each case would compile the table again
                return error

    @functools.cached_property
    def expected(self):
        with enable_x64(self.x64):
            return dict(zip(self.cases, reference(self._function, self._arguments)))

    def check(self, name, target):
        if isinstance(self.compiled(target), Exception):
            raise self.compiled(target)
        assert_same(self.compiled(target)[name], self.expected[name], self.cases[name].slack)


def reference(function, *arguments):
    """jax.jit's result. XLA's optimiser would take longer than everything else in a test."""
    options = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    return jax.tree.map(np.asarray, jax.jit(function).lower(*arguments).compile(options)(*arguments))


def assert_same(got, expected, slack=1):
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for (path, actual), wanted in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected)):
        actual, wanted, name = np.asarray(actual), np.asarray(wanted), f"result{jax.tree_util.keystr(path)}"
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), name
        if not jnp.issubdtype(wanted.dtype, jnp.inexact):
            np.testing.assert_array_equal(actual, wanted, err_msg=name)
            continue
        tolerance = slack * TOLERANCE[jnp.finfo(wanted.dtype).dtype.name]
        actual, wanted = (x.astype(complex if x.dtype.kind == "c" else float) for x in (actual, wanted))
        sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        floor = tolerance * min(np.median(sizes), 1e3) if sizes.size else 0
        np.testing.assert_allclose(actual, wanted, tolerance, floor, err_msg=name)
        if slack == 0:
            np.testing.assert_array_equal(*(np.signbit(x.real) & (x == x) for x in (actual, wanted)), err_msg=name)


_generator = np.random.default_rng


def normal(*shape, dtype=np.float32, seed=0):
    parts = _generator([seed, *shape]).standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.asarray(_generator([seed, *shape]).integers(low, high, shape)).astype(dtype)


def positive_definite(*shape, dtype=np.float32):
    root = normal(*shape, shape[-1], dtype=dtype)
    return root @ root.conj().swapaxes(-1, -2) + np.eye(shape[-1], dtype=dtype)


def edges(dtype):
    """The values of a type at which implementations differ. XLA flushes subnormals, so there are none here."""
    if dtype is bool:
        return np.array([False, True])
    if jnp.issubdtype(dtype, jnp.integer):
        info = np.iinfo(dtype)
        values = [0, 1, 2, 7, info.bits - 1, info.bits, info.bits + 1, info.max - 1, info.max, info.min, -1, -7]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    largest = float(jnp.finfo(dtype).max)
    sizes = [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 127.9, 256.0, 4e4, min(3e9, largest), min(1e19, largest), np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan]).astype(dtype)


def edge_pairs(dtype):
    return tuple(grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
