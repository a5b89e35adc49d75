"""A compiled program, as Python sees it."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.library import Report
from barejax.deploy.library.stale import write_build
from barejax.deploy.run import Device, Handle, Instance, ObjectHandle, Outcome, Runner
from barejax.errors import BarejaxWarning, RunError
from barejax.frontends.captured import Captured
from barejax.frontends.objects import CapturedObject, ObjectState
from barejax.support.artifacts import Library

if TYPE_CHECKING:
    from barejax.deploy.reporting.profile import Profile


class Program:
    """What `barejax.compile` returns. Calling it runs the compiled code: in QEMU, or on the host through cffi."""

    def __init__(
        self, library: Library, captured: Captured, stages: Mapping[str, str], driver: QpuDriver | None, is_random: bool
    ) -> None:
        self.library, self.captured, self.stages, self.driver = library, captured, stages, driver
        self.is_random = is_random  # some result is estimated from shots

    @property
    def name(self) -> str:
        return self.library.signature.name

    @functools.cached_property
    def report(self) -> Report:
        return Report.of(self.library)

    @property
    def saturated(self) -> int | None:
        """How many values saturated in the last call, if it was compiled with `count_saturation`."""
        return self.captured.fixed.saturated if self.captured.fixed else None

    @functools.cached_property
    def _runner(self) -> Runner:
        return Runner(self.library, qpu=self.driver)

    def call_entry(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int], entry: int = 0) -> Outcome:
        """With the flat arrays that C takes."""
        if self.library.simulator:
            results, clocks = self.library.simulator(inputs)
            return Outcome(results, cycles=clocks)
        return self._runner.call(inputs, sizes, entry)

    def __call__(self, *arguments: Any) -> Any:
        if isinstance(self.captured, CapturedObject):
            raise RunError(f"{self.name} is an object: program.new() gives an instance, which has its methods")
        return self.captured.unflatten(self.call_entry(*self.captured.flatten(arguments)).results)

    def new(self) -> Instance:
        """An instance of a compiled object, with the values that the object had. Its methods run the compiled code."""
        return Instance(self._fresh_state(), self.call_entry)

    def _fresh_state(self) -> ObjectState:
        if not isinstance(self.captured, CapturedObject):
            raise RunError(f"{self.name} is a function, so call the program itself; methods= compiles an object")
        return ObjectState(self.captured)

    @property
    def reference(self) -> Callable[..., Any] | None:
        """The source, to compare with. For an object it makes a fresh copy of that. A quantum program has none."""
        if isinstance(self.captured, CapturedObject):
            return functools.partial(self.captured.model.holding, {})
        return self.captured.flat_reference and self.captured.reference

    def profile(self, *arguments: object) -> Profile:
        """Run once in QEMU, and count the instructions of each line of the source.

        For an object, the first argument is a method's name, and the state is a fresh one.
        """
        if isinstance(self.captured, CapturedObject):
            return self.profile_entry(
                *self._fresh_state().flatten(str(arguments[0]) if arguments else "", arguments[1:], {})
            )
        return self.profile_entry(*self.captured.flatten(arguments))

    def profile_entry(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int], entry: int = 0) -> Profile:
        from barejax.deploy.reporting.profile import profile

        if self.library.target.is_host:
            raise RunError(f"instructions are counted in QEMU, so {self.library.target.name} has no profile")
        trace = self._runner.trace(inputs, sizes, entry)
        return replace(
            profile(self.library, trace.elf, trace.calls), method=self.library.signature.entries[entry].method
        )

    def connect(
        self, port: str | os.PathLike[str] | None = None, *, baud: int | None = None, timeout: float | None = None
    ) -> Handle | ObjectHandle:
        """A handle that calls this program on the board at `port`, or on the only one that is plugged in.

        The board must hold this very build, as `barejax flash` leaves it.
        """
        if self.library.simulator:
            return self.library.simulator.connect(port, baud, timeout)
        target = self.library.target
        if target.architecture == "host" or target.is_fpga:
            raise RunError(f"{self.name} was compiled for {target.name}, which no board runs; compile it with a board")
        device = Device(self.library, port, self.driver, baud, timeout)
        if isinstance(self.captured, CapturedObject):
            return ObjectHandle(device, self._fresh_state)
        return Handle(device, self.captured.flatten, self.captured.unflatten)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the header, the manifest and the archive or C source. A failure leaves the folder as it was."""
        for note in write_build(self.library, folder):
            warnings.warn(note, BarejaxWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"<barejax.Program {self.name} for {self.library.target.name}>"

    def _repr_html_(self) -> str:
        from barejax.deploy.reporting.page import fragment

        return fragment(self.library)
