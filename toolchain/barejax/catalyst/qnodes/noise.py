"""A Pauli channel as random choices of gates. The QPU, which must be a simulator, supplies the chance."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array, lax
from pennylane.operation import Channel, Operator

from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import chance_p, is_traced
from barejax.transforms.arrays import Real

_CHANNELS = ("BitFlip", "PhaseFlip", "PhaseDamping", "DepolarizingChannel", "PauliError")


def apply_channel(channel: Channel, apply: Callable[[Operator], None]) -> None:
    if channel.name not in _CHANNELS:
        raise CompileError(f"{channel.name} is not supported: noise must be a Pauli channel ({', '.join(_CHANNELS)})")
    (p,) = channel.parameters
    if np.ndim(p) or not is_traced(p) and not 0 <= p <= 1:
        raise CompileError(f"{channel.name} takes one probability from 0 to 1, not {p}")
    p = jnp.asarray(p, np.float32) if is_traced(p) else np.float32(p)

    def strike(chance: Real, letters: str) -> Array:
        gates = [getattr(qml, letter)(wire) for letter, wire in zip(letters, channel.wires) if letter != "I"]
        strikes = chance_p.bind(chance)
        lax.cond(strikes, lambda: [*map(apply, gates), None][-1], lambda: None)
        return strikes

    if channel.name == "DepolarizingChannel":  # X and Y have an X in them; Y and Z have a Z
        flipped = strike(jnp.where(p > 1, p, p * np.float32(2 / 3)), "X")
        strike(jnp.where(flipped, np.float32(0.5), p / (3 - 2 * p)), "Z")
    elif channel.name == "PhaseDamping":
        strike((1 - (1 - p) ** np.float32(0.5)) / 2, "Z")
    else:
        strike(p, {"BitFlip": "X", "PhaseFlip": "Z"}.get(channel.name) or channel.hyperparameters["operators"])
