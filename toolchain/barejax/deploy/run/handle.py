"""A program on a board, called like the Python function or object that it was made from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from barejax.deploy.run.device import Device
from barejax.deploy.run.instance import Instance, State
from barejax.deploy.run.outcome import Outcome

Flatten = Callable[[tuple[object, ...]], tuple[Sequence[np.ndarray], Mapping[str, int]]]


class Connection:
    """A board that holds a program's firmware. State goes to the board and comes back with each call."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.port = device.port
        self.cycles: int | None = None  # of the last call
        self.stack_used: int | None = None  # likewise; None under a framework, whose stack it is

    def call_entry(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int], entry: int = 0) -> Outcome:
        self.cycles = self.stack_used = None
        outcome = self._device.call(inputs, sizes, entry)
        self.cycles, self.stack_used = outcome.cycles, outcome.stack_used
        return outcome

    def close(self) -> None:
        self._device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Handle(Connection):
    """What `Program.connect` returns for a function."""

    def __init__(self, device: Device, flatten: Flatten, unflatten: Callable[[list[np.ndarray]], object]) -> None:
        super().__init__(device)
        self._flatten, self._unflatten = flatten, unflatten

    def __call__(self, *arguments: object) -> Any:
        return self._unflatten(self.call_entry(*self._flatten(arguments)).results)


class ObjectHandle(Connection):
    """What `Program.connect` returns for an object. It stands for one instance, and `new` makes more."""

    def __init__(self, device: Device, fresh: Callable[[], State]) -> None:
        super().__init__(device)
        self._fresh = fresh
        self._instance = self.new()

    def new(self) -> Instance:
        return Instance(self._fresh(), self.call_entry)

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self._instance(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_instance"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or "_instance" not in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self._instance, name, value)
