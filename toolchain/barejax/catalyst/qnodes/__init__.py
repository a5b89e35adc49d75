"""Turn a call of a QNode into a plan."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from barejax.quantum.qnodes.session import Usage, using_qpu


@contextmanager
def capturing_qnodes(gates: Iterable[object] | str | None = None) -> Iterator[Usage]:
    """Meanwhile a call of a QNode is traced as calls to a QPU. This does not import PennyLane."""
    with using_qpu(gates) as usage, ExitStack() as stack:
        if "pennylane" in sys.modules:
            from barejax.catalyst.qnodes.qnode import tracing_qnodes

            stack.enter_context(tracing_qnodes())
        yield usage
