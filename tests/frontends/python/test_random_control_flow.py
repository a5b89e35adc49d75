"""Random programs of nested branches, loops and jumps on integers, against Python itself."""

import random
import runpy

import jax
import numpy as np
import pytest

from barejax import CompileError
from barejax.frontends.python import convert


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def number(self, names):
        pick = self.random.choice
        atom = lambda: pick([*names, "a", "b", f"x[{pick([*names, 'a', '2'])} % 5]", 'd["k"]', pick("123")])  # noqa: E731
        return pick([atom(), f"({atom()} + {atom()}) % 7", f"({atom()} if {atom()} > 2 else {atom()})"])

    def test(self, names):
        simple = lambda: f"{self.number(names)} {self.random.choice(['<', '>', '==', '!='])} {self.number(names)}"  # noqa: E731
        return self.random.choice([simple(), simple(), f"{simple()} and {simple()}", f"not {simple()} or {simple()}"])

    def block(self, depth, names, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, names, in_loop)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, names, in_loop):
        pick, value = self.random.choice, self.number(names)
        kind = pick(["set", "set", "jump"] + ["if", "for", "while"] * (depth > 0))
        if kind == "set":
            item = f"x[{self.number(names)} % 5]"
            return [pick([f"a = {value}", f"b += {value}", f"{item} = {value}", f"{item} += 1", f'd["k"] = {value}'])]
        if kind == "jump":
            jump = pick([f'return {value}, b, x, d["k"]'] + ["break", "continue"] * (2 * in_loop))
            return [f"if {self.test(names)}:", f"    {jump}"]
        otherwise = ["else:", *self.block(depth - 1, names, in_loop)] if self.random.random() < 0.4 else []
        if kind == "if":
            return [f"if {self.test(names)}:", *self.block(depth - 1, names, in_loop), *otherwise]
        self.loops += 1
        name = f"i{self.loops}"
        body = self.block(depth - 1, [*names, name], True)
        if kind == "for":
            items = pick(["range(2)", "range(6)", f"range({value} % 4)", "x.copy()", "(1, 2)", "range(9, 0, -2)"])
            return [f"for {name} in {items}:", *body, *otherwise]
        test = pick([f"{name} < 6", f"{name} < 4 and ({self.test(names)})"])
        return [f"{name} = 0", f"while {test}:", f"    {name} += 1", *body, *otherwise]

    def program(self):
        start = ["def step(x):", '    a, b, d = x[0], 1, {"k": 0}']
        return "\n".join([*start, *self.block(2, [], False), *self.block(2, [], False), '    return a, b, x, d["k"]\n'])


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(12, 300))])
def test_gives_pythons_answer(seed, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(text := Writer(seed).program())
    step = runpy.run_path(str(path))["step"]
    try:
        compiled = jax.jit(convert(step)).lower(np.zeros(5, np.int32)).compile()
    except CompileError as error:
        assert seed >= 12 and "more than 64 bits" in str(error)
        pytest.skip("one of its Python ints has no bound")
    for line in np.random.default_rng(seed).integers(0, 6, (8, 5), np.int32):
        for actual, expected in zip(compiled(line), step(line.copy())):
            np.testing.assert_array_equal(actual, expected, text)
