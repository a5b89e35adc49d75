"""Read and set the QPU's calibration values from a compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from barejax.errors import BarejaxError, CompileError
from barejax.quantum.qnodes import calls
from barejax.quantum.qnodes.circuit import is_traced
from barejax.quantum.qnodes.session import MAX_QUBITS, current_usage
from barejax.transforms.arrays import Integer

CALIBRATION_KEYS = {"amplitude": 0, "frequency": 1, "readout": 2}  # as in barejax_qpu.h


def get_calibration(key: str | int, qubit: Integer) -> jax.Array:
    """A float32. `key` is "amplitude", "frequency", "readout", or a number that the driver defines."""
    return calls.get_calibration(*_address(key, qubit))


def set_calibration(key: str | int, qubit: Integer, value: ArrayLike) -> None:
    """The value holds for the shots that follow."""
    address = _address(key, qubit)
    if jnp.ndim(value) or jnp.iscomplexobj(value):
        raise CompileError(f"a calibration value is one real number, not {jax.typeof(value).str_short()}")
    calls.set_calibration(*address, value)


def _address(key: str | int, qubit: Integer) -> tuple[int, jax.Array]:
    usage = current_usage()
    if usage is None:
        raise BarejaxError("calibration values are on the QPU, so only a function given to barejax.compile has them")
    number = CALIBRATION_KEYS.get(key) if isinstance(key, str) else key
    if not isinstance(number, int | np.integer) or not 0 <= number < 2**16:
        raise CompileError(f"unknown calibration key {key!r}; use {', '.join(CALIBRATION_KEYS)} or a driver's number")
    is_integer = is_traced(qubit) and jnp.issubdtype(qubit, np.integer) or isinstance(qubit, int | np.integer)
    if not is_integer or jnp.ndim(qubit) or not is_traced(qubit) and qubit < 0:
        raise CompileError(f"a calibration value belongs to one qubit, numbered from 0, not to {qubit!r}")
    usage.needs(1 if is_traced(qubit) else int(qubit) + 1)
    return int(number), jnp.clip(jnp.asarray(qubit).astype(int), -1, MAX_QUBITS)
