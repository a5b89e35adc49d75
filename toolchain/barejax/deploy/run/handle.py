"""A program on a board, called like the Python function that it was made from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from barejax.deploy.run.device import Device

Flatten = Callable[[tuple[Any, ...]], tuple[Sequence[np.ndarray], Mapping[str, int]]]


class Handle:
    """What `Program.connect` returns. The call stays pure: state goes to the board and comes back each time."""

    def __init__(self, device: Device, flatten: Flatten, unflatten: Callable[[list[np.ndarray]], Any]) -> None:
        self._device, self._flatten, self._unflatten = device, flatten, unflatten
        self.port = device.port
        self.cycles: int | None = None  # of the last call
        self.stack_used: int | None = None  # likewise; None under a framework, whose stack it is

    def __call__(self, *arguments: Any) -> Any:
        self.cycles = self.stack_used = None
        outcome = self._device.call(*self._flatten(arguments))
        self.cycles, self.stack_used = outcome.cycles, outcome.stack_used
        return self._unflatten(outcome.results)

    def close(self) -> None:
        self._device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
