"""RNN, GRU and LSTM, each direction as one scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx.operation import Op, rule
from barejax.frontends.onnx.operators.movement import reverse_sequences
from barejax.frontends.onnx.values import Value
from barejax.transforms.int8.fixed_point import Array

Activation = Callable[[Array], Array]
State = tuple[Array, ...]

# The operator that each activation is, and the attributes that it takes.
_ACTIVATIONS = {
    **{name.lower(): (name, ()) for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    **{name.lower(): (name, ("alpha",)) for name in ("LeakyRelu", "ThresholdedRelu", "Elu")},
    "hardsigmoid": ("HardSigmoid", ("alpha", "beta")),
}


def _activations(op: Op, defaults: Sequence[str]) -> list[Activation]:
    given = {name: list(op.attribute(f"activation_{name}", [])) for name in ("alpha", "beta")}

    def activation(name: str) -> Activation:
        require(name.lower() in _ACTIVATIONS, f"its activation {name!r} is not supported")
        operator, names = _ACTIVATIONS[name.lower()]
        attributes = {name: given[name].pop(0) for name in names if given[name]}
        return lambda x: op.apply(operator, [Value(x)], attributes).array

    return list(map(activation, op.attribute("activations", defaults)))


@dataclass(frozen=True)
class _Cell:
    op: Op
    inputs: Array  # [features, gates * units]
    recurrent: Array
    input_bias: Array
    recurrent_bias: Array
    peepholes: Array | None
    activations: Sequence[Activation]

    def _gate(self, number: int, x: Array) -> Array:
        limit = self.op.attribute("clip", None)
        return self.activations[number](x if limit is None else jnp.clip(x, -limit, limit))

    def _sums(self, x: Array, h: Array) -> Array:
        return (x @ self.inputs + (self.input_bias + self.recurrent_bias)) + h @ self.recurrent

    def rnn(self, state: State, x: Array) -> State:
        return (self._gate(0, self._sums(x, state[0])),)

    def gru(self, state: State, x: Array) -> State:
        (h,), gates = state, 2 * state[0].shape[1]
        fed = x @ self.inputs + self.input_bias
        if self.op.attribute("linear_before_reset", 0):
            kept = h @ self.recurrent + self.recurrent_bias
            update, reset = jnp.split(self._gate(0, fed[:, :gates] + kept[:, :gates]), 2, 1)
            kept = reset * kept[:, gates:]
        else:
            kept = h @ self.recurrent[:, :gates] + self.recurrent_bias[:gates]
            update, reset = jnp.split(self._gate(0, fed[:, :gates] + kept), 2, 1)
            kept = (reset * h) @ self.recurrent[:, gates:] + self.recurrent_bias[gates:]
        return ((1 - update) * self._gate(1, fed[:, gates:] + kept) + update * h,)

    def lstm(self, state: State, x: Array) -> State:
        h, c = state
        write, show, keep, new = jnp.split(self._sums(x, h), 4, 1)
        peepholes = None if self.peepholes is None else self.peepholes.reshape(3, -1)
        if peepholes is not None:
            write, keep = write + peepholes[0] * c, keep + peepholes[2] * c
        write = self._gate(0, write)
        keep = 1 - write if self.op.attribute("input_forget", 0) else self._gate(0, keep)
        c = keep * c + write * self._gate(1, new)
        show = self._gate(0, show if peepholes is None else show + peepholes[1] * c)
        return show * self.activations[2](c), c


def _run(
    step: Callable[[State, Array], State], state: State, x: Array, lengths: Array, back: bool
) -> tuple[State, Array]:
    if lengths is None:
        return lax.scan(lambda state, row: (new := step(state, row), new[0]), state, x, reverse=back)

    def masked(state: State, item: tuple[Array, Array]) -> tuple[State, Array]:
        new, is_running = step(state, item[0]), (item[1] < lengths)[:, None]
        return jax.tree.map(lambda a, b: jnp.where(is_running, a, b), new, state), jnp.where(is_running, new[0], 0)

    x = reverse_sequences(x, lengths) if back else x
    state, rows = lax.scan(masked, state, (x, np.arange(len(x), dtype=np.int32)))
    return state, reverse_sequences(rows, lengths) if back else rows


@rule("RNN GRU LSTM")
def _recurrent(op: Op) -> list[Array]:
    directions = op.choice(
        "direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]}, "forward"
    )
    swap = op.attribute("layout", 0)
    x, units, lengths = op[0].swapaxes(0, swap), op[2].shape[2], op.get(4)
    if isinstance(lengths, np.ndarray) and np.all(lengths == len(x)):
        lengths = None
    defaults = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}[op.name]
    activations = _activations(op, defaults * len(directions))
    zeros = np.zeros((len(directions), x.shape[1], units), x.dtype)
    initial = [op[i].swapaxes(0, swap) if op.has(i) else zeros for i in ((5, 6) if op.name == "LSTM" else (5,))]
    biases = op.get(3, np.zeros((len(directions), 2 * op[1].shape[1]), x.dtype)).reshape(len(directions), 2, -1)
    runs = []
    for i, back in enumerate(directions):
        peepholes = op[7][i] if op.has(7) else None
        cell = _Cell(
            op, op[1][i].T, op[2][i].T, biases[i, 0], biases[i, 1], peepholes, activations[i * len(defaults) :]
        )
        runs.append(_run(getattr(cell, op.name.lower()), tuple(part[i] for part in initial), x, lengths, back))
    rows = jnp.stack([rows for _, rows in runs], 1)
    finals = [jnp.stack(parts, swap) for parts in zip(*(state for state, _ in runs))]
    return [rows.transpose(2, 0, 1, 3) if swap else rows, *finals]
