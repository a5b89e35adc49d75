"""Runs a call in Icarus Verilog or, where only that is installed, in Verilator."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from barejax.backends.protocol import Order
from barejax.backends.verilog.design import Design
from barejax.backends.verilog.testbench import STATE_BITS, from_words, one_call, to_words
from barejax.backends.verilog.uart import FpgaHandle, board_files
from barejax.errors import RunError

_TIMEOUT_SECONDS = 1800


def _run(command: Sequence[str], folder: Path) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"the simulation did not finish in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        raise RunError(f"the simulation failed: {(done.stderr.strip() or done.stdout.strip())[-400:]}")
    return done.stdout


def compiled(folder: Path, sources: Sequence[str], top: str) -> list[str]:
    """The command that runs a testbench."""
    if shutil.which("iverilog"):
        _run(["iverilog", "-g2012", "-s", top, "-o", "simulation", *sources], folder)
        return ["vvp", "-n", "simulation"]
    if shutil.which("verilator"):
        _run(["verilator", "--binary", "-Wno-fatal", "--top-module", top, "-o", "simulation", *sources], folder)
        return [str(folder / "obj_dir" / "simulation")]
    raise RunError(
        "neither Icarus Verilog nor Verilator is installed\n  try: apt install iverilog, or brew install icarus-verilog"
    )


class Simulator:
    def __init__(self, design: Design, order: Order) -> None:
        self._design, self._order, self._lock = design, order, threading.Lock()

    def connect(self, port: str | os.PathLike[str] | None, baud: int | None, timeout: float | None) -> FpgaHandle:
        design, order, board = self._design, self._order, self._order.board
        if not (board and board_files(design, board)):
            raise RunError(
                f"{design.name} has no serial port\n  try: plain ports, and a board with pins, such as ulx3s"
            )
        return FpgaHandle(design, order.captured, order.options.state_positions, port, baud or board.baud, timeout)

    @functools.cached_property
    def _built(self) -> tuple[tempfile.TemporaryDirectory[str], list[str]]:
        scratch = tempfile.TemporaryDirectory(prefix="barejax-")
        for name, text in (("design.v", self._design.text), ("testbench.v", one_call(self._design))):
            Path(scratch.name, name).write_text(text)
        return scratch, compiled(Path(scratch.name), ["design.v", "testbench.v"], f"{self._design.name}_tb")

    def __call__(self, inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], int]:
        design, given = self._design, list(zip(self._design.ports, inputs))
        words = to_words(design, "input", [array for port, array in given if port.role == "input"])
        state = [
            int(x) % 2**STATE_BITS for port, array in given if port.role == "state" for x in np.ravel(array).tolist()
        ]
        with self._lock:
            scratch, command = self._built
            for name, numbers in (("inputs.hex", words), ("state.hex", state or [0])):
                Path(scratch.name, name).write_text("".join(f"{number:x}\n" for number in numbers))
            _, timed, stalled = re.split(r"^latency ", _run(command, Path(scratch.name)), flags=re.MULTILINE)
        found, again = (re.findall(r"^(output|state) (\S+)", text, re.MULTILINE) for text in (timed, stalled))
        if found != again or not all(re.fullmatch("[0-9a-f]+", word) for _, word in found):
            raise RunError(f"the Verilog of {design.name} gives unknown bits, or other results when it is stalled")
        left = iter(int(word, 16) for kind, word in found if kind == "state")
        results = [
            port.unpack(sum(next(left) << i * port.bits for i in range(port.size)))
            for port, _ in given
            if port.role == "state"
        ]
        results += from_words(design, [int(word, 16) for kind, word in found if kind == "output"])
        return results, int(timed.split()[0])
