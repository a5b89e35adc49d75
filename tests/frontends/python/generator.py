"""Writes random Python over ints, bools and narrow arrays with aliases and views, and checks it against CPython."""

import collections
import random
import runpy
import warnings

import jax
import numpy as np

import barejax
from barejax.frontends.calling import Tree
from barejax.frontends.jax.tracing import FlatFunction

DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
CONSTANTS = [0, 1, 1, 2, 3, 7, -1, -5, 100, 255, 300, 40000, 100000, 2**31, 0xFFFFFFFF]
LENGTH, SAMPLES = 6, 6


class Writer:
    """A program takes the arrays `x` and `y`. It has the numbers `a` to `c`, a flag, and the arrays `u` and `v`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.loops = 0

    def index(self, names, size=LENGTH):
        return self.pick([str(self.random.randrange(-size, size)), f"int({self.pick([*names, 'a', 'b'])}) % {size}"])

    def element(self, names):
        return self.pick([f"{self.pick('xyu')}[{self.index(names)}]", f"v[{self.index(names, 3)}]"])

    def number(self, names, depth=2):
        pick = self.pick
        if not depth or self.random.random() < 0.25:
            element = self.element(names)
            return pick([*names, *"abc", "flag", element, element, f"int({element})", f"({pick(CONSTANTS)})"])
        left, right, small = self.number(names, depth - 1), self.number(names, depth - 1), pick([1, 2, 3, 5, 7])
        return pick(
            [
                f"({left} {pick('+-+&|^')} {right})",
                f"(int({left}) {pick('+-*')} int({right}))",
                f"({left} {pick(['*', '//', '%', '>>', '<<'])} {small})",
                f"(int({left}) {pick(['//', '%'])} (int({right}) | 1))",
                f"(int({left}) {pick(['<<', '>>'])} (int({right}) & 15))",
                f"(int({left}) & {pick([0xFF, 0xFFFF, 0xFFFFFFFF])})",
                f"{pick(['min', 'max'])}({left}, {right})",
                f"{pick(['abs', '-', '~'])}({pick(['int', 'int', ''])}({left}))",
                f"({left} if {self.test(names, 0)} else {right})",
                f"({self.test(names, 0)})",
                f"np.{pick(DTYPES + ['int64'])}({self.element(names)})",
                f"{pick('xyuv')}.{pick(['sum', 'max', 'argmin'])}()",
            ]
        )

    def test(self, names, depth=1):
        left, right = self.number(names, depth), self.number(names, 0)
        simple = f"{left} {self.pick(['<', '>', '<=', '>=', '==', '!='])} {right}"
        if not depth:
            return self.pick([simple, simple, simple, "flag", f"bool({right})"])
        return self.pick(
            [simple, simple, f"{simple} and {self.test(names, 0)}", f"not {self.test(names, 0)} or {simple}"]
        )

    def scalar_statement(self, names):
        name, value = self.pick("abc"), self.number(names)
        return self.pick(
            [
                f"{name} = {value}",
                f"{name} = {self.element(names)}",
                f"{name} {self.pick('+-^')}= {self.number(names, 0)}",
                f"{name} += 1",
                f"{name} = max(-1000, min(1000, int({name}) + int({value})))",
                f"{name} += (int({self.element(names)}) - int({name})) >> 3",
                f"flag = {self.test(names, 0)}",
            ]
        )

    def array_statement(self, names):
        pick, source = self.pick, self.pick("xyu")
        return pick(
            [
                f"{self.element(names)} = int({self.number(names, 1)}) & 127",
                f"{self.element(names)} = {self.element(names)}",
                f"{self.element(names)} += 1",
                f"{pick('xyuv')} {pick('+*^')}= 3",
                f"{pick('xyuv')}.sort()",
                f"{source}[1:] = {source}[:-1]",
                f"{source}[{source} > {self.number(names, 0)}] = 9",
                f"{source}.reshape(2, 3).T[{self.index(names, 3)}] += 2",
                f"np.add({source}, 1, out={source})",
                f"bump({pick('xyuv')})",
                pick(["u = x", "u = x.copy()", "u = x + 1", "v = x[:3]", "v = u[::2]"]),
            ]
        )

    def block(self, depth, names, in_loop):
        lines = [line for _ in range(self.random.randint(1, 2)) for line in self.statement(depth, names, in_loop)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, names, in_loop):
        pick = self.pick
        kind = pick(
            ["scalar", "scalar", "array"] + ["jump"] * (depth < 2) + ["if", "if", "for", "for", "while"] * (depth > 0)
        )
        if kind in ("scalar", "array"):
            return [getattr(self, f"{kind}_statement")(names)]
        if kind == "jump":
            jump = pick(
                [f"return {self.number(names, 1)}, b, c, flag, x, y, u, v"] + ["break", "continue"] * 2 * in_loop
            )
            return [f"if {self.test(names, 0)}:", f"    {jump}"]
        if kind == "if":
            otherwise = ["else:", *self.block(depth - 1, names, in_loop)] if self.random.random() < 0.4 else []
            return [f"if {self.test(names)}:", *self.block(depth - 1, names, in_loop), *otherwise]
        self.loops += 1
        name = f"i{self.loops}"
        body = self.block(depth - 1, [*names, name], True)
        if kind == "for":
            items = pick(
                ["range(2)", "range(7)", f"range(int({self.number(names, 0)}) % 9)", "x", "y", "range(300, 0, -50)"]
            )
            return [f"for {name} in {items}:", *body]
        test = pick([f"{name} < 6", f"{name} < 5 and ({self.test(names, 0)})"])
        return [f"{name} = 0", f"while {test}:", f"    {name} += 1", *body]

    def program(self, name):
        pick = self.pick
        start = [
            f"def {name}(x, y):",
            f"    a, b = {pick(CONSTANTS)}, {pick(['0', 'int(y[0])', 'x[1]'])}",
            f"    c, flag = {pick([0, -1])}, {pick([True, False])}",
            f"    u = {pick(['x', 'x.copy()', 'x[::-1]', 'np.zeros(6, x.dtype)'])}",
            f"    v = {pick(['x[2:5]', 'u[:3]', 'x.reshape(3, 2).T[1]', 'x[:3].copy()'])}",
        ]
        return "\n".join(
            [*start, *self.block(2, [], False), *self.block(1, [], False), "    return a, b, c, flag, x, y, u, v\n"]
        )


def _inputs(seed):
    """Small numbers, the ends of the type, and any."""
    rng = np.random.default_rng(seed)

    def arrays(limits):
        kinds = [rng.integers(0, 8, (SAMPLES, LENGTH)), rng.integers(limits.min, limits.max, (SAMPLES, LENGTH))]
        kinds.append(rng.choice([limits.min, limits.max, limits.max - 1, limits.max // 2 + 1], (SAMPLES, LENGTH)))
        return np.choose(rng.integers(0, 3, (SAMPLES, LENGTH)) * (np.arange(SAMPLES) > 1)[:, None], kinds).astype(
            limits.dtype
        )

    return list(zip(*(arrays(np.iinfo(dtype)) for dtype in rng.choice(DTYPES, 2))))


def _in_cpython(function, sample):
    """None where it raises, as NumPy does for a Python int that an array's type cannot hold."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*(array.copy() for array in sample))
    except (OverflowError, TypeError):
        return None


