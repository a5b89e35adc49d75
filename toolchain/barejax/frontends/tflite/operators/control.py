"""Operators that run subgraphs, or use resource variables."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import BOOL, Layer, Rule, State, require
from barejax.transforms.int8.fixed_point import Array

Carry = tuple[list[Array], State]


def _call(layer: Layer, option: str, carry: Carry) -> Carry:
    arguments, state = carry[0], list(carry[1])
    return layer.call(layer.option(option), arguments, state), state


def _truth(values: Sequence[Array]) -> Array:
    require(len(values) == 1 and values[0].dtype == BOOL and values[0].size == 1, "its condition must be one bool")
    return values[0].reshape(())


def _operands(layer: Layer, start: int) -> list[Array]:
    require(layer.options, "it names no subgraph")
    return [layer.value(i) for i in range(start, len(layer.inputs))]


def _if(layer: Layer) -> list[Array]:
    carry = _operands(layer, 1), layer.state
    branches = (functools.partial(_call, layer, f"{name}SubgraphIndex", carry) for name in ("Then", "Else"))
    results, layer.state[:] = lax.cond(_truth([layer.value(0)]), *branches)
    return results


def _while(layer: Layer) -> list[Array]:
    def goes_on(carry: Carry) -> Array:
        results, state = _call(layer, "CondSubgraphIndex", carry)
        require(all(new is old for new, old in zip(state, carry[1])), "its condition assigns to a variable")
        return _truth(results)

    start = [jnp.asarray(value) for value in _operands(layer, 0)], list(layer.state)
    results, layer.state[:] = lax.while_loop(goes_on, functools.partial(_call, layer, "BodySubgraphIndex"), start)
    return results


def _read_variable(layer: Layer) -> Array:
    require(0 in layer.slots, "its handle must come from a VAR_HANDLE of the same subgraph")
    return layer.state[layer.slots[0]].reshape(layer.output.shape)


def _assign_variable(layer: Layer) -> list[Array]:
    layer.assign(0, layer.value(1))
    return []


RULES: dict[str, Rule] = {
    "IF": _if,
    "WHILE": _while,
    "CALL_ONCE": lambda layer: [],  # it ran at import, to give the initial state
    "VAR_HANDLE": lambda layer: np.zeros(layer.output.shape, layer.output.dtype),  # its users were found at import
    "READ_VARIABLE": _read_variable,
    "ASSIGN_VARIABLE": _assign_variable,
}
