"""Converted functions, traced by JAX, against the same functions run by Python on NumPy arrays."""

import ast
import copy
import dataclasses
import functools
import math

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

from barejax.frontends.python import convert, needs_conversion
from barejax.support.jax_internals import enable_x64

LINES = [np.float32(line) for line in ([3, -1, 4, 1, -5, 9], [-2, -7, -1, -8, -2, -8], [0.5, 0, 2, 2, 1, 0.25])]
TABLE = np.float32([2, 3, 5, 7, 11, 13])
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def traced(function):
    return jax.make_jaxpr(convert(function))(LINES[0])


@program
def early_returns(x):
    if x[0] > 1:
        return x * 2
    if x[0] > 0:
        if x[1] > 0:
            return x
        y = x + 1
    else:
        y = -x
    return y


@program
def break_continue_else(x):
    total = 0
    for value in x:
        if value < -6:
            break
        if value < 0:
            continue
        total += value
    else:
        total += 100
    return total


@program
def return_from_nested_loops(x):
    for i in range(6):
        for j in range(i + 1, 6):
            if x[i] == x[j]:
                return i, j
    return -1, -1


@program
def endless_until_return(x):
    guess = 1.0
    while True:
        better = (guess + (abs(x[0]) + 1) / guess) / 2
        if abs(better - guess) < 1e-4:
            return better
        guess = better


@program
def boolean_operators(x):
    return (x[0] > 0 and x[1] < 0) or not x[2] > 0, 0 < x[0] < 2, x[1] or x[2], x[1] and x[2], 1 if x[3] > 1 else x[4]


@program
def bubble_sort(x):
    for end in reversed(range(1, len(x))):
        for i in range(end):
            if x[i] > x[i + 1]:
                x[i], x[i + 1] = x[i + 1], x[i]
    return x


@program
def item_updates(x):
    m = np.zeros((3, 6), np.float32)
    m[0] = x
    m[1, 2:4] += x[:2]
    m[2][1] = x[5]
    m[-1, -1] -= 2
    m[m < -2] = -2
    m[m > 3] *= 2
    counts = np.zeros(4, np.int32)
    for value in x:
        counts[int(abs(value)) % 4] += 1
    counts[0] = x[0] * 1.7
    return m, counts


def clamp(value, limit=2):
    if value > limit:
        return limit
    return value


@program
def helpers_and_closures(x):
    calls = 0

    def count(value):
        nonlocal calls
        calls += 1
        return value

    if x[0] > 0 and count(x[1]) < 0:
        count(0)
    return calls, [clamp(value) for value in x], functools.partial(clamp, limit=1)(x[2])


@dataclasses.dataclass
class Tally:
    high: float = 0.0
    __private = 3

    def add(self, value):
        if value > 0:
            self.high += value * self.__private


class Doubling(Tally):
    def __call__(self, value):
        if value < 4:
            super().add(2 * value)


@program
def objects_and_containers(x):
    tally, sums = Doubling(), {"low": 0.0, "pair": [0, 0.0]}
    alias = sums["pair"]
    for i, value in enumerate(x):
        tally(value)
        if value < 0:
            sums["low"] += value
            sums["pair"][0] = i
    return tally.high, sums, alias


@program
def tables_and_builtins(x):
    weights = [0.5, 1, 2, 4, 8, 16]
    total: float = 0
    for i, (value, prime) in enumerate(zip(x, TABLE, strict=True), 1):
        total += max(value, 0) * prime * weights[i - 1] + math.sqrt(TABLE[i - 1]) + (i in (2, 3))
    return total, min(x), any(v > 5 for v in x), all(x < 0), round(x[0]), math.floor(x[5]), sum(x)


@program
def big_python_integers(x):
    factorial, total = 1, 0.0
    for i in range(1, 20):
        factorial *= i
        total += (x[0] / 2) ** i / float(factorial) + 2**-i + ((i > 1) + (i > 2))
    return total


@program
def python_only_bodies(x):
    pieces, names = [], {"w3": 5.0}
    for i in range(5):
        pieces.append(x[i : i + 2].sum())
    for i in range(6):
        x = x + names.get(f"w{i}", 0.0)
    size = 0
    for i in range(5):
        size += i
    return pieces, x[: size - 7]


@program
def python_float_counter(x):
    time = 0.0
    while time < 1.0:  # eleven iterations in Python, and ten in float32
        x = x + 1
        time += 0.1
    return x


@program
def first_iteration_differs(x):
    previous = None
    while previous is None or abs(x - previous).max() > 0.01:
        previous = x
        x = x / 2
    return x


@program
def double_buffering(x):
    a, b = x.copy(), x * 0
    while a.max() - a.min() > 1:
        for i in range(6):
            b[i] = (a[i - 1] + a[i]) / 2
        a, b = b, a
    return a


@program
def disjoint_slices(x):
    head = x[:2]
    x[3] = 1
    x[4] = head[0]
    return x, head


@program
def loop_variable_afterwards(x):
    for i in range(6):
        if x[i] > 3:
            break
    return i