def _is_same(found, wanted):
    """A variable that is an int on one path and a float on another is a float32."""
    if np.asarray(found).dtype.kind == "f":
        return np.allclose(found, np.asarray(wanted, float), rtol=1e-3)
    return np.array_equal(np.asarray(found).astype(object), np.asarray(wanted).astype(object))


def _case(seed, folder):
    """The first program of this seed that CPython can run on most of its inputs."""
    writer = Writer(seed)
    while True:
        path = folder / f"generated{seed}_{writer.random.getrandbits(32)}.py"
        text = writer.program("step")
        path.write_text(f"import numpy as np\n\ndef bump(array):\n    array[1] += 1\n\n{text}")
        function = runpy.run_path(str(path))["step"]
        runs = [(sample, wanted) for sample in _inputs(seed) if (wanted := _in_cpython(function, sample))]
        if len(runs) > SAMPLES // 2:
            return text, function, (runs * 2)[:SAMPLES]


def check(seeds, folder, target="host"):
    """Compile the programs as one. Returns those that are wrong, and the reasons why others were refused."""
    cases, refused = [], collections.Counter()
    for seed in seeds:
        text, function, runs = _case(seed, folder)
        flat = FlatFunction(barejax.autograph(function), *Tree.split(runs[0][0]))
        try:
            jaxpr = flat.trace([jax.ShapeDtypeStruct(x.shape, x.dtype) for x in runs[0][0]]).jaxpr
            cases.append((f"# seed {seed}\n{text}", jaxpr, runs))
        except barejax.CompileError as error:
            refused[str(error).partition("\n")[0].partition(" at generated")[0]] += 1

    def together(samples):
        return [
            jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts, *sample) for (_, jaxpr, _), sample in zip(cases, samples)
        ]

    program, wrong = barejax.compile(together, [runs[0][0] for _, _, runs in cases], target=target), {}
    for at in range(SAMPLES):
        for (text, _, runs), found in zip(cases, program([runs[at][0] for _, _, runs in cases])):
            if not all(map(_is_same, found, runs[at][1])):
                wrong[text] = f"{text}given {runs[at][0]}\ngives {found}\nand not {runs[at][1]}"
    return list(wrong.values()), refused
