"""Code as users write it, with jax.random, jax.scipy, Flax, Equinox and Optax."""

from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax import lax, random
from jax.scipy import fft, ndimage, optimize, signal, sparse, stats
from jax.scipy.spatial.transform import Rotation

import barejax
from tests.graph.operations.cases import Case, Table, assert_same, normal, positive_definite, reference

SEED = np.uint32(7)
KEY = random.key(0)


def seeded(draw, impl=None):
    return Case(lambda seed: draw(random.key(seed, impl=impl)), SEED)


def generator_bits(algorithm):
    kinds = [((3, 5), np.uint32), ((3, 4), np.uint8), ((3,), np.uint64)]
    state = np.uint64([2**63 + 5, 2**64 - 2])
    return Case(lambda state: [lax.rng_bit_generator(state, *kind, algorithm) for kind in kinds], state)


RANDOM = {
    "bits": seeded(lambda key: (random.bits(key, (3, 7), np.uint32), random.key_data(random.split(key, 3)))),
    "uniform": seeded(lambda key: (random.uniform(key, (9,), np.float32), random.normal(key, (9,), np.float32))),
    "choice": seeded(lambda key: (random.permutation(key, 12), random.categorical(key, jnp.arange(5.0), shape=(6,)))),
    "rejection": seeded(lambda key: random.gamma(key, np.float32([0.5, 3]), dtype=np.float32)),
    "rbg": seeded(lambda key: random.randint(key, (11,), -5, 1000), impl="rbg"),
    "philox": generator_bits(lax.RandomAlgorithm.RNG_PHILOX),
    "threefry": generator_bits(lax.RandomAlgorithm.RNG_THREE_FRY),
}


def bowl(x):
    return jnp.sum((x - jnp.arange(3)) ** 2 * jnp.arange(1, 4))


SCIPY = {
    "welch": Case(partial(signal.welch, nperseg=16), normal(64)),
    "convolve": Case(lambda x: (signal.convolve2d(x, x[:3, :2]), signal.fftconvolve(x[0], x[1])), normal(5, 6)),
    "dct": Case(fft.dct, normal(10)),
    "statistics": Case(lambda x: (stats.norm.cdf(x), stats.t.logpdf(x, 3), stats.rankdata(x)), normal(9)),
    "gaussian": Case(stats.multivariate_normal.logpdf, normal(3), normal(3, seed=1), positive_definite(3)),
    "minimise": Case(lambda x: 1 + optimize.minimize(bowl, x, method="BFGS").x, normal(3), slack=50),
    "conjugate_gradients": Case(lambda a, b: sparse.linalg.cg(a, b)[0], positive_definite(5), normal(5), slack=50),
    "coordinates": Case(partial(ndimage.map_coordinates, order=1), normal(5, 6), abs(normal(2, 7)) * 3),
    "rotation": Case(lambda v: Rotation.from_rotvec(v).as_euler("xyz"), normal(3)),
}

TABLES = {"random": Table(RANDOM, x64=True), "scipy": Table(SCIPY)}


@pytest.mark.parametrize(("table", "name"), [(key, name) for key, table in TABLES.items() for name in table.cases])
def test_agrees_with_jit(table, name, target):
    TABLES[table].check(name, target)


def check(function, *arguments, target):
    got = barejax.compile(function, *arguments, target=target)(*arguments)
    assert_same(got, reference(lambda *xs: function(*xs), *arguments), slack=5)


class LinenModel(nn.Module):
    training: bool = False

    @nn.compact
    def __call__(self, x):
        x = nn.BatchNorm(use_running_average=not self.training)(nn.Conv(4, (3,))(x))
        x = nn.max_pool(nn.relu(x), (2,), (2,))
        x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(2)(x))
        x = nn.RNN(nn.LSTMCell(5))(x)[:, -1]
        return nn.softmax(nn.Dense(3)(nn.Dropout(0.5, deterministic=not self.training)(x)))


def linen_variables(x):
    shapes = jax.eval_shape(LinenModel().init, KEY, x)
    return jax.tree.map(lambda leaf: abs(normal(*leaf.shape)) / 3, shapes)


class NnxModel(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(6, 6, rngs=rngs)
        self.norm = nnx.BatchNorm(6, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.dropout(nnx.gelu(self.norm(self.linear(x))))


def test_linen_with_parameters_passed_in_and_in_flash(target):
    x = normal(1, 8, 2)
    variables = linen_variables(x)
    check(lambda passed, x: [LinenModel().apply(v, x) for v in (passed, variables)], variables, x, target=target)


def test_nnx_module(target):
    model = NnxModel(nnx.Rngs(0))
    model.eval()
    check(model, normal(2, 6), target=target)


def test_equinox_module(target):
    model = eqx.nn.MLP(6, 2, 6, depth=1, activation=jax.nn.tanh, key=KEY)
    check(eqx.filter_jit(model), normal(6), target=target)


def test_optax_training_step(target):
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adamw(optax.cosine_decay_schedule(0.1, 100)))
    parameters = {"weights": normal(5, 3), "bias": normal(3)}

    def step(parameters, state, x, labels):
        def loss(p):
            return optax.softmax_cross_entropy_with_integer_labels(x @ p["weights"] + p["bias"], labels).mean()

        updates, state = optimiser.update(jax.grad(loss)(parameters), state, parameters)
        return optax.apply_updates(parameters, updates), state

    check(step, parameters, optimiser.init(parameters), normal(4, 5), np.int32([0, 2, 1, 2]), target=target)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (partial(LinenModel(training=True).apply, linen_variables(normal(1, 8, 2))), normal(1, 8, 2)),
        lambda: (lambda x: nn.Dropout(0.5, deterministic=False).apply({}, x), normal(6)),
        lambda: (NnxModel(nnx.Rngs(0)), normal(2, 6)),
        lambda: (eqx.nn.Dropout(0.5), normal(6)),
    ],
    ids=["linen_batch_norm", "linen_dropout", "nnx", "equinox"],
)
def test_a_model_in_training_mode_is_refused(make):
    with pytest.raises(barejax.CompileError, match="training mode"):
        barejax.compile(*make(), target="cortex-m4f")
