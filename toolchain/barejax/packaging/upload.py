"""Build and upload a project through PlatformIO, and reach the board afterwards."""

import contextlib
import os
import re
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from barejax.deploy.run.serial_port import SerialPort, only_port, usb_ports
from barejax.errors import RunError
from barejax.packaging.example import environment
from barejax.packaging.project import qemu_command
from barejax.registry import Board
from barejax.registry.resources import data_folder
from barejax.support.processes import kill_group

_TIMEOUT_SECONDS = 1800  # the first build for a platform downloads its compiler
_REAPPEAR_SECONDS = 10
_LINES_SHOWN = 6
_COMPLAINT = re.compile(r"^\*\*\*|error\b|not found|overflowed|undefined|no device|failed to|unable to", re.IGNORECASE)
_QUIET = {"PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no", "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true"}


def free_port(port: str | None, board: Board) -> str:
    """The board's port, once it is known to exist and to be free."""
    if port is None and not usb_ports():
        in_qemu = "\n  --emulate uploads into QEMU" if board.qemu else ""
        raise RunError(
            "no board is connected: there is no USB serial port\n"
            f"  plug it in, name its port with --port, or add --bootloader if it has none until it runs{in_qemu}"
        )
    port = port or only_port()
    SerialPort(port, board.baud).close()
    return port


def port_after_upload(port: str | None, board: Board) -> str:
    """A board with its own USB is gone for a moment while it restarts."""
    deadline = time.monotonic() + _REAPPEAR_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(RunError):
            return free_port(port, board)
        time.sleep(0.2)
    try:
        return free_port(port, board)
    except RunError as error:
        raise RunError(f"the upload went through, but its answers cannot be checked: {error}") from None


def upload(project: Path, board: Board, emulated: bool, port: str | None) -> Path:
    """Run `pio run -t upload`, and return the folder that it built in."""
    name = environment(board, emulated)
    command = [sys.executable, "-m", "platformio", "run", "-e", name, "-t", "upload"]
    command += ["--upload-port", port] if port else []
    log = project / ".pio" / "upload.log"
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as output:
        pio = subprocess.Popen(
            command,
            cwd=project,
            env=_QUIET | os.environ,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            pio.wait(_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise RunError(f"PlatformIO did not finish in {_TIMEOUT_SECONDS} s; its output is in {log}") from None
        finally:
            if pio.returncode is None:
                kill_group(pio.pid)
                pio.wait()
    if pio.returncode:
        raise RunError(f"PlatformIO could not build or upload:\n  {_complaints(log)}\n  all its output is in {log}")
    return project / ".pio" / "build" / name


def _complaints(log: Path) -> str:
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    if any("InternetConnectionError" in line or "HTTPClientError" in line for line in lines):
        return "it has to download this board's platform, and cannot reach its registry"
    return "\n  ".join([line for line in lines if _COMPLAINT.search(line)][:_LINES_SHOWN] or lines[-_LINES_SHOWN:])


@contextlib.contextmanager
def virtual_board(flash: Path, board: Board) -> Iterator[str]:
    """Boot an Intel HEX file on the board as QEMU plays it, and give the name of its serial port."""
    script = runpy.run_path(str(data_folder("runtime_c") / "packaging" / "platform" / "builder" / "virtual_board.py"))
    try:
        with script["running"](flash, qemu_command(board)) as port:
            yield port
    except script["BoardError"] as error:
        raise RunError(str(error)) from None
