"""The QPUs whose drivers do their work in the firmware."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from barejax.deploy.firmware.runtime import emulated_board
from barejax.errors import CompileError, RunError, Status
from barejax.quantum.drivers.base import Host, Qpu
from barejax.quantum.drivers.choice import find_qpu
from barejax.quantum.qnodes.gates import GATES_BY_NAME
from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target

_AMPLITUDE_BYTES = 8
_HOST_RAM_BYTES = 2**29  # static data beyond this would strain a shared library
_RESERVED_BYTES = 2048  # the least that the stack, the serial link and the driver's own state take
_FIFO_QUBITS = 4095


@dataclass(frozen=True)
class Simulator(Qpu):
    """The state-vector simulator in the firmware. RX and RY turn `drive_gain` times as far as they are asked to.

    Each qubit's frequency starts at `frequency`, in MHz. Every shot adds `drift` to it, and a random step whose
    standard deviation is `wander`.
    """

    drive_gain: float = 1.0
    frequency: float = 0.0
    drift: float = 0.0
    wander: float = 0.0

    description = "the simulator"
    is_simulator = makes_noise = True

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, numbers.Real) or not abs(float(value)) < 1e38:
                raise CompileError(f"{name} must be a finite number, not {value!r}")
        machine = board or (None if target.is_host or not target.test_board else emulated_board(target))
        ram = machine and machine.ram_bytes or _HOST_RAM_BYTES + _RESERVED_BYTES
        most = (max(ram - _RESERVED_BYTES, 1) // _AMPLITUDE_BYTES).bit_length() - 1
        if usage.qubits and usage.qubits > most:
            needs = f"{_AMPLITUDE_BYTES << usage.qubits:,}" if usage.qubits < 60 else f"2^{usage.qubits + 3}"
            raise CompileError(
                f"the simulator needs {needs} bytes of RAM for {usage.qubits} qubits, and holds at most {most} "
                f"qubits on {machine.name if machine else 'the host'}\n"
                '  try: fewer wires, or another QPU (qpu="stim", "pennylane" or "hardware")'
            )

    def c_source(self, qubits: int, function: str) -> str:
        return f"""\
#include "barejax_qpu_simulator.h"

const barejax_qpu_t *{function}(uint32_t seed) {{
    static int32_t state[BAREJAX_SIMULATOR_WORDS({qubits})];
    static barejax_simulator_t simulator;
    barejax_simulator_init(&simulator, state, {qubits}, seed);
    simulator.drive_gain = {float(self.drive_gain)!r}f;
    simulator.drift = {float(self.drift)!r}f;
    simulator.wander = {float(self.wander)!r}f;
    for (uint32_t qubit = 0; qubit < {qubits}; qubit++) simulator.frequency[qubit] = {float(self.frequency)!r}f;
    return &simulator.qpu;
}}
"""


_LINE = b"/"  # starts a message of the recorder; the serial driver's never start like this


class Recorder(Qpu):
    """Writes down all that goes to another QPU. After a call, `qasm` holds it as OpenQASM 3."""

    def __init__(self, qpu: Qpu | str | None = None) -> None:
        self.inner = find_qpu(qpu)
        if isinstance(self.inner, Recorder):
            raise CompileError("a recorder cannot record another recorder")
        self.description, self.is_simulator = self.inner.description, self.inner.is_simulator
        self.makes_noise, self.qasm = self.inner.makes_noise, ""

    @property
    def gates(self) -> list[str]:
        """PennyLane's name for each gate in `qasm`."""
        names = {gate.qasm: gate.name for gate in GATES_BY_NAME.values()}
        return [names[word] for word in re.findall(r"^\w+", self.qasm, re.MULTILINE) if word in names]

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        self.inner.check(usage, target, board)

    def more_sources(self) -> dict[str, str]:
        return self.inner.more_sources()

    def c_source(self, qubits: int, function: str) -> str:
        return f"""\
{self.inner.c_source(qubits, "barejax_qpu_open_recorded")}
#include "barejax_link.h"
#include "barejax_qpu_recorder.h"

static void send_line(void *context, const char *line, uint32_t length) {{
    char message[1 + sizeof((barejax_recorder_t *)context)->line];
    message[0] = '{_LINE.decode()}';
    for (uint32_t i = 0; i < length; i++) message[1 + i] = line[i];
    barejax_link_exchange(message, 1 + length, 0, 0);
}}

const barejax_qpu_t *{function}(uint32_t seed) {{
    static barejax_recorder_t recorder;
    barejax_recorder_init(&recorder, barejax_qpu_open_recorded(seed), send_line, &recorder);
    return &recorder.qpu;
}}
"""

    def connect(self, seed: int) -> Host:
        return _Transcript(self, self.inner.connect(seed))


