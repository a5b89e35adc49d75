"""A compiled program, as Python sees it."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.library import Report
from barejax.deploy.library.stale import write_build
from barejax.deploy.run import Device, Handle, Runner
from barejax.errors import BarejaxWarning, RunError
from barejax.frontends.captured import Captured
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

    @functools.cached_property
    def _runner(self) -> Runner:
        return Runner(self.library, qpu=self.driver)

    def __call__(self, *arguments: Any) -> Any:
        return self.captured.unflatten(self._runner.call(*self.captured.flatten(arguments)).results)

    @property
    def reference(self) -> Callable[..., Any] | None:
        """The source, run by XLA, to compare with. A quantum program has none."""
        return self.captured.flat_reference and self.captured.reference

    def profile(self, *arguments: Any) -> Profile:
        """Run once in QEMU, and count the instructions of each line of the source."""
        from barejax.deploy.reporting.profile import profile

        if self.library.target.is_host:
            raise RunError(f"instructions are counted in QEMU, so {self.library.target.name} has no profile")
        trace = self._runner.trace(*self.captured.flatten(arguments))
        return profile(self.library, trace.elf, trace.edges)

    def connect(
        self, port: str | os.PathLike[str] | None = None, *, baud: int | None = None, timeout: float | None = None
    ) -> Handle:
        """A handle that calls this program on the board at `port`, or on the only one that is plugged in.

        The board must hold this very build, as `barejax flash` leaves it.
        """
        target = self.library.target
        if target.architecture == "host" or target.is_fpga:
            raise RunError(f"{self.name} was compiled for {target.name}, which no board runs; compile it with a board")
        return Handle(
            Device(self.library, port, self.driver, baud, timeout), self.captured.flatten, self.captured.unflatten
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the header, the manifest and the archive or C source. A failure leaves the folder as it was."""
        for note in write_build(self.library, folder):
            warnings.warn(note, BarejaxWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"<barejax.Program {self.name} for {self.library.target.name}>"

    def _repr_html_(self) -> str:
        from barejax.deploy.reporting.page import fragment

        return fragment(self.library)
