"""The QPU's functions as JAX operations. They keep their order, and a failure ends the program with its code."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from barejax.errors import Status
from barejax.support.names import QPU_CALL_PREFIX

_INT = jax.ShapeDtypeStruct((), np.int32)
_FLOAT = jax.ShapeDtypeStruct((), np.float32)


def _call(name: str, *operands: ArrayLike, result: jax.ShapeDtypeStruct | None = None) -> Any:
    call = jax.ffi.ffi_call("barejax.call", () if result is None else result, has_side_effect=True)
    return call(*operands, symbol=QPU_CALL_PREFIX + name, qpu=True, by_value=True, returns_value=result is _INT)


def _int(value: ArrayLike) -> jax.Array:
    return jnp.asarray(value, np.int32)


def require(condition: ArrayLike, status: Status) -> None:
    if condition is not True:
        _call("status", jnp.where(condition, np.int32(0), np.int32(status)))


def begin(qubits: int) -> None:
    _call("begin", _int(qubits))


def gate(kind: ArrayLike, wires: ArrayLike, angle: ArrayLike) -> None:
    """`wires` is second << 16 | first."""
    _call("gate", _int(kind), _int(wires), jnp.asarray(angle, np.float32))


def measure(qubit: ArrayLike) -> None:
    _call("measure", _int(qubit))


def read(qubit: ArrayLike) -> jax.Array:
    return _call("read", _int(qubit), result=_INT)


def end() -> None:
    _call("end")


def replay() -> jax.Array:
    return _call("replay", result=_INT)


def get_calibration(key: int, qubit: ArrayLike) -> jax.Array:
    return _call("get_calibration", _int(key), _int(qubit), result=_FLOAT)


def set_calibration(key: int, qubit: ArrayLike, value: ArrayLike) -> None:
    _call("set_calibration", _int(key), _int(qubit), jnp.asarray(value, np.float32))


def expectation(x: ArrayLike, z: ArrayLike) -> jax.Array:
    return _call("expectation", _int(x), _int(z), result=_FLOAT)


def probabilities(qubits: jax.Array) -> jax.Array:
    values = jax.ShapeDtypeStruct((2 ** len(qubits),), np.float32)
    return _call("probabilities", _int(qubits), _int(len(qubits)), result=values)


def amplitudes(qubits: int) -> jax.Array:
    return _call("amplitudes", result=jax.ShapeDtypeStruct((2**qubits, 2), np.float32))


def random() -> jax.Array:
    return _call("random", result=_INT)


def collapse(qubit: ArrayLike, outcome: ArrayLike) -> None:
    _call("collapse", _int(qubit), _int(outcome))
