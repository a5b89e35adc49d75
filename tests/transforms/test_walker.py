"""The inliner and the walker, against the function that they were given."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.inliner import inline
from barejax.transforms.walker import Walker

X = np.float32([0.5, -1, 2])


@jax.jit
def scaled(x):
    return jax.nn.relu(x) * jnp.sqrt(jnp.float32(4))


def nested(x):
    def row(total, item):
        total = lax.cond(item > 0, lambda: total + scaled(item), lambda: total - x[0])
        return lax.while_loop(lambda t: t > 1, lambda t: jnp.sin(t), total), total

    jnp.cos(x)
    return lax.scan(row, scaled(x[0]), x, reverse=True)


def test_calls_and_dead_code_vanish_and_constants_are_known():
    body = inline(jax.make_jaxpr(nested)(X))
    assert {"jit", "custom_jvp_call", "cos"}.isdisjoint(node.name for node in body.walk())
    first, second = (node for node in body.walk() if node.name == "mul")
    assert first.inputs[1].is_constant and first.inputs[1].evaluate() == 2
    assert first.outputs != second.outputs and "jnp.sqrt" in first.location.text
    assert body.outputs[0].users == [None]


def test_a_library_function_has_the_line_of_each_call():
    def function(x):
        x = jnp.clip(x, 0, 1)
        return jnp.clip(x, 0, 1)

    nodes = [node for node in inline(jax.make_jaxpr(function)(X)).nodes if node.name == "max"]
    assert [node.location.text[:3] for node in nodes] == ["x =", "ret"]


def test_a_rewrite_is_inlined():
    body = inline(jax.make_jaxpr(jnp.tan)(X), lambda node: (lambda x: -x) if node.name == "tan" else None)
    np.testing.assert_array_equal(Walker().run(body, [X])[0], -X)


def test_the_state_goes_through_loops_and_branches():
    class Counter(Walker):
        def apply(self, node):
            if node.name == "sin":
                self.state = self.state[0] + 1, self.state[1] + self.trips[0]
            return super().apply(node)

    counter = Counter((0, 0))
    results = counter.run(inline(jax.make_jaxpr(nested)(X)), [X])
    for got, expected in zip(results, nested(X)):
        np.testing.assert_allclose(got, expected, rtol=1e-6)
    assert (np.asarray(results[1]) > 1).tolist() == [False, False, True]
    assert tuple(map(int, counter.state)) == (1, 0)
