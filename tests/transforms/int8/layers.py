"""Random int8 layers, and their results from sums in NumPy's 64-bit integers."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import lax

import barejax
from barejax.quantization import quantize_multiplier, requantize
from barejax.transforms.int8.layers import look_up

TARGETS = ["cortex-m4f", "cortex-m55", "rv32imac", "cortex-m0plus", "cortex-m3"]
CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 20, 31, 32, 33, 64]


@dataclass(frozen=True)
class Layer:
    shape: tuple  # of the input, in NHWC
    size: tuple = (1, 1)
    strides: tuple = (1, 1)
    dilation: tuple = (1, 1)
    padding: tuple = ((0, 0), (0, 0))
    groups: int = 1
    channels: int = 8
    is_dense: bool = False
    input_zero: int = -128
    output_zero: int = -128
    limits: tuple = (-128, 127)
    is_channels_first: bool = False
    epilogue: str = ""
    seed: int = 0
    pads_first: bool = False  # as Keras and PyTorch models do, with a PAD of its own
    is_tame: bool = False  # with scales as a trained model has
    dtype: type = np.int8
    given: tuple | None = None  # weights in HWIO, biases and factors

    def constants(self):
        if self.given:
            weights, bias, factors = self.given
            return weights.astype(np.int8), bias.astype(np.int32), *quantize_multiplier(factors)
        random = np.random.default_rng(self.seed)
        shape = (*self.size, self.shape[3] // self.groups, self.channels)
        weights = random.choice([-128, 127], shape) if random.random() < 0.2 else random.integers(-128, 128, shape)
        weights = np.maximum(weights, random.choice([-128, -127, -127])) // random.choice([1, 1, 1, 2, 8])
        weights = weights * (random.random(shape) < random.choice([1, 1, 1, 0.1]))
        weights[..., random.integers(self.channels)] = random.choice([-128, -127, 0, 127, weights.flat[0]])
        spread = (1 + 70 * weights.std()) * np.sqrt(np.prod(shape[:3]))
        bias = (random.normal(0, spread, self.channels) * random.choice([0, 1, 1, 1])).astype(np.int32)
        factors = 60 / spread * 2 ** random.uniform(-2, 1, self.channels if random.random() < 0.7 else 1)
        factors = np.minimum(factors, 0.4)
        if random.random() < 0.3:  # channels that never change
            factors = np.where(random.random(self.channels) < 0.5, 2.0**-26, factors)
            bias = np.where(factors < 2.0**-20, bias + random.choice([0, 0, 1 << 29], self.channels), bias)
            bias = bias.astype(np.int32)
        elif random.random() < 0.3 and not self.is_tame:  # ties, shifts to the left, no shift, and the widest shifts
            odd = [2.0**-8, 2.0**-9, 0.25, 2.0**-31, 2.0**-24, 0, 0.75, 1.5, 5][: random.choice([6, 9])]
            odd = random.choice(odd, len(factors))
            factors = np.where(random.random(len(factors)) < 0.5, odd, factors)
            bias = np.where(factors < 2.0**-20, random.integers(-(2**30), 2**30, self.channels), bias).astype(np.int32)
        return weights.astype(np.int8), bias, *quantize_multiplier(factors)

    def __call__(self, x):
        weights, bias, multiplier, shift = self.constants()
        padded, padding = x, self.padding
        if self.pads_first:
            padded = jnp.pad(x, ((0, 0), *padding, (0, 0)), constant_values=np.int8(self.input_zero))
            padding = "VALID"
        centred = padded.astype(jnp.int32) - self.input_zero
        if self.is_dense:
            total = jnp.einsum("nhwi,oi->nhwo", centred, jnp.asarray(weights[0, 0].T).astype(jnp.int32))
        else:
            layout, order = ("NCHW", (0, 3, 1, 2)) if self.is_channels_first else ("NHWC", (0, 1, 2, 3))
            total = lax.conv_general_dilated(
                centred.transpose(order), jnp.asarray(weights).astype(jnp.int32), self.strides, padding, None,
                self.dilation, (layout, "HWIO", layout), self.groups,
            ).transpose(np.argsort(order))  # fmt: skip
        y = jnp.clip(requantize(total + bias, multiplier, shift) + self.output_zero, *self.limits).astype(self.dtype)
        return self.finish(x, y)

    def finish(self, x, y):
        """What follows the layer, and may fuse into it. The same code serves NumPy and JAX."""
        if self.epilogue == "residual" and x.shape == y.shape:
            return ((3 * x.astype(np.int32) - 5 * y.astype(np.int32)) >> 2).clip(-128, 127).astype(np.int8)
        if self.epilogue == "table":
            table = np.clip(np.abs(np.arange(-128, 128) + 40) * 1.7 - 140, -128, 127).astype(np.int8)
            index = y.astype(np.int32) + 128
            return table[index] if isinstance(y, np.ndarray) else look_up(table, index)
        if self.epilogue == "pool" and y.shape[1] % 2 == 0:
            return y.reshape(len(y), -1, 2, *y.shape[2:]).max(2)
        return y

    def expected(self, x):
        weights, bias, multiplier, shift = (values.astype(np.int64) for values in self.constants())
        padded = np.pad(x.astype(np.int64) - self.input_zero, ((0, 0), *self.padding, (0, 0)))
        extents = [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation)]
        windows = np.lib.stride_tricks.sliding_window_view(padded, extents, (1, 2))
        windows = windows[:, :: self.strides[0], :: self.strides[1], :, :: self.dilation[0], :: self.dilation[1]]
        windows = windows.reshape(*windows.shape[:3], self.groups, -1, *self.size)
        total = np.einsum("nhwgiyx,yxigo->nhwgo", windows, weights.reshape(*weights.shape[:3], self.groups, -1))
        total = total.reshape(*total.shape[:3], -1) + bias
        high, divisor = ((total << np.maximum(shift, 0)) * multiplier + 2**30) >> 31, 1 << np.maximum(-shift, 0)
        rounded = np.sign(high) * ((abs(high) + divisor // 2) // divisor)
        return self.finish(x, np.clip(rounded + self.output_zero, *self.limits).astype(self.dtype))


def random_layer(random, shape=None, keep_shape=False):
    def pick(*choices):
        return int(random.choice(choices))

    kind = random.choice(["convolution", "convolution", "pointwise", "depthwise", "depthwise", "dense", "grouped"])
    shape = shape or (pick(1, 1, 1, 2), pick(*range(1, 10)), pick(*range(1, 12)), pick(*CHANNELS))
    groups = {"depthwise": shape[3], "grouped": 2 - shape[3] % 2}.get(kind, 1)
    channels = groups * pick(1, 1, 1, 2, 3) if kind == "depthwise" else groups * pick(*CHANNELS[: 16 // groups])
    channels = shape[3] if keep_shape else channels
    axes = []
    for length in shape[1:3]:
        size = 1 if kind in ("dense", "pointwise") else pick(1, 2, 3, 3, 3, 4, 5)
        stride, dilation = (1, 1) if kind == "dense" else (pick(1, 1, 1, 2, 2, 3), pick(1, 1, 1, 1, 2, 3))
        stride = 1 if keep_shape else stride
        extent = (size - 1) * dilation + 1
        same = tuple(map(int, lax.padtype_to_pads([length], [extent], [stride], "SAME")[0]))
        padding = (
            (0, 0) if kind == "dense" else [same, same, (0, 0), (pick(0, 1, 2, 3), pick(0, 1, 2, 3))][pick(0, 1, 2, 3)]
        )
        axes.append((size, stride, dilation, padding if length + sum(padding) >= extent and not keep_shape else same))
    zeros = [pick(-128, -128, 127, 0, random.integers(-128, 128)) for _ in range(2)]
    limits = [(-128, 127), (-128, 127), (min(zeros[1], 50), 127), (-77, 93)][pick(0, 1, 2, 3)]
    layout = kind == "dense", *zeros, limits, random.random() < 0.1
    epilogue = str(random.choice(["", "", "residual", "table", "pool"]))
    return Layer(shape, *zip(*axes), groups, channels, *layout, epilogue, pick(*range(10_000)), random.random() < 0.25)


def random_chain(random):
    """One to three layers in a row, which may share memory; a vector makes the first of them a matrix product."""
    is_vector = random.random() < 0.15
    chain = [random_layer(random, (1, 1, 1, int(random.integers(1, 300))) if is_vector else None)]
    for _ in range(random.choice([0, 0, 1, 2])):
        result = expected_of(chain, np.zeros(chain[0].shape, np.int8))
        if result.size < 2000 and result.shape[3] < 70:
            chain.append(random_layer(random, result.shape))
    return chain


def random_network(random):
    """Many layers over larger images, whose outputs can take the place of their dying inputs."""
    x = np.zeros((1, *random.integers(8, 25, 2), random.choice([1, 3, 4, 8, 16, 24])), np.int8)
    chain = []
    while len(chain) < 7:
        layer = random_layer(random, x.shape, keep_shape=random.random() < 0.5)
        y = layer.expected(random.integers(-128, 128, x.shape).astype(np.int8))
        # A layer that nearly always saturates would hide the faults of those before it.
        if y.size < 12_000 and layer.channels <= 64 and np.mean((y > y.min()) & (y < y.max())) > 0.3:
            chain, x = [*chain, layer], y
    return chain


def same_layer(shape, size, channels, seed, **options):
    """With a ReLU, and the padding that keeps the shape at stride 1."""
    return Layer(
        shape, (size, size), padding=((size // 2,) * 2,) * 2, channels=channels, seed=seed, is_tame=True, **options
    )


def random_mobile_network(random):
    """Blocks as in MobileNet and ResNet, whose kernels differ most from the plain ones."""
    x = random.integers(-128, 128, (1, *random.choice([8, 10, 12, 15, 16, 20], 2), random.choice([1, 3, 16])))
    x, chain = x.astype(np.int8), []
    while len(chain) < 6:
        depth, seed = x.shape[3], random.integers(10_000)
        channels, size = int(random.choice([depth, 8, 12, 16, 18, 32])), int(random.choice([1, 3, 3, 3]))
        layer = same_layer(x.shape, size, channels, seed, epilogue=str(random.choice(["", "", "residual", "table"])))
        if chain and random.random() < 0.5:
            layer = same_layer(x.shape, int(random.choice([3, 3, 5, 7])), depth, seed, groups=depth)
        zero = int(random.choice([-128, -128, -128, random.integers(-30, 30)]))
        layer = replace(layer, input_zero=chain[-1].output_zero if chain else -3, output_zero=zero)
        layer = replace(layer, strides=(int(random.choice([1, 1, 1, 2])),) * 2, pads_first=random.random() < 0.3)
        y = layer.expected(x)
        if len(np.unique(y)) > min(y.size // 8, 50):
            chain, x = [*chain, layer], y
    return chain


def expected_of(chain, x):
    for layer in chain:
        x = layer.expected(x)
    return x


def assert_exact(chains, random, **options):
    def network(*inputs):
        results = list(inputs)
        for i, chain in enumerate(chains):
            for layer in chain:
                results[i] = layer(results[i])
        return results

    shapes = [chain[0].shape for chain in chains]
    fills = [lambda shape: random.integers(-128, 128, shape)] * 2 + [lambda shape: random.choice([-128, 127], shape)]
    fills += [lambda shape: np.full(shape, -128), lambda shape: np.full(shape, 127)]
    program = barejax.compile(network, *(np.zeros(shape, np.int8) for shape in shapes), **options)
    for fill in fills:
        inputs = [fill(shape).astype(np.int8) for shape in shapes]
        for chain, x, actual in zip(chains, inputs, program(*inputs), strict=True):
            np.testing.assert_array_equal(actual, expected_of(chain, x), err_msg=f"{options} {chain}", strict=True)
    return program
