"""An isolation forest as one tree ensemble. skl2onnx writes two dozen operators and two tables for each tree."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto, numpy_helper

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope
    from sklearn.ensemble import IsolationForest


def _expected_depth(samples: int) -> float:
    """Of a search that fails in a binary tree of so many."""
    if samples <= 2:
        return float(samples == 2)
    return 2 * (math.log(samples - 1) + np.euler_gamma) - 2 * (samples - 1) / samples


def _trees(forest: IsolationForest) -> dict[str, object]:
    lists: dict[str, list[float | str]] = defaultdict(list)
    for number, (estimator, features) in enumerate(zip(forest.estimators_, forest.estimators_features_)):
        tree = estimator.tree_
        features = features if len(features) < forest.n_features_in_ else np.arange(len(features))
        is_leaf, depths = tree.children_left < 0, tree.compute_node_depths() - 1
        leaves = np.flatnonzero(is_leaf).tolist()
        lists["nodes_treeids"] += [number] * tree.node_count
        lists["nodes_nodeids"] += range(tree.node_count)
        lists["nodes_modes"] += np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist()
        lists["nodes_featureids"] += features[tree.feature.clip(0)].tolist()
        lists["nodes_values"] += tree.threshold.tolist()
        lists["nodes_missing_value_tracks_true"] += tree.missing_go_to_left.tolist()
        lists["nodes_truenodeids"] += tree.children_left.clip(0).tolist()
        lists["nodes_falsenodeids"] += tree.children_right.clip(0).tolist()
        lists["target_treeids"] += [number] * len(leaves)
        lists["target_nodeids"] += leaves
        lists["target_ids"] += [0] * len(leaves)
        lists["target_weights"] += [depths[leaf] + _expected_depth(tree.n_node_samples[leaf]) for leaf in leaves]
    return {"nodes_values_as_tensor": numpy_helper.from_array(np.array(lists.pop("nodes_values"))), **lists}


def convert_isolation_forest(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """A converter for skl2onnx."""
    forest, (label, score) = operator.raw_operator, operator.output_full_names

    def constant(number: float, kind: int = TensorProto.FLOAT) -> str:
        name = scope.get_unique_variable_name("constant")
        container.add_initializer(name, kind, [], [number])
        return name

    def node(kind: str, *inputs: str, output: str = "", **settings: object) -> str:
        output = output or scope.get_unique_variable_name(kind)
        container.add_node(kind, list(inputs), [output], name=scope.get_unique_operator_name(kind), **settings)
        return output

    settings: dict[str, Any] = {"op_domain": "ai.onnx.ml", "op_version": 3, "n_targets": 1, **_trees(forest)}
    depths = node("TreeEnsembleRegressor", operator.input_full_names[0], **settings)
    usual = len(forest.estimators_) * _expected_depth(forest.max_samples_)
    anomaly = node("Exp", node("Mul", depths, constant(-math.log(2) / usual)))
    node("Sub", constant(-forest.offset_), anomaly, output=score)
    is_outlier = node("Less", score, constant(0))
    node("Where", is_outlier, constant(-1, TensorProto.INT64), constant(1, TensorProto.INT64), output=label)
