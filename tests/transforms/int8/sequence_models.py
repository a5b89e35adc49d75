"""An LSTM, a GRU and a transformer in Flax that read scikit-learn's digits a row at a time, and their training."""

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.datasets import load_digits


class Recurrent(nn.Module):
    cell: nn.RNNCellBase

    @nn.compact
    def __call__(self, x):
        return nn.Dense(10)(nn.RNN(self.cell)(x)[:, -1])


class Transformer(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.width)(x) + self.param("places", nn.initializers.normal(0.3), (x.shape[1], self.width))
        x = x + nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x))
        x = x + nn.Dense(self.width)(nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x))))
        return nn.Dense(10)(nn.LayerNorm()(x).mean(1))


MODELS = {"lstm": Recurrent(nn.OptimizedLSTMCell(48)), "gru": Recurrent(nn.GRUCell(48)), "transformer": Transformer()}


def digits():
    """The images and labels to train on, and then those to test on."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    images, labels = (data.images[order] / 16).astype(np.float32), data.target[order]
    return images[:1200], labels[:1200], images[1200:], labels[1200:]


def train(model, images, labels, steps=500):
    optimizer = optax.adam(optax.cosine_decay_schedule(0.015, steps))

    def loss(params, images, labels):
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, images), labels).mean()

    def update(carried, batch):
        changes, state = optimizer.update(jax.grad(loss)(carried[0], *batch), carried[1])
        return (optax.apply_updates(carried[0], changes), state), None

    @jax.jit
    def run(batches):
        params = model.init(jax.random.key(0), images[:1])
        return jax.lax.scan(update, (params, optimizer.init(params)), batches)[0][0]

    picked = np.random.default_rng(0).integers(len(images), size=(steps, 32))
    return jax.tree.map(np.asarray, run((images[picked], labels[picked])))
