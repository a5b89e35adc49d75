"""Sets each threshold of a converted tree so that it decides as the library does.

The converters round thresholds to float32, and a scaler in front of the trees would round differently on the device.
So the scalers are dropped, and each threshold moves to the last row value for which the library's test holds.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from sklearn import ensemble, preprocessing, tree
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline

from barejax.frontends.onnx.reader import attribute_value

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_TREES = (
    *_HISTOGRAMS,
    tree.BaseDecisionTree,
    ensemble.IsolationForest,
    *(
        getattr(ensemble, family + kind)
        for family in ("RandomForest", "ExtraTrees", "GradientBoosting")
        for kind in ("Classifier", "Regressor")
    ),
)


def _library(estimator: object) -> str:
    return type(estimator).__module__.partition(".")[0]


def _is_trees(estimator: object) -> bool:
    return isinstance(estimator, _TREES) or _library(estimator) in ("xgboost", "lightgbm")


def foldable_scalers(estimator: object) -> list[TransformerMixin]:
    """The steps of a pipeline before its trees, if all of them only scale each feature."""
    if not isinstance(estimator, Pipeline) or not _is_trees(estimator[-1]):
        return []
    steps = [step for _, step in estimator.steps[:-1]]
    return steps if all(type(step) in _SCALERS for step in steps) else []


def _splits(node: dict[str, Any]) -> Iterator[tuple[int, float]]:
    pending = [node]
    while pending:
        if (node := pending.pop()).get("decision_type") == "<=":
            yield node["split_feature"], node["threshold"]
        pending += [node[side] for side in ("left_child", "right_child") if side in node]


def _double_thresholds(estimator: Any) -> list[tuple[int, float]]:
    """Of the libraries that compare in float64, each with its feature."""
    if _library(estimator) == "lightgbm":
        trees = getattr(estimator, "booster_", estimator).dump_model()["tree_info"]
        return [split for each in trees for split in _splits(each["tree_structure"])]
    predictors = (
        [each for stage in estimator._predictors for each in stage] if isinstance(estimator, _HISTOGRAMS) else []
    )
    return [(node["feature_idx"], node["num_threshold"]) for each in predictors for node in each.nodes]


def _last_true(holds: Callable[[np.ndarray], np.ndarray], count: int, dtype: np.dtype) -> np.ndarray:
    """For each of `count` tests that hold up to some number of that type, that number. By bisection of its bits."""
    bits = np.dtype(f"i{dtype.itemsize}")
    limit = np.array(1e30, dtype).view(bits)  # scikit-learn refuses infinities, so no scaler may overflow

    def number(key: np.ndarray) -> np.ndarray:
        return np.copysign(abs(key).view(dtype), key).astype(dtype)

    low, high = np.full(count, -limit), np.full(count, limit)
    for _ in range(8 * dtype.itemsize):
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        is_true = holds(number(middle))
        low, high = np.where(is_true, middle, low), np.where(is_true, high, np.maximum(middle - 1, low))
    return np.where(abs(low) == limit, np.copysign(np.inf, low), number(low))


def make_exact(
    model: onnx.ModelProto, estimator: object, scalers: Sequence[TransformerMixin], rows: np.ndarray
) -> None:
    """`rows` are of the type that the scalers get, or the trees if there are none."""
    nodes = [node for node in model.graph.node if node.op_type.startswith("TreeEnsemble")]
    if not nodes or not _is_trees(estimator):
        return
    _direct_missing_values(nodes[-1], estimator)
    if (doubles := _double_thresholds(estimator)) or scalers:
        _move_thresholds(nodes[-1], doubles, scalers, rows)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: attribute_value(attribute) for attribute in node.attribute}


def _replace(node: onnx.NodeProto, prefix: str, name: str, value: list[int] | onnx.TensorProto) -> None:
    kept = [attribute for attribute in node.attribute if not attribute.name.startswith(prefix)]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])


def _direct_missing_values(node: onnx.NodeProto, estimator: object) -> None:
    """skl2onnx leaves out the side to which scikit-learn's trees send NaN."""
    trees = getattr(estimator, "estimators_", [estimator])
    if isinstance(trees, list) and isinstance(trees[0], tree.BaseDecisionTree):
        given, sides = _attributes(node), [each.tree_.missing_go_to_left.tolist() for each in trees]
        is_true = [sides[number][i] for number, i in zip(given["nodes_treeids"], given["nodes_nodeids"])]
        _replace(node, "nodes_missing", "nodes_missing_value_tracks_true", is_true)


def _move_thresholds(
    node: onnx.NodeProto, doubles: Sequence[tuple[int, float]], scalers: Sequence[TransformerMixin], rows: np.ndarray
) -> None:
    exact = {(int(feature), float(np.float32(value))): float(value) for feature, value in doubles}
    given = _attributes(node)
    modes, features = np.array(given["nodes_modes"]), np.array(given["nodes_featureids"])
    values = given["nodes_values_as_tensor" if "nodes_values_as_tensor" in given else "nodes_values"]
    values = np.array([exact.get(key, key[1]) for key in zip(features.tolist(), values)])
    is_ordered = np.isin(modes, ("BRANCH_LEQ", "BRANCH_LT"))
    if scalers and not np.all(is_ordered | (modes == "LEAF")):
        raise ValueError("its trees test categories after a scaler")
    tests = np.stack([features, values, modes == "BRANCH_LT"], 1)[is_ordered]
    tests, places = np.unique(tests, axis=0, return_inverse=True)
    values[is_ordered] = _moved(tests, scalers, rows, np.float64 if doubles else np.float32)[places.ravel()]
    _replace(node, "nodes_values", "nodes_values_as_tensor", onnx.numpy_helper.from_array(values))


def _moved(tests: np.ndarray, scalers: Sequence[TransformerMixin], rows: np.ndarray, compared_as: type) -> np.ndarray:
    """The thresholds of these (feature, threshold, is strict), which are sorted, for rows before the scalers."""
    features, thresholds, is_strict = tests[:, 0].astype(int), tests[:, 1], tests[:, 2] == 1
    lines = np.arange(len(tests)) - np.searchsorted(features, features)  # so that one batch holds all the tests

    def holds(x: np.ndarray) -> np.ndarray:
        batch = np.zeros((lines.max(initial=0) + 1, max(rows.shape[1], features.max(initial=0) + 1)), rows.dtype)
        batch[lines, features] = x
        for scaler in scalers:
            batch = np.asarray(scaler.transform(batch))
        scaled = batch[lines, features].astype(compared_as)
        return np.where(is_strict, scaled < thresholds, scaled <= thresholds)

    last = _last_true(holds, len(tests), rows.dtype).astype(rows.dtype)
    # Rows in float64 are rounded on their way in. A value that lay at a threshold then stays on its side.
    return np.where(is_strict, np.nextafter(last, np.inf), last).astype(np.float32)
