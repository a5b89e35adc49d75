"""Reverse mode through a `while` by JAX's own rules, for functions that Enzyme cannot be given.

The loop is run again with its state written to a tape. Each iteration is then differentiated, last first.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from barejax.errors import Status
from barejax.support.jax_internals import core
from barejax.transforms.gradients import settings

_CHECK = "barejax_checked"
_CHECK_IR = f"define i32 @{_CHECK}(i32 %code) nounwind alwaysinline {{\n  ret i32 %code\n}}\n"

_Recording = tuple[Array, list[Array], list[Array]]  # the number of iterations so far, the state and the tape
_Undoing = tuple[Array, dict[int, Array]]  # the number of iterations left, and the cotangent of each moving operand


def taped(equation: JaxprEqn) -> ClosedJaxpr | None:
    """A rule for `jaxprs.rewritten`: the same `while`, with a reverse derivative."""
    if equation.primitive is not lax.while_p:
        return None
    types: list[Any] = [variable.aval for variable in equation.invars]
    tests = equation.params["cond_nconsts"]
    fixed = tests + equation.params["body_nconsts"]
    test, body = (jaxpr_as_fun(equation.params[key]) for key in ("cond_jaxpr", "body_jaxpr"))
    capacity = max(settings.current().tape_bytes // max(sum(map(_largest_size, types[fixed:])), 1), 1)
    check = _checker(capacity)

    def forward(*operands: Array) -> list[Array]:
        return list(lax.while_p.bind(*operands, **equation.params))

    def advance(operands: Sequence[Array], state: Sequence[Array]) -> tuple[Array, list[Array]]:
        """Under vmap the test has a value for each row, and rows that have finished stand still."""
        (goes_on,) = test(*operands[:tests], *state)
        after = body(*operands[tests:fixed], *state)
        if goes_on.ndim:
            masks = [lax.broadcast_in_dim(goes_on, new.shape, range(goes_on.ndim)) for new in after]
            after = list(map(lax.select, masks, after, state))
        return goes_on.any(), after

    def backward(operands: Sequence[Array], cotangents: Sequence[Array]) -> tuple[Array | None, ...]:
        def record(carry: _Recording) -> _Recording:
            count, state, tape = carry
            tape = [lax.dynamic_update_index_in_dim(rows, value, count, 0) for rows, value in zip(tape, state)]
            return count + 1, advance(operands, state)[1], tape

        state = list(operands[fixed:])
        blank = [jnp.broadcast_to(jnp.zeros_like(value), (capacity, *value.shape)) for value in state]
        count, _, tape = lax.while_loop(
            lambda carry: (carry[0] <= capacity) & test(*operands[:tests], *carry[1])[0].any(),
            record,
            (jnp.int32(0), state, blank),
        )
        moving = [i for i, kind in enumerate(types) if i >= tests and jnp.issubdtype(kind.dtype, jnp.inexact)]

        def undo(carry: _Undoing) -> _Undoing:
            count, pulled = carry
            point = [*operands[:fixed], *(lax.dynamic_index_in_dim(rows, count - 1, 0, False) for rows in tape)]

            def iteration(changed: dict[int, Array]) -> dict[int, Array]:
                values = [changed.get(i, value) for i, value in enumerate(point)]
                after = [*values[:fixed], *advance(values, values[fixed:])[1]]
                return {i: after[i] for i in moving}

            return count - 1, jax.vjp(iteration, {i: point[i] for i in moving})[1](pulled)[0]

        last = {i: cotangents[i - fixed] if i >= fixed else jnp.zeros_like(operands[i]) for i in moving}
        _, pulled = lax.while_loop(lambda carry: carry[0] > 0, undo, (check(count), last))
        return tuple(
            jnp.where(count > capacity, jnp.nan, pulled[i]) if i in pulled else None for i in range(len(types))
        )

    loop = jax.custom_vjp(forward)
    loop.defvjp(lambda *operands: (forward(*operands), operands), backward)
    return jax.make_jaxpr(loop)(*(jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types))


def _largest_size(kind: core.ShapedArray) -> int:
    bounds = settings.current().bounds
    sizes = [size if isinstance(size, int) else size._evaluate(bounds) if bounds else 1 for size in kind.shape]
    return math.prod(sizes) * kind.dtype.itemsize


def _checker(capacity: int) -> Callable[[Array], Array]:
    """Passes a count on, and ends the program if it is too large. Under JAX itself the gradient is then NaN."""
    context = settings.current()
    if context.target is None:
        return lambda count: count
    context.modules[_CHECK] = _CHECK_IR
    call = jax.ffi.ffi_call("barejax.call", jax.ShapeDtypeStruct((), jnp.int32), vmap_method="sequential")

    def check(count: Array) -> Array:
        code = jnp.where(count > capacity, jnp.int32(Status.TAPE_FULL), count)
        return call(code, symbol=_CHECK, by_value=True, returns_value=True)

    return check
