"""Variants and bounds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import barejax
from barejax.errors import Status
from tests.agreement import assert_agrees, normal

WEIGHTS, TAPS = normal(4, 12), normal(5)
DEVICES = ["cortex-m4f", "rv32imac"]


def spec(*shapes, dtype=np.float32):
    scope = export.SymbolicScope()
    return [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype) for shape in shapes]


def attention(x):
    centred = x - x.mean(axis=0)
    weights = jax.nn.softmax(centred @ WEIGHTS[:, 0])
    return weights @ x, weights


def numpy_attention(x):
    scores = (x - x.mean(axis=0)) @ WEIGHTS[:, 0]
    weights = np.exp(scores - scores.max())
    return weights @ x / weights.sum(), weights / weights.sum()


@pytest.mark.parametrize("target", DEVICES)
def test_one_body_serves_every_size(target):
    program = barejax.compile(attention, *spec("n, 4"), target=target, bounds={"n": 64})
    for n in range(1, 65):
        for ours, theirs in zip(program(normal(n, 4)), numpy_attention(normal(n, 4).astype(float)), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-6)
    for n in (1, 37, 64):
        assert_agrees(program, attention, normal(n, 4))
    static = barejax.compile(attention, normal(64, 4), target=target)
    assert program.report.flash_bytes < 2 * static.report.flash_bytes
    few, many = (program.profile(normal(n, 4)).instructions for n in (8, 64))
    assert few < many / 5


BOUNDED = {
    "elementwise": lambda x: jnp.where(x > 0, jnp.tanh(x), x * x.shape[0]),
    "reductions": lambda x: (x.sum(0), x.max(), x.var(axis=0), jnp.argmax(x, axis=0), jnp.argmin(x[:, 1])),
    "products": lambda x: (x @ WEIGHTS, x.T @ x, x @ x.T),
    "slices": lambda x: (x[1:], x[::2], x[-1], x[::-1], x[: x.shape[0] // 2], x[:, 1:3], x[-3:]),
    "reshapes": lambda x: (x.reshape(-1), x.reshape(2, -1), x.T.reshape(-1, 2), x.reshape(-1, 2, 2).sum(1)),
    "concatenation": lambda x: (jnp.concatenate([x, WEIGHTS.T, x * 2]), jnp.stack([x, -x], 1), jnp.pad(x, 2)),
    "scan": lambda x: lax.scan(lambda c, row: (0.5 * c + row, c.sum()), jnp.zeros(4), x),
    "loop": lambda x: lax.fori_loop(0, x.shape[0], lambda i, y: y.at[i].multiply(y[i - 1]), x),
    "cumulative": lambda x: (jnp.cumsum(x, 0), lax.cummax(x, 0, reverse=True), jnp.cumsum(x, 1)),
    "convolution": lambda x: [
        lax.conv_general_dilated(x.T[None], WEIGHTS.reshape(4, 4, 3), [stride], padding)
        for stride, padding in [(1, "SAME"), (2, [(2, 1)])]
    ],
    "indexing": lambda x: (x[jnp.argsort(x[:, 0])], x.at[0].set(1), jnp.arange(x.shape[0]), jnp.roll(x, 1, 0)),
    "branch": lambda x: lax.cond(x[0, 0] > 0, lambda: x + 1, lambda: x[::-1]),
    "gradient": jax.grad(lambda x: jnp.sum(jax.nn.softmax(x @ WEIGHTS, axis=0) ** 2)),
    "pooling": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (3, 1), (2, 1), [(1, 1), (0, 0)]),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_bounded_operations(name):
    program = barejax.compile(BOUNDED[name], *spec("n, 4"), target="cortex-m4f", bounds={"n": 21})
    for n in (1, 2, 21):
        assert_agrees(program, BOUNDED[name], normal(n, 4))


def test_several_dimensions_of_both_kinds():
    def function(a, b):
        return a @ b, b.reshape(-1)

    program = barejax.compile(
        function, *spec("m, k", "k, n"), target="rv32imac", bounds={"k": 9, "n": 5}, variants={"m": [2, 7]}
    )
    for m, k, n in [(2, 1, 1), (7, 9, 5), (2, 4, 3)]:
        assert_agrees(program, function, normal(m, k), normal(k, n))


@pytest.mark.parametrize("target", DEVICES)
def test_variants_share_constants_and_workspace(target):
    weights = normal(64, 64)

    def function(x):
        hidden = jnp.maximum(x @ weights, 0)
        return jnp.abs(jnp.fft.rfft(hidden[:, 0])), hidden.sum(0) * hidden.max(), jnp.zeros(len(x).bit_length())

    program = barejax.compile(function, *spec("n, 64"), target=target, variants={"n": [1, 8, 16]})
    for n in (1, 8, 16):
        assert_agrees(program, function, normal(n, 64))
    largest = barejax.compile(function, normal(16, 64), target=target)
    assert program.report.flash_bytes < largest.report.flash_bytes + weights.nbytes / 2
    assert program.report.workspace_bytes < 1.2 * largest.report.workspace_bytes
    assert program.library.signature.outputs[0].symbolic_shape == ("floordiv(n, 2) + 1",)


def test_a_bounded_size_can_be_returned():
    def function(x):
        return {"rows": x.shape[0], "count": x.size, "total": x.sum()}

    program = barejax.compile(function, *spec("n, 3"), target="cortex-m4f", bounds={"n": 9})
    for n in (1, 9):
        assert_agrees(program, function, normal(n, 3))


def test_state_with_a_bounded_size():
    def function(total, x):
        return total[::-1] + x, total.sum()

    program = barejax.compile(function, *spec("n", "n"), target="cortex-m4f", bounds={"n": 30}, state=(0,))
    assert_agrees(program, function, normal(19), normal(19, seed=1))


@pytest.mark.parametrize("options", [{"bounds": {"n": 8}}, {"variants": {"n": [8, 16]}}], ids=str)
def test_a_size_outside_returns_a_code(options):
    program = barejax.compile(jnp.cumsum, *spec("n"), target="cortex-m4f", **options)
    with pytest.raises(barejax.RunError) as caught:
        program(normal(9))
    assert caught.value.status == Status.SIZE


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (jnp.sum, {}, r'dimension n of a has no bound(.|\n)*bounds={"n": 64}'),
        (jnp.sum, {"bounds": {"n": 4, "m": 4}}, "no example has a dimension called m"),
        (jnp.sum, {"bounds": {"n": 0}}, "at least 1"),
        (jnp.sum, {"bounds": {"n": 4}, "variants": {"n": [4]}}, "both variants and a bound"),
        (lambda x: [x[i] for i in range(len(x))], {"bounds": {"n": 4}}, "variants="),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(barejax.CompileError, match=message):
        barejax.compile(function, *spec("n"), **options)


def test_a_long_bounded_sum():
    program = barejax.compile(jnp.sum, *spec("n, 3"), target="cortex-m4f", bounds={"n": 400})
    for n in (1, 43, 128, 400):
        assert_agrees(program, jnp.sum, normal(n, 3) + 1)
