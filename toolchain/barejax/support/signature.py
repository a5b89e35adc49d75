"""What a compiled program looks like from C: its entries, their parameters, and the ways in which they fail."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from barejax.locations import Location
from barejax.support import affine
from barejax.support.names import method_word

FIRST_FAILURE = -1001  # the codes of a program's own checks count down from here


@dataclass(frozen=True)
class Failure:
    """A check of run-time values, such as an `assert`, and the status that it ends a call with."""

    code: int
    message: str
    location: Location | None = None  # without the file's folder
    source_line: str = ""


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
    path: tuple[str | int, ...] = ()  # of an object's field: the attributes and indices that lead to it
    is_parameter: bool = False  # a field that only the caller changes
    meaning: str = ""  # of a field's values, where they stand for something
    fraction_bits: tuple[int, ...] = ()  # in fixed point: one for all, or one for each element and then no `scale`
    word_length: int = 0  # in fixed point: the bits of `dtype` that are in use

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

    An object has no NAME_run. Its inputs are its fields, and each of its `methods` has those as its state:
    NAME_METHOD(self, dimensions..., other inputs..., outputs..., workspace[, qpu]).
    """

    name: str
    inputs: tuple[Leaf, ...]
    outputs: tuple[Leaf, ...]
    dimensions: tuple[Dimension, ...] = ()  # in alphabetical order
    qubits: int | None = None  # set for a quantum program, which takes a QPU last
    failures: tuple[Failure, ...] = ()
    methods: tuple[Signature, ...] = ()
    method: str | None = None  # set in each of those, to its name in Python

    @property
    def entries(self) -> tuple[Signature, ...]:
        """One for each function that the program exports, bar NAME_init."""
        return tuple(replace(entry, qubits=self.qubits, failures=self.failures) for entry in self.methods) or (self,)

    @property
    def symbol(self) -> str:
        """An entry's name in C."""
        return f"{self.name}_{method_word(self.method or 'run')}"

    @property
    def title(self) -> str:
        """An entry's name in messages, and on the serial link."""
        return f"{self.name}.{method_word(self.method)}" if self.method else self.name

    @property
    def arguments(self) -> tuple[Leaf, ...]:
        """The inputs that have a parameter of their own."""
        return tuple(leaf for leaf in self.inputs if not leaf.path)

    @property
    def states(self) -> tuple[Leaf, ...]:
        return tuple(leaf for leaf in self.inputs if leaf.is_state)

    @property
    def results(self) -> tuple[Leaf, ...]:
        return self.states + self.outputs
