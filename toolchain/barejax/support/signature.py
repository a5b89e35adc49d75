"""What a compiled program looks like from C: the parameters of NAME_run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from barejax.support import affine


@dataclass(frozen=True)
class Dimension:
    """A size that the caller gives at run time: one of `variants`, or, without them, 1 to `bound`."""

    name: str
    bound: int
    variants: tuple[int, ...] = ()


@dataclass(frozen=True)
class Leaf:
    """One dense, row-major array. Its name is a valid C and C++ identifier, unique in the signature."""

    name: str
    shape: tuple[int, ...]  # the largest, where the shape depends on dimensions
    dtype: np.dtype
    is_state: bool = False  # an input that NAME_run updates in place
    symbolic_shape: tuple[str, ...] | None = None  # in JAX's notation, such as ("n", "3") or ("2*n - 1",)
    scale: float | None = None
    zero_point: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def type_text(self) -> str:
        """Such as float32[n,3]."""
        return f"{self.dtype.name}[{','.join(map(str, self.symbolic_shape or self.shape))}]"

    def shape_at(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """The actual shape for these values of the dimensions."""
        if self.symbolic_shape is None:
            return self.shape
        return affine.static([affine.parse(text, sizes) for text in self.symbolic_shape])


@dataclass(frozen=True)
class Signature:
    """NAME_run(dimensions..., inputs..., outputs..., workspace[, qpu]).

    The function's results are the state inputs, in order, followed by `outputs`.
    """

    name: str
    inputs: tuple[Leaf, ...]
    outputs: tuple[Leaf, ...]
    dimensions: tuple[Dimension, ...] = ()  # in alphabetical order
    qubits: int | None = None  # set for a quantum program, which takes a QPU last

    @property
    def states(self) -> tuple[Leaf, ...]:
        return tuple(leaf for leaf in self.inputs if leaf.is_state)

    @property
    def results(self) -> tuple[Leaf, ...]:
        return self.states + self.outputs
