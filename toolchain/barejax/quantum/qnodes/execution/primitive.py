"""Running a plan, as one JAX primitive: its shots stay together under `vmap`, and `grad` gets parameter shift."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad, batching, mlir

from barejax.errors import CompileError
from barejax.quantum.qnodes.execution.emitter import Shift
from barejax.quantum.qnodes.execution.exact import run_branches, run_once
from barejax.quantum.qnodes.execution.shift import check_differentiable, jacobians
from barejax.quantum.qnodes.execution.shots import estimate
from barejax.quantum.qnodes.plan import Plan
from barejax.support.jax_internals import core, effects, enable_x64
from barejax.transforms import gradients
from barejax.transforms.arrays import Integer, Tensor
from barejax.transforms.jaxprs import row_by_row

Wrt = tuple[bool, ...] | None
_Item = TypeVar("_Item")


class _QpuEffect(effects.Effect):
    """Keeps JAX from dropping or merging runs."""


QPU_EFFECT = _QpuEffect()
for _allowed in (
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
):
    _allowed.add_type(_QpuEffect)

# (shots, *arguments; plan, wrt). With `wrt`, the results are the Jacobians of the plan's linear results.
qnode_p = core.Primitive("qnode")
qnode_p.multiple_results = True


def run_plan(plan: Plan, shots: Integer, arguments: Sequence[Tensor]) -> list[Array]:
    return qnode_p.bind(jnp.asarray(shots, np.int32), *arguments, plan=plan, wrt=None)


def _linear(plan: Plan) -> list[bool]:
    return [True, True, *(readout.is_linear for readout in plan.readouts)]


def _result_types(plan: Plan) -> list[core.ShapedArray]:
    single = np.dtype(np.float32)
    readouts = [core.ShapedArray(readout.shape, readout.dtype) for readout in plan.readouts]
    return [core.ShapedArray((), single), core.ShapedArray((len(plan.words),), single), *readouts]


@qnode_p.def_effectful_abstract_eval
def _abstract(
    shots: core.ShapedArray, *arguments: core.ShapedArray, plan: Plan, wrt: Wrt
) -> tuple[list[core.ShapedArray], set[effects.Effect]]:
    types = _result_types(plan)
    if wrt is not None:
        size = sum(argument.size for argument, wanted in zip(arguments, wrt) if wanted)
        types = [each.update(shape=(*each.shape, size)) for each, linear in zip(types, _linear(plan)) if linear]
    return types, {QPU_EFFECT}


@qnode_p.def_impl
def _refuse(*_: object, plan: Plan, wrt: Wrt) -> None:
    raise CompileError("a QNode runs on the QPU, so its result is not known at compile time", plan.location)


def _expand(shots: Array, *arguments: Array, plan: Plan, wrt: Wrt) -> Sequence[Tensor]:
    def run(shift: Shift | None) -> list[Tensor]:
        if plan.method == "shots":
            return estimate(plan, shots, arguments, shift)
        return (run_once if plan.method == "once" else run_branches)(plan, arguments, shift)

    def linear(items: Sequence[_Item]) -> list[_Item]:
        return [item for item, is_linear in zip(items, _linear(plan)) if is_linear]

    with enable_x64(plan.x64), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        if wrt is None:
            return run(None)
        shapes = [each.shape for each in linear(_result_types(plan))]
        return jacobians(plan, arguments, wrt, lambda shift: linear(run(shift)), shapes)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, plan: Plan, wrt: Wrt
) -> tuple[list[Array], list[Array | ad.Zero]]:
    if wrt is not None:
        raise CompileError("parameter shift gives first derivatives of a QNode only", plan.location)
    moving = tuple(not isinstance(t, ad.Zero) and t.dtype != jax.dtypes.float0 for t in tangents[1:])
    changes = [tangent for tangent, moves in zip(tangents[1:], moving) if moves]
    if any(jnp.iscomplexobj(change) for change in changes):
        raise CompileError(
            "parameter shift cannot follow complex values into a QNode's loops or branches", plan.location
        )
    check_differentiable(plan, moving)
    gradients.current().note("parameter shift", "a QNode runs on the QPU")
    results = qnode_p.bind(*primals, plan=plan, wrt=None)
    if not any(change.size for change in changes):
        return results, [ad.Zero.from_primal_value(result) for result in results]
    change = jnp.concatenate([jnp.ravel(change).astype(np.float32) for change in changes])
    slopes = iter(qnode_p.bind(*primals, plan=plan, wrt=moving))
    return results, [
        next(slopes) @ change if is_linear else ad.Zero.from_primal_value(result)
        for result, is_linear in zip(results, _linear(plan))
    ]


mlir.register_lowering(qnode_p, mlir.lower_fun(_expand, multiple_results=True))
ad.primitive_jvps[qnode_p] = _jvp
batching.primitive_batchers[qnode_p] = row_by_row(qnode_p)
