"""Enzyme on random programs of nested loops, branches and assignments, against JAX's forward mode."""

import random
import runpy

import jax
import numpy as np
import pytest

import barejax


def write_program(seed):
    generator = random.Random(seed)
    pick, loops = generator.choice, iter(range(1000))

    def item(names):
        return f"x[({pick([*names, '0', '1'])} + {pick('0123')}) % 6]"

    def value(names):
        a, b = (pick([item(names), item(names), "s", f"TABLE[{pick([*names, '2'])} % 4]"]) for _ in range(2))
        forms = [
            "jnp.sin({} * {} + 0.3)",
            "jnp.tanh({} - 0.7 * {})",
            "{} / (1.5 + {} ** 2)",
            "({} if s > 0.21 else {})",
        ]
        return pick([*forms, "jnp.cos(x @ x * 0.1 + {}) * {}"]).format(a, b)

    def block(depth, names, in_loop):
        return [f"    {line}" for _ in range(generator.randint(1, 3)) for line in statement(depth, names, in_loop)]

    def statement(depth, names, in_loop):
        kind = pick(["set", "set", *["break"] * in_loop, *["if", "for", "while"] * (depth > 0)])
        test = f"{item(names)} > {generator.uniform(-0.3, 0.8):.4f}"
        if kind == "set":
            whole = "x = jnp.sin(x[::-1] * 1.1 + s)"
            return [
                pick([f"s = {value(names)}", f"{item(names)} = {value(names)}", f"s += 0.1 * {value(names)}", whole])
            ]
        if kind == "break":
            return [f"if {test}:", "    break"]
        if kind == "if":
            return [f"if {test}:", *block(depth - 1, names, in_loop), "else:", *block(depth - 1, names, in_loop)]
        name = f"i{next(loops)}"
        body = block(depth - 1, [*names, name], True)
        if kind == "for":
            return [f"for {name} in range({pick(['5', '5', '5', 'int(abs(s) * 9) % 4'])}):", *body]
        return [f"{name} = 0", f"while {name} < 4 and not {test}:", f"    {name} += 1", *body]

    header = ["import jax.numpy as jnp", "import numpy as np", "TABLE = np.float32([0.5, -0.4, 0.9, 0.1])"]
    body = ["    s = x[0] * x[1]", *block(3, [], False), *block(2, [], False), "    return s + jnp.sin(x).sum()\n"]
    return "\n".join([*header, "def loss(x):", *body])


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(2, 60))])
def test_agrees_with_forward_mode(catalyst, seed, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(text := write_program(seed))
    loss = runpy.run_path(str(path))["loss"]
    points = np.random.default_rng(seed).uniform(-1, 1, (5, 6)).astype(np.float32)
    target = ("cortex-m4f", "rv32imac")[seed % 2]
    program = barejax.compile(catalyst.grad(loss), points[0], target=target, tape_bytes=60_000)
    reference = jax.jit(jax.jacfwd(barejax.autograph(loss)))
    for point in points:
        np.testing.assert_allclose(program(point), reference(point), rtol=2e-3, atol=2e-4, err_msg=text)
