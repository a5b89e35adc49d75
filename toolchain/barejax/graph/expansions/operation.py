"""What an expansion is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax


@dataclass(frozen=True)
class Operation:
    """An operation without regions. A custom call goes by its target, and its backend_config is in `attributes`."""

    name: str
    attributes: Mapping[str, Any]
    operands: tuple[jax.ShapeDtypeStruct, ...]
    results: tuple[jax.ShapeDtypeStruct, ...]


Expansion = Callable[..., Sequence[jax.Array]]
"""A JAX function from an operation's operands to its results. It is traced with x64 on."""

Rule = Callable[[Operation], Expansion | None]
"""Picks the expansion for an operation, or None to leave it to the later stages."""