@dataclass
class _Transcript(Host):
    recorder: Recorder
    inner: Host
    text: bytearray = field(default_factory=bytearray)

    def serve(self, request: bytes) -> bytes:
        if not request.startswith(_LINE):
            return self.inner.serve(request)
        self.text += request[1:]
        return b""

    def finish(self) -> None:
        self.recorder.qasm = self.text.decode()
        self.inner.finish()


# A table for a QPU that is not there. Programs that are given it return QPU_IO.
_ABSENT = """\
static int32_t absent_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    (void)qpu, (void)qubits;
    return BAREJAX_ERR_QPU_IO;
}

static const barejax_qpu_t absent = {.begin = absent_begin};
"""


@dataclass(frozen=True)
class Fifo(Qpu):
    """A controller whose registers start at `address`. `timeout` is in ticks of its own clock."""

    address: int
    timeout: int = 100_000_000

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        if target.is_host:
            raise CompileError(f"the FIFO driver needs a processor target with its registers, not {target.name}")
        if not isinstance(self.address, int) or not 0 < self.address < 2**32 or self.address % 4:
            raise CompileError(f"the FIFO's address must be a 32-bit multiple of 4, not {self.address!r}")
        if not isinstance(self.timeout, int) or not 0 < self.timeout < 2**64:
            raise CompileError(f"the FIFO's timeout must be a positive number of ticks, not {self.timeout!r}")
        if (usage.qubits or 0) > _FIFO_QUBITS:
            raise CompileError(f"the program has {usage.qubits} qubits, and the FIFO can name {_FIFO_QUBITS}")

    def c_source(self, qubits: int, function: str) -> str:
        return f"""\
#include "barejax_qpu_fifo.h"

{_ABSENT}
const barejax_qpu_t *{function}(uint32_t seed) {{
    static barejax_qpu_t fifo;
    (void)seed;
    return barejax_fifo_init(&fifo, (volatile uint32_t *){self.address:#x}u, {self.timeout}u) ? &absent : &fifo;
}}
"""


@dataclass(frozen=True)
class Hardware(Qpu):
    """A driver of your own. `source` is C that defines `const barejax_qpu_t *barejax_qpu_open(uint32_t seed)`.

    `files` maps the names of more C files and headers to their text. Without a source, a program can only be saved.
    """

    source: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        if self.source is not None and "barejax_qpu_open" not in str(self.source):
            raise CompileError("a driver's source must be C text that defines barejax_qpu_open")

    def more_sources(self) -> dict[str, str]:
        return dict(self.files)

    def c_source(self, qubits: int, function: str) -> str:
        if self.source is not None:
            return f"#define barejax_qpu_open {function}\n{self.source}\n#undef barejax_qpu_open\n"
        return f"""\
/* Replace this file with one that opens your QPU's driver. */
#include "barejax_qpu.h"

{_ABSENT}
const barejax_qpu_t *{function}(uint32_t seed) {{
    (void)seed;
    return &absent;
}}
"""

    def connect(self, seed: int) -> Host:
        if self.source is None:
            message = 'qpu="hardware" has no driver to run with; give one as barejax.quantum.Hardware(source)'
            raise RunError(message, Status.QPU_IO)
        return Host()
