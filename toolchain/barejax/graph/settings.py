"""What a pass may know about the build."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barejax.registry import Target


@dataclass(frozen=True)
class Settings:
    target: Target
    tiny: int  # tensors of up to this many elements live in registers
    small: int  # and so do these, where they come from or go to straight-line code
    straight_terms: int  # a product with up to this many terms is straight-line code
    kernels: bool = True  # contractions become tiles, which are worth more code
    for_speed: bool = True  # flash may be spent on it
    strict: bool = False  # nothing may change how a float is rounded
    library: Collection[str] = ()  # the operations that are calls to the math library
    winograd: bool = False  # int8 layers may take larger weights for fewer multiplications
    workspace_bytes: int | None = None  # chains of layers run a row at a time until about this much is enough

    @property
    def spends_ram(self) -> bool:
        """Whether a quicker form may take more scratch."""
        return self.for_speed and self.kernels and self.workspace_bytes is None
