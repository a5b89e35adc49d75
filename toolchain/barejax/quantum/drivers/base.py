"""What every choice of QPU has, and the driver that binds one to a program."""

import re
import secrets
from dataclasses import dataclass

from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target
from barejax.registry.resources import data_folder


class Qpu:
    """A choice for `qpu=`. It holds no state of a program, so several programs can share one."""

    description = "hardware"
    is_simulator = False  # whether it gives results without shots
    makes_noise = False  # whether it gives the random numbers that noise channels need

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        """Raise CompileError if the program cannot run on this QPU."""

    def c_source(self, qubits: int, function: str) -> str:
        """C that defines `const barejax_qpu_t *function(uint32_t seed)`."""
        raise NotImplementedError

    def more_sources(self) -> dict[str, str]:
        return {}

    def connect(self, seed: int) -> "Host":
        """Begin one call of a program."""
        return Host()


class Host:
    """The host's side of one call."""

    def serve(self, request: bytes) -> bytes:
        return b""

    def finish(self) -> None:
        pass


def with_runtime_files(sources: dict[str, str]) -> dict[str, str]:
    """Add the headers of runtime_c/qpu that these files include, and the C that goes with each."""
    folder = data_folder("runtime_c") / "qpu"
    files: dict[str, str] = {}
    pending = ['#include "barejax_qpu.h"', *sources.values()]
    while pending:
        for stem in re.findall(r'#\s*include\s*["<](barejax_qpu\w*)\.h[">]', pending.pop()):
            found = {path.name: path.read_text() for path in folder.glob(f"{stem}.[ch]") if path.name not in files}
            files |= found
            pending += found.values()
    return dict(sorted(files.items())) | sources


@dataclass
class Driver:
    """What barejax.deploy.run asks of a QPU. With a seed every call is the same, and without one each is new."""

    qpu: Qpu
    qubits: int
    seed: int | None = None
    _host: Host | None = None

    def sources(self) -> dict[str, str]:
        own = {"barejax_qpu_open.c": self.qpu.c_source(self.qubits, "barejax_qpu_open")}
        return with_runtime_files(own | self.qpu.more_sources())

    def start(self) -> int:
        seed = secrets.randbits(32) if self.seed is None else self.seed
        self._host = self.qpu.connect(seed)
        return seed

    def serve(self, request: bytes, /) -> bytes:
        assert self._host
        return self._host.serve(request)

    def finish(self) -> None:
        host, self._host = self._host, None
        if host:
            host.finish()
