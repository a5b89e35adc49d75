"""`scipy.spatial.transform.Rotation` of run-time values: one rotation, or a row of them, as unit quaternions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import jax
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building
from barejax.frontends.numpy.values import NdArray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.spatial import transform


def _floats(thing: object) -> NdArray:
    return building.array(thing, float)


def _parts(array: NdArray) -> list[NdArray]:
    return [array[..., at] for at in range(array.shape[-1])]


def _joined(parts: Sequence[ArrayLike]) -> NdArray:
    shape = np.broadcast_shapes(*map(np.shape, parts))
    return np.stack([np.broadcast_to(part, shape) for part in parts], -1)


def _unit(quaternion: NdArray) -> NdArray:
    return quaternion / np.linalg.norm(quaternion, axis=-1, keepdims=True)


def _product(p: NdArray, q: NdArray) -> NdArray:
    (a, b, c, d), (x, y, z, w) = _parts(p), _parts(q)
    return _joined(
        [
            d * x + a * w + b * z - c * y,
            d * y + b * w + c * x - a * z,
            d * z + c * w + a * y - b * x,
            d * w - a * x - b * y - c * z,
        ]
    )


def _canonical(quaternion: NdArray) -> NdArray:
    """The first of w, x, y and z that is not zero is positive."""
    x, y, z, w = _parts(quaternion)
    first = functools.reduce(lambda later, part: np.where(part != 0, part, later), (y, x, w), z)
    return quaternion * np.where(first < 0, -1.0, 1.0)[..., None]


def _axes(seq: str) -> list[int]:
    if not 1 <= len(seq) <= 3 or not (set(seq) <= set("xyz") or set(seq) <= set("XYZ")):
        raise ValueError(f"expected up to three axes from xyz or from XYZ, and got {seq!r}")
    return ["xyz".index(letter) for letter in seq.lower()]


@jax.tree_util.register_pytree_node_class
class Rotation:
    def __init__(self, quaternion: NdArray) -> None:
        self._quaternion = quaternion

    def tree_flatten(self) -> tuple[tuple[NdArray], None]:
        return (self._quaternion,), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Sequence[NdArray]) -> Rotation:
        return cls(*children)

    @classmethod
    def of(cls, rotation: Rotation | transform.Rotation) -> Rotation:
        return rotation if isinstance(rotation, cls) else cls(rotation.as_quat())

    @classmethod
    def from_quat(cls, quat: ArrayLike, *, scalar_first: bool = False) -> Rotation:
        return cls(_unit(np.roll(_floats(quat), -1, -1) if scalar_first else _floats(quat)))

    @classmethod
    def from_rotvec(cls, rotvec: ArrayLike, degrees: bool = False) -> Rotation:
        vector = np.deg2rad(_floats(rotvec)) if degrees else _floats(rotvec)
        angle = np.linalg.norm(vector, axis=-1, keepdims=True)
        scale = np.where(angle < 1e-3, 0.5 - angle**2 / 48, np.sin(angle / 2) / np.maximum(angle, 1e-3))
        return cls(np.concatenate([vector * scale, np.cos(angle / 2)], -1))

    @classmethod
    def from_euler(cls, seq: str, angles: ArrayLike, degrees: bool = False) -> Rotation:
        halves = building.array(angles, float, ndmin=1) * (np.pi / 360 if degrees else 0.5)
        turns = [
            _joined([np.sin(half) if at == axis else 0.0 for at in range(3)] + [np.cos(half)])
            for axis, half in zip(_axes(seq), _parts(halves), strict=True)
        ]
        return cls(functools.reduce(_product, turns if seq.isupper() else turns[::-1]))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Rotation:
        m = _floats(matrix)
        for _ in range(6):  # Newton's steps to the nearest orthogonal matrix, as SciPy also takes that
            rows = [m[..., at, :] for at in range(3)]
            cofactors = np.stack([np.cross(rows[at - 2], rows[at - 1]) for at in range(3)], -2)
            size = np.cbrt((rows[0] * cofactors[..., 0, :]).sum(-1))[..., None, None]
            m = (m / size + cofactors / size**2) / 2
        (a, b, c), (d, e, f), (g, h, i) = (_parts(m[..., at, :]) for at in range(3))
        candidates = [
            [1 + a - e - i, d + b, g + c, h - f],
            [b + d, 1 - a + e - i, h + f, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
        best = np.argmax(_joined([a, e, i, a + e + i]), -1)[..., None]
        return cls(_unit(np.select([best == at for at in range(4)], list(map(_joined, candidates)))))

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> NdArray:
        quaternion = _canonical(self._quaternion) if canonical else self._quaternion.copy()
        return np.roll(quaternion, 1, -1) if scalar_first else quaternion

    def as_matrix(self) -> NdArray:
        x, y, z, w = _parts(self._quaternion)
        rows = [
            [x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), z * z - x * x - y * y + w * w],
        ]
        return np.stack(list(map(_joined, rows)), -2)

    def magnitude(self) -> Any:
        return 2 * np.arctan2(np.linalg.norm(self._quaternion[..., :3], axis=-1), abs(self._quaternion[..., 3]))

    def as_rotvec(self, degrees: bool = False) -> NdArray:
        angle = self.magnitude()[..., None]
        scale = np.where(angle < 1e-3, 2 + angle**2 / 12, angle / np.sin(np.maximum(angle, 1e-3) / 2))
        return _canonical(self._quaternion)[..., :3] * scale * (180 / np.pi if degrees else 1)

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> NdArray:
        """By the method of Bernardes and Viollet. In gimbal lock the third angle is 0."""
        i, j, k = _axes(seq) if seq.islower() else _axes(seq)[::-1]
        is_proper, q = i == k, _parts(self._quaternion)
        k = 3 - i - j
        sign = (i - j) * (j - k) * (k - i) // 2
        a, b, c, d = (q[3], q[i], q[j], q[k] * sign)
        a, b, c, d = (a, b, c, d) if is_proper else (a - c, b + d, c + a, d - b)
        middle, total, gap = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b)), np.arctan2(b, a), np.arctan2(d, c)
        is_flat, is_reversed = abs(middle) <= 1e-6, abs(middle - np.pi) <= 1e-6
        gap = np.where(is_flat, -total if seq.islower() else total, gap)
        total = np.where(is_reversed, -gap if seq.islower() else gap, total)
        first, last = total - gap, (total + gap) * (1 if is_proper else sign)
        angles = _joined([first, middle if is_proper else middle - np.pi / 2, last][:: 1 if seq.islower() else -1])
        angles = angles - np.where(abs(angles) > np.pi, np.copysign(2 * np.pi, angles), 0)
        return np.rad2deg(angles) if degrees else angles

    def apply(self, vectors: ArrayLike, inverse: bool = False) -> NdArray:
        matrix = (self.inv() if inverse else self).as_matrix()
        return (matrix @ _floats(vectors)[..., None])[..., 0]

    def inv(self) -> Rotation:
        return Rotation(self._quaternion * np.array([-1.0, -1, -1, 1]))

    def __mul__(self, other: Rotation | transform.Rotation) -> Rotation:
        return Rotation(_unit(_product(self._quaternion, Rotation.of(other)._quaternion)))

    def __rmul__(self, other: Rotation | transform.Rotation) -> Rotation:
        return Rotation.of(other) * self

    def __pow__(self, exponent: ArrayLike) -> Rotation:
        return Rotation.from_rotvec(self.as_rotvec() * exponent)

    def __getitem__(self, index: object) -> Rotation:
        return Rotation(arrays.copied(self._quaternion)[index].copy())

    def __len__(self) -> int:
        if self.single:
            raise TypeError("a single rotation has no len()")
        return len(self._quaternion)

    @property
    def single(self) -> bool:
        return self._quaternion.ndim == 1

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name in ("shape", "dtype"):
            raise AttributeError(name)
        raise session.refusal(
            f"Rotation.{name} cannot be compiled for run-time values\n  try: the methods in docs/numpy.md"
        )


def is_scipys(thing: object) -> bool:
    return type(thing).__name__ == "Rotation" and type(thing).__module__.startswith("scipy.")


def in_place_of(function: Any) -> Callable[..., object] | None:
    """What stands for a method or constructor of SciPy's class, or None."""
    if is_scipys(owner := getattr(function, "__self__", None)):
        return getattr(Rotation.of(owner), function.__name__)
    kind, _, name = getattr(function, "__qualname__", "").partition(".")
    return getattr(Rotation, name, None) if kind == "Rotation" and name.startswith("from_") else None
