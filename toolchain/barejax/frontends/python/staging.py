"""Turn a traced loop body into the `lax` loop that suits it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import Tracer
from jax.custom_derivatives import SymbolicZero

from barejax.frontends.python.carrying import LoopBody
from barejax.frontends.python.forms import typed as cast
from barejax.frontends.python.sizes import is_symbolic
from barejax.support.jax_internals import core, dce_jaxpr, dimension_as_value
from barejax.transforms.failures import fail_p

if TYPE_CHECKING:
    from jax.typing import ArrayLike

_MOST_COUNTED = 2**24  # a `while` that takes more iterations than this is left as it is
_CHECKS = fail_p.abstract_eval()[1]

State = list[jax.Array]
Carry = tuple[jax.Array, State]  # with the position first


def _is_traced(value: object) -> bool:
    return isinstance(value, Tracer) or is_symbolic(value)


def _acts(body: LoopBody) -> bool:
    """Whether it has effects other than failing."""
    return bool(set(body.region.jaxpr.effects) - _CHECKS)


def _position(value: ArrayLike) -> jax.Array:
    return cast(value, jax.typeof(0))


def run_counted(body: LoopBody, length: int) -> State:
    def step(position: jax.Array, state: State) -> State:
        return body.iterate(body.region.jaxpr.consts, _position(position), [jnp.asarray(True), *state])[1:]

    return [jnp.asarray(True), *lax.fori_loop(0, length, step, body.start()[1:])]


def run_conditional(body: LoopBody, first: ArrayLike, length: Any = None, longest: Any = math.inf) -> State:
    """A loop that goes on while its flag is set, and for at most `length` iterations if that is given."""

    def goes_on(limit: ArrayLike | None, carry: Carry) -> jax.Array:
        position, state = carry
        return (
            state[0] if limit is None else position < limit if body.never_stops_early else state[0] & (position < limit)
        )

    def step(consts: Sequence[object], carry: Carry) -> Carry:
        position, state = carry
        return position if length is None else position + 1, body.iterate(consts, _position(position), state)

    def stopping_early(consts: Sequence[object], limit: ArrayLike | None, state: State) -> State:
        return lax.while_loop(lambda c: goes_on(limit, c), lambda c: step(consts, c), (_position(0), state))[1]

    def idling(consts: Sequence[object], limit: ArrayLike | None, state: State) -> State:
        def maybe(carry: Carry, _: None) -> tuple[Carry, None]:
            return lax.cond(goes_on(limit, carry), lambda c: step(consts, c), lambda c: c, carry), None

        # A symbolic length must come from an array, and one that is never empty.
        count = {"xs": lax.iota(int, longest + 1)} if _is_traced(longest) else {"length": int(longest)}
        return lax.scan(maybe, (_position(0), state), **count)[0][1]

    limit = dimension_as_value(length) if jax.export.is_symbolic_dim(length) else length
    if body.never_stops_early and limit is not None and first is not True:
        limit = jnp.where(first, limit, 0)
    arguments = (body.region.jaxpr.consts, limit, [jnp.asarray(first), *body.start()[1:]])
    if (isinstance(longest, float) and math.isinf(longest)) or _acts(body):
        return stopping_early(*arguments)
    return _differentiated_as(stopping_early, idling)(*arguments)


def _differentiated_as(function: Callable[..., State], equivalent: Callable[..., State]) -> Callable[..., State]:
    """JAX cannot go backwards through a `while`, but it can through a full count that idles at the end."""
    wrapped = jax.custom_jvp(function)

    def derivative(primals: tuple[object, ...], tangents: tuple[object, ...]) -> tuple[State, State]:
        leaves, tree = jax.tree.flatten(primals)
        moving = {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if not isinstance(t, SymbolicZero)}

        def partial(changed: dict[int, jax.Array]) -> State:
            return equivalent(*jax.tree.unflatten(tree, [changed.get(i, leaf) for i, leaf in enumerate(leaves)]))

        return jax.jvp(partial, ({i: leaves[i] for i in moving},), (moving,))

    wrapped.defjvp(derivative, symbolic_zeros=True)
    return wrapped


def is_pure_python(body: LoopBody) -> bool:
    """Whether the loop reads nothing that is traced, so that Python can work it out now."""
    return not _acts(body) and not any(map(_is_traced, [*body.region.jaxpr.consts, *body.initial_arrays]))


def count_iterations(body: LoopBody) -> int | float | None:
    """How often a `while` runs: None if that depends on data, and NaN if only Python can tell."""
    consts, start = body.region.jaxpr.consts, body.initial_arrays
    types = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in body.types]
    whole = jax.make_jaxpr(lambda state: body.iterate(consts, _position(0), state)[: len(types)])(types)
    needed = [position == 0 for position in range(len(types))]
    while True:
        _, used = dce_jaxpr(whole.jaxpr.replace(eqns=[e for e in whole.eqns if not e.effects]), needed, needed)
        if used == needed:
            break
        needed = used
    jaxpr, _ = dce_jaxpr(whole.jaxpr.replace(eqns=[e for e in whole.eqns if not e.effects]), needed, needed)
    read = {id(variable) for equation in jaxpr.eqns for variable in equation.invars} | set(map(id, jaxpr.outvars))
    known = {id(v) for v in jaxpr.invars} | {id(v) for equation in jaxpr.eqns for v in equation.outvars}
    known |= {id(v) for v, value in zip(jaxpr.constvars, whole.consts) if not isinstance(value, Tracer)}
    traced = {id(v) for v in (*jaxpr.constvars, *(v for e in whole.eqns for v in e.outvars))} - known
    state = [value for value, keep in zip(start, needed) if keep]
    if read & traced or any(map(_is_traced, state)):
        return None
    variables: list[Any] = [*jaxpr.invars, *(v for equation in jaxpr.eqns for v in equation.outvars)]
    if any(jnp.issubdtype(v.aval.dtype, jnp.inexact) for v in variables):
        return math.nan  # float32 could stop one iteration sooner or later than Python's floats
    values = [None if isinstance(value, Tracer) else value for value in whole.consts]

    def step(carry: tuple[Any, State]) -> tuple[Any, State]:
        return carry[0] + 1, core.eval_jaxpr(jaxpr, values, *carry[1])

    with jax.ensure_compile_time_eval():
        first = [cast(value, variable.aval) for value, variable in zip(state, variables)]
        count, _ = lax.while_loop(lambda carry: carry[1][0] & (carry[0] < _MOST_COUNTED), step, (0, first))
        return int(count) if count < _MOST_COUNTED else None
