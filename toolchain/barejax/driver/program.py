"""A compiled program, as Python sees it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barejax.codegen import llvm
from barejax.deploy.firmware import QpuDriver
from barejax.deploy.library import Report, write_files
from barejax.deploy.run import Device, Handle, Runner
from barejax.errors import RunError
from barejax.frontends.captured import Captured
from barejax.support.artifacts import Library, StableHlo

if TYPE_CHECKING:
    from barejax.deploy.reporting.profile import Profile


class Stages(Mapping[str, str]):
    """The text of the program after each stage."""

    def __init__(self, versions: Sequence[StableHlo], loops: str, library: Library) -> None:
        lowered = library.lowered
        self._texts: dict[str, Callable[[], str]] = {
            "stablehlo": lambda: "\n// -----\n".join(version.text for version in versions),
            "loops": lambda: loops,
            "llvm": lambda: lowered.llvm_ir,
        }
        if lowered.target.backend == "object":
            self._texts["assembly"] = lambda: llvm.assembly(lowered.llvm_ir, lowered.target)
        else:
            self._texts["c"] = library.files[f"{lowered.signature.name}.c"].decode

    def __getitem__(self, stage: str) -> str:
        return self._texts[stage]()

    def __contains__(self, stage: object) -> bool:
        return stage in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


class Program:
    """What `barejax.compile` returns. Calling it runs the compiled code: in QEMU, or on the host through cffi."""

    def __init__(
        self, library: Library, captured: Captured, stages: Stages, driver: QpuDriver | None, is_random: bool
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
        if target.architecture == "host" or target.backend == "hls":
            raise RunError(f"{self.name} was compiled for {target.name}, which no board runs; compile it with a board")
        return Handle(
            Device(self.library, port, self.driver, baud, timeout), self.captured.flatten, self.captured.unflatten
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the header, the manifest and the archive or C source. A failure leaves the folder as it was."""
        write_files(self.library.files, Path(folder))

    def __repr__(self) -> str:
        return f"<barejax.Program {self.name} for {self.library.target.name}>"

    def _repr_html_(self) -> str:
        from barejax.deploy.reporting.page import fragment

        return fragment(self.library)
