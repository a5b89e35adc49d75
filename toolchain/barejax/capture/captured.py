"""What capture gives to the later stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.capture.calling import Tree
from barejax.pipeline import StableHlo
from barejax.signature import Signature


@dataclass(frozen=True)
class Captured:
    signature: Signature
    versions: tuple[StableHlo, ...]
    examples: tuple[Any, ...]
    arguments: Tree
    results: Tree
    state_order: tuple[int, ...]  # for each state leaf, the function's result that replaces it
    initial_state: tuple[np.ndarray, ...]
    flat_reference: Callable[..., Sequence[Any]] | None  # by XLA, from the signature's inputs to its results
    jaxpr: Any = None  # of the same, for a program with static shapes
