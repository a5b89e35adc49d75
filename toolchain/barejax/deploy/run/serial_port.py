"""A serial port as the link to a board."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

import serial
from serial.tools import list_ports

from barejax.errors import RunError

if sys.platform == "win32":
    TerminalError = OSError
else:
    from termios import error as TerminalError

_LATENCY_SECONDS = 0.06  # USB adapters hold bytes back for up to 16 ms each way
_ROUND_TRIP_BITS = 10 * 200  # a full frame one way, and an empty one the other
_SLICE_SECONDS = 0.02

_BUSY = "it is busy; close the serial monitor or other program that has it"
_REASONS = {
    errno.EAGAIN: _BUSY,
    errno.EBUSY: _BUSY,
    errno.EACCES: "permission is denied; on Linux, join the group that owns it (usually dialout)",
    errno.ENOENT: "there is no such port",
}


def usb_ports() -> dict[str, str]:
    """The serial ports that may be boards, with their descriptions."""
    return {port.device: port.description for port in list_ports.comports() if port.vid is not None}


def only_port() -> str:
    """The port of the one board that is plugged in."""
    ports = usb_ports()
    if not ports:
        raise RunError("no board is connected: there is no USB serial port\n  plug it in, or name its port with --port")
    if len(ports) > 1:
        listing = "".join(f"\n  {port}  {description}" for port, description in sorted(ports.items()))
        raise RunError(f"several boards are connected; choose one with --port{listing}")
    return next(iter(ports))


class SerialPort:
    patience = 5.0  # some boards restart when their port is opened

    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self.resend_after: float | None = _LATENCY_SECONDS + _ROUND_TRIP_BITS / baud
        try:
            self._port = serial.Serial(name, baud, timeout=_SLICE_SECONDS, write_timeout=0.5, exclusive=True)
        except (OSError, ValueError, TerminalError) as error:
            code = getattr(error, "errno", None)
            reason = _REASONS.get(code or 0) or (os.strerror(code) if code else "it does not work as a serial port")
            others = "".join(f"\n  found: {port}  {text}" for port, text in usb_ports().items() if port != name)
            raise RunError(f"cannot open the port {name}: {reason}{others}") from None

    def write(self, data: bytes) -> None:
        # A busy USB board takes no bytes. That is one more lost frame.
        with self._connected(), contextlib.suppress(serial.SerialTimeoutException):
            self._port.write(data)

    def read(self, timeout: float) -> bytes:
        with self._connected():
            return bytes(self._port.read(self._port.in_waiting or 1))

    def close(self) -> None:
        with contextlib.suppress(OSError, TerminalError):
            self._port.reset_output_buffer()  # or closing waits for a hung board to take it
        self._port.close()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise RunError(f"the port {self.name} went away: the board was unplugged or has restarted") from None
