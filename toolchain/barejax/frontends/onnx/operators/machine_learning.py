"""The linear models and the preprocessing of ai.onnx.ml. A label that is text becomes the number of its class."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx.operation import Op, rule, runtime_type
from barejax.frontends.onnx.operators.indexing import take
from barejax.frontends.onnx.operators.reductions import as_index
from barejax.frontends.onnx.reader import check_shape
from barejax.transforms.int8.fixed_point import Array

# In the order of their numbers.
TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda x: x,
    "SOFTMAX": jax.nn.softmax,
    "LOGISTIC": jax.nn.sigmoid,
    "SOFTMAX_ZERO": lambda x: jax.nn.softmax(x, where=abs(x) > 1e-7),
    "PROBIT": lambda x: math.sqrt(2) * lax.erf_inv(2 * x - 1),
}


def rows(op: Op) -> Array:
    require(1 <= op[0].ndim <= 2, "its input must be a row, or a batch of rows")
    return jnp.atleast_2d(op[0]).astype(np.float32)


def floats(op: Op, name: str) -> np.ndarray:
    return np.array(op.attribute(name, []), np.float32)


def transformed(op: Op, scores: Array) -> Array:
    return op.choice("post_transform", TRANSFORMS, "NONE")(scores)


def classes(op: Op) -> np.ndarray:
    numbers = op.attribute("classlabels_ints", op.attribute("classlabels_int64s", []))
    return np.array(numbers or range(len(op.attribute("classlabels_strings"))), np.int64)


def label(op: Op, scores: Array) -> Array:
    """Of the first class with the highest score."""
    best, labels = lax.argmax(scores, 1, np.int32), classes(op)
    return as_index(best) if np.array_equal(labels, np.arange(len(labels))) else _picked(labels, best)


def _picked(table: np.ndarray, index: Array) -> Array:
    fits = table.dtype.kind == "f" or np.array_equal(table.astype(runtime_type(table.dtype)), table)
    require(fits, "its values do not fit in 32 bits: turn jax_enable_x64 on")
    return jnp.take(table.astype(runtime_type(table.dtype)), index, mode="clip")


def _linear(op: Op) -> Array:
    x, intercepts = rows(op), floats(op, "intercepts")
    scores = x @ floats(op, "coefficients").reshape(-1, x.shape[1]).T
    return scores + intercepts if intercepts.size else scores


@rule("LinearRegressor")
def _linear_regressor(op: Op) -> Array:
    return transformed(op, _linear(op))


@rule("LinearClassifier")
def _linear_classifier(op: Op) -> list[Array]:
    scores = _linear(op)
    if scores.shape[1] == 1 and len(classes(op)) == 2:
        scores = jnp.concatenate([-scores, scores], 1)
    return [label(op, scores), transformed(op, scores)]


@rule("Scaler")
def _scaler(op: Op) -> Array:
    offset, scale = (np.array(op.attribute(name, [n]), np.float32) for name, n in (("offset", 0), ("scale", 1)))
    return (op[0].astype(np.float32) - offset) * scale


@rule("Normalizer")
def _normalizer(op: Op) -> Array:
    x = op[0].astype(np.float32)
    norms = {"MAX": x.max(-1), "L1": abs(x).sum(-1), "L2": jnp.sqrt((x * x).sum(-1))}
    norm = op.choice("norm", norms, "MAX")[..., None]
    return x / jnp.where(norm == 0, 1, norm)


@rule("Binarizer")
def _binarizer(op: Op) -> Array:
    return (op[0] > op.attribute("threshold", 0.0)).astype(op[0].dtype)


@rule("Imputer")
def _imputer(op: Op) -> Array:
    x, kind = op[0], "int64" if op[0].dtype.kind in "iu" else "float"
    replaced = op.attribute(f"replaced_value_{kind}", 0)
    is_missing = jnp.isnan(x) if math.isnan(replaced) else x == replaced
    return jnp.where(is_missing, np.array(op.attribute(f"imputed_value_{kind}s"), x.dtype), x)


@rule("ArrayFeatureExtractor")
def _extract(op: Op) -> Array:
    x = np.arange(op[0].size, dtype=runtime_type(np.int64)) if op[0].dtype == object else op[0]
    return take(x.reshape(1, -1) if x.ndim == 1 else x, op[1].ravel(), max(x.ndim - 1, 1))


@rule("FeatureVectorizer")
def _vectorize(op: Op) -> Array:
    pieces = [jnp.atleast_2d(x).astype(np.float32) for x in op.arrays]
    widths = zip((x.reshape(len(x), -1) for x in pieces), op.attribute("inputdimensions"), strict=True)
    return jnp.concatenate([lax.pad(x, np.float32(0), [(0, 0, 0), (0, n - x.shape[1], 0)]) for x, n in widths], 1)


@rule("OneHotEncoder")
def _one_hot(op: Op) -> Array:
    require("cats_int64s" in op.attributes, "categories that are text are not supported")
    return (as_index(op[0])[..., None] == np.array(op.attribute("cats_int64s"))).astype(np.float32)


@rule("LabelEncoder")
def _encode(op: Op) -> Array:
    def table(side: str) -> np.ndarray:
        for kind, dtype in (("int64s", np.int64), ("floats", np.float32), ("tensor", None)):
            if f"{side}_{kind}" in op.attributes:
                return np.asarray(op.attribute(f"{side}_{kind}"), dtype)
        return np.array([], object)

    x, keys, values = op[0], table("keys"), table("values")
    require(object not in (keys.dtype, values.dtype), "keys and values that are text are not supported")
    default = op.attribute("default_float", -0.0) if values.dtype.kind == "f" else op.attribute("default_int64", -1)
    values = np.append(values, np.asarray(op.attribute("default_tensor", default), values.dtype))
    if keys.dtype.kind == "i" and 0 <= keys.min() <= keys.max() < 4 * len(keys) + 16:
        dense = np.full(keys.max() + 3, values[-1])
        dense[keys + 1] = values[:-1]
        return _picked(dense, x.clip(-1, int(keys.max()) + 1).astype(np.int32) + 1)
    check_shape((*x.shape, len(keys)))
    matches = (x[..., None] == keys) | jnp.isnan(x[..., None]) & np.isnan(keys)
    return _picked(values, jnp.where(matches, np.arange(len(keys), dtype=np.int32), len(keys)).min(-1))
