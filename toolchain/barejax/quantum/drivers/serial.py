"""The host's end of barejax_qpu_serial.c, for a simulator that plays the QPU."""

import struct
from collections.abc import Callable

import numpy as np

from barejax.errors import RunError, Status
from barejax.quantum.drivers.base import Host, Qpu
from barejax.quantum.qnodes.gates import DELAY, GATES_BY_KIND, NativeGate

_REQUEST = struct.Struct("<BBBIIB")  # magic, sequence, opcode, a, b, CRC
_REQUEST_MAGIC, _REPLY_MAGIC = 0xB1, 0xC1
BEGIN, MEASURE, SELECT, COLLAPSE = range(0x40, 0x44)
READ, END, REPLAY, GET, SET, EXPECTATION, PROBABILITIES, SYNDROMES, AMPLITUDES, RANDOM = range(0x50, 0x5A)
MOST_PAYLOAD_BYTES = 120  # a reply then fits the serial link of the smallest board


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ (7 if crc & 0x80 else 0)) & 0xFF
    return crc


_CRC_TABLE = bytes(map(_crc_of_byte, range(256)))


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _CRC_TABLE[crc ^ byte]
    return crc


def _float(bits: int) -> float:
    return struct.unpack("<f", struct.pack("<I", bits))[0]


class Player(Host):
    """Decodes requests, and keeps the rules of barejax_qpu.h. A subclass supplies the physics.

    A method refuses by raising RunError with a status, which the firmware gets in its next reply.
    """

    def __init__(self, seed: int = 0) -> None:
        self.qubits = 0
        self.random = np.random.default_rng(seed)
        self._received = b""
        self._sequence: int | None = None
        self._pending: RunError | None = None
        self._reported: RunError | None = None
        self._results: dict[int, int] = {}
        self._selected: list[int] = []
        self._floats = np.zeros(0)  # a long answer, which is sent in parts
        self._amplitudes: dict[int, float] = {}
        self._handlers: dict[int, Callable[[int, int], int | bytes | None]] = {
            BEGIN: self._begin,
            MEASURE: self._measure,
            SELECT: self._select,
            COLLAPSE: lambda qubit, outcome: self.collapse(self._qubit(qubit), int(outcome != 0)),
            READ: self._read,
            END: lambda *_: None,
            REPLAY: lambda *_: int(self.replay()),
            GET: lambda address, _: struct.pack("<f", self._amplitudes.get(self._calibrated(address), 1.0)),
            SET: self._set,
            EXPECTATION: lambda x, z: struct.pack("<f", self.expectation(x, z)),
            PROBABILITIES: lambda *part: self._send_floats(lambda: self.probabilities(self._selected), *part),
            AMPLITUDES: lambda *part: self._send_floats(lambda: self.amplitudes().view(float), *part),
            RANDOM: lambda *_: struct.pack("<I", self.random.integers(2**31)),
            SYNDROMES: lambda *_: self.syndromes(),
        }

    def begin(self) -> None:
        raise NotImplementedError

    def gate(self, gate: NativeGate, qubits: list[int], angle: float) -> None:
        raise NotImplementedError

    def measure(self, qubit: int) -> int:
        raise _unsupported("measurements of single qubits")

    def replay(self) -> bool:
        return False

    def collapse(self, qubit: int, outcome: int) -> None:
        raise _unsupported("exact results")

    def expectation(self, x: int, z: int) -> float:
        raise _unsupported("exact results")

    def probabilities(self, qubits: list[int]) -> np.ndarray:
        raise _unsupported("exact results")

    def amplitudes(self) -> np.ndarray:
        raise _unsupported("exact results")

    def syndromes(self) -> bytes:
        raise _unsupported("rounds of syndromes")

    def serve(self, request: bytes) -> bytes:
        """Take any part of the stream of requests, and return the replies that are due."""
        data, replies = self._received + request, b""
        while len(data) >= _REQUEST.size:
            magic, sequence, opcode, a, b, crc = _REQUEST.unpack_from(data)
            if magic != _REQUEST_MAGIC or crc != crc8(data[: _REQUEST.size - 1]):
                data = data[1:]  # the gap in the sequence will show what was lost
                continue
            data = data[_REQUEST.size :]
            if self._sequence is not None and sequence != (self._sequence + 1) & 0xFF:
                self._pending = self._pending or RunError("a request to the QPU was lost", Status.QPU_IO)
            self._sequence = sequence
            answer = self._handle(opcode, a, b)
            replies += self._reply(answer) if opcode >= READ else b""
        self._received = data
        return replies

    def finish(self) -> None:
        """Raise the error that ended the call. Its message says more than its code."""
        if error := self._reported or self._pending:
            raise error

    def _handle(self, opcode: int, a: int, b: int) -> int | bytes | None:
        try:
            if self._pending:
                return None
            if opcode in GATES_BY_KIND:
                self._gate(GATES_BY_KIND[opcode], a, _float(b))
                return None
            if opcode not in self._handlers:
                raise _unsupported(f"request {opcode:#x}")
            return self._handlers[opcode](a, b)
        except RunError as error:
            self._pending = error
            return None

    def _reply(self, answer: int | bytes | None) -> bytes:
        status, payload = (0, answer) if isinstance(answer, bytes) else (answer or 0, b"")
        if self._pending:
            status, self._reported, self._pending = self._pending.status or Status.QPU_IO, self._pending, None
        reply = struct.pack("<BBbB", _REPLY_MAGIC, self._sequence, status, len(payload)) + payload
        return reply + bytes([crc8(reply)])

    def _qubit(self, qubit: int) -> int:
        if qubit >= self.qubits:
            raise RunError(f"the qubit {qubit} is out of range: the shot has {self.qubits}", Status.QPU_WIRE)
        return qubit

    def _begin(self, qubits: int, _: int) -> None:
        self.qubits = qubits
        self._results.clear()
        self.begin()

    def _gate(self, gate: NativeGate, wires: int, angle: float) -> None:
        qubits = [self._qubit(qubit) for qubit in (wires & 0xFFFF, wires >> 16)[: gate.qubits]]
        if gate is DELAY:  # these qubits are always on resonance
            return
        self.gate(gate, qubits, angle * self._amplitudes.get(qubits[0], 1) if gate.name in ("RX", "RY") else angle)

    def _measure(self, qubit: int, _: int) -> None:
        if qubit in self._results:
            raise RunError(f"the qubit {qubit} was measured again before it was read", Status.QPU_OVERFLOW)
        self._results[qubit] = self.measure(self._qubit(qubit))

    def _read(self, qubit: int, _: int) -> int:
        if qubit not in self._results:
            raise RunError(f"the qubit {qubit} was read without a new measurement", Status.QPU_STALE)
        return self._results.pop(qubit)

    def _select(self, qubit: int, position: int) -> None:
        self._selected[position:] = [self._qubit(qubit)]

    def _send_floats(self, compute: Callable[[], np.ndarray], start: int, count: int) -> bytes:
        if start == 0:
            self._floats = compute()
        return self._floats[start : start + count].astype("<f4").tobytes()

    def _calibrated(self, address: int) -> int:
        if address >> 16:
            raise _unsupported("calibration values other than the amplitude")
        return address

    def _set(self, address: int, bits: int) -> None:
        if not np.isfinite(_float(bits)):
            raise _unsupported("calibration values that are not finite")
        self._amplitudes[self._calibrated(address)] = _float(bits)


