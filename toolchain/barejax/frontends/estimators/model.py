"""Picks the result that a method gives from the converted model, and checks it against the method itself."""

import contextlib
import warnings
from collections.abc import Sequence
from types import MethodType
from typing import Any, TypeGuard

import jax
import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.pipeline import Pipeline

from barejax.errors import BarejaxWarning, CompileError, summary
from barejax.frontends.estimators.conversion import to_onnx
from barejax.frontends.models import Model, result_types
from barejax.frontends.onnx.model import import_model
from barejax.frontends.onnx.operation import runtime_type
from barejax.support.jax_internals import inlined
from barejax.support.signature import Leaf
from barejax.transforms.int8.fixed_point import Array

METHODS = ("predict", "predict_proba", "decision_function", "transform")
_PROBES = 32
_MOST_DIFFERING = 0.1  # float32 may tip a few rows over a boundary


def imported(method: MethodType, examples: Sequence[Any], compact: bool) -> Model:
    estimator, name = method.__self__, method.__name__
    subject = f"{type(estimator).__name__}.{name}"
    if name not in METHODS:
        raise CompileError(f"{subject} cannot be compiled: the methods that can are {', '.join(METHODS)}")
    if len(examples) != 1 or len(shape := tuple(np.shape(examples[0]))) != 2 or 0 in shape:
        raise CompileError(f"{subject} takes one example, a batch of rows\n  try: X[:1]")
    probes, expected = _probed(method, examples[0], subject)
    labels = np.asarray(estimator.classes_) if name == "predict" and _is_classifier(estimator) else None
    if labels is not None and labels.ndim != 1:
        raise CompileError(f"{subject} has several outputs, which is not supported for a classifier")
    if expected.dtype.kind in "OUS":
        if labels is None:
            raise CompileError(f"{subject} gives text, which a compiled program cannot")
        warnings.warn(f"{subject} gives text, so the program gives the index in classes_", BarejaxWarning, stacklevel=2)
        expected = (expected[:, None] == labels).argmax(1)
    graph = to_onnx(estimator, name, probes)
    dtype = runtime_type(np.float32 if expected.dtype.kind == "f" else expected.dtype)

    def build(shape: tuple[int, ...], compact: bool) -> Model:
        inputs = (Leaf("rows", shape, np.dtype(np.float32)),)
        converted = import_model(graph, subject, inputs, compact, is_file=False)

        def function(rows: Array) -> Array:
            results = jax.tree.leaves(converted.function(rows))
            result = results[0 if name == "predict" else -1].reshape(len(rows), -1)
            # For two classes, a decision function is the score of the second.
            return (result[:, -1] if expected.ndim == 1 else result).astype(dtype)

        jitted = inlined(function)
        (result,) = result_types(jitted, inputs)
        return Model(jitted, inputs, (Leaf("result", result.shape, result.dtype),), file=converted.file)

    with jax.core.eval_context():
        _check(subject, np.asarray(build(probes.shape, True).function(probes.astype(np.float32))), expected)
    return build(shape, compact)


def _is_classifier(estimator: object) -> TypeGuard[ClassifierMixin]:
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return hasattr(last, "__sklearn_tags__") and is_classifier(last)


def _probed(method: MethodType, example: object, subject: str) -> tuple[np.ndarray, np.ndarray]:
    """The example's rows and some near them, with what the library gives for them."""
    rows = np.ones(example.shape, example.dtype) if isinstance(example, jax.ShapeDtypeStruct) else np.asarray(example)
    if rows.dtype.kind not in "biuf":
        raise CompileError(f"the rows for {subject} must hold numbers only, not {rows.dtype}")
    rows = rows[:_PROBES].astype(np.float32 if rows.dtype == np.float32 else np.float64)
    generator = np.random.default_rng(0)
    picked = rows[generator.integers(len(rows), size=_PROBES)]
    near = (picked * generator.uniform(0.5, 1.5, picked.shape)).astype(np.float32).astype(rows.dtype)

    def call(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with warnings.catch_warnings(action="ignore"):
            result = method(rows.copy())
        return rows, result.toarray() if sparse.issparse(result) else np.asarray(result)

    with contextlib.suppress(Exception):  # it may take only the categories that it knows
        return call(np.concatenate([rows, near]))
    try:
        return call(rows)
    except Exception as error:
        raise CompileError(f"{subject} fails on its example, as an array: {summary(error)}") from error


def _check(subject: str, got: np.ndarray, expected: np.ndarray) -> None:
    """The converters ignore some settings of some estimators, and say nothing."""
    if got.shape != expected.shape:
        difference = f"results of the shape {list(got.shape[1:])} for a row, not {list(expected.shape[1:])}"
    else:
        scale = np.abs(np.nan_to_num(expected.astype(float))).max(initial=0) if expected.dtype.kind == "f" else 0
        agrees = np.isclose(got, expected, 0, 2e-3 * scale, equal_nan=True).reshape(len(got), -1).all(1)
        if np.mean(~agrees) <= _MOST_DIFFERING:
            return
        first = int(np.argmin(agrees))
        difference = (
            f"other results on {np.sum(~agrees)} of {len(got)} test rows, such as "
            f"{np.ravel(got[first])[:4]} for {np.ravel(expected[first])[:4]}"
        )
    raise CompileError(
        f"{subject} cannot be compiled faithfully: its ONNX form gives {difference}\n"
        "  the converter may ignore one of its settings, or the model may need more precision than float32"
    )
