"""The host's end of the serial protocol: one numbered request at a time, repeated until its reply comes."""

import secrets
import struct
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from barejax.deploy.firmware import QpuDriver
from barejax.deploy.firmware.arena import Layout
from barejax.deploy.firmware.service import IDENTITY_BYTES
from barejax.deploy.run import faults
from barejax.deploy.run.frames import PROTOCOL_VERSION, REPLY_BIT, Decoder, Frame, Kind
from barejax.deploy.run.outcome import hang_error, input_written_error
from barejax.errors import RunError
from barejax.support.artifacts import Library

_GREETING = struct.Struct(f"<II{IDENTITY_BYTES}s")
_RESULT = struct.Struct("<QIiII")
_NOT_MEASURED = 0xFFFFFFFF
_NO_SESSION = b"\x02"
_NAME_BYTES = 112
_BACKOFF, _LONGEST_PAUSE_SECONDS = 1.3, 1.0


class Link(Protocol):
    name: str
    patience: float  # seconds to wait for a reply that needs no work
    resend_after: float | None  # None where nothing is ever lost

    def write(self, data: bytes) -> None: ...

    def read(self, timeout: float) -> bytes:
        """Whatever arrives first, or nothing after `timeout` seconds."""


class Silence(RunError):
    """No sound reply came in time."""


class Restarted(RunError):
    """The device no longer knows this session, so it has been reset."""


class Measurement(NamedTuple):
    ticks: int
    idle_ticks: int
    status: int
    stack_used: int | None
    tail: bytes  # the arena after the workspace; empty after an error


class Session:
    """A conversation with the firmware that serves one entry of one build."""

    def __init__(self, link: Link, library: Library, identity: bytes, elf: bytes | None = None, entry: int = 0) -> None:
        self._link, self._library, self._elf, self.entry = link, library, elf, entry
        self._name = library.signature.entries[entry].title
        self._decoder = Decoder()
        self.has_started = False  # whether the latest call may have reached the program
        self._id, self._sequence = secrets.randbelow(0xFFFFFFFF) + 1, 0
        try:
            greeting = self._expect(Kind.GREETING, Kind.HELLO, self._name.encode()[:_NAME_BYTES])
        except Silence:
            heard = self._decoder.received_bytes
            sent = f"it sent {heard:,} bytes of something else" if heard else "it is silent"
            raise Silence(f"no barejax firmware answers on {link.name}: {sent}") from None
        # A package may have linked the program's archive for another float ABI, with another workspace.
        self._payload_bytes, self.workspace_bytes, found = _GREETING.unpack_from(greeting)
        name = greeting[_GREETING.size :].decode(errors="replace")
        if found != identity:
            what = "another build of" if name == self._name[:_NAME_BYTES] else f"the program {name}, not"
            raise RunError(
                f"the board on {link.name} holds {what} {self._name} (its hash is {found.hex()}, and this build's is "
                f"{identity.hex()})\n  upload this one with `barejax flash`"
            )

    def call(
        self, layout: Layout, pieces: Sequence[tuple[int, bytes]], qpu: QpuDriver | None, seed: int, timeout: float
    ) -> Measurement:
        self.has_started, step = False, self._payload_bytes - 4
        for offset, content in pieces:
            for start in range(0, len(content), step):
                self._expect(Kind.DONE, Kind.WRITE, struct.pack("<I", offset + start) + content[start : start + step])
        self.has_started = True
        ticks, idle_ticks, status, stack, problems = _RESULT.unpack(self._run(layout, qpu, seed, timeout))
        if problems & faults.STACK_EXHAUSTED:
            raise RunError(f"{self._name} faulted: the stack overflowed")
        if problems & faults.INPUT_WRITTEN:
            raise input_written_error(self._name)
        tail = bytearray()
        for start in range(layout.workspace_end, 0 if status else layout.end, self._payload_bytes):
            count = min(self._payload_bytes, layout.end - start)
            tail += self._expect(Kind.DATA, Kind.READ, struct.pack("<2I", start, count))
        return Measurement(ticks, idle_ticks, status, None if stack == _NOT_MEASURED else stack, bytes(tail))

    def _run(self, layout: Layout, qpu: QpuDriver | None, seed: int, timeout: float) -> bytes:
        try:
            reply = self._request(Kind.CALL, struct.pack("<3I", layout.inputs_end, layout.scratch_end, seed), timeout)
            while reply.kind == Kind.EXCHANGE and qpu:
                answer = qpu.serve(reply.payload)
                if len(answer) > self._payload_bytes:
                    raise RunError(f"the QPU's reply has {len(answer)} bytes, and the link takes {self._payload_bytes}")
                reply = self._request(Kind.ANSWER, answer, timeout)
        except Silence:
            raise hang_error(self._name, timeout) from None
        return self._payload(reply, Kind.RESULT)

    def _expect(self, wanted: Kind, kind: Kind, payload: bytes) -> bytes:
        return self._payload(self._request(kind, payload, self._link.patience), wanted)

    def _payload(self, reply: Frame, wanted: Kind) -> bytes:
        if reply.kind == wanted:
            return reply.payload
        if reply.kind == Kind.FAULT:
            fault = faults.describe_fault(reply.payload, self._library.target.architecture, self._elf)
            raise RunError(f"{self._name} faulted: {fault}")
        if (reply.kind, reply.payload) == (Kind.REFUSED, _NO_SESSION):
            raise Restarted(f"the board on {self._link.name} was reset during a call of {self._name}")
        raise RunError(f"the firmware on {self._link.name} gave the reply {reply.kind:#x} in place of {wanted.name}")

    def _request(self, kind: Kind, payload: bytes, timeout: float) -> Frame:
        self._sequence = (self._sequence + 1) & 0xFFFF
        request = Frame(kind, self._sequence, self._id, payload).encode()
        deadline, pause = time.monotonic() + timeout, self._link.resend_after or timeout
        while time.monotonic() < deadline:
            self._link.write(request)
            if reply := self._await_reply(min(time.monotonic() + pause, deadline)):
                return reply
            if kind in (Kind.CALL, Kind.ANSWER):  # the device may simply be busy
                pause = max(pause, min(pause * _BACKOFF, _LONGEST_PAUSE_SECONDS))
        raise Silence(f"no sound reply came from {self._link.name} in {timeout:g} s; check the cable and the baud rate")

    def _await_reply(self, deadline: float) -> Frame | None:
        while (left := deadline - time.monotonic()) > 0:
            for frame in self._decoder.feed(self._link.read(left)):
                if frame.version != PROTOCOL_VERSION:
                    raise RunError(
                        f"the firmware on {self._link.name} speaks version {frame.version} of the serial protocol, "
                        f"and this barejax version {PROTOCOL_VERSION}\n  upload it again with `barejax flash`"
                    )
                if frame.kind & REPLY_BIT and (frame.session, frame.sequence) == (self._id, self._sequence):
                    return frame
        return None
