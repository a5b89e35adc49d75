"""A method of a fitted scikit-learn, XGBoost or LightGBM model as a JAX function, through its ONNX converter."""

import inspect
from collections.abc import Sequence
from types import MethodType
from typing import TypeGuard

from barejax.frontends.models import Model, require_packages

LIBRARIES = ("sklearn", "xgboost", "lightgbm")


def is_estimator(thing: object) -> bool:
    return hasattr(thing, "fit") and any(_is_in_library(kind) for kind in type(thing).__mro__)


def _is_in_library(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in LIBRARIES


def is_estimator_method(source: object) -> TypeGuard[MethodType]:
    """A method that a user's own estimator defines is an ordinary function."""
    function = inspect.unwrap(source.__func__) if isinstance(source, MethodType) else None
    return _is_in_library(function)


def import_estimator(method: MethodType, examples: Sequence[object], compact: bool) -> Model:
    require_packages(f"{type(method.__self__).__name__}.{method.__name__}", "sklearn", "onnx", "skl2onnx")
    from barejax.frontends.estimators.model import imported

    return imported(method, examples, compact)
