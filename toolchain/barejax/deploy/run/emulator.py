"""A QEMU process that cannot outlive this one, with its standard streams as the serial link."""

import contextlib
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from barejax.deploy.firmware.runtime import counter_hz, emulated_board
from barejax.deploy.run.faults import describe_fault
from barejax.deploy.run.frames import Decoder, Kind
from barejax.deploy.run.outcome import hang_error
from barejax.errors import RunError
from barejax.registry import Board, Target
from barejax.support.artifacts import Library
from barejax.support.processes import kill_group

# Each instruction then takes 256 ns of the guest's time, so the board's timer counts them.
_ICOUNT_SHIFT = 8
COUNT_INSTRUCTIONS = ("-icount", f"shift={_ICOUNT_SHIFT},sleep=off")
HEADLESS = ("-nodefaults", "-no-user-config", "-display", "none", "-accel", "tcg,tb-size=32")

_PACKAGES = {"qemu-system-arm": "qemu-system-arm", "qemu-system-riscv32": "qemu-system-misc"}


def missing_emulator(subject: Library | Target) -> str | None:
    """The name of the QEMU program that is needed to run this, if it is not installed."""
    target = subject.target if isinstance(subject, Library) else subject
    qemu = None if target.is_host else emulated_board(target).qemu
    return qemu.program if qemu and not shutil.which(qemu.program) else None


def find_qemu(board: Board) -> str:
    assert board.qemu
    program = board.qemu.program
    if path := shutil.which(program):
        return path
    raise RunError(
        f"{program} is not installed, and it is what runs code for {board.target} here\n"
        f"  install it (Debian: apt install {_PACKAGES.get(program, 'qemu-system')}; macOS: brew install qemu), "
        "or use the target host"
    )


def instructions(board: Board, ticks: int) -> int:
    assert board.firmware
    hz = 10**9 if board.firmware.counter == "mcycle" else counter_hz(board)  # QEMU's mcycle counts nanoseconds
    return round(ticks * 10**9 / (hz << _ICOUNT_SHIFT))


class Ended(RunError):
    """QEMU has exited."""


def _watcher() -> subprocess.Popen[bytes]:
    """However this process ends, even by SIGKILL, the watcher's pipe closes and it kills its group."""
    return subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0)


class Emulator:
    name = "QEMU"
    patience = 60.0
    resend_after: float | None = None

    def __init__(self, board: Board, elf: bytes, arguments: Sequence[str], keep_open: Sequence[int] = ()) -> None:
        assert board.qemu
        command = [find_qemu(board), *board.qemu.arguments, *HEADLESS, *arguments]
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="barejax-", ignore_cleanup_errors=True))
            self._image = Path(folder, "firmware.elf")
            self._image.write_bytes(elf)
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            group = None if sys.platform == "win32" else stack.enter_context(_watcher()).pid
            self._process = subprocess.Popen(
                [*command, "-semihosting", "-kernel", self._image],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                pass_fds=keep_open,
                process_group=group,
            )
            stack.enter_context(self._process)
            assert self._process.stdin and self._process.stdout
            self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()
            self._received: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            listener = threading.Thread(target=self._listen, daemon=True)
            listener.start()
            stack.callback(listener.join)
            stack.callback(kill_group, group or self._process.pid)
            self._resources = stack.pop_all()

    def _listen(self) -> None:
        """In a thread, because Windows cannot wait on a pipe with a time-out."""
        while received := os.read(self._output, 1 << 16):
            self._received.put(received)
        self._received.put(b"")

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._input, data) :]
        except BrokenPipeError:
            raise self._ended() from None

    def read(self, timeout: float) -> bytes:
        try:
            received = self._received.get(timeout=min(max(timeout, 0), 3600))
        except queue.Empty:
            return b""
        if received:
            shutil.rmtree(self._image.parent, ignore_errors=True)  # QEMU has loaded it
            return received
        self._received.put(b"")
        raise self._ended()

    def finish(self) -> None:
        """Let QEMU exit by itself, so that it writes out its log."""
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(self.patience)

    def close(self) -> None:
        self._resources.close()

    def _ended(self) -> Ended:
        self.finish()
        self._errors.seek(0)
        lines = [line for line in self._errors.read().decode(errors="replace").splitlines() if "warning:" not in line]
        return Ended(f"QEMU ended with the status {self.status}" + "".join(f"\n  {line}" for line in lines[:1]))


def run_to_end(
    elf: bytes, target: Target, extra_qemu_arguments: Sequence[str] = (), timeout: float = 60
) -> tuple[int, bytes]:
    """Run an image from `link_firmware` that has its own main(). Returns what main() returns, and what it wrote."""
    emulator = Emulator(emulated_board(target), elf, [*COUNT_INSTRUCTIONS, *extra_qemu_arguments])
    output, decoder, deadline = bytearray(), Decoder(), time.monotonic() + timeout
    with contextlib.closing(emulator):
        try:
            while (left := deadline - time.monotonic()) > 0:
                output += (received := emulator.read(left))
                for frame in decoder.feed(received):
                    if frame.kind == Kind.FAULT:
                        raise RunError(f"main faulted: {describe_fault(frame.payload, target.architecture, elf)}")
        except Ended as ending:
            if emulator.status is None or "\n" in str(ending):
                raise
            return emulator.status, bytes(output)
    raise hang_error("main", timeout)
