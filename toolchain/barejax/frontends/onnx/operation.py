"""One node of a model together with its operands, as the rule that translates it sees them."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np

from barejax.frontends.models import Unsupported, require
from barejax.frontends.onnx.values import Scaled, Tabulated, Value, module_for
from barejax.transforms.int8.fixed_point import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_REQUIRED = object()
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
Function = Callable[["Op"], Any]  # returns an array or a Value, or a list of them


class Layout(enum.Enum):
    """Which operands a rule can take with their channels last. It gets the others in the file's order."""

    FILE = enum.auto()
    FIRST = enum.auto()
    ALL = enum.auto()
    IMAGE = enum.auto()  # the first, always


@dataclass(frozen=True)
class Rule:
    function: Function
    layout: Layout = Layout.FILE
    selects: bool = False  # it only picks elements of its first operand, so it serves quantised ones as they are
    is_elementwise: bool = False


RULES: dict[str, Rule] = {}


def rule(names: str, layout: Layout = Layout.FILE, **traits: bool) -> Callable[[Function], Function]:
    """Operators of other domains than ONNX's own two are named `domain.Name`."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), Rule(function, layout, **traits)))
        return function

    return register


def runtime_type(dtype: DTypeLike) -> np.dtype:
    """64 bits are 32 unless JAX has them on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


@dataclass(frozen=True)
class Op:
    name: str
    version: int  # of its domain's opset
    values: Sequence[Value | None]
    attributes: Mapping[str, Any]  # a subgraph is a function from Values to a list of Values
    wanted: Sequence[bool]  # which outputs the node names
    layout: Layout
    apply: Callable[[str, Sequence[Value | None], Mapping[str, object]], Value]  # another operator
    compact: bool  # less code is worth more than speed

    @functools.cached_property
    def _following(self) -> list[Value]:
        count = {Layout.FILE: 0, Layout.ALL: len(self.values)}.get(self.layout, 1)
        return [value for value in self.values[:count] if value]

    @functools.cached_property
    def rank(self) -> int:
        return max(value.array.ndim for value in self._following) if self._following else self[0].ndim

    @functools.cached_property
    def channels_last(self) -> bool:
        ranks = {value.array.ndim for value in self._following if value.channels_last}
        return self.layout is Layout.IMAGE or bool(ranks) and ranks == {self.rank}

    @functools.cached_property
    def _operands(self) -> list[Value | None]:
        count = 0 if not self.channels_last else len(self.values) if self.layout is Layout.ALL else 1
        return [
            value and (value.with_channels_last(self.rank) if i < count else value.in_file_order())
            for i, value in enumerate(self.values)
        ]

    @property
    def is_constant(self) -> bool:
        return all(value.is_constant for value in self.values if value)

    @property
    def xp(self) -> ModuleType:
        return module_for(*(value.array for value in self.values if value))

    def has(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def wants(self, index: int) -> bool:
        return index < len(self.wanted) and self.wanted[index]

    def value(self, index: int) -> Value:
        value = self._operands[index] if index < len(self.values) else None
        if value is None:
            raise Unsupported(f"input {index} is missing")
        return value

    def __getitem__(self, index: int) -> Array:
        array = self.value(index).array
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf" or self.is_constant:
            return array
        narrow = array.astype(runtime_type(array.dtype), copy=False)
        fits = array.dtype.kind == "f" or narrow is array or np.array_equal(narrow, array)
        require(fits, f"input {index} does not fit in 32 bits: turn jax_enable_x64 on")
        return narrow

    def get(self, index: int, default: Array = None) -> Array:
        return self[index] if self.has(index) else default

    @property
    def arrays(self) -> list[Array]:
        return [self[index] for index in range(len(self.values))]

    def constant(self, index: int) -> np.ndarray:
        require(self.value(index).is_constant, f"input {index} decides a shape, so it must be a constant")
        return self.value(index).array

    def attribute(self, name: str, default: object = _REQUIRED) -> Any:
        require(name in self.attributes or default is not _REQUIRED, f"it has no attribute {name}")
        return self.attributes.get(name, default)

    def choice(self, name: str, choices: Mapping[_Key, _Item], default: object = _REQUIRED) -> _Item:
        chosen = self.attribute(name, default)
        require(chosen in choices, f"its {name} {chosen!r} is not supported")
        return choices[chosen]

    def numbers(self, index: int, name: str = "", default: object = _REQUIRED) -> Any:
        """A list of constants, from an input or from the attribute that older opsets have in its place."""
        if self.has(index) or not name and default is _REQUIRED:
            return self.constant(index).ravel().tolist()
        found = self.attribute(name, default)
        return found if found is None else np.ravel(found).tolist()

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Where an axis of the file is in the operands."""
        rank = self.rank if rank is None else rank
        require(-rank <= axis < rank, f"there is no axis {axis} among {rank}")
        axis %= rank
        return axis if not self.channels_last or axis == 0 else rank - 1 if axis == 1 else axis - 1

    def along(self, axis: int, vector: Array) -> Array:
        """A scalar, or a vector that broadcasts along an axis of the file."""
        if vector.size == 1:
            return vector.reshape(())
        return vector.reshape([-1 if i == self.axis(axis) else 1 for i in range(self.rank)])

    def result(self, array: Array, form: Scaled | Tabulated | None = None) -> Value:
        return Value(np.asarray(array) if isinstance(array, np.generic) else array, form, self.channels_last)
