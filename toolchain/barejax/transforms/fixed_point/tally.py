"""Run a program on the calibration inputs, keeping a tally for each value through its loops and branches."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from barejax.transforms.arrays import Tensor
from barejax.transforms.inliner import Node
from barejax.transforms.walker import Loop, Own, Walker

Tally = dict[int, Tensor]  # by the value's number

# A tally with the key ENDLESS stops loops at MOST_ITERATIONS. It then holds the number of such a loop's first result.
ENDLESS, NO_LOOP = -1, -1
MOST_ITERATIONS = 1_000_000


class Tallying(Walker[Tally, Own]):
    def __init__(self, tally: Tally) -> None:
        super().__init__(dict(tally))
        self.tests_change_state = bool(tally)

    def repeat(
        self,
        node: Node,
        goes_on: Callable[[Loop[Tally, Own]], Array],
        iterate: Callable[[Loop[Tally, Own]], Loop[Tally, Own]],
        start: Loop[Tally, Own],
    ) -> Loop[Tally, Own]:
        """Once one loop has reached the limit, no other goes on."""
        if ENDLESS not in self.state or not node.outputs:
            return super().repeat(node, goes_on, iterate, start)

        def test(loop: Loop[Tally, Own]) -> Array:
            return goes_on(loop) & (loop[2] < MOST_ITERATIONS) & (loop[0][ENDLESS] == NO_LOOP)

        tally, final, trips = lax.while_loop(test, iterate, start)
        endless = jnp.where(trips == MOST_ITERATIONS, node.outputs[0].number, tally[ENDLESS])
        return {**tally, ENDLESS: endless}, final, trips
