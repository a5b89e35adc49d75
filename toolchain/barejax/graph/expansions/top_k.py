"""The k largest entries along an axis."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.frame import Frame, Scalar, batched, load
from barejax.graph.expansions.operation import Expansion, Operation, Rule

# Up to this k, one pass with a sorted list of the best is faster than a sort, and needs no copy of the input.
LONGEST_LIST = 32


def _rank(values: jax.Array) -> jax.Array:
    """Integers in the total order of the values, where -0 is below 0 and NaN lies beyond infinity."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values.astype(np.int8) if values.dtype == bool else values
    bits = lax.bitcast_convert_type(values, f"i{values.dtype.itemsize}")
    return lax.select(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def _top_of_row(row: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    if k > LONGEST_LIST or k == 0:
        values, places = lax.sort((~_rank(row), row, lax.iota(np.int32, len(row))), num_keys=1)[1:]
        return values[:k], places[:k]
    frame = Frame()
    best, best_places = frame.variable(row[:k]), frame.index(np.zeros(k))

    @frame.loop(0, len(row))
    def _(i: Scalar) -> None:
        value = load(row, i)
        slot = frame.index(jnp.minimum(i, k))

        def put(entry: jax.Array, place: Scalar) -> None:
            @frame.when(slot.value < k)
            def _() -> None:
                best[slot.value], best_places[slot.value] = entry, place

        @frame.repeat_while(lambda: (slot.value > 0) & (_rank(value) > _rank(best[slot.value - 1])))
        def _() -> None:
            put(best[slot.value - 1], best_places[slot.value - 1])
            slot.value -= 1

        put(value, i)

    return best.value, best_places.value


def _top_k(array: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    return batched(lambda row: _top_of_row(row, k), array.shape[:-1])(array)


def _exact(operation: Operation) -> Expansion:
    return lambda array: _top_k(array, operation.results[0].shape[-1])


def _approximate(operation: Operation) -> Expansion | None:
    """`approx_max_k` and `approx_min_k`, which are exact on a CPU too."""
    if len(operation.operands) != 4:
        return None
    axis = operation.attributes["reduction_dim"]

    def top_k(array: jax.Array, labels: jax.Array, worst: jax.Array, _: jax.Array) -> list[jax.Array]:
        # The initial value is the worst that there is, so it gives the direction of the comparison.
        rows = jnp.moveaxis(jnp.where(worst < 0, array, -array), axis, -1)
        places = jnp.moveaxis(_top_k(rows, operation.results[0].shape[axis])[1], -1, axis)
        return [jnp.take_along_axis(x, places, axis, mode="promise_in_bounds") for x in (array, labels)]

    return top_k


RULES: dict[str, Rule] = {"chlo.top_k": _exact, "ApproxTopK": _approximate}
