"""Evaluate an inlined jaxpr with JAX, keeping its loops and branches, and carry a state through them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from jax import lax

from barejax.support.jax_internals import scan_counts
from barejax.transforms.arrays import Integer, Tensor
from barejax.transforms.inliner import Body, Node, Value

State = TypeVar("State")
Own = TypeVar("Own")  # what a subclass lets a value be besides an array, or Never
Loop = tuple[State, list[Own | Tensor], Integer]  # the state, the packed variables and the number of trips so far


class Walker(Generic[State, Own]):
    """By itself, this computes the function. A subclass says what a value is, and what a primitive does with values.

    `state` is any pytree. Assign to it freely: it goes round every loop, and through every branch, that is entered.
    """

    tests_change_state = False  # if so, the condition of a `while` is walked once more, for the state that it leaves

    def __init__(self, state: Any = None) -> None:
        self.state: State = state
        self.values: dict[Value, Own | Tensor] = {}
        self.trips: tuple[Integer, ...] = ()  # of the enclosing loops, outermost first, each counted from 0

    def apply(self, node: Node) -> Sequence[Own | Tensor]:
        """The results of a node that is not entered."""
        return node.apply(*map(self.read, node.inputs))  # type: ignore[arg-type]  # a subclass keeps its own from here

    def enters(self, node: Node) -> bool:
        """Whether to walk the bodies of this scan, while or cond."""
        return True

    def settle(self) -> None:
        """Called before `state` goes into a body or comes out of one, to bring it up to date."""

    def read(self, value: Value) -> Own | Tensor:
        return self.values[value] if value in self.values else value.evaluate()

    def write(self, value: Value, data: Own | Tensor) -> None:
        self.values[value] = data

    def pack(self, holder: Value, source: Value) -> Own | Tensor:
        """`source` as a pytree in the form that `holder` always has, to go round a loop or to leave a body."""
        return self.read(source)

    def unpack(self, holder: Value, packed: Own | Tensor) -> Own | Tensor:
        return packed

    def rows(self, holder: Value, source: Value) -> Own | Tensor:
        """`source` as a pytree for a scan to slice. Each slice is then unpacked for `holder`."""
        return self.read(source)

    def run(
        self, body: Body, arguments: Sequence[Own | Tensor], holders: Sequence[Value] | None = None
    ) -> list[Own | Tensor]:
        """The results of `body`, packed for `holders`."""
        for value, argument in zip(body.inputs, arguments, strict=True):
            self.write(value, argument)
        for node in body.nodes:
            if not node.is_constant:
                with node.source():
                    for value, data in zip(node.outputs, self.visit(node), strict=True):
                        self.write(value, data)
        self.settle()
        return self._pack_all(body.outputs if holders is None else holders, body.outputs)

    def visit(self, node: Node) -> Sequence[Own | Tensor]:
        if not (node.bodies and self.enters(node)):
            return self.apply(node)
        self.settle()
        return {"scan": self._scan, "while": self._while, "cond": self._cond}[node.name](node)

    def repeat(
        self,
        node: Node,
        goes_on: Callable[[Loop[State, Own]], Any],
        iterate: Callable[[Loop[State, Own]], Loop[State, Own]],
        start: Loop[State, Own],
    ) -> Loop[State, Own]:
        """The loop of a `while`."""
        return lax.while_loop(goes_on, iterate, start)

    def unpack_all(self, holders: Sequence[Value], packed: Sequence[Own | Tensor]) -> list[Own | Tensor]:
        return list(map(self.unpack, holders, packed))

    def _pack_all(self, holders: Sequence[Value], sources: Sequence[Value]) -> list[Own | Tensor]:
        packed = []
        for holder, source in zip(holders, sources):
            if source.producer:
                with source.producer.source():
                    packed.append(self.pack(holder, source))
            else:
                packed.append(self.pack(holder, source))
        return packed

    def _run_inner(
        self, body: Body, state: State, arguments: Sequence[Own | Tensor], holders: Sequence[Value], *trip: Integer
    ) -> tuple[State, list[Own | Tensor]]:
        outer = self.state, self.trips, self.values
        self.state, self.trips, self.values = copy.copy(state), (*self.trips, *trip), dict(self.values)
        try:
            results = self.run(body, arguments, holders)
            return self.state, results
        finally:
            self.state, self.trips, self.values = outer

    def _scan(self, node: Node) -> list[Own | Tensor]:
        (body,), (first, count) = node.bodies, scan_counts(node.params)
        carried, stacked = body.inputs[:count], node.outputs[count:]

        def iterate(loop: Loop[State, Own], slices: list[Own | Tensor]) -> tuple[Loop[State, Own], list[Own | Tensor]]:
            state, variables, trip = loop
            arguments = self.unpack_all(body.inputs, variables + slices)
            state, results = self._run_inner(body, state, arguments, carried + stacked, trip)
            return (state, results[:count], trip + 1), results[count:]

        variables = self._pack_all(carried, node.inputs[first:])
        rows = list(map(self.rows, body.inputs[count:], node.inputs[first + count :]))
        options = {key: node.params[key] for key in ("length", "reverse", "unroll")}
        start: Loop[State, Own] = self.state, variables, np.int32(0)
        (self.state, final, _), results = lax.scan(iterate, start, rows, **options)
        return self.unpack_all(carried + stacked, final + results)

    def _while(self, node: Node) -> list[Own | Tensor]:
        test, body = node.bodies
        carried = body.inputs

        def run_test(loop: Loop[State, Own]) -> tuple[State, list[Own | Tensor]]:
            return self._run_inner(test, loop[0], self.unpack_all(carried, loop[1]), test.outputs)

        def tested(loop: Loop[State, Own]) -> Loop[State, Own]:  # a loop's condition can return nothing but the answer
            return (run_test(loop)[0], *loop[1:]) if self.tests_change_state else loop

        def iterate(loop: Loop[State, Own]) -> Loop[State, Own]:
            state, variables, trip = loop
            return tested((*self._run_inner(body, state, self.unpack_all(carried, variables), carried, trip), trip + 1))

        variables = self._pack_all(carried, node.inputs[len(node.inputs) - len(carried) :])
        start = tested((self.state, variables, np.int32(0)))
        self.state, final, _ = self.repeat(node, lambda loop: run_test(loop)[1][0], iterate, start)
        return self.unpack_all(carried, final)

    def _cond(self, node: Node) -> list[Own | Tensor]:
        branches = [lambda state, body=body: self._run_inner(body, state, [], node.outputs) for body in node.bodies]
        self.state, results = lax.switch(self.read(node.inputs[0]), branches, self.state)
        return self.unpack_all(node.outputs, results)
