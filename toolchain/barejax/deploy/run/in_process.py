"""Call a program that was built for this computer, through cffi."""

import functools
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.firmware.arena import GARBAGE, Layout
from barejax.deploy.firmware.host import guard_library, shared_library
from barejax.deploy.firmware.link import missing_functions
from barejax.deploy.run.outcome import hang_error, input_written_error
from barejax.errors import RunError
from barejax.support.artifacts import Library

_STACK_MARGIN_BYTES = 8 << 20
_STOP_SECONDS = 5
_stack_size_lock = threading.Lock()


@functools.cache
def _guard() -> tuple[cffi.FFI, Any]:
    ffi = cffi.FFI()
    ffi.cdef("""
        extern const char barejax_service[];
        int barejax_guarded_call(const void *service, uint32_t entry, void *arena, uint32_t seed,
                                 int32_t (*exchange)(const void *, uint32_t, void *, uint32_t), int32_t *status);
    """)
    return ffi, _open(ffi, guard_library(), os.RTLD_GLOBAL)  # programs find barejax_link_exchange in it


def _open(ffi: cffi.FFI, path: Path, flags: int) -> Any:
    try:
        return ffi.dlopen(str(path), os.RTLD_NOW | flags)
    except OSError as error:
        if missing := re.findall(r"(?:undefined symbol|[Ss]ymbol not found[^:']*):? '?(\w+)", str(error)):
            raise missing_functions(missing) from None
        raise RunError(str(error)) from None


class _Call(threading.Thread):
    """A thread of its own leaves the caller's free to keep time and to hear Ctrl-C."""

    def __init__(self, handle: Any, entry: int, arena: np.ndarray, qpu: QpuDriver | None, seed: int) -> None:
        super().__init__(name="barejax-call", daemon=True)
        self._library, self._entry, self._arena, self._qpu, self._seed = handle, entry, arena, qpu, seed
        self.done = threading.Event()
        self._ending = threading.Lock()  # a thread that has ended must not be sent a signal
        self.heard_at = time.monotonic()
        self.signal, self.status = 0, 0
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            ffi, guard = _guard()
            kind = "int32_t(const void *, uint32_t, void *, uint32_t)"
            exchange = ffi.callback(kind, self._exchange, error=-1) if self._qpu else ffi.NULL
            service, arena, status = self._library.barejax_service, ffi.from_buffer(self._arena), ffi.new("int32_t *")
            self.signal = guard.barejax_guarded_call(service, self._entry, arena, self._seed, exchange, status)
            self.status = status[0]
        except BaseException as error:
            self.error = error
        finally:
            with self._ending:
                self.done.set()

    def _exchange(self, request: Any, request_bytes: int, reply: Any, capacity: int) -> int:
        ffi, _ = _guard()
        if self.error or not self._qpu:
            return -1
        try:
            answer = self._qpu.serve(ffi.buffer(request, request_bytes)[:])
        except BaseException as error:
            self.error = error
            return -1
        self.heard_at = time.monotonic()
        if len(answer) > capacity:
            return -1
        ffi.memmove(reply, answer, len(answer))
        return len(answer)

    def stop(self) -> None:
        """The signal does nothing before the program starts or while it is in Python, so keep sending it."""
        deadline = time.monotonic() + _STOP_SECONDS
        while self.ident and not self.done.is_set() and time.monotonic() < deadline:
            with self._ending:
                if not self.done.is_set():
                    signal.pthread_kill(self.ident, signal.SIGURG)  # as in guard.c
            self.done.wait(0.001)


class LoadedProgram:
    def __init__(self, library: Library, qpu: QpuDriver | None) -> None:
        if sys.platform == "win32":
            raise RunError("programs for the host do not run on Windows\n  try: a processor target, which runs in QEMU")
        self._name, self._qpu = library.signature.name, qpu
        self._stack_bytes = (library.stack_bytes + _STACK_MARGIN_BYTES) // 65536 * 65536
        with tempfile.TemporaryDirectory(prefix="barejax-") as scratch:
            # cffi unloads the library when this handle is collected.
            self._handle = _open(_guard()[0], shared_library(library, qpu, Path(scratch)), os.RTLD_LOCAL)

    def call(
        self, entry: int, layout: Layout, pieces: Sequence[tuple[int, bytes]], seed: int, timeout: float
    ) -> tuple[int, bytes]:
        """Return the status, and the arena after the workspace."""
        memory = np.full(layout.end // 4 + 4, int.from_bytes(GARBAGE, "little"), "<u4").view(np.uint8)
        arena = memory[-memory.ctypes.data % 16 :][: layout.end]
        for offset, content in pieces:
            arena[offset : offset + len(content)] = np.frombuffer(content, np.uint8)
        call = _Call(self._handle, entry, arena, self._qpu, seed)
        try:
            self._start(call)
            while not call.done.wait(min(call.heard_at + timeout - time.monotonic(), 3600)):
                if time.monotonic() >= call.heard_at + timeout:
                    raise call.error or hang_error(self._name, timeout)
        finally:
            call.stop()
        if call.error:
            raise call.error
        if call.signal:
            raise RunError(f"{self._name} faulted: {signal.strsignal(call.signal)}")
        if arena[: layout.inputs_end].tobytes() != pieces[0][1]:
            raise input_written_error(self._name)
        return call.status, arena[layout.workspace_end :].tobytes()

    def _start(self, call: _Call) -> None:
        with _stack_size_lock:
            usual = threading.stack_size(self._stack_bytes)
            try:
                call.start()
            finally:
                threading.stack_size(usual)
