"""What capture gives to the later stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from barejax.frontends.calling import Tree, checked_inputs
from barejax.support.artifacts import StableHlo
from barejax.support.signature import Signature

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

    from barejax.transforms.fixed_point import FixedPoint


@dataclass(frozen=True)
class Captured:
    signature: Signature
    versions: tuple[StableHlo, ...]
    examples: tuple[object, ...]
    arguments: Tree
    results: Tree
    state_order: tuple[int, ...]  # for each state leaf, the function's result that replaces it
    initial_state: tuple[np.ndarray, ...]
    flat_reference: Callable[..., Sequence[np.ndarray]] | None  # from the signature's inputs to its results
    jaxpr: ClosedJaxpr | None = None  # of the same, for a program with static shapes
    fixed: FixedPoint | None = None  # with it, the signature has integers where Python has floats

    @property
    def reference_name(self) -> str:
        """What runs the reference. Ask once it has run: CPython may turn out to be unable to."""
        return getattr(self.flat_reference, "name", "JAX")

    def flatten(self, arguments: Sequence[object]) -> tuple[list[np.ndarray], dict[str, int]]:
        """The arrays and sizes that NAME_run takes for a call in Python."""
        arrays, sizes = self._inputs(arguments)
        return self.fixed.to_integers(arrays) if self.fixed else arrays, sizes

    def unflatten(self, results: Sequence[np.ndarray]) -> Any:
        """What the function returns, from the results of NAME_run."""
        return self._results(self.fixed.to_floats(results) if self.fixed else results)

    def reference(self, *arguments: object) -> object:
        assert self.flat_reference is not None
        return self._results(self.flat_reference(*self._inputs(arguments)[0]))

    def _inputs(self, arguments: Sequence[object]) -> tuple[list[np.ndarray], dict[str, int]]:
        signature = self.fixed.original if self.fixed else self.signature
        return checked_inputs(signature, self.arguments.arrays_of(arguments))

    def _results(self, results: Sequence[np.ndarray]) -> object:
        order = self.state_order
        return self.results.join([results[order.index(i)] for i in range(len(order))] + list(results[len(order) :]))
