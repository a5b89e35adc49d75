"""Range analysis decides where C may use signed arithmetic. If it claims too much, the sanitizer stops the program."""

import random

import numpy as np
import pytest

from tests.backends.c.harness import COMPILERS, check_against_llvm, lower
from tests.backends.c.test_operations import PREDICATES, Function

WIDTHS = (8, 16, 32, 64)


def random_operation(f, generator, pools):
    width = generator.choice(WIDTHS)
    t, pool = f"i{width}", pools[width]
    number = generator.choice([1, -1]) * (generator.getrandbits(generator.randrange(1, width)) or 3)
    a, b = generator.choice(pool[-6:]), generator.choice([generator.choice(pool), number])
    other = generator.choice([w for w in WIDTHS if w != width])
    conversion = "trunc" if other > width else generator.choice(["sext", "zext"])
    predicate = generator.choice(PREDICATES)
    choices = [
        lambda: f"{generator.choice(['add', 'sub', 'mul', 'and', 'or', 'xor'])} {t} {a}, {b}",
        lambda: f"{generator.choice(['shl', 'lshr', 'ashr'])} {t} {a}, {generator.randrange(width)}",
        lambda: f"{generator.choice(['shl', 'lshr', 'ashr'])} {t} {a}, {f.add(f'and {t} {b}, 7')}",
        lambda: f"{generator.choice(['sdiv', 'udiv', 'srem', 'urem'])} {t} {a}, {abs(number)}",
        lambda: f.call(f"{generator.choice(['smin', 'smax', 'umin', 'umax'])}.{t}", t, f"{t} {a}", f"{t} {b}"),
        lambda: f.call(f"{generator.choice(['abs', 'ctlz'])}.{t}", t, f"{t} {a}", "i1 false"),
        lambda: f"select i1 {f.add(f'icmp {predicate} {t} {a}, {b}')}, {t} {generator.choice(pool)}, {t} {b}",
        lambda: f"{conversion} i{other} {generator.choice(pools[other][-6:])} to {t}",
    ]
    (text,) = (choose() for choose in generator.choices(choices, [5, 2, 1, 1, 2, 1, 1, 3]))
    pool.append(f.add(text))
    f.output(f"add {t} {pool[-1]}, 0", t)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(2, 40))])
def test_random_arithmetic(seed):
    f, generator = Function(), random.Random(seed)
    for _ in range(15):
        pools = {w: [x if w == 64 else f.add(f"trunc i64 {x} to i{w}") for x in f.inputs] for w in WIDTHS}
        for _ in range(50):
            random_operation(f, generator, pools)
    f.lowered()
    edges = [sign * (1 << width - 1) + step for width in WIDTHS[:-1] for sign in (1, -1) for step in (-1, 0)]
    values = np.array([*edges, 0, 1, -1, 2**63 - 1, -(2**63), *(generator.getrandbits(63) for _ in range(8))])
    calls = [(x,) for x in np.random.default_rng(seed).choice(values, (1000, 3))]
    lowered = lower(f.ir, ("int64", 3), ("int64", len(f.labels)))
    check_against_llvm(f.ir, lowered, calls, COMPILERS[seed % 2], f.labels)
