"""Call a program on a board that holds its firmware."""

import os
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.firmware.arena import Layout
from barejax.deploy.firmware.service import identity
from barejax.deploy.run.outcome import Outcome, check_status, qpu_call, timeout_seconds
from barejax.deploy.run.serial_port import SerialPort, only_port
from barejax.deploy.run.session import Measurement, Restarted, Session, Silence
from barejax.errors import RunError
from barejax.support.artifacts import Library

_DEFAULT_BAUD = 115200
_ATTEMPTS = 3


class Device:
    """Like Runner, on the board at `port`; without one, on the only board that is plugged in."""

    def __init__(
        self,
        library: Library,
        port: str | os.PathLike[str] | None = None,
        qpu: QpuDriver | None = None,
        baud: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self._library, self._timeout = library, timeout_seconds(library.signature, timeout)
        self._qpu = None if library.signature.qubits is None else qpu
        self._identity = identity(library, self._qpu)
        self._lock = threading.Lock()
        if baud is not None and baud <= 0:
            raise RunError(f"the baud rate must be positive, not {baud}")
        self.port = only_port() if port is None else os.fspath(port)
        self._link = SerialPort(self.port, baud or (library.board.baud if library.board else _DEFAULT_BAUD))
        self._closed = False
        try:
            self._session: Session | None = self._greet(0)
        except BaseException:
            self.close()
            raise

    def call(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int] | None = None, entry: int = 0) -> Outcome:
        if self._closed:
            raise RunError(f"the connection to {self.port} is closed")
        with self._lock, qpu_call(self._qpu) as seed:
            layout, (ticks, idle_ticks, status, stack, tail) = self._call(inputs, sizes or {}, seed, entry)
        check_status(layout.signature, status)
        return Outcome(layout.unpack(tail), stack_used=stack, cycles=max(ticks - idle_ticks, 0))

    def close(self) -> None:
        self._closed = True
        self._link.close()

    def _greet(self, entry: int) -> Session:
        try:
            return Session(self._link, self._library, self._identity, entry=entry)
        except Silence as error:
            advice = "check the port and the baud rate, press reset, or upload with `barejax flash`"
            raise RunError(f"{error}\n  {advice}") from None

    def _call(
        self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int], seed: int, entry: int
    ) -> tuple[Layout, Measurement]:
        """The host holds the state, so after a reset the whole call can be made again, unless it acts on the world."""
        pure = not self._qpu and not self._library.lowered.external_functions
        for _ in range(_ATTEMPTS):
            # Only a call that ends well keeps its session: after any other, the firmware is asked again what it is.
            session, self._session = self._session, None
            session = session if session and session.entry == entry else self._greet(entry)
            layout = Layout(self._library.signature.entries[entry], session.workspace_bytes, sizes)
            try:
                measurement = session.call(layout, layout.pieces(inputs), self._qpu, seed, self._timeout)
            except Restarted as error:
                failure = str(error)
                if session.has_started and not pure:
                    raise RunError(f"{error}\n  it was not repeated, as it calls C functions or a QPU") from None
            else:
                self._session = session
                return layout, measurement
        raise RunError(f"{failure}, {_ATTEMPTS} times in a row\n  look at its power supply and its watchdog")
