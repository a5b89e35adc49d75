"""What a call gives, and the words for each way in which it can fail."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barejax.deploy.firmware import QpuDriver
from barejax.errors import RunError, Status
from barejax.support.signature import Signature

TIMEOUT_VARIABLE = "BAREJAX_TIMEOUT"
_TIMEOUT_SECONDS, _QUANTUM_TIMEOUT_SECONDS = 30, 300  # a simulated QPU makes calls long

_MEANINGS = {
    Status.SIZE: "a size is outside its variants or bounds",
    Status.TAPE_FULL: "a loop ran for longer than its gradient's tape allows",
    Status.EXTERNAL: "a C function that it calls failed",
    Status.ITERATIONS: "a loop would have run for more than max_iterations",
    Status.QPU_TIMEOUT: "the QPU did not answer in time",
    Status.QPU_LATE: "a deadline of the QPU was missed",
    Status.QPU_OVERFLOW: "a queue of the QPU overflowed",
    Status.QPU_STALE: "the QPU gave a stale result",
    Status.QPU_WIRE: "it used a wire that the QPU does not have",
    Status.QPU_UNSUPPORTED: "the QPU does not support one of its operations",
    Status.QPU_IO: "the link to the QPU failed",
}


@dataclass(frozen=True)
class Outcome:
    results: list[np.ndarray]  # the new states, then the outputs
    instructions: int | None = None  # in QEMU: from the first of the entry to its return
    stack_used: int | None = None  # None on the host and under a framework
    cycles: int | None = None  # on a board


def timeout_seconds(signature: Signature, given: float | None) -> float:
    """How long a call may stay silent before it counts as hung."""
    default = _TIMEOUT_SECONDS if signature.qubits is None else _QUANTUM_TIMEOUT_SECONDS
    text = given if given is not None else os.environ.get(TIMEOUT_VARIABLE) or default
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    source = TIMEOUT_VARIABLE if given is None else "the time-out"
    raise RunError(f"{source} must be a positive number of seconds, not {text!r}")


def hang_error(name: str, seconds: float) -> RunError:
    return RunError(
        f"{name} did not return within {seconds:g} s, and seems to hang\n"
        f"  look for a loop that never ends, or set {TIMEOUT_VARIABLE} to more seconds"
    )


def input_written_error(name: str) -> RunError:
    return RunError(f"{name} wrote to an input, or before the start of its workspace")


def check_status(entry: Signature, status: int) -> None:
    name = entry.title
    for failure in entry.failures:
        if failure.code == status:
            where = f"\n  at {failure.location}: {failure.source_line}".removesuffix(": ") if failure.location else ""
            raise RunError(f"{name} failed with status {status}: {failure.message}{where}", status)
    if status in _MEANINGS:
        known = Status(status)
        raise RunError(f"{name} returned BAREJAX_ERR_{known.name} ({status}): {_MEANINGS[known]}", known)
    if status:
        raise RunError(f"{name} returned the error code {status}", status)


@contextlib.contextmanager
def qpu_call(qpu: QpuDriver | None) -> Iterator[int]:
    """Bracket a call, and give its seed."""
    if qpu is None:
        yield 0
        return
    seed = qpu.start()
    try:
        yield seed & 0xFFFFFFFF
    finally:
        qpu.finish()
