"""Calls the ONNX converters, with the settings that each method needs."""

import contextlib
import copy
import io
import warnings

import numpy as np
import onnx
import skl2onnx
from skl2onnx.common import shape_calculator
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import Pipeline

from barejax.errors import BarejaxError, CompileError, summary
from barejax.frontends.estimators import thresholds
from barejax.frontends.estimators.isolation import convert_isolation_forest
from barejax.frontends.models import require_packages

_OPSETS = {"": 18, "ai.onnx.ml": 3}


def to_onnx(estimator: object, method: str, rows: np.ndarray) -> onnx.ModelProto:
    """`rows` have the width and the type of those that the estimator is to get."""
    estimator = getattr(estimator, "best_estimator_", estimator)  # of a search
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    scalers = thresholds.foldable_scalers(estimator)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            model = _converted(last if scalers else estimator, last, method, rows.shape[1])
            thresholds.make_exact(
                model, last, scalers, rows if scalers or last is estimator else rows.astype(np.float32)
            )
    except BarejaxError:
        raise
    except Exception as error:  # the converters raise anything
        raise CompileError(f"{type(estimator).__name__} cannot be converted to ONNX: {summary(error)}") from error
    return model


def _converted(estimator: object, last: object, method: str, width: int) -> onnx.ModelProto:
    library = type(last).__module__.partition(".")[0]
    if library in ("xgboost", "lightgbm"):
        require_packages(type(last).__name__, "sklearn", "onnxmltools")
        if type(last).__name__ == "Booster":
            import onnxmltools
            from onnxmltools.convert.common import data_types

            inputs = [("rows", data_types.FloatTensorType([None, width]))]
            model = getattr(onnxmltools, f"convert_{library}")(last, initial_types=inputs)
            del model.graph.output[:-1]  # a booster predicts probabilities
            return model
        _register(last, library)
    if method == "decision_function" and getattr(last, "probability", False) is True:
        estimator, last = _without_probabilities(estimator, last)
    options = {"raw_scores": True} if method == "decision_function" and is_classifier(last) else {}
    return skl2onnx.convert_sklearn(
        estimator,
        initial_types=[("rows", FloatTensorType([None, width]))],
        target_opset=_OPSETS,
        options={id(last): options} if options else None,
        custom_conversion_functions={IsolationForest: convert_isolation_forest},
    )


def _without_probabilities(estimator: BaseEstimator, machine: BaseEstimator) -> tuple[BaseEstimator, BaseEstimator]:
    """An SVM that has probabilities is converted to give them, whatever is asked for."""
    plain = copy.copy(machine)
    plain.probability, plain._probA, plain._probB = False, np.empty(0), np.empty(0)
    return plain if estimator is machine else Pipeline([*estimator.steps[:-1], ("last", plain)]), plain


def _register(estimator: BaseEstimator, library: str) -> None:
    """As the manual of skl2onnx has it, so that these libraries' models can end a pipeline."""
    if library == "xgboost":
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost as convert
    else:
        from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm as convert
    kind = "classifier" if is_classifier(estimator) else "regressor"
    shapes = getattr(shape_calculator, f"calculate_linear_{kind}_output_shapes")
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]} if kind == "classifier" else None
    skl2onnx.update_registered_converter(type(estimator), type(estimator).__name__, shapes, convert, options=options)