@program
def sliding_windows(x):
    padded, blocks = np.zeros(8, np.float32), np.zeros((2, 12), np.float32)
    padded[1:7] = x
    for i in range(6):
        x[i] = padded[i : i + 3] @ TABLE[:3]
        blocks[1, 2 * i : 2 * (i + 1)] += TABLE[:2] * x[i]
    for i in range(6):
        x[0] += padded[i - 2 : i + 1].sum() + padded[i + 3 : i + 5].sum()  # these run off the ends
    x[[0, 1]] = x[[1, 0]]
    return x, blocks


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_gives_pythons_answer(function):
    compiled = jax.jit(convert(function))
    for line in LINES:
        expected, actual = function(copy.copy(line)), compiled(line)
        assert jax.tree.structure(actual) == jax.tree.structure(expected)
        for left, right in zip(jax.tree.leaves(actual), jax.tree.leaves(expected)):
            np.testing.assert_allclose(left, right, rtol=1e-5)


@pytest.mark.parametrize("function", [early_returns, break_continue_else, bubble_sort, endless_until_return])
def test_under_vmap(function):
    expected = [function(line.copy()) for line in LINES]
    np.testing.assert_allclose(jax.jit(convert(jax.vmap(function)))(np.stack(LINES)), expected, rtol=1e-5)


def test_reverse_mode_through_if_and_break():
    gradient = jax.jit(convert(jax.grad(jax.jit(break_continue_else))))
    np.testing.assert_array_equal(gradient(LINES[0]), [1, 0, 1, 1, 0, 1])
    np.testing.assert_array_equal(gradient(np.float32([1, 2, -7, 4, 5, 6])), [1, 1, 0, 0, 0, 0])


def test_reverse_mode_through_triangular_and_counted_loops():
    def pairs(x):
        total, k = 0.0, 0
        while k < 10:
            for i in range(6):
                for j in range(i):
                    total += x[i] * x[j]
            k += 1
        return total

    x = LINES[0]
    np.testing.assert_allclose(jax.jit(convert(jax.grad(pairs)))(x), 10 * (x.sum() - x))


batched_clamp = jax.jit(jax.vmap(clamp))


@jax.custom_jvp
def with_own_derivative(value):
    return clamp(value)


with_own_derivative.defjvp(
    lambda primals, tangents: (clamp(*primals), 3 * tangents[0] if primals[0] > 0 else tangents[0])
)


def test_wrappers_called_inside():
    def function(x):
        scanned = jax.lax.scan(lambda carry, value: (carry + clamp(value), None), 0.0, x)[0]
        return batched_clamp(x), jax.grad(clamp)(x[1]), scanned, jax.grad(with_own_derivative)(x[0])

    clamped, slope, scanned, own = jax.jit(convert(function))(LINES[0])
    np.testing.assert_array_equal(clamped, np.minimum(LINES[0], 2))
    assert (slope, scanned, own) == (1, 1, 3)


def test_symbolic_sizes():
    def function(x):
        n = len(x)
        if n == 2 or x[0] > n:
            x = -x
        for i in range(1, n):
            x[i] += x[i - 1]
        total = 0.0
        for value in x:
            total += value if n > 3 else 1
        return x, total

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(convert(function)))(shape)
    for size in (1, 2, 3, 6):
        for actual, expected in zip(exported.call(LINES[0][:size]), function(LINES[0][:size].copy())):
            np.testing.assert_allclose(actual, expected)


def test_long_loops_stay_loops():
    def function(x):
        for i in range(1000):
            start = (i * 5 + 1) % 4
            x[start : start + 3] += jnp.sin(x[2 ** (i % 3)])
        steps = 0
        while steps < 500:
            x = jnp.cos(x)
            steps += 1
        return x

    text = str(traced(function))
    assert (text.count(" sin "), text.count(" cos "), text.count("length=1000"), text.count("length=500")) == (1,) * 4


def test_float32_stays_float32_with_x64_on():
    with enable_x64():
        assert "f64[] = add" not in str(jaxpr := traced(break_continue_else))
        assert jaxpr.out_avals[0].dtype == traced(endless_until_return).out_avals[0].dtype == np.float32


def test_operations_keep_their_source_lines():
    text = traced(early_returns).jaxpr.pretty_print(source_info=True)
    (multiply,) = [line for line in text.splitlines() if " mul " in line]
    assert f"{__file__}:{early_returns.__code__.co_firstlineno + 3}:" in multiply


@pytest.mark.parametrize("function", [early_returns, bubble_sort, item_updates, first_iteration_differs])
def test_plain_tracing_asks_for_conversion(function):
    with pytest.raises(Exception) as caught:  # noqa: B017
        jax.make_jaxpr(function)(LINES[0])
    assert needs_conversion(caught.value)


def test_nodes_that_all_syntax_trees_share_are_left_alone():
    """Catalyst's own AutoGraph fails if they have a position."""
    shared = [node.ctx for node in ast.walk(ast.parse("a = b")) if isinstance(node, ast.Name)]
    for node in shared:  # Catalyst itself leaves notes on them
        vars(node).clear()
    traced(lambda x: 1 if x[0] > 0 else 2)
    assert not any(map(vars, shared))


def test_other_errors_do_not():
    with pytest.raises(TypeError) as caught:
        jax.make_jaxpr(lambda x: x @ x[:2])(LINES[0])
    assert not needs_conversion(caught.value)
