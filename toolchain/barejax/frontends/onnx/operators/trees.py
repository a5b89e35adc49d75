"""Reads the tree ensembles of ai.onnx.ml into a Forest."""

import jax.numpy as jnp
import numpy as np

from barejax.frontends.models import require
from barejax.frontends.onnx.forest import ForestBuilder
from barejax.frontends.onnx.operation import Op, rule
from barejax.frontends.onnx.operators.machine_learning import TRANSFORMS, classes, label, transformed
from barejax.frontends.onnx.reader import check_shape
from barejax.transforms.int8.fixed_point import Array

# In the order of their numbers.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


def _rows(op: Op) -> Array:
    x = jnp.atleast_2d(op[0])
    require(x.ndim == 2, "its input must be a row, or a batch of rows")
    return x if x.dtype == np.float64 else x.astype(np.float32)


def _numbers(op: Op, name: str) -> np.ndarray:
    return np.asarray(op.attribute(f"{name}_as_tensor", op.attribute(name, [])), np.float64)


def _listed_scores(op: Op, prefix: str, targets: list[int], width: int) -> Array:
    """For the operators that list nodes and leaves by their tree and number."""
    x, modes = _rows(op), op.attribute("nodes_modes")
    check_shape((len(modes), width))
    trees, numbers = op.attribute("nodes_treeids"), op.attribute("nodes_nodeids")
    weights = {key: np.zeros(width) for key, mode in zip(zip(trees, numbers), modes, strict=True) if mode == "LEAF"}
    leaves = zip(op.attribute(f"{prefix}_treeids"), op.attribute(f"{prefix}_nodeids"))
    for key, target, weight in zip(leaves, targets, _numbers(op, f"{prefix}_weights"), strict=True):
        if key in weights:
            weights[key][target] += weight
    builder = ForestBuilder(x.shape[1], x.dtype)
    for key, row in weights.items():
        builder.leaf(key, row)
    missing = op.attribute("nodes_missing_value_tracks_true", None) or [0] * len(modes)
    columns = [op.attribute(f"nodes_{name}") for name in ("featureids", "truenodeids", "falsenodeids")]
    for tree, number, mode, value, nan_is_true, feature, yes, no in zip(
        trees, numbers, modes, _numbers(op, "nodes_values").tolist(), missing, *columns, strict=True
    ):
        if mode != "LEAF":
            builder.branch((tree, number), mode, feature, [value], nan_is_true, (tree, yes), (tree, no))
    roots = dict(zip(reversed(trees), reversed(numbers)))  # a tree's first node
    forest = builder.forest(sorted(roots.items()))
    return forest.scores(x, op.choice("aggregate_function", {n: n for n in _AGGREGATES}, "SUM"), op.compact)


@rule("TreeEnsembleRegressor")
def _regressor(op: Op) -> Array:
    scores = _listed_scores(op, "target", op.attribute("target_ids"), op.attribute("n_targets", 1))
    base = _numbers(op, "base_values").astype(scores.dtype)
    return transformed(op, scores + base if base.any() else scores).astype(np.float32)


@rule("TreeEnsembleClassifier")
def _classifier(op: Op) -> list[Array]:
    targets, count, base = op.attribute("class_ids"), len(classes(op)), _numbers(op, "base_values")
    is_binary = count == 2 and len(set(targets)) == 1  # one score, which is the second class's
    scores = _listed_scores(op, "class", [0] * len(targets) if is_binary else targets, 1 if is_binary else count)
    if base.any():
        scores += (base[-1:] if is_binary else base).astype(scores.dtype)
    if is_binary:
        is_probability = op.attribute("post_transform", "NONE") == "NONE" and _numbers(op, "class_weights").min() >= 0
        scores = jnp.concatenate([1 - scores if is_probability else -scores, scores], 1)
    return [label(op, scores), transformed(op, scores).astype(np.float32)]


@rule("TreeEnsemble")
def _ensemble(op: Op) -> Array:
    x, width, targets = _rows(op), op.attribute("n_targets"), op.attribute("leaf_targetids")
    check_shape((len(targets), width))
    builder, modes = ForestBuilder(x.shape[1], x.dtype), op.attribute("nodes_modes").tolist()
    for number, (target, weight) in enumerate(zip(targets, op.attribute("leaf_weights"), strict=True)):
        builder.leaf((1, number), np.where(np.arange(width) == target, float(weight), 0))
    members = _numbers(op, "membership_values")  # each set ends with NaN
    sets = iter(np.split(members, np.flatnonzero(np.isnan(members)) + 1))
    missing = op.attribute("nodes_missing_value_tracks_true", None) or [0] * len(modes)
    children = [zip(op.attribute(f"nodes_{s}leafs"), op.attribute(f"nodes_{s}nodeids")) for s in ("true", "false")]
    nodes = zip(modes, op.attribute("nodes_featureids"), _numbers(op, "nodes_splits"), missing, *children, strict=True)
    for number, (mode, feature, split, nan_is_true, yes, no) in enumerate(nodes):
        values = next(sets, members[:0])[:-1].tolist() if _MODES[mode] == "BRANCH_MEMBER" else [split]
        builder.branch((0, number), _MODES[mode], feature, values, nan_is_true, yes, no)
    aggregate = op.choice("aggregate_function", dict(enumerate(_AGGREGATES)), 1)
    scores = builder.forest([(0, root) for root in op.attribute("tree_roots")]).scores(x, aggregate, op.compact)
    return op.choice("post_transform", dict(enumerate(TRANSFORMS.values())), 0)(scores).astype(op[0].dtype)
