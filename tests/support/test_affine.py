import itertools
import operator
import random

import pytest

from barejax.support import affine

SYMBOLS = [affine.Symbol("i", 0, 7), affine.Symbol("j", 0, 4), affine.Symbol("n", 1, 5)]
OPERATIONS = [operator.add, operator.sub, operator.mul, affine.minimum, affine.maximum, operator.floordiv, operator.mod]


def expression(generator, depth):
    """A function of the three symbols that takes ints as well as indices."""
    if depth == 0:
        choice, number = generator.randrange(4), generator.randrange(-3, 9)
        return lambda values: (*values, number)[choice]
    operation, left, right = generator.choice(OPERATIONS), *(expression(generator, depth - 1) for _ in range(2))
    if operation in (operator.floordiv, operator.mod):
        divisor = generator.choice([None, 2, 3, 4, 6])
        return lambda values: operation(left(values), divisor or values[2])
    return lambda values: operation(left(values), right(values))


@pytest.mark.parametrize("seed", range(6))
def test_symbolic_arithmetic_is_integer_arithmetic(seed):
    generator = random.Random(seed)
    points = list(itertools.product(*(range(symbol.low, symbol.high + 1) for symbol in SYMBOLS)))
    for _ in range(50):
        function = expression(generator, 3)
        index = function([affine.of(symbol) for symbol in SYMBOLS])
        for point in generator.sample(points, 20):
            assert affine.low(index) <= function(point) <= affine.high(index)
            assert affine.substitute(index, dict(zip(SYMBOLS, point))) == function(point)


def test_taking_an_index_apart_and_joining_it_leaves_no_division():
    position, n = affine.of(affine.Symbol("i", 0, 59)), affine.of(SYMBOLS[2])
    for shape in [(3, 4, 5), (4, n, 3), (n, n, 2)]:
        assert affine.flatten(affine.unflatten(position, shape), shape) == position
