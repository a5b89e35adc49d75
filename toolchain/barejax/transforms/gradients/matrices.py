"""Jacobians of a traced function with respect to the arguments at the positions `moving`."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from barejax.support.jax_internals import core
from barejax.transforms.gradients import settings
from barejax.transforms.gradients.pullback import partial, pull_back

Arrays = list[Array]


def _unit(index: Array, like: Array | core.ShapedArray) -> Array:
    return (lax.iota(jnp.int32, math.prod(like.shape)) == index).astype(like.dtype).reshape(like.shape)


def jacobians(jaxpr: ClosedJaxpr, arguments: Sequence[Array], moving: Sequence[int]) -> tuple[Arrays, Arrays]:
    """The function's results, and for each result in turn its Jacobian for each moving argument."""
    outputs = jaxpr.out_avals
    if len(outputs) == 1 and outputs[0].shape == ():
        return pull_back(jaxpr, arguments, moving, [jnp.ones((), outputs[0].dtype)])
    starts = [0]
    for output in outputs:
        starts.append(starts[-1] + math.prod(output.shape))

    def row(index: Array) -> Arrays:
        return pull_back(jaxpr, arguments, moving, [_unit(index - s, out) for s, out in zip(starts, outputs)])[1]

    rows = lax.map(row, lax.iota(jnp.int32, starts[-1]))
    blocks = [
        block[start:end].reshape(output.shape + block.shape[1:])
        for start, end, output in zip(starts, starts[1:], outputs)
        for block in rows
    ]
    return jaxpr_as_fun(jaxpr)(*arguments), blocks


def finite_differences(
    jaxpr: ClosedJaxpr, arguments: Sequence[Array], moving: Sequence[int], step: float
) -> tuple[Arrays, Arrays]:
    """As `jacobians`, by forward differences."""
    settings.current().note("finite differences", 'method="fd" asks for them')
    values = jaxpr_as_fun(jaxpr)(*arguments)

    def columns(position: int) -> Arrays:
        point, function = arguments[position], partial(jaxpr_as_fun(jaxpr), arguments, [position])

        def column(index: Array) -> Arrays:
            moved = function(point + step * _unit(index, point))
            return [((after - before) / step).astype(point.dtype) for after, before in zip(moved, values)]

        stacked = lax.map(column, lax.iota(jnp.int32, point.size))
        return [jnp.moveaxis(block, 0, -1).reshape(block.shape[1:] + point.shape) for block in stacked]

    return values, [block for blocks in zip(*map(columns, moving)) for block in blocks]
