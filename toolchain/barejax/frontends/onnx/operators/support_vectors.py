"""Support vector machines, as LIBSVM evaluates them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.onnx.operation import Op, rule
from barejax.frontends.onnx.operators.machine_learning import classes, floats, label, rows, transformed
from barejax.transforms.int8.fixed_point import Array


def _kernel(op: Op, x: Array, vectors: np.ndarray) -> Array:
    gamma, offset, degree = op.attribute("kernel_params", [0.0, 0.0, 0.0])
    kernels = {
        "LINEAR": lambda: x @ vectors.T,
        "POLY": lambda: (gamma * (x @ vectors.T) + offset) ** int(degree),
        "RBF": lambda: jnp.exp(-gamma * jnp.square(x[:, None] - vectors).sum(-1)),
        "SIGMOID": lambda: jnp.tanh(gamma * (x @ vectors.T) + offset),
    }
    return op.choice("kernel_type", kernels, "LINEAR")()


def _is_linear(op: Op) -> bool:
    return bool(op.attribute("kernel_type", "LINEAR") == "LINEAR")


def _weighted(op: Op, x: Array, weights: np.ndarray) -> Array:
    """The kernel with each support vector, times `weights`. A linear one needs no vectors at run time."""
    vectors = floats(op, "support_vectors").reshape(-1, x.shape[1])
    if _is_linear(op):
        return x @ (vectors.T.astype(np.float64) @ weights).astype(np.float32)
    return _kernel(op, x, vectors) @ weights


@rule("SVMRegressor")
def _regressor(op: Op) -> Array:
    x, weights = rows(op), floats(op, "coefficients")[:, None]
    scores = (_weighted(op, x, weights) if op.attribute("n_supports", 0) else x @ weights) + floats(op, "rho")
    return transformed(op, jnp.where(scores > 0, np.float32(1), -1) if op.attribute("one_class", 0) else scores)


def _decisions(op: Op, x: Array, pairs: np.ndarray) -> Array:
    """For each pair of classes, a score that is positive for the first."""
    edges = np.cumsum([0, *op.attribute("vectors_per_class")])
    parts = [slice(*pair) for pair in itertools.pairwise(edges.tolist())]
    coefficients = floats(op, "coefficients").reshape(len(parts) - 1, edges[-1])
    if _is_linear(op) or len(parts) == 2:
        weights = np.zeros((edges[-1], len(pairs)), np.float32)
        for column, (i, j) in enumerate(pairs):
            weights[parts[i], column], weights[parts[j], column] = (
                coefficients[j - 1, parts[i]],
                coefficients[i, parts[j]],
            )
        return _weighted(op, x, weights) + floats(op, "rho")
    kernel = _kernel(op, x, floats(op, "support_vectors").reshape(-1, x.shape[1]))
    sums = jnp.stack([kernel[:, part] @ coefficients[:, part].T for part in parts], 1)
    return sums[:, pairs[:, 0], pairs[:, 1] - 1] + sums[:, pairs[:, 1], pairs[:, 0]] + floats(op, "rho")


def _coupled(pairwise: Array) -> Array:
    """Class probabilities from those of the pairs (Wu, Lin and Weng, 2004), with LIBSVM's stopping rule."""
    count = len(pairwise)
    q = jnp.diag(jnp.square(pairwise).sum(0)) - pairwise * pairwise.T

    def is_unsettled(carried: tuple[Array, Array]) -> Array:
        sweeps, p = carried
        return (sweeps < max(100, count)) & (abs(q @ p - p @ q @ p).max() >= 0.005 / count)

    def improve(i: Array, p: Array) -> Array:
        product = q @ p
        step = (p @ product - product[i]) / q[i, i]
        return p.at[i].add(step) / (1 + step)

    def sweep(carried: tuple[Array, Array]) -> tuple[Array, Array]:
        return carried[0] + 1, lax.fori_loop(np.int32(0), np.int32(count), improve, carried[1])

    return lax.while_loop(is_unsettled, sweep, (np.int32(0), jnp.full(count, 1 / count, np.float32)))[1]


@rule("SVMClassifier")
def _classifier(op: Op) -> list[Array]:
    x, count = rows(op), len(classes(op))
    if not sum(op.attribute("vectors_per_class", [])):
        scores = x @ floats(op, "coefficients").reshape(count, -1).T + floats(op, "rho")[:1]
        return [label(op, scores), transformed(op, scores)]
    pairs = np.array(list(itertools.combinations(range(len(op.attribute("vectors_per_class"))), 2)), np.int32)
    scores = _decisions(op, x, pairs)
    winners = jnp.where(scores > 0, pairs[:, 0], pairs[:, 1])
    votes = (winners[..., None] == np.arange(count, dtype=np.int32)).sum(1, np.int32)
    if floats(op, "prob_a").size:
        first = jax.nn.sigmoid(-(scores * floats(op, "prob_a") + floats(op, "prob_b"))).clip(1e-7, 1 - 1e-7)
        pairwise = jnp.zeros((len(x), count, count), np.float32).at[:, pairs[:, 0], pairs[:, 1]].set(first)
        scores = lax.map(_coupled, pairwise.at[:, pairs[:, 1], pairs[:, 0]].set(1 - first))
    elif count == 2:
        scores = jnp.concatenate([-scores, scores], 1)
    return [label(op, votes), transformed(op, scores)]
