"""Trace a circuit's gates again in the opposite order, with its loops running backwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from barejax.quantum.qnodes.circuit import Environment, gate_p, is_quantum
from barejax.quantum.qnodes.walker import Place, Walker, split

_CLASSICAL = Walker()


def reverse(jaxpr: Any, arguments: Sequence[Any]) -> None:
    """The circuit has no measurements, so all its classical values can be computed first."""
    environment = Environment(jaxpr, arguments)
    for equation in environment.jaxpr.eqns:
        if not is_quantum(equation):
            environment.bind(equation)
        elif equation.outvars:
            environment.write(equation, _CLASSICAL.step(equation, environment.read(equation.invars), None, Place())[0])
    for equation in filter(is_quantum, reversed(environment.jaxpr.eqns)):
        if equation.primitive is gate_p:
            environment.bind(equation)
        else:
            _RULES[equation.primitive.name](equation.params, environment.read(equation.invars))


def _results(jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
    return _CLASSICAL.walk(jaxpr, arguments, None)[0]


def _cond(params: dict[str, Any], values: list[Any]) -> None:
    lax.switch(values[0], [lambda branch=branch: reverse(branch, values[1:]) for branch in params["branches"]])


def _backwards(body: Any, trips: Any, initial: list[Any], arguments: Any) -> None:
    """Each trip's carry is computed again from the start, so nothing is stored. LLVM solves plain counters."""

    def advance(trip: Any, carry: list[Any]) -> list[Any]:
        return _results(body, arguments(trip, carry))[: len(carry)]

    def undo(done: Any, _: None) -> None:
        trip = trips - 1 - done
        reverse(body, arguments(trip, lax.fori_loop(np.int32(0), trip, advance, initial)))

    lax.fori_loop(np.int32(0), trips, undo, None)


def _scan(params: dict[str, Any], values: list[Any]) -> None:
    constants, initial, sequences = split(values, params["num_consts"], params["num_carry"])

    def arguments(trip: Any, carry: list[Any]) -> list[Any]:
        index = params["length"] - 1 - trip if params["reverse"] else trip
        return [*constants, *carry, *(lax.dynamic_index_in_dim(rows, index, keepdims=False) for rows in sequences)]

    if params["length"]:
        _backwards(params["jaxpr"], np.int32(params["length"]), initial, arguments)


def _while(params: dict[str, Any], values: list[Any]) -> None:
    test_constants, constants, initial = split(values, params["cond_nconsts"], params["body_nconsts"])
    _, trips = lax.while_loop(
        lambda state: _results(params["cond_jaxpr"], [*test_constants, *state[0]])[0],
        lambda state: (_results(params["body_jaxpr"], [*constants, *state[0]]), state[1] + 1),
        (initial, np.int32(0)),
    )
    _backwards(params["body_jaxpr"], trips, initial, lambda _, carry: [*constants, *carry])


_RULES = {"cond": _cond, "scan": _scan, "while": _while}
