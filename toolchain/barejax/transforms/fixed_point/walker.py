"""Evaluate a program with JAX, keeping a tally for each tensor through its loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax._src import source_info_util

from barejax.transforms.fixed_point.program import Body, Step, Tensor

Tally = dict[int, Array]  # by the tensor's number

# A tally with the key ENDLESS stops loops at MOST_ITERATIONS. It then holds the number of such a loop's first result.
ENDLESS, NO_LOOP = -1, -1
MOST_ITERATIONS = 1_000_000


class Walker:
    """A subclass says what a value is, and what an ordinary operation does with values."""

    def __init__(self, tally: Tally) -> None:
        self.tally = dict(tally)
        self.values: dict[Tensor, Any] = {}

    def apply(self, step: Step) -> Sequence[Any]:
        raise NotImplementedError

    def read(self, tensor: Tensor) -> Any:
        return self.values[tensor] if tensor.constant is None else tensor.constant

    def write(self, tensor: Tensor, value: Any) -> None:
        self.values[tensor] = value

    def pack(self, holder: Tensor, source: Tensor) -> Array:
        """The value of `source` as a plain array in the format of `holder`, to leave a body in."""
        raise NotImplementedError

    def unpack(self, holder: Tensor, array: Array) -> Any:
        raise NotImplementedError

    def run(self, body: Body, arguments: Sequence[Any], holders: Sequence[Tensor]) -> list[Array]:
        for tensor, argument in zip(body.inputs, arguments):
            self.write(tensor, argument)
        control = {"scan": self._scan, "while": self._while, "cond": self._cond}
        for step in body.steps:
            with source_info_util.user_context(step.traceback):
                for tensor, value in zip(step.outputs, control.get(step.name, self.apply)(step)):
                    self.write(tensor, value)
        return self._pack_all(holders, body.outputs)

    def _pack_all(self, holders: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Array]:
        packed = []
        for holder, source in zip(holders, sources):
            with source_info_util.user_context(source.traceback):
                packed.append(self.pack(holder, source))
        return packed

    def unpack_all(self, holders: Sequence[Tensor], arrays: Sequence[Array]) -> list[Any]:
        return list(map(self.unpack, holders, arrays))

    def _run_inner(self, body: Body, tally: Tally, arguments: Sequence[Any], holders: Sequence[Tensor]) -> Any:
        outer, self.tally = self.tally, dict(tally)
        results = self.run(body, arguments, holders)
        inner, self.tally = self.tally, outer
        return inner, results

    def _scan(self, step: Step) -> list[Any]:
        (body,), first, count = step.bodies, step.params["num_consts"], step.params["num_carry"]
        carried, stacked = body.inputs[:count], step.outputs[count:]

        def iterate(state: Any, slices: list[Any]) -> Any:
            tally, results = self._run_inner(
                body, state[0], self.unpack_all(carried, state[1]) + slices, carried + stacked
            )
            return (tally, results[:count]), results[count:]

        start = self._pack_all(carried, step.inputs[first:])
        rows = [self.read(tensor) for tensor in step.inputs[first + count :]]
        options = {key: step.params[key] for key in ("length", "reverse")}
        (self.tally, final), results = lax.scan(iterate, (self.tally, start), rows, **options)
        return self.unpack_all(carried + stacked, final + results)

    def _while(self, step: Step) -> list[Any]:
        test, body = step.bodies
        carried = body.inputs

        def run_test(state: Any) -> Any:
            return self._run_inner(test, state[0], self.unpack_all(carried, state[1]), test.outputs)

        def with_test_tallied(state: Any) -> Any:  # a loop's condition can return nothing but the answer
            return (run_test(state)[0], state[1]) if state[0] else state

        def goes_on(state: Any) -> Array:
            return run_test(state)[1][0]

        def iterate(state: Any) -> Any:
            return with_test_tallied(self._run_inner(body, state[0], self.unpack_all(carried, state[1]), carried))

        start = self._pack_all(carried, step.inputs[len(step.inputs) - len(carried) :])
        state = with_test_tallied((self.tally, start))
        if ENDLESS in self.tally and step.outputs:
            self.tally, final = _limited_loop(goes_on, iterate, state, step.outputs[0].number)
        else:
            self.tally, final = lax.while_loop(goes_on, iterate, state)
        return self.unpack_all(carried, final)

    def _cond(self, step: Step) -> list[Any]:
        branches = [lambda tally, body=body: self._run_inner(body, tally, [], step.outputs) for body in step.bodies]
        self.tally, results = lax.switch(self.read(step.inputs[0]), branches, self.tally)
        return self.unpack_all(step.outputs, results)


def _limited_loop(goes_on: Callable[[Any], Array], iterate: Callable[[Any], Any], start: Any, number: int) -> Any:
    """A state is a tally and the loop's variables. Once one loop has reached the limit, no other goes on."""

    def test(counted: Any) -> Array:
        count, state = counted
        return goes_on(state) & (count < MOST_ITERATIONS) & (state[0][ENDLESS] == NO_LOOP)

    count, (tally, final) = lax.while_loop(test, lambda counted: (counted[0] + 1, iterate(counted[1])), (0, start))
    return {**tally, ENDLESS: jnp.where(count == MOST_ITERATIONS, number, tally[ENDLESS])}, final
