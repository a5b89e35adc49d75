"""Evaluate a circuit, keeping its loops and branches, with a state that gates and measurements update."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Never

import numpy as np
from jax import Array

from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import Block, assign_p, chance_p, gates_p, is_quantum, measure_p, outcome_p
from barejax.transforms.arrays import Integer, Real, Tensor
from barejax.transforms.inliner import Body, Node
from barejax.transforms.walker import State, Walker


@dataclass(frozen=True)
class Applied:
    """A block of gates with its operands. No two in one shot have the same node and trips."""

    node: Node
    trips: tuple[Integer, ...]  # of the enclosing loops
    wires: list[Integer]
    angles: list[Real]
    phase: Real

    @property
    def block(self) -> Block:
        return self.node.params["block"]


class CircuitWalker(Walker[State, Never]):
    """By itself, this does the classical part of a circuit that has no measurements."""

    def __init__(self) -> None:
        super().__init__()
        self._run: list[Applied] = []

    def gates(self, run: list[Applied]) -> None:
        """Take blocks that follow each other with no measurement or control flow between them."""

    def measure(self, qubit: Integer, postselect: int | None) -> Array | np.bool_:
        raise NotImplementedError

    def chance(self, probability: Tensor) -> Array | np.bool_:
        """Whether some noise strikes."""
        raise NotImplementedError

    def walk(self, circuit: Body, arguments: Sequence[Tensor], state: State) -> tuple[list[Tensor], State]:
        self.state = state
        return self.run(circuit, arguments), self.state

    def settle(self) -> None:
        run, self._run = self._run, []
        if run:
            self.gates(run)

    def visit(self, node: Node) -> Sequence[Tensor]:
        if node.name == "while" and node.bodies and node.params["cond_jaxpr"].effects:
            raise CompileError("a loop's condition may not act on qubits; measure in the loop's body instead")
        return super().visit(node)

    def apply(self, node: Node) -> Sequence[Tensor]:
        if not is_quantum(node.equation):
            return super().apply(node)
        primitive = node.equation.primitive
        values: list[Any] = list(map(self.read, node.inputs))
        if primitive is gates_p:
            if not node.params["origin"].withdrawn:
                count = node.params["block"].computed_wires
                self._run.append(Applied(node, self.trips, values[:count], values[count:-1], values[-1]))
            return []
        if primitive is outcome_p:
            return [np.False_]
        if primitive is assign_p:
            self.write(node.inputs[0], values[1])
            return []
        self.settle()
        if primitive is measure_p:
            return [self.measure(values[0], node.params["postselect"])]
        if primitive is chance_p:
            return [self.chance(values[0])]
        raise CompileError(f"gates inside JAX's `{node.name}` cannot be compiled")
