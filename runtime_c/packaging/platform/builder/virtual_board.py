"""A board that QEMU plays. Its flash is a file, its UART a pseudo-terminal, and it runs only while it is in use."""

import contextlib
import os
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

FLASH = "qemu_flash.hex"

_FLAG = b"\x7e"
_HELLO = struct.pack("<BBHI", 1, 1, 1, 1)
GREETING, FAULT = b"\x7e\x01\x81", b"\x7e\x01\x86"  # how those frames begin
_BOOT_SECONDS = 3


class BoardError(Exception):
    pass


@contextlib.contextmanager
def running(flash: Path, command: Sequence[str]) -> Iterator[str]:
    """Boot the Intel HEX file `flash` with the QEMU `command`, and give the name of the serial port."""
    if sys.platform == "win32":
        raise BoardError("a board in QEMU needs a pseudo-terminal, which Windows lacks; use WSL, or `barejax run`")
    import termios
    import tty

    if not shutil.which(command[0]):
        raise BoardError(f"{command[0]} is not installed (Debian: apt install qemu-system; macOS: brew install qemu)")
    if not flash.exists():
        raise BoardError("nothing has been uploaded to QEMU yet; run `pio run -t upload`")
    loader = f"loader,file={str(flash).replace(',', ',,')}"
    with contextlib.ExitStack() as stack:
        uart, port = os.openpty()
        stack.callback(os.close, port)
        tty.setraw(port)
        modes = termios.tcgetattr(port)
        modes[tty.OFLAG] = 0  # QEMU turns output processing back on, so leave it nothing to do
        termios.tcsetattr(port, termios.TCSANOW, modes)
        errors = stack.enter_context(tempfile.TemporaryFile())
        # However this process ends, the watcher's pipe closes and it kills their group.
        watcher = subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0)
        stack.enter_context(watcher)
        with open(uart, "rb"):
            words = [*command, "-chardev", "stdio,id=uart,signal=off", "-device", loader]
            qemu = subprocess.Popen(words, stdin=uart, stdout=uart, stderr=errors, process_group=watcher.pid)
        stack.enter_context(qemu)
        stack.callback(os.killpg, watcher.pid, signal.SIGKILL)
        try:
            yield os.ttyname(port)
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                qemu.wait(0.05)
                errors.seek(0)
                said = [line for line in errors.read().decode(errors="replace").splitlines() if "warning:" not in line]
                raise BoardError(f"QEMU ended with the status {qemu.returncode}: {''.join(said[:1])}")


def upload(build: Path, command: Sequence[str]) -> None:
    """Write the flash, then boot it once and say what it does."""
    shutil.copyfile(build / "firmware.hex", build / FLASH)
    hello = _FLAG + _HELLO + struct.pack("<I", zlib.crc32(_HELLO)) + _FLAG
    heard, deadline = b"", time.monotonic() + _BOOT_SECONDS
    with running(build / FLASH, command) as name, open(os.open(name, os.O_RDWR | os.O_NOCTTY), "r+b", 0) as port:
        while time.monotonic() < deadline and not any(sign in heard for sign in (GREETING, FAULT, b"\n")):
            port.write(hello)
            while select.select([port], [], [], 0.1)[0] and len(heard) < 4096 and (received := port.read(4096)):
                heard += received
    if FAULT in heard:
        raise BoardError("the firmware faulted in QEMU")
    if GREETING in heard:
        print("The firmware boots in QEMU, and answers on the serial link.")
    elif heard:
        print(f"The firmware boots in QEMU, and writes:\n{heard[:400].decode(errors='replace')}")
    else:
        print(f"The firmware is loaded in QEMU, and wrote nothing in {_BOOT_SECONDS} s.")


def switch_on(build: Path, command: Sequence[str], interrupted: Callable[[], bool]) -> None:
    with running(build / FLASH, command) as name:
        print(f"The board is running on {name}. Ctrl-C switches it off.", flush=True)
        parent = os.getppid()
        while os.getppid() == parent and os.path.exists(name) and not interrupted():
            time.sleep(0.2)
