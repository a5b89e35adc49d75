"""Evaluate an inlined jaxpr with JAX, keeping its loops and branches, and carry a state through them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array, lax

from barejax.support.jax_internals import scan_counts
from barejax.transforms.inliner import Body, Node, Value


class Walker:
    """By itself, this computes the function. A subclass says what a value is, and what a primitive does with values.

    `state` is any pytree. Assign to it freely: it goes round every loop, and through every branch, that is entered.
    """

    tests_change_state = False  # if so, the condition of a `while` is walked once more, for the state that it leaves

    def __init__(self, state: Any = None) -> None:
        self.state = state
        self.values: dict[Value, Any] = {}
        self.trips: tuple[Array, ...] = ()  # of the enclosing loops, outermost first, each counted from 0

    def apply(self, node: Node) -> Sequence[Any]:
        """The results of a node that is not entered."""
        return node.apply(*map(self.read, node.inputs))

    def enters(self, node: Node) -> bool:
        """Whether to walk the bodies of this scan, while or cond."""
        return True

    def settle(self) -> None:
        """Called before `state` goes into a body or comes out of one, to bring it up to date."""

    def read(self, value: Value) -> Any:
        return self.values[value] if value in self.values else value.evaluate()

    def write(self, value: Value, data: Any) -> None:
        self.values[value] = data

    def pack(self, holder: Value, source: Value) -> Any:
        """`source` as a pytree in the form that `holder` always has, to go round a loop or to leave a body."""
        return self.read(source)

    def unpack(self, holder: Value, packed: Any) -> Any:
        return packed

    def rows(self, holder: Value, source: Value) -> Any:
        """`source` as a pytree for a scan to slice. Each slice is then unpacked for `holder`."""
        return self.read(source)

    def run(self, body: Body, arguments: Sequence[Any], holders: Sequence[Value] | None = None) -> list[Any]:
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

    def visit(self, node: Node) -> Sequence[Any]:
        if not (node.bodies and self.enters(node)):
            return self.apply(node)
        self.settle()
        return {"scan": self._scan, "while": self._while, "cond": self._cond}[node.name](node)

    def repeat(self, node: Node, goes_on: Callable[[Any], Array], iterate: Callable[[Any], Any], start: Any) -> Any:
        """The loop of a `while`. It carries the state, the packed variables and the number of trips so far."""
        return lax.while_loop(goes_on, iterate, start)

    def unpack_all(self, holders: Sequence[Value], packed: Sequence[Any]) -> list[Any]:
        return list(map(self.unpack, holders, packed))

    def _pack_all(self, holders: Sequence[Value], sources: Sequence[Value]) -> list[Any]:
        packed = []
        for holder, source in zip(holders, sources):
            if source.producer:
                with source.producer.source():
                    packed.append(self.pack(holder, source))
            else:
                packed.append(self.pack(holder, source))
        return packed

    def _run_inner(
        self, body: Body, state: Any, arguments: Sequence[Any], holders: Sequence[Value], *trip: Array
    ) -> tuple[Any, list[Any]]:
        outer = self.state, self.trips, self.values
        self.state, self.trips, self.values = copy.copy(state), (*self.trips, *trip), dict(self.values)
        try:
            results = self.run(body, arguments, holders)
            return self.state, results
        finally:
            self.state, self.trips, self.values = outer

    def _scan(self, node: Node) -> list[Any]:
        (body,), (first, count) = node.bodies, scan_counts(node.params)
        carried, stacked = body.inputs[:count], node.outputs[count:]

        def iterate(loop: Any, slices: list[Any]) -> Any:
            state, variables, trip = loop
            arguments = self.unpack_all(body.inputs, variables + slices)
            state, results = self._run_inner(body, state, arguments, carried + stacked, trip)
            return (state, results[:count], trip + 1), results[count:]

        start = self._pack_all(carried, node.inputs[first:])
        rows = list(map(self.rows, body.inputs[count:], node.inputs[first + count :]))
        options = {key: node.params[key] for key in ("length", "reverse", "unroll")}
        (self.state, final, _), results = lax.scan(iterate, (self.state, start, np.int32(0)), rows, **options)
        return self.unpack_all(carried + stacked, final + results)

    def _while(self, node: Node) -> list[Any]:
        test, body = node.bodies
        carried = body.inputs

        def run_test(loop: Any) -> tuple[Any, list[Any]]:
            return self._run_inner(test, loop[0], self.unpack_all(carried, loop[1]), test.outputs)

        def tested(loop: Any) -> Any:  # a loop's condition can return nothing but the answer
            return (run_test(loop)[0], *loop[1:]) if self.tests_change_state else loop

        def iterate(loop: Any) -> Any:
            state, variables, trip = loop
            return tested((*self._run_inner(body, state, self.unpack_all(carried, variables), carried, trip), trip + 1))

        variables = self._pack_all(carried, node.inputs[len(node.inputs) - len(carried) :])
        start = tested((self.state, variables, np.int32(0)))
        self.state, final, _ = self.repeat(node, lambda loop: run_test(loop)[1][0], iterate, start)
        return self.unpack_all(carried, final)

    def _cond(self, node: Node) -> list[Any]:
        branches = [lambda state, body=body: self._run_inner(body, state, [], node.outputs) for body in node.bodies]
        self.state, results = lax.switch(self.read(node.inputs[0]), branches, self.state)
        return self.unpack_all(node.outputs, results)
