"""How far a program's results lie from the reference, over many samples."""

from dataclasses import dataclass

import numpy as np

DEFAULT_RTOL = {
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}


@dataclass(frozen=True)
class Tolerance:
    """A value passes if |value - reference| <= atol + rtol * |reference|.

    Without `rtol`, each float type has its own and integers have none. Without `atol`, it is `rtol` times the largest
    magnitude in the reference array: a sum of large terms that cancel has no small relative error.
    """

    rtol: float | None = None
    atol: float | None = None

    def bounds(self, dtype: np.dtype, reference: np.ndarray) -> tuple[float, float]:
        """The `rtol` and `atol` in effect for one result."""
        sizes = np.abs(reference.astype(complex))
        rtol = DEFAULT_RTOL.get(dtype.name, 0.0) if self.rtol is None else self.rtol
        return rtol, rtol * sizes[np.isfinite(sizes)].max(initial=0) if self.atol is None else self.atol


@dataclass
class Difference:
    """The errors of one result, over the samples so far."""

    name: str
    largest_error: float = 0.0
    worst_sample: int = 0
    values_outside: int = 0
    values: int = 0
    first_failure: str | None = None

    def add(self, sample: int, found: np.ndarray, wanted: np.ndarray, tolerance: Tolerance) -> bool:
        """Return whether this sample passes."""
        self.values += wanted.size
        if found.shape != wanted.shape:
            self.values_outside += wanted.size
            self.first_failure = self.first_failure or f"has the shape {list(found.shape)}, not {list(wanted.shape)}"
            return False
        error, size = _errors(found, wanted)
        rtol, atol = tolerance.bounds(found.dtype, wanted)
        outside = error > atol + rtol * size
        if error.max(initial=0) > self.largest_error:
            self.largest_error, self.worst_sample = float(error.max()), sample
        if outside.any() and not self.first_failure:
            index = np.unravel_index(np.where(outside, error, 0).argmax(), outside.shape)
            self.first_failure = f"at {list(map(int, index))} of sample {sample} is {found[index]}, not {wanted[index]}"
        self.values_outside += int(outside.sum())
        return not outside.any()


def _errors(found: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Absolute errors, and the reference's finite magnitudes. NaN matches only NaN, and an infinity only itself."""
    if found.dtype.kind in "iub" and wanted.dtype.kind in "iub":
        exact = abs(found.astype(object) - wanted.astype(object))  # a double would round 64-bit integers together
        return np.asarray(exact, float), np.abs(wanted.astype(float))
    wide = complex if "c" in (found.dtype.kind, wanted.dtype.kind) else float
    ours, theirs = found.astype(wide), wanted.astype(wide)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0.0, error), np.where(np.isfinite(theirs), np.abs(theirs), 0.0)
