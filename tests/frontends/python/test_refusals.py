"""Programs whose meaning in Python cannot be kept are refused, at the line marked `here`."""

# ruff: noqa: RET503, SIM108

import collections
import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from barejax import BarejaxWarning, CompileError
from barejax.frontends.python import convert

LINE = np.float32([3, -1, 4, 1, -5, 9])
SHARED = jnp.zeros(3)
COUNT = 0
CASES = []


def refused(message):
    return lambda function: CASES.append(pytest.param(function, message, id=function.__name__))


@refused("x may share memory")
def second_name(x):
    y = x
    y[0] = 1
    return x + y  # here


def zero_first(array):
    array[0] = 0


@refused("x may share memory")
def helper_changes_its_argument(x):
    zero_first(x)
    return x * 2  # here


@refused("m may share memory")
def written_through_a_view(x):
    m = x.reshape(2, 3) + 0
    row = m[0]
    row[1] = 7
    return m.sum()  # here


@refused("tail may share memory")
def view_of_what_is_written(x):
    tail = x[2:]
    x[0] = 1
    x[3] = 1
    return tail.sum()  # here


@refused("best may share memory")
def alias_made_in_a_branch(x):
    best = jnp.zeros(6)
    if x[0] > 0:
        best = x
    x[1] = 2
    return best.sum()  # here


@refused("start may share memory")
def alias_read_in_a_loop(x):
    start = x
    while x[0] > 0:
        x[0] -= start[1]  # here
    return x


@refused("this item may share memory")
def alias_in_a_container(x):
    held = {"x": x}
    x[0] = 1
    return held["x"] + 1  # here


@refused("the array that this loop runs over")
def changed_while_iterated(x):
    for i, value in enumerate(x):  # here
        x[(i + 1) % 6] = value
    return x


@refused("found gains or loses items")
def append_in_a_branch(x):
    found = []
    if x[0] > 0:  # here
        found.append(1)
    return len(found)


fill_with_ones = eval("lambda array: array.fill(1)")  # with no source to convert


@refused("table is changed in place")
def numpy_changed_in_a_branch(x):
    table = np.zeros(3)
    if x[0] > 0:  # here
        fill_with_ones(table)
    return x[:3] + table


@refused("the global COUNT")
def global_in_a_branch(x):
    global COUNT
    if x[0] > 0:  # here
        COUNT += 1
    return x + COUNT


@refused("the global array SHARED")
def global_array(x):
    SHARED[0] = x[0]  # here
    return x


@refused("a Pair cannot be changed")
def field_of_a_tuple(x):
    pair = collections.namedtuple("Pair", "left right")(x, 0)
    pair.left[0] = 1  # here
    return pair


@refused("would run once")
def random_numbers_in_a_loop(x):
    rng = np.random.default_rng(0)
    while x[0] > 0:
        x = x - rng.random()  # here
    return x


@refused("is an iterator")
def iterator_in_a_loop(x):
    steps = iter([1.0, 2.0, 3.0])
    while x[0] > 0:  # here
        x = x - next(steps)
    return x


@refused("may raise ValueError at run time")
def raise_in_a_branch(x):
    try:
        if x[0] < 0:
            raise ValueError("negative")  # here
    except Exception:
        return x * 0
    return x


@refused("y gets a value on only one side")
def set_on_one_side(x):
    if x[0] > 0:
        y = x
    return y + 1  # here


@refused("y may get no value in the loop")
def set_only_in_a_loop(x):
    while x[0] > 0:
        y = x = x - 1
    return y + 1  # here


@refused(r"y is float32\[2\] on one path .* float32\[3\] on another")
def shapes_differ(x):
    if x[0] > 0:
        y = x[:2]
    else:
        y = x[:3]
    return y + 1  # here


@refused(r"x is float32\[6\] on one path .* float32\[5\] on another")
def shape_changes_in_a_loop(x):
    while x[0] > 0:
        x = x[1:]  # here
    return x


@refused("this is None on one path")
def may_be_none(x):
    y = x if x[0] > 0 else None
    return y + 1  # here


@refused(r"shape \(6,\) is ambiguous")
def array_as_condition(x):
    if x > 0:  # here
        return x
    return -x


@refused("uses := in the test")
def assignment_expression(x):
    while (y := x[0]) > 0:  # here
        x = x - y
    return x


@pytest.mark.parametrize(("function", "message"), CASES)
def test_is_refused_at_its_line(function, message):
    with pytest.raises(CompileError, match=message) as caught:
        jax.make_jaxpr(convert(function))(LINE)
    assert caught.value.location.file == __file__
    assert caught.value.location.text.endswith("# here")
    assert COUNT == 0


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_file_edited_since_it_was_imported(tmp_path):
    text = "def step(x):\n    return x + 1 if x[0] > 0 else x\n"
    module = load(tmp_path / "edited.py", text)
    (tmp_path / "edited.py").write_text(text.replace("+", "-"))
    with pytest.raises(CompileError, match="has changed since it was imported"):
        jax.make_jaxpr(convert(module.step))(LINE)


def test_function_without_source():
    with pytest.raises(CompileError, match="source is not in a file"):
        jax.make_jaxpr(convert(eval("lambda x: x if x[0] > 0 else -x")))(LINE)


def test_closure_keeps_its_array():
    history = jnp.zeros(3)

    def step(x):
        history[0] = x[0]
        return history

    with pytest.raises(CompileError, match="history, which was made outside"):
        jax.make_jaxpr(convert(step))(LINE)
    np.testing.assert_array_equal(history, 0)


def test_a_long_unrolled_loop_says_why():
    def step(x):
        pieces = []
        for _ in range(100):
            pieces.append(x)
        return pieces[-1]

    with pytest.warns(BarejaxWarning, match="unrolled 100 times, because pieces gains or loses items"):
        jax.make_jaxpr(convert(step))(LINE)
