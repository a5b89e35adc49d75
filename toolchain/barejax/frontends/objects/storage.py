"""The type of a field's value: as CPython has it, as it is stored, and as converted code sees it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import CompileError
from barejax.frontends import python
from barejax.frontends.calling import is_key
from barejax.frontends.numpy import arrays, rotation, values
from barejax.frontends.numpy.values import INT, Kind
from barejax.frontends.objects.numbers import is_option, is_plain, is_rotation, shape_of
from barejax.frontends.python import choices
from barejax.frontends.python.choices import Choice
from barejax.support import dtypes


class NumberType(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def meaning(self) -> str: ...

    def is_like(self, value: object) -> bool:
        """Whether widening would be enough to hold it."""

    def widened(self, value: object) -> NumberType: ...

    def can_hold(self, value: object) -> bool:
        """A value of CPython's that is like this type."""

    def entered(self, array: jax.Array) -> object: ...

    def stored(self, value: object) -> jax.Array: ...

    def in_python(self, array: np.ndarray) -> object: ...

    def from_python(self, value: object) -> np.ndarray: ...


@dataclass(frozen=True)
class Numbers:
    shape: tuple[int, ...]
    dtype: np.dtype = dtypes.BOOL
    kinds: frozenset[Kind] = frozenset()  # all that it has had in CPython
    least: float = 0  # of the Python ints among those, as far as -2 and 2
    most: float = 0
    is_jax: bool = False
    meaning = ""

    @property
    def _kind(self) -> Kind:
        """`self.total = 0` takes on NumPy's type. A larger Python int must not wrap as that would."""
        is_unsigned = any(kind.dtype.kind == "u" for kind in self.kinds)
        stays_python = max(-self.least, self.most) > 1 or self.least < 0 and is_unsigned
        kinds = [INT if stays_python and kind.is_whole and not self.shape else kind for kind in self.kinds]
        dtype = np.result_type(*(kind.one for kind in kinds))
        return Kind(dtype, all(kind.is_python for kind in kinds))

    def is_like(self, value: object) -> bool:
        return is_plain(value) and shape_of(value) == self.shape

    def widened(self, value: object) -> Numbers:
        spans = arrays.read(value).spans
        wider = replace(self, kinds=self.kinds | frozenset(spans), is_jax=self.is_jax or isinstance(value, jax.Array))
        if INT in spans:
            wider = replace(
                wider, least=min(self.least, max(spans[INT].low, -2)), most=max(self.most, min(spans[INT].high, 2))
            )
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(wider._kind.dtype))
        if wider._kind.is_elastic:  # a counter stays in 32 bits, where its next value can be bounded and checked
            is_large = isinstance(value, int) and not -(2**31) <= value < 2**32
            least = dtypes.I32 if wider._kind == INT and not is_large else dtype
            is_wide_enough = self.dtype.kind in "iu" and self.dtype.itemsize >= least.itemsize
            dtype = python.state_dtype(value, self.dtype if is_wide_enough else least)
        return replace(wider, dtype=dtype)

    def can_hold(self, value: object) -> bool:
        array = np.asarray(value)
        if self.dtype.kind not in "biu":
            return array.dtype.kind != "c" or self.dtype.kind == "c"
        low, high = (0, 1) if self.dtype == dtypes.BOOL else dtypes.limits(self.dtype)
        return array.dtype.kind != "c" and all(x % 1 == 0 and low <= x <= high for x in array.reshape(-1).tolist())

    def entered(self, array: jax.Array) -> jax.Array | arrays.Array | values.Value:
        return array if self.is_jax else arrays.fresh(values.make(array, self._kind))

    def stored(self, value: object) -> jax.Array:
        return jnp.asarray(python.stored(value, self.dtype)).astype(self.dtype)

    def in_python(self, array: np.ndarray) -> object:
        if self.is_jax:
            return jnp.asarray(array)
        return array.item() if self._kind.is_python else array.astype(self._kind.dtype)[()]

    def from_python(self, value: object) -> np.ndarray:
        return np.asarray(value).astype(self.dtype)


@dataclass(frozen=True)
class Options:
    """The members of an enum, or some strings."""

    options: Mapping[int, object]
    shape = ()
    dtype = dtypes.I32

    @property
    def meaning(self) -> str:
        return ", ".join(f"{code}: {getattr(option, 'name', option)}" for code, option in self.options.items())

    def is_like(self, value: object) -> bool:
        return is_option(value) or Choice(None, self.options).is_integer and Numbers(()).is_like(value)

    def widened(self, value: object) -> NumberType:
        if not is_option(value):
            return Numbers(()).widened(max(self.options, key=abs)).widened(value)
        options = dict(self.options)
        option: Any
        for option in value.options.values() if isinstance(value, Choice) else [value]:
            more = choices.members(type(option)) if isinstance(option, enum.Enum) else {}
            for code, new in (more | {choices.code_of(option): option}).items():
                if (old := options.setdefault(code, new)) != new:
                    raise CompileError(f"one attribute holds {old!r} and {new!r}, which a device cannot tell apart")
        return Options(options)

    def can_hold(self, value: object) -> bool:
        return value in self.options.values()

    def entered(self, array: jax.Array) -> Choice:
        return Choice(array, self.options)

    def stored(self, value: object) -> jax.Array:
        return jnp.asarray(python.stored(value, self.dtype), self.dtype)

    def in_python(self, array: np.ndarray) -> object:
        return self.options.get(int(array), int(array))

    def from_python(self, value: Any) -> np.ndarray:
        return np.array(choices.code_of(value) if choices.is_option(value) else value, self.dtype)


@dataclass(frozen=True)
class Keys:
    """JAX's random keys."""

    shape: tuple[int, ...]
    implementation: Any
    dtype = dtypes.U32
    meaning = "a random key"

    def is_like(self, value: object) -> bool:
        return is_key(value) and type_of(value) == self

    def widened(self, value: object) -> Keys:
        return self

    can_hold = is_like

    def entered(self, array: Any) -> jax.Array:
        return jax.random.wrap_key_data(array, impl=self.implementation)

    def stored(self, value: Any) -> jax.Array:
        return jax.random.key_data(value)

    in_python = entered

    def from_python(self, value: object) -> np.ndarray:
        return np.asarray(self.stored(value))


@dataclass(frozen=True)
class Rotations:
    """SciPy's, as quaternions."""

    quaternions: Numbers
    meaning = "a rotation, as x, y, z, w"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.quaternions.shape

    @property
    def dtype(self) -> np.dtype:
        return self.quaternions.dtype

    def is_like(self, value: object) -> bool:
        return is_rotation(value) and self.quaternions.is_like(value.as_quat())

    def widened(self, value: object) -> Rotations:
        return self

    can_hold = is_like

    def entered(self, array: jax.Array) -> rotation.Rotation:
        return rotation.Rotation(cast(arrays.Array, self.quaternions.entered(array)))

    def stored(self, value: Any) -> jax.Array:
        return self.quaternions.stored(value.as_quat())

    def in_python(self, array: np.ndarray) -> object:
        from scipy.spatial.transform import Rotation

        return Rotation.from_quat(array)

    def from_python(self, value: Any) -> np.ndarray:
        return self.quaternions.from_python(value.as_quat())


def type_of(value: Any) -> NumberType:
    if is_option(value):
        return Options({}).widened(value)
    if is_rotation(value):
        return Rotations(Numbers(shape_of(value.as_quat())).widened(np.float64(0)))
    if is_key(value):
        return Keys(jax.eval_shape(jax.random.key_data, value).shape, value.dtype._impl)
    return Numbers(shape_of(value)).widened(value)