def _unsupported(what: str) -> RunError:
    return RunError(f"this QPU has no {what}", Status.QPU_UNSUPPORTED)


class SerialQpu(Qpu):
    """A QPU that the host plays, over the link that also carries the program's call."""

    makes_noise = True

    # An answer comes with the exchange or never, so counting polls is clock enough.
    clock = "static barejax_ticks_t polls;\n    return ++polls;"

    def c_source(self, qubits: int, function: str) -> str:
        return f"""\
#include "barejax_port.h"
#include "barejax_qpu_serial.h"

static struct {{ uint8_t bytes[{MOST_PAYLOAD_BYTES + 8}]; int32_t count, taken; }} answer;

static void link_send(void *context, const uint8_t *bytes, uint32_t count) {{
    (void)context;
    answer.count = barejax_link_exchange(bytes, count, answer.bytes, sizeof answer.bytes);
    answer.taken = 0;
}}

static int32_t link_poll(void *context) {{
    (void)context;
    return answer.taken < answer.count ? answer.bytes[answer.taken++] : -1;
}}

static barejax_ticks_t link_now(void *context) {{
    (void)context;
    {self.clock}
}}

const barejax_qpu_t *{function}(uint32_t seed) {{
    static const barejax_link_t link = {{0, link_send, link_poll, link_now}};
    static barejax_serial_t serial;
    (void)seed;
    barejax_serial_init(&serial, &link, {qubits}, 100000);
    return &serial.qpu;
}}
"""
