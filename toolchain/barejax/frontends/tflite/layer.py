"""One operator of a model together with its operands, as the rule that translates it sees them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.frontends.models import Unsupported, require
from barejax.frontends.tflite.reader import Tensor
from barejax.transforms.int8.affine import UNBOUNDED, Affine, Bounds
from barejax.transforms.int8.fixed_point import Array

FLOAT, INT8, INT16, INT32, UINT8, BOOL = map(np.dtype, ("float32", "int8", "int16", "int32", "uint8", "bool"))

# The current value of each of the model's variables.
State = list[Array]

# By the schema's ActivationFunctionType.
_ACTIVATION_BOUNDS: dict[int, Bounds] = {0: UNBOUNDED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_PADDINGS = {0: "SAME", 1: "VALID"}


def affine_of(tensor: Tensor) -> Affine:
    """The scale and zero point of a tensor that has one of each."""
    require(
        tensor.dtype.kind in "iu" and len(tensor.scales) == len(tensor.zero_points) == 1,
        f"tensor {tensor.name!r} must be an integer with one scale and zero point",
    )
    scale, zero_point, limits = float(tensor.scales[0]), int(tensor.zero_points[0]), np.iinfo(tensor.dtype)
    require(0 < scale < math.inf, f"tensor {tensor.name!r} has a scale of {scale}")
    require(limits.min <= zero_point <= limits.max, f"tensor {tensor.name!r} has a zero point of {zero_point}")
    return Affine(scale, zero_point, tensor.dtype)


@dataclass(frozen=True)
class Layer:
    inputs: Sequence[Tensor | None]
    values: Sequence[Array | None]  # NumPy arrays for constants
    outputs: Sequence[Tensor]
    options: Mapping[str, Any]
    state: State
    slots: Mapping[int, int]  # where in `state` the inputs that are variables live, by their position
    call: Callable[[int, Sequence[Array], State], list[Array]]  # runs a subgraph

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def is_quantized(self) -> bool:
        return self.input(0).dtype in (INT8, INT16)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise Unsupported(f"input {index} is missing")
        return tensor

    def value(self, index: int) -> Array:
        self.input(index)
        return self.values[index]

    def constant(self, index: int) -> np.ndarray:
        value = self.value(index)
        require(isinstance(value, np.ndarray), f"input {index} must be a constant")
        return value

    def integers(self, index: int) -> list[int]:
        """A short constant such as axes, sizes or paddings, flattened."""
        value = self.constant(index)
        require(value.dtype.kind == "i" and value.size <= 256, f"input {index} must be a short list of integers")
        return value.ravel().tolist()

    def assign(self, index: int, value: Array) -> None:
        """Gives a new value to the variable that an input is, or refers to."""
        require(index in self.slots, f"input {index} must be a variable")
        old = self.state[self.slots[index]]
        require(value.dtype == old.dtype and value.size == old.size, f"it changes the type or size of input {index}")
        self.state[self.slots[index]] = value.reshape(old.shape)

    def affine(self, index: int) -> Affine:
        return affine_of(self.input(index))

    @property
    def output_affine(self) -> Affine:
        return affine_of(self.output)

    def expect(self, *dtypes: np.dtype, operands: int = 1) -> None:
        """Checks that the first `operands` inputs and the output all have the same one of these types."""
        found = [self.input(i).dtype for i in range(operands)]
        require(
            found[0] in dtypes and set(found) == {self.output.dtype},
            f"it takes {' and '.join(map(str, found))} to {self.output.dtype},"
            f" and is supported for {', '.join(map(str, dtypes))}",
        )

    def expect_output(self, scale: float, zero_point: int) -> None:
        """For the operators whose output has a scale that the format fixes."""
        require(
            self.output_affine.zero_point == zero_point and math.isclose(self.output_affine.scale, scale, rel_tol=1e-3),
            f"its output must have a scale of 1/{round(1 / scale)} and a zero point of {zero_point}",
        )

    def option(self, name: str) -> Any:
        return self.options.get(name, 0)

    def pair(self, name: str, height: str = "H", width: str = "W") -> tuple[int, int]:
        """The two options that `name` spells with the height's and the width's mark in place of {}."""
        pair = self.option(name.format(height)), self.option(name.format(width))
        require(all(1 <= n <= 0xFFFF for n in pair), f"its option {name.format('')} is {pair}")
        return pair

    @property
    def padding(self) -> str:
        require(self.option("Padding") in _PADDINGS, "its padding is neither SAME nor VALID")
        return _PADDINGS[self.option("Padding")]

    @property
    def bounds(self) -> Bounds:
        """The real range of the fused activation."""
        activation = self.option("FusedActivationFunction")
        require(activation in _ACTIVATION_BOUNDS, "its fused activation must be RELU, RELU6, RELU_N1_TO_1 or none")
        return _ACTIVATION_BOUNDS[activation]


# Returns the operator's output, or a list of them.
Rule = Callable[[Layer], Any]
