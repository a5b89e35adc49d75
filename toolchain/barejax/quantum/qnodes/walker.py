"""Evaluate a circuit's jaxpr, keeping its loops and branches, with a state that gates and measurements update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import Environment, Equation, Origin, gate_p, is_quantum
from barejax.quantum.qnodes.gates import NativeGate

Values = list[Any]


@dataclass(frozen=True)
class Place:
    """Where the walk is. No two gates of one shot have the same place."""

    path: tuple[int, ...] = ()  # of equations and branches, from the outside in
    trips: tuple[Any, ...] = ()  # of the enclosing loops

    def inside(self, index: int) -> "Place":
        return replace(self, path=(*self.path, index))

    def in_trip(self, trip: Any) -> "Place":
        return replace(self, trips=(*self.trips, trip))


@dataclass(frozen=True)
class Gate:
    native: NativeGate
    first: Any
    second: Any
    angle: Any
    origin: Origin
    place: Place
    angle_atom: Any


def split(values: Sequence[Any], *counts: int) -> list[Values]:
    edges = [0, *np.cumsum(counts), len(values)]
    return [list(values[start:stop]) for start, stop in zip(edges, edges[1:])]


def zeros_for(equation: Equation) -> Values:
    return [jnp.zeros(variable.aval.shape, variable.aval.dtype) for variable in equation.outvars]  # type: ignore[attr-defined]


class Walker:
    """By itself, this does the classical part of a circuit that has no measurements."""

    def gates(self, run: list[Gate], state: Any) -> Any:
        """Take gates that follow each other with no measurement or control flow between them."""
        return state

    def measure(self, qubit: Any, postselect: int | None, state: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def classical(self, equation: Equation, environment: Environment) -> None:
        environment.bind(equation)

    def walk(self, jaxpr: Any, arguments: Sequence[Any], state: Any, place: Place = Place()) -> tuple[Values, Any]:  # noqa: B008
        environment = Environment(jaxpr, arguments)
        run: list[Gate] = []
        for index, equation in enumerate(environment.jaxpr.eqns):
            if not is_quantum(equation):
                self.classical(equation, environment)
                continue
            values, params = environment.read(equation.invars), equation.params
            if equation.primitive is gate_p:
                if not params["origin"].withdrawn:
                    first, second, angle = values
                    where = place.inside(index)
                    run.append(Gate(params["gate"], first, second, angle, params["origin"], where, equation.invars[2]))
                continue
            state, run = self.gates(run, state), []
            results, state = self.step(equation, values, state, place.inside(index))
            environment.write(equation, results)
        return environment.read(environment.jaxpr.outvars), self.gates(run, state)

    def step(self, equation: Equation, values: Values, state: Any, place: Place) -> tuple[Values, Any]:
        """Take a measurement, or control flow that has gates in it."""
        rules: dict[str, Callable[..., tuple[Values, Any]]] = {
            "measure": self._measure,
            "cond": self._cond,
            "scan": self._scan,
            "while": self._while,
        }
        if equation.primitive.name not in rules:
            raise CompileError(f"gates inside JAX's `{equation.primitive.name}` cannot be compiled")
        return rules[equation.primitive.name](equation.params, values, state, place)

    def _measure(self, params: dict[str, Any], values: Values, state: Any, place: Place) -> tuple[Values, Any]:
        outcome, state = self.measure(values[0], params["postselect"], state)
        return [outcome], state

    def _cond(self, params: dict[str, Any], values: Values, state: Any, place: Place) -> tuple[Values, Any]:
        branches = [
            lambda state, index=index, branch=branch: self.walk(branch, values[1:], state, place.inside(index))
            for index, branch in enumerate(params["branches"])
        ]
        return lax.switch(values[0], branches, state)

    def _scan(self, params: dict[str, Any], values: Values, state: Any, place: Place) -> tuple[Values, Any]:
        constants, initial, sequences = split(values, params["num_consts"], params["num_carry"])

        def body(carried: tuple[Values, Any, Any], items: Values) -> tuple[Any, Values]:
            carry, state, trip = carried
            results, state = self.walk(params["jaxpr"], [*constants, *carry, *items], state, place.in_trip(trip))
            carry, rows = split(results, len(carry))
            return (carry, state, trip + 1), rows

        start = (initial, state, np.int32(0))
        (carry, state, _), rows = lax.scan(body, start, sequences, length=params["length"], reverse=params["reverse"])
        return [*carry, *rows], state

    def _while(self, params: dict[str, Any], values: Values, state: Any, place: Place) -> tuple[Values, Any]:
        test_constants, constants, initial = split(values, params["cond_nconsts"], params["body_nconsts"])
        if params["cond_jaxpr"].effects:
            raise CompileError("a loop's condition may not act on qubits; measure in the loop's body instead")

        def test(carried: tuple[Values, Any, Any]) -> Any:
            return self.walk(params["cond_jaxpr"], [*test_constants, *carried[0]], carried[1])[0][0]

        def body(carried: tuple[Values, Any, Any]) -> tuple[Values, Any, Any]:
            carry, state, trip = carried
            return *self.walk(params["body_jaxpr"], [*constants, *carry], state, place.in_trip(trip)), trip + 1

        return lax.while_loop(test, body, (initial, state, np.int32(0)))[:2]
