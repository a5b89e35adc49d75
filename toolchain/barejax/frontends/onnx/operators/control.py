"""If, Loop and Scan."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import Unsupported, require
from barejax.frontends.onnx.operation import Op, rule, runtime_type
from barejax.frontends.onnx.values import Value
from barejax.transforms.int8.fixed_point import Array

_MOST_UNROLLED = 256
_ENDLESS = 2**31 - 1  # exporters write the largest int64 for a loop that has no count


def _call(graph: Callable[..., list[Value]], *arguments: Array) -> list[Array]:
    return [value.in_file_order().array for value in graph(*map(Value, arguments))]


@rule("If")
def _branch(op: Op) -> Sequence[Array]:
    then, otherwise = op.attribute("then_branch"), op.attribute("else_branch")
    if op.value(0).is_constant:
        return (then if op[0].item() else otherwise)()
    try:
        return lax.cond(op[0].reshape(()), lambda: _call(then), lambda: _call(otherwise))
    except TypeError:
        raise Unsupported("its branches must give the same shapes, as its condition is not a constant") from None


@rule("Loop")
def _loop(op: Op) -> list[Array]:
    count = op.constant(0).item() if op.has(0) and op.value(0).is_constant else None
    try:
        return _rolled(op, count)
    except (Unsupported, TypeError):
        # Shapes that depend on the iteration, and sequences that grow, are known in straight-line code.
        if count is None or not 0 < count <= _MOST_UNROLLED:
            raise
    goes_on, state, rows = op.get(1, np.array(True)), [op[i] for i in range(2, len(op.values))], []
    for number in range(count):
        require(isinstance(goes_on, np.ndarray), "the shapes of its results depend on data")
        if not goes_on.item():
            break
        condition, *results = _call(op.attribute("body"), np.array(number, np.int64), goes_on, *state)
        goes_on, state = condition if op.has(1) else goes_on, results[: len(state)]
        rows.append(results[len(state) :])
    return [*state, *map(jnp.stack, zip(*rows))]


def _rolled(op: Op, count: int | None) -> list[Array]:
    initial, first = [op[i] for i in range(2, len(op.values))], op.get(1, np.array(True))

    def iterate(number: Array, state: Sequence[Array]) -> tuple[Array, list[Array], list[Array]]:
        arguments = number.astype(runtime_type(np.int64)), np.ones(first.shape, bool), *state
        goes_on, *results = _call(op.attribute("body"), *arguments)
        return goes_on.reshape(()) if op.has(1) else np.array(True), results[: len(state)], results[len(state) :]

    def counted(state: list[Array], number: Array) -> tuple[list[Array], list[Array]]:
        goes_on, state, row = iterate(number, state)
        require(isinstance(goes_on, np.ndarray | np.generic) and goes_on, unknown_length)
        return state, row

    if any(op.wanted[len(initial) :]):
        unknown_length = "it collects a result from each iteration, so their number must be a constant"
        require(count is not None and count < _ENDLESS and isinstance(first, np.ndarray), unknown_length)
        state, rows = lax.scan(counted, initial, jnp.arange(count if first.item() else 0, dtype=np.int32))
        return [*state, *rows]

    def is_running(carried: tuple[Array, Array, list[Array]]) -> Array:
        number, goes_on, _ = carried
        if count is None:
            return goes_on & (number < op[0].reshape(())) if op.has(0) else goes_on
        return goes_on & (number < max(count, 0)) if count < _ENDLESS else goes_on

    def step(carried: tuple[Array, Array, list[Array]]) -> tuple[Array, Array, list[Array]]:
        return carried[0] + 1, *iterate(carried[0], carried[2])[:2]

    return lax.while_loop(is_running, step, (np.int32(0), first.reshape(()), initial))[2]


@rule("Scan")
def _scan(op: Op) -> list[Array]:
    require(op.version >= 9, "the form that it has in opset 8 is not supported")
    carried = len(op.values) - op.attribute("num_scan_inputs")

    def settings(side: str, count: int) -> zip:
        return zip(*(op.attribute(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions")), strict=True)

    def step(state: list[Array], items: list[Array]) -> tuple[list[Array], list[Array]]:
        results = _call(op.attribute("body"), *state, *items)
        return results[:carried], results[carried:]

    inputs = zip(op.arrays[carried:], settings("input", len(op.values) - carried), strict=True)
    items = [jnp.moveaxis(jnp.flip(x, axis) if back else x, axis, 0) for x, (axis, back) in inputs]
    state, rows = lax.scan(step, op.arrays[:carried], items)
    outputs = zip(rows, settings("output", len(rows)), strict=True)
    return [*state, *(jnp.moveaxis(x[::-1] if back else x, 0, axis) for x, (axis, back) in outputs)]
