"""Cut the numbers of one file into samples of the shape and type that an argument has."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barejax.driver.inputs.specs import type_text
from barejax.errors import CompileError
from barejax.support import dtypes
from barejax.support.signature import Leaf

Kind = Literal["array", "table", "log", "sound"]
NO_FIT, STREAM, EXACT = range(3)


@dataclass(frozen=True)
class Data:
    """The content of a file. A table or a sound has two dimensions, and says less about its shape than an array.

    A log is a table whose rows are known to follow each other in time.
    """

    name: str
    kind: Kind
    values: np.ndarray


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def fit(kind: Kind, found: tuple[int, ...], wanted: tuple[int, ...]) -> int:
    """EXACT for one sample or one on each row. STREAM where consecutive rows have to be gathered into samples."""
    if _squeezed(wanted) in (_squeezed(found), _squeezed(found[1:])):
        return EXACT
    size = math.prod(wanted)
    if kind == "array" or not size:
        return NO_FIT
    rows, columns = found
    if kind != "sound" and (columns == size or (1 in found and rows * columns == size)):
        return EXACT
    continues = columns == 1 or _squeezed(wanted)[1:][-1:] == (columns,)
    enough = rows * columns >= size if kind != "table" else rows * columns % size == 0
    return STREAM if continues and enough else NO_FIT


def own_shape(data: Data) -> tuple[int, ...]:
    return data.values.shape if data.kind == "array" else _squeezed(data.values.shape)


def own_dtype(data: Data) -> np.dtype:
    """The type that JAX would give it. Text and sound have none of their own, and become float32."""
    import jax

    return np.dtype(jax.dtypes.canonicalize_dtype(data.values.dtype)) if data.kind == "array" else dtypes.F32


def _refuse_any(bad: np.ndarray, data: Data, reason: str) -> None:
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        place = (
            f"row {index[0] + 1}, column {index[1] + 1}"
            if data.kind in ("table", "log")
            else f"index {list(map(int, index))}"
        )
        raise CompileError(f"{data.name} has {data.values[index]} at {place}, which {reason}")


def _integers(data: Data, leaf: Leaf, notes: list[str]) -> np.ndarray:
    values, (low, high) = data.values, dtypes.limits(leaf.dtype)
    if values.dtype.kind == "f" and (leaf.scale or data.kind == "sound"):
        _refuse_any(np.isnan(values), data, f"{leaf.dtype} cannot hold")
        scale, zero = (
            (leaf.scale, leaf.zero_point or 0) if leaf.scale else (2 / (high - low + 1), (low + high + 1) // 2)
        )
        steps = values.astype(np.float64) / scale
        stored = np.trunc(steps + np.copysign(0.5, steps)) + zero
        if leaf.scale:
            notes.append(f"{data.name}: real values, quantised with scale {scale:.6g} and zero point {zero}")
        if clipped := int(((stored < low) | (stored > high)).sum()):
            notes.append(f"{data.name}: {clipped:,} values lie outside the range of {leaf.name}, and were clipped")
        return stored.clip(low, min(high, np.nextafter(high + 1, 0))).astype(leaf.dtype)
    if leaf.scale and data.kind in ("table", "log"):
        notes.append(f"{data.name}: whole numbers, taken as already quantised; write 1.0 for a real value")
    numbers = values.astype(np.uint8) if values.dtype == bool else values
    bad = (numbers != np.round(numbers)) | (numbers < low) | (numbers >= high + 1)
    _refuse_any(bad, data, f"{leaf.name} cannot hold as {leaf.dtype}")
    return values.astype(leaf.dtype)


def converted(data: Data, leaf: Leaf, notes: list[str]) -> np.ndarray:
    """The values in the leaf's type. Floats may be rounded; nothing else is changed without a note."""
    if data.values.dtype.kind == "c" and leaf.dtype.kind != "c":
        raise CompileError(f"{data.name} holds complex numbers, and {leaf.name} is {leaf.dtype}")
    if leaf.dtype.kind in "iub":
        return _integers(data, leaf, notes)
    with np.errstate(over="ignore"):
        values = data.values.astype(leaf.dtype)
    _refuse_any(np.isinf(values) & np.isfinite(data.values), data, f"{leaf.name} cannot hold as {leaf.dtype}")
    return values


def cut(data: Data, leaf: Leaf, notes: list[str]) -> np.ndarray:
    """Return the samples along a new first axis."""
    found = data.values.shape
    if fit(data.kind, found, leaf.shape) == NO_FIT:
        contents = {
            "array": f"the shape {list(found)}",
            "table": "{} rows of {} values",
            "log": "{} rows of {} values",
            "sound": "{} frames of {} channel(s)",
        }[data.kind].format(*found)
        raise CompileError(
            f"{data.name} has {contents}, which is neither one sample nor several for "
            f"{leaf.name}, {type_text(leaf.dtype, leaf.shape)}"
        )
    values = converted(data, leaf, notes).reshape(-1)
    count, rest = divmod(values.size, leaf.size) if leaf.size else (1, 0)
    if not count:
        raise CompileError(f"{data.name} holds no samples")
    if rest:
        notes.append(f"{data.name}: left out the last {rest:,} values, which do not fill a block of {leaf.size:,}")
    return values[: count * leaf.size].reshape(count, *leaf.shape)
