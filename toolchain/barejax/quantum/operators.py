"""What barejax adds to PennyLane's operators. PennyLane is imported only when one is used."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import TYPE_CHECKING

from barejax.errors import CompileError
from barejax.quantum.qnodes.gates import DELAY

if TYPE_CHECKING:
    from jax.typing import ArrayLike
    from pennylane.operation import Operation
    from pennylane.wires import WiresLike


def import_pennylane(subject: str) -> ModuleType:
    try:
        import pennylane
    except ImportError:
        raise CompileError(
            f"{subject} needs PennyLane, which is not installed\n"
            "  try: the distribution barejax in place of barejax-core: `pip install .` in a clone"
        ) from None
    return pennylane


def delay(microseconds: ArrayLike, wires: WiresLike) -> Operation:
    """In a QNode: let one qubit idle. It turns about Z by as much as its frequency is off the calibrated one."""
    return _delay_class()(microseconds, wires=wires)


@functools.cache
def _delay_class() -> type:
    return type(DELAY.name, (import_pennylane("delay").operation.Operation,), {"num_wires": 1, "num_params": 1})
