"""Run a library on this computer: through cffi where it is the host's code, and in QEMU otherwise."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.firmware.arena import Layout
from barejax.deploy.firmware.link import link_library
from barejax.deploy.firmware.runtime import emulated_board
from barejax.deploy.firmware.service import identity
from barejax.deploy.run.emulator import COUNT_INSTRUCTIONS, Emulator, find_qemu, instructions
from barejax.deploy.run.in_process import LoadedProgram
from barejax.deploy.run.outcome import Outcome, check_status, qpu_call, timeout_seconds
from barejax.deploy.run.pool import Connection, pool
from barejax.deploy.run.session import Measurement, Session
from barejax.deploy.run.trace import LOG_ARGUMENTS, Trace, read_calls
from barejax.errors import RunError
from barejax.support.artifacts import Library

_PROBE_INSTRUCTIONS = 2
_TRACE_SLOWDOWN = 10


class Runner:
    """Builds its image once. Calls are independent: nothing is kept from one to the next."""

    def __init__(self, library: Library, qpu: QpuDriver | None = None, timeout: float | None = None) -> None:
        self._library, self._entries, self._timeout = library, library.signature.entries, timeout
        self._qpu = None if library.signature.qubits is None else qpu
        self._lock, self._token = threading.Lock(), object()
        self._layouts: dict[tuple[int, tuple[tuple[str, int], ...]], Layout] = {}
        self._loaded = LoadedProgram(library, self._qpu) if library.target.is_host else None
        if not self._loaded:
            self._board = emulated_board(library.target)
            find_qemu(self._board)
            self._elf = link_library(library, self._qpu, self._board, emulated=True)
            self._identity = identity(library, self._qpu)

    def call(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int] | None = None, entry: int = 0) -> Outcome:
        layout = self._layout(sizes, entry)
        pieces, timeout = layout.pieces(inputs), timeout_seconds(self._library.signature, self._timeout)
        count = stack = None
        with self._lock, qpu_call(self._qpu) as seed:
            if self._loaded:
                status, tail = self._loaded.call(entry, layout, pieces, seed, timeout)
            else:
                ticks, idle_ticks, status, stack, tail = self._emulate(entry, layout, pieces, seed, timeout)
                count = instructions(self._board, ticks) - instructions(self._board, idle_ticks) + _PROBE_INSTRUCTIONS
        check_status(layout.signature, status)
        return Outcome(layout.unpack(tail), count, stack)

    def trace(self, inputs: Sequence[np.ndarray], sizes: Mapping[str, int] | None = None, entry: int = 0) -> Trace:
        """Make one call with QEMU logging every block, which is much slower."""
        if self._loaded:
            raise RunError(f"only processor targets run in QEMU and can be traced, not {self._library.target.name}")
        if os.name == "nt":  # QEMU writes its log to an inherited pipe
            raise RunError("a profile needs Linux or macOS")
        layout = self._layout(sizes, entry)
        pieces, timeout = layout.pieces(inputs), timeout_seconds(self._library.signature, self._timeout)
        read_end, write_end = os.pipe()
        with open(read_end, "rb") as log, ThreadPoolExecutor(1) as reader, self._lock, qpu_call(self._qpu) as seed:
            calls = reader.submit(read_calls, log, self._elf, layout.signature)
            with open(write_end, "wb"):
                emulator = self._start([*LOG_ARGUMENTS, "-D", f"/dev/fd/{write_end}"], [write_end])
            with contextlib.closing(emulator):
                session = Session(emulator, self._library, self._identity, self._elf, entry)
                status = session.call(layout, pieces, self._qpu, seed, timeout * _TRACE_SLOWDOWN).status
                emulator.finish()
        check_status(layout.signature, status)
        return Trace(self._elf, calls.result())

    def close(self) -> None:
        """End QEMU now. It would end by itself after two idle seconds, and a later call starts it again."""
        pool.close(self._token)

    def _layout(self, sizes: Mapping[str, int] | None, entry: int) -> Layout:
        key = entry, tuple(sorted((sizes or {}).items()))
        if key not in self._layouts:
            self._layouts[key] = Layout(self._entries[entry], self._library.workspace_bytes, dict(key[1]), skewed=True)
        return self._layouts[key]

    def _start(self, arguments: Sequence[str], keep_open: Sequence[int] = ()) -> Emulator:
        return Emulator(self._board, self._elf, arguments, keep_open)

    def _emulate(
        self, entry: int, layout: Layout, pieces: Sequence[tuple[int, bytes]], seed: int, timeout: float
    ) -> Measurement:
        emulator, session = pool.take(self._token) or (self._start(COUNT_INSTRUCTIONS), None)
        try:
            if session is None or session.entry != entry:
                session = Session(emulator, self._library, self._identity, self._elf, entry)
            measurement = session.call(layout, pieces, self._qpu, seed, timeout)
        except BaseException:
            emulator.close()
            pool.close_all()
            raise
        pool.park(self._token, Connection(emulator, session))
        return measurement
