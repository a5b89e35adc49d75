"""Seeded random programs.

Every float in them is a small whole number, so that any order of evaluation gives the same result, and any
difference from jax.jit is a fault.
"""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

TYPES = [np.float32] * 6 + [np.int32] * 3 + [np.int8, np.uint8, np.int16, np.uint32, bool, np.float16, np.complex64]
TYPES += [jnp.bfloat16]
SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 17, 33]
MOST_ELEMENTS = 400
SMALL = 5


def random_program(seed, steps=14):
    """Return a function and its arguments."""
    writer = Writer(random.Random(seed), [])
    arguments = [writer.data(writer.shape(), writer.pick(TYPES)) for _ in range(writer.between(1, 4))]

    def function(*inputs):
        writer = Writer(random.Random(~seed), list(inputs))
        writer.extend(steps)
        return [*writer.unused(), *(writer.pick(writer.values) for _ in range(2))]

    return function, arguments


def is_inexact(x):
    return jnp.issubdtype(x.dtype, jnp.inexact)


class Writer:
    """Writes operations on the values so far. Each method below `extend` returns one or more new values."""

    def __init__(self, generator, values, depth=0):
        self.generator, self.values, self.depth = generator, values, depth
        self.pick, self.between = generator.choice, generator.randint
        self.used, self.known_small = [], list(values) if depth == 0 else []

    def chance(self, probability):
        return self.generator.random() < probability

    def shape(self, rank=None):
        while True:
            count = self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4]) if rank is None else rank
            shape = tuple(0 if self.chance(0.02) else self.pick(SIZES) for _ in range(count))
            if math.prod(shape) <= MOST_ELEMENTS:
                return shape

    def data(self, shape, dtype):
        generator = np.random.default_rng(self.between(0, 2**30))
        real, imag = generator.integers(-SMALL, SMALL + 1, (2, *shape)) * (
            generator.random(shape) < self.pick([0.3, 1])
        )
        return np.asarray(real + 1j * imag if dtype == np.complex64 else real).astype(dtype)

    def value(self):
        """An earlier value, most often a recent one."""
        self.used.append(self.values[-1 - min(int(self.generator.expovariate(0.4)), len(self.values) - 1)])
        return self.used[-1]

    def unused(self):
        return [x for x in self.values if not any(x is y for y in self.used)]

    def small(self, x):
        if any(x is y for y in self.known_small):
            return x
        if jnp.iscomplexobj(x):
            return lax.complex(self.small(x.real), self.small(x.imag))
        if is_inexact(x):
            return jnp.clip(x, -SMALL, SMALL) if self.chance(0.7) else lax.rem(x, jnp.full_like(x, SMALL))
        return x if x.dtype == bool else lax.rem(x, jnp.full_like(x, SMALL))

    def convert(self, x, dtype):
        """The value in another type, and if that is a float, small."""
        x = x.real if jnp.iscomplexobj(x) and dtype != np.complex64 else x
        return (self.small(x) if jnp.issubdtype(dtype, jnp.inexact) else x).astype(dtype)

    def like(self, shape, dtype):
        """A constant, or an earlier value made to fit."""
        x = self.value()
        if self.chance(0.2) or x.size == 0:
            return jnp.asarray(self.data(shape, dtype))
        x = self.convert(x, dtype)
        return x if x.shape == shape else jnp.resize(x, shape)

    def array(self, real=False, summed=False):
        """A value with at least one axis. If it is to be summed, its type holds the sum exactly."""
        x = jnp.atleast_1d(self.value())
        x = x.real if real else x
        if summed and (x.dtype == bool or is_inexact(x)):
            return self.convert(x, np.complex64 if jnp.iscomplexobj(x) else np.float32)
        return x

    def axis(self, x):
        return self.between(0, x.ndim - 1)

    def extend(self, steps):
        operations = [self.arithmetic] * 4 + [self.rearrange] * 3 + [self.product, self.update, self.reduce] * 2
        operations += [self.unary, self.select, self.cast, self.pad, self.join, self.gather, self.scatter]
        operations += [self.window, self.convolve, self.order, self.accumulate]
        operations += [self.loop, self.scan, self.branch] * (self.depth < 2)
        for _ in range(steps):
            self.values += [x for x in jax.tree.leaves(self.pick(operations)()) if x.size <= 4 * MOST_ELEMENTS]

    def arithmetic(self):
        x = self.value()
        x = self.small(x) if is_inexact(x) else x
        y = self.like(tuple(1 if self.chance(0.2) else size for size in x.shape), x.dtype)
        choices = [jnp.add, jnp.multiply, jnp.equal] + [jnp.subtract] * (x.dtype != bool)
        if not jnp.iscomplexobj(x):
            choices += [jnp.maximum, jnp.minimum, jnp.less]
        if jnp.issubdtype(x.dtype, jnp.integer):
            choices += [jnp.floor_divide, jnp.remainder, jnp.left_shift, jnp.right_shift, jnp.bitwise_xor]
        return self.pick(choices)(*self.pick([(x, y), (y, x)]))

    def unary(self):
        x = self.convert(self.value(), np.float32)
        return jnp.round(3 * self.pick([jnp.tanh, jnp.sin, jnp.exp, jnp.abs, jnp.sign, jax.nn.relu])(x))

    def select(self):
        x = self.value()
        return jnp.where(self.like(self.pick([(), x.shape]), bool), x, self.like(x.shape, x.dtype))

    def cast(self):
        return self.convert(self.value(), self.pick(TYPES))

    def rearrange(self):
        x = self.array()
        axis = self.axis(x)
        start = self.between(0, x.shape[axis] // 2)
        return self.pick(
            [
                lambda: x.transpose(self.generator.sample(range(x.ndim), x.ndim)),
                lambda: x.reshape(self.generator.sample(x.shape, x.ndim)),
                lambda: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
                lambda: jnp.flip(x, axis),
                lambda: jnp.roll(x, self.between(-3, 3), axis),
                lambda: jnp.repeat(x, 2, axis),
                lambda: lax.slice_in_dim(x, start, None, self.between(1, 3), axis),
                lambda: lax.dynamic_slice_in_dim(x, self.like((), np.int32), x.shape[axis] - start, axis),
            ]
        )()

    def pad(self):
        x = self.array()
        widths = [(self.between(-min(size, 1), 2), self.between(0, 2), self.pick([0, 0, 1])) for size in x.shape]
        return lax.pad(x, self.like((), x.dtype), widths)

    def join(self):
        x = self.array()
        axis = self.axis(x)
        shapes = [(*x.shape[:axis], self.between(0, 3), *x.shape[axis + 1 :]) for _ in range(self.between(1, 2))]
        parts = [x, *(self.like(shape, x.dtype) for shape in shapes)]
        return jnp.concatenate(self.generator.sample(parts, len(parts)), axis)

    def update(self):
        x = self.array()
        shape = tuple(self.between(min(size, 1), size) for size in x.shape)
        part = jnp.flip(x)[tuple(map(slice, shape))] if self.chance(0.3) else self.like(shape, x.dtype)
        return lax.dynamic_update_slice(x, part, [self.like((), np.int32) for _ in shape])

    def gather(self):
        x = self.array()
        indices = self.like(self.shape(self.between(0, 2)), np.int32)
        return jnp.take(x, indices, self.axis(x), mode="clip") if x.size else x

    def scatter(self):
        x = self.array(real=True, summed=True)
        count = self.between(1, 9)
        at = x.at[self.like((count,), np.int32)] if x.size else x.at[:]
        return self.pick([at.add, at.max, at.min])(self.like((count, *x.shape[1:]) if x.size else (), x.dtype))

    def reduce(self):
        x = self.array(summed=True)
        axes = self.generator.sample(range(x.ndim), self.between(1, x.ndim))
        if jnp.iscomplexobj(x) or x.size == 0 or self.chance(0.5):
            return x.sum(axes, keepdims=self.chance(0.3))
        return self.pick([x.max, x.min])(axes) if self.chance(0.6) else x.argmax(axes[0])

    def accumulate(self):
        x = self.array(real=True, summed=True)
        return self.pick([lax.cumsum, lax.cummax])(x, self.axis(x), reverse=self.chance(0.3))

    def order(self):
        x = self.array(real=True, summed=True)
        if self.chance(0.3) and x.size:
            return lax.top_k(x.astype(np.int32), self.between(1, x.shape[-1]))
        return self.pick([jnp.sort, jnp.argsort])(x, self.axis(x))

    def epilogue(self, x):
        """What a layer does after its product."""
        if self.chance(0.5):
            x += self.like(x.shape[-1:], x.dtype)
        return jnp.maximum(x, 0) if self.chance(0.3) and not jnp.iscomplexobj(x) else x

    def product(self):
        x = self.array(summed=True)
        summed, *rest = self.generator.sample(range(x.ndim), x.ndim)
        batch = rest[: self.between(0, 1)]
        y = self.like((*(x.shape[axis] for axis in batch), x.shape[summed], *self.shape(self.between(0, 1))), x.dtype)
        sides = self.pick([slice(None), slice(None, None, -1)])
        axes = ([summed], [len(batch)])[sides], (batch, list(range(len(batch))))[sides]
        wide = np.int32 if x.dtype == np.int8 and self.chance(0.7) else None
        return self.epilogue(lax.dot_general(*(x, y)[sides], axes, preferred_element_type=wide))

    def window(self):
        x = self.convert(self.array(), np.float32)
        sizes, strides = ([self.between(1, 3) for _ in x.shape] for _ in range(2))
        operation, start = self.pick([(lax.add, 0.0), (lax.max, -np.inf)])
        return lax.reduce_window(x, start, operation, sizes, strides, self.pick(["SAME", "VALID"]))

    def convolve(self):
        rank, groups, dtype = self.between(1, 2), self.pick([1, 1, 2, 4]), self.pick([np.float32, np.int8])

        def spatial(low, high):
            return [self.between(low, high) for _ in range(rank)]

        inputs, outputs = self.between(1, 4), self.between(1, 4)
        x = self.like((self.between(1, 2), *spatial(3, 7), groups * inputs), dtype)
        weights = self.like((*spatial(1, 3), inputs, groups * outputs), dtype)
        axes = "HW"[:rank]
        result = lax.conv_general_dilated(
            *(operand.astype(np.int32) if dtype == np.int8 else operand for operand in (x, weights)),
            window_strides=spatial(1, 2),
            padding=list(zip(spatial(0, 2), spatial(0, 2))),
            lhs_dilation=spatial(1, self.pick([1, 1, 2])),
            rhs_dilation=spatial(1, self.pick([1, 1, 2])),
            dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
            feature_group_count=groups,
        )
        return self.epilogue(result)

    def body(self, models):
        """A function that returns values like `models`. JAX may trace it twice, so it has a seed of its own."""
        seed = self.between(0, 2**30)

        def function(*inputs):
            writer = Writer(random.Random(seed), [*self.values[-3:], *inputs], self.depth + 1)
            writer.extend(writer.between(0, 4))
            results = []
            for model in models:
                alike = [x for x in writer.values if (x.shape, x.dtype) == (model.shape, model.dtype)]
                fresh = not alike or writer.chance(0.4)
                results.append(writer.like(model.shape, model.dtype) if fresh else writer.pick(alike[-3:]))
            return results

        return function

    def carries(self):
        return [self.value() for _ in range(self.between(1, 3))]

    def loop(self):
        carries = self.carries()
        body = self.body(carries)
        count = self.between(0, 5) if self.chance(0.5) else self.like((), np.int32) % 4
        return lax.fori_loop(0, count, lambda i, carries: body(jnp.asarray(i), *carries), carries)

    def scan(self):
        carries, rows = self.carries(), self.array()[:6]
        body = self.body([self.value(), *carries])

        def step(carries, row):
            output, *carries = body(row, *carries)
            return carries, output

        return lax.scan(step, carries, rows, reverse=self.chance(0.3))

    def branch(self):
        operands = self.carries()
        return lax.switch(self.like((), np.int32), [self.body(operands) for _ in range(self.between(2, 3))], *operands)
