"""Trace a circuit's blocks of gates again in the opposite order, with its loops running backwards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array, lax

from barejax.quantum.qnodes.circuit import Jaxpr, gates_p, is_quantum, opened
from barejax.quantum.qnodes.walker import CircuitWalker
from barejax.support.jax_internals import scan_counts
from barejax.transforms.arrays import Integer, Tensor
from barejax.transforms.inliner import Body, Node


def reverse(jaxpr: Jaxpr, arguments: Sequence[Tensor]) -> None:
    _Reverser().undo(opened(jaxpr), arguments)


class _Reverser(CircuitWalker[None]):
    """The circuit has no measurements, so all of a body's classical values can be computed first."""

    def visit(self, node: Node) -> Sequence[Tensor]:
        return super().visit(node) if node.outputs or not is_quantum(node.equation) else []

    def undo(self, body: Body, arguments: Sequence[Tensor]) -> None:
        inner = self._inside()
        inner.run(body, arguments)
        rules = {"cond": inner._undo_cond, "scan": inner._undo_scan, "while": inner._undo_while}
        for node in reversed(body.nodes):
            if node.equation.primitive is gates_p:
                node.apply(*map(inner.read, node.inputs))
            elif is_quantum(node.equation):
                rules[node.name](node)

    def _inside(self) -> "_Reverser":
        inner = _Reverser()
        inner.values = dict(self.values)
        return inner

    def _undo_cond(self, node: Node) -> None:
        lax.switch(self.read(node.inputs[0]), [lambda body=body: self.undo(body, []) for body in node.bodies])

    def _backwards(
        self,
        body: Body,
        trips: Integer,
        initial: list[Tensor],
        arguments: Callable[[Array, list[Tensor]], list[Tensor]],
    ) -> None:
        """Each trip's carry is computed again from the start, so nothing is stored. LLVM solves plain counters."""

        def advance(trip: Array, carry: list[Tensor]) -> list[Tensor]:
            return self._inside().run(body, arguments(trip, carry))[: len(carry)]

        def undo_trip(done: Array, _: None) -> None:
            trip = trips - 1 - done
            self.undo(body, arguments(trip, lax.fori_loop(np.int32(0), trip, advance, initial)))

        lax.fori_loop(np.int32(0), trips, undo_trip, None)

    def _undo_scan(self, node: Node) -> None:
        (first, count), length = scan_counts(node.params), node.params["length"]
        values: list[Any] = list(map(self.read, node.inputs[first:]))

        def arguments(trip: Array, carry: list[Tensor]) -> list[Tensor]:
            index = length - 1 - trip if node.params["reverse"] else trip
            return [*carry, *(lax.dynamic_index_in_dim(rows, index, keepdims=False) for rows in values[count:])]

        if length:
            self._backwards(node.bodies[0], np.int32(length), values[:count], arguments)

    def _undo_while(self, node: Node) -> None:
        test, body = node.bodies
        initial = list(map(self.read, node.inputs[len(node.inputs) - len(body.inputs) :]))
        _, trips = lax.while_loop(
            lambda state: self._inside().run(test, state[0])[0],
            lambda state: (self._inside().run(body, state[0]), state[1] + 1),
            (initial, np.int32(0)),
        )
        self._backwards(body, trips, initial, lambda _, carry: carry)
