"""Seeded elementwise expressions over every type, with a reduction or a product at the end of some.

Integers take any value. A product of floats is always exact, so fusing it with an addition changes nothing, and any
difference from jax.jit is a fault.
"""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

NARROW = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int32, np.uint32, np.float32, np.float32, bool]
EVERY = [*NARROW, np.int64, np.uint64, np.float64, np.float16, jnp.bfloat16]
SHAPES = [(), (3,), (4,), (16,), (37,), (37,), (5, 8), (3, 21), (130,)]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
ON_BITS = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
ON_INTEGERS = [lax.add, lax.sub, lax.mul, lax.min, lax.max] * 2 + ON_BITS + [lax.div, lax.rem, jnp.floor_divide]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]


def random_expression(seed):
    """A function and its arguments. Trace and run it with 64-bit types on."""
    writer = Writer(seed)
    arguments = [writer.data(writer.pick(writer.types), writer.shape) for _ in range(3)]

    def function(*inputs):
        writer = Writer(seed)
        writer.values += inputs
        for _ in range(writer.generator.randint(4, 14)):
            writer.values.append(writer.step(writer.value()))
        return writer.values[-1], writer.value(), writer.folded(writer.values[-1])

    return function, arguments


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


class Writer:
    def __init__(self, seed):
        self.generator, self.numbers, self.values = random.Random(seed), np.random.default_rng(seed), []
        self.pick = self.generator.choice
        self.shape = self.pick(SHAPES)
        self.types = self.pick([NARROW, NARROW, EVERY])  # a wider type turns Helium off for its whole loop

    def data(self, dtype, shape):
        numbers = self.numbers
        if dtype == np.dtype(bool):
            return np.asarray(numbers.random(shape) < 0.5)
        if is_float(dtype):
            edges = [0, 1, -1, 0.5, 2.5, -128.5, 255.5, 32768] + [np.nan, np.inf, -np.inf] * bool(shape)
            edges += [2.0**31, -(2.0**31), 2.0**32, 1e20] * (np.dtype(dtype).itemsize > 2)
            usual = numbers.integers(-4000, 4000, shape) / 8
        else:
            limits = np.iinfo(dtype)
            edges = [0, 1, 2, 8, 127, limits.max, limits.max - 1, limits.min, -1 if limits.min else 128]
            usual = numbers.integers(limits.min, limits.max, shape, dtype) >> numbers.integers(
                0, limits.bits, shape, dtype
            )
        return np.where(numbers.random(shape) < 0.4, numbers.choice(np.array(edges, dtype), shape), usual).astype(dtype)

    def value(self):
        return self.values[-1 - min(int(self.generator.expovariate(0.5)), len(self.values) - 1)]

    def like(self, x):
        """Another operand for `x`: an earlier value, one number, a table or the positions."""
        kind = self.pick(["value"] * 5 + ["number"] * 3 + ["table", "positions"])
        if kind == "value":
            return self.value().astype(x.dtype)
        if kind == "positions":
            return jnp.arange(x.size).reshape(x.shape).astype(x.dtype)
        table = jnp.broadcast_to(self.data(x.dtype, x.shape if kind == "table" else ()), x.shape)
        return jnp.nan_to_num(table, posinf=3, neginf=-3) if is_float(x.dtype) else table

    def step(self, x):
        own = self.on_bools if x.dtype == bool else self.on_floats if is_float(x.dtype) else self.on_integers
        return self.pick([own, own, own, self.converted, self.selected])(x)

    def converted(self, x):
        return x.astype(self.pick(self.types))

    def selected(self, x):
        test, y = self.value(), self.like(x)
        holds = test if test.dtype == bool else self.pick(COMPARISONS)(test, self.like(test))
        return self.pick([holds, lax.select(holds, x, y), lax.select(holds, y, x)])

    def on_bools(self, x):
        return self.pick([~x, self.pick(ON_BITS)(x, self.like(x)), self.converted(x), self.converted(x)])

    def on_integers(self, x):
        y, bits = self.like(x), 8 * x.dtype.itemsize
        count = self.pick([y, y & bits - 1, jnp.full_like(x, self.generator.randrange(bits))])
        return self.pick(
            [lambda: self.pick(ON_INTEGERS)(*self.pick([(x, y), (y, x)]))] * 5
            + [lambda: self.pick(SHIFTS)(x, count)] * 2
            + [lambda: self.pick([lax.neg, jnp.abs, lax.sign, lax.bitwise_not, lax.clz, lax.population_count])(x)]
            + [lambda: jnp.clip(x, self.pick([0, 1, -128 * (x.dtype.kind == "i")]), 127)]
            + [lambda: x.astype(np.float32) * 2.0 ** -self.generator.randint(1, 15)]
        )()

    def on_floats(self, x):
        y = self.like(x)
        return self.pick(
            [lambda: self.pick([lax.add, lax.sub, lax.min, lax.max])(*self.pick([(x, y), (y, x)]))] * 3
            + [
                lambda: self.pick([lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.rint, jnp.isfinite])(
                    x
                )
            ]
            + [lambda: x * self.pick([0.5, 2, 4, -0.25]), lambda: self.small(x) * self.small(y)]
            + [lambda: (x * self.pick([2, 256])).astype(self.pick(NARROW))]
        )()

    def small(self, x):
        return jnp.round(jnp.clip(jnp.nan_to_num(x), -11, 11))

    def folded(self, x):
        x = jnp.atleast_1d(self.small(x).astype(np.float32) if is_float(x.dtype) else x + jnp.int8(0))
        weights = self.numbers.integers(-128, 128, (x.shape[-1], 5)).astype(x.dtype)
        wide = self.pick([x.dtype, np.int32]) if x.dtype in (np.int8, np.int16) else x.dtype
        return self.pick(
            [
                lambda: x.sum(-1),
                lambda: x.max(-1),
                lambda: x.argmin(-1),
                lambda: jnp.cumsum(x, -1),
                lambda: jnp.dot(x, weights, preferred_element_type=wide),
                lambda: jnp.dot(x.ravel(), x.ravel()[::-1], preferred_element_type=wide),
            ]
        )()
