"""What the compiler and the QNodes of one program tell each other while it is traced."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.qnodes.gates import native_set
from barejax.support.jax_internals import config

MAX_QUBITS = 32767  # a gate's two qubits travel in one int32


@dataclass
class Usage:
    gates: frozenset[str] | None = None  # the native set, if the user chose one
    qubits: int | None = None  # None for a classical program
    exact: bool = False  # some result needs a simulator, because its QNode has no shots
    sampled: bool = False  # some result is random
    exact_location: Location | None = None
    noisy: bool = False  # some QNode has a noise channel
    non_clifford: tuple[str, Location | None] | None = None  # the first gate that is known not to be a Clifford

    def needs(self, qubits: int) -> None:
        if qubits > MAX_QUBITS:
            raise CompileError(f"the program has {qubits:,} qubits, and the QPU interface can name {MAX_QUBITS:,}")
        self.qubits = max(qubits, self.qubits or 1)


_usage: ContextVar[Usage | None] = ContextVar("quantum_usage", default=None)
_sessions = itertools.count(1)


def current_usage() -> Usage | None:
    return _usage.get()


@contextmanager
def using_qpu(gates: Iterable[object] | str | None = None) -> Iterator[Usage]:
    """Meanwhile traced code may call a QPU."""
    usage = Usage(None if gates is None else native_set(gates))
    with ExitStack() as stack:
        stack.callback(_usage.reset, _usage.set(usage))
        if "pennylane" in sys.modules or "barejax.quantum.qnodes.calls" in sys.modules:
            # This setting is part of the key of JAX's trace caches, and does nothing else here. Without it, a jitted
            # QNode could come from the cache as PennyLane's simulation, or go into it as calls to a QPU.
            stack.enter_context(config.jax_xla_profile_version(-next(_sessions)))
        yield usage
