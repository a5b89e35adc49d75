"""A module behind a board's serial port, and the host's end of that."""

import binascii
import hashlib
import os
import time
from collections.abc import Sequence
from typing import Any, Self

from barejax.backends.hls.templates import fill
from barejax.backends.verilog.design import Design
from barejax.backends.verilog.testbench import connections, from_words, to_words, word_bits
from barejax.deploy.run.serial_port import SerialPort, only_port
from barejax.errors import CompileError, RunError
from barejax.frontends.captured import Captured
from barejax.registry import Board

PROTOCOL_VERSION = 1
_PATIENCE_SECONDS = 0.1  # after this much silence, the board drops a call that is not whole
_TIMEOUT_SECONDS = 5.0


def _identity(design: Design) -> bytes:
    return bytes([PROTOCOL_VERSION]) + hashlib.sha256(design.text.encode()).digest()[:7]


def _length(design: Design, role: str) -> int:
    return max(-(-word_bits(design, role) // 8), 1)


def board_files(design: Design, board: Board | None) -> dict[str, str]:
    """The wrapper and its pins, for a board that has them."""
    pins = board.fpga.pins if board and board.fpga else None
    if not (board and pins and board.clock_hz) or design.is_stream:
        return {}
    clocks_a_bit = round(board.clock_hz / board.baud)
    if clocks_a_bit < 8 or abs(clocks_a_bit * board.baud / board.clock_hz - 1) > 0.02:
        raise CompileError(f"{board.name} cannot make {board.baud:,} baud from its clock of {board.clock_hz:,} Hz")
    wrapper = fill(
        "uart.v",
        name=design.name,
        module=design.identifier(design.name),
        clocks_a_bit=clocks_a_bit,
        patience=round(board.clock_hz * _PATIENCE_SECONDS),
        **{f"{side}_bytes": _length(design, f"{side}put") for side in ("in", "out")},
        out_bits=max(word_bits(design, "output"), 1),
        identity=_identity(design)[::-1].hex(),
        connections=connections(design),
    )
    lines = [
        f'LOCATE COMP "{port}" SITE "{site}";\nIOBUF PORT "{port}" IO_TYPE=LVCMOS33;'
        for port, site in vars(pins).items()
    ]
    lines.append(f'FREQUENCY PORT "clk" {board.clock_hz / 1e6:g} MHZ;\n')
    return {f"{design.name}_uart.v": wrapper, f"{design.name}.lpf": "\n".join(lines)}


class FpgaHandle:
    """What `Program.connect` returns for Verilog. The state stays on the board: calls neither take nor return it."""

    def __init__(
        self,
        design: Design,
        captured: Captured,
        state: Sequence[int],
        port: str | os.PathLike[str] | None,
        baud: int,
        timeout: float | None,
    ) -> None:
        self._design, self._captured, self._state, self._timeout = design, captured, state, timeout or _TIMEOUT_SECONDS
        self.port = only_port() if port is None else os.fspath(port)
        self._link, self._baud = SerialPort(self.port, baud), baud
        try:
            self.reset()
        except BaseException:
            self.close()
            raise

    def reset(self) -> None:
        """Restore the state."""
        time.sleep(2 * _PATIENCE_SECONDS)
        while self._link.read(0):
            pass
        if self._exchange(b"R", b"", 8) != _identity(self._design):
            raise RunError(f"the board at {self.port} holds another design than this build of {self._design.name}")

    def _exchange(self, command: bytes, payload: bytes, length: int) -> bytes:
        self._link.write(command + payload)
        reply, deadline = b"", time.monotonic() + self._timeout + 10 * (len(payload) + length) / self._baud
        while len(reply) < length + 2:
            if time.monotonic() > deadline:
                raise RunError(
                    f"the board at {self.port} did not answer\n  try: load {self._design.name}.bit, or reset()"
                )
            reply += self._link.read(0)
        if binascii.crc_hqx(payload + reply[:length], 0xFFFF) != int.from_bytes(reply[length:], "little"):
            raise RunError(f"a byte was damaged on {self.port}, so the state may be wrong too\n  try: reset()")
        return reply[:length]

    def __call__(self, *arguments: object) -> Any:
        design, captured, every = self._design, self._captured, list(arguments)
        for position in sorted(self._state):
            every.insert(position, captured.examples[position])
        arrays = list(zip(design.ports, captured.flatten(every)[0]))
        (word,) = to_words(design, "input", [array for port, array in arrays if port.role == "input"])
        reply = self._exchange(b"C", word.to_bytes(_length(design, "input"), "little"), _length(design, "output"))
        unknown = [array for port, array in arrays if port.role == "state"]
        results = captured.unflatten(unknown + from_words(design, [int.from_bytes(reply, "little")]))
        if not self._state:
            return results
        outputs = tuple(results[len(self._state) :]) if isinstance(results, tuple | list) else ()
        return outputs[0] if len(outputs) == 1 else outputs

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
