"""Gradients by parameter shift, for circuits with loops and branches.

The gates with trainable angles are numbered as a classical pass over the circuit meets them. For each one, that pass
gives its place and the gradient of its angle, and the circuit is run twice with that gate alone shifted.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.qnodes.circuit import Equation, Jaxpr, angles_of, chance_p, gates_p, is_quantum, is_random
from barejax.quantum.qnodes.execution.dependence import Marks, decider, random_variables, trainable_variables
from barejax.quantum.qnodes.execution.emitter import Shift, measurements
from barejax.quantum.qnodes.execution.indexing import loop
from barejax.quantum.qnodes.gates import DELAY
from barejax.quantum.qnodes.plan import Plan
from barejax.quantum.qnodes.walker import Applied, CircuitWalker
from barejax.support.jax_internals import jaxprs_in_params
from barejax.transforms.arrays import Integer, Real, Tensor
from barejax.transforms.inliner import Node
from barejax.transforms.jaxprs import equations

Sites = dict[tuple[Node, int], int]  # a number for each trainable angle of each block
_Slope = tuple[Array, Integer, tuple[Integer, ...]]  # the gradient of a gate's angle, and its site and trips


class _Found(NamedTuple):
    count: Integer  # type: ignore[assignment]  # of trainable gates so far
    site: Integer  # these three describe the gate that was asked for
    trips: tuple[Integer, ...]
    angle: Real


class _Finder(CircuitWalker[_Found]):
    """Runs no gates, so it skips what depends on a measurement, and visits all the branches that one decides."""

    def __init__(self, wanted: Integer, random: Marks, trainable: Marks, sites: Sites) -> None:
        super().__init__()
        self.wanted, self.random, self.trainable, self.sites = wanted, random, trainable, sites

    def gates(self, run: list[Applied]) -> None:
        for applied in run:
            for index, (atom, angle) in enumerate(zip(angles_of(applied.node.equation), applied.angles)):
                if atom in self.trainable:
                    site, state = np.int32(self.sites.setdefault((applied.node, index), len(self.sites))), self.state
                    here = (site, (*applied.trips, *state.trips[len(applied.trips) :]), angle)
                    hit = state.count == self.wanted
                    chosen = jax.tree.map(lambda new, old, hit=hit: lax.select(hit, new, old), here, tuple(state[1:]))
                    self.state = _Found(state.count + 1, *chosen)

    def visit(self, node: Node) -> Sequence[Tensor]:
        equation = node.equation
        if is_quantum(equation):
            is_skipped = is_random(equation) or decider(equation) in self.random
        else:
            is_skipped = any(atom in self.random for atom in equation.invars)
        if not is_skipped:
            return super().visit(node)
        for branch in node.bodies if node.name == "cond" else ():
            self.run(branch, [])
        return [jnp.zeros(value.shape, value.dtype) for value in node.outputs]


def check_differentiable(plan: Plan, wrt: Sequence[bool]) -> None:
    random, trainable = random_variables(plan.circuit), trainable_variables(plan.circuit, wrt)

    def refuse(problem: str, location: Location | None = plan.location) -> CompileError:
        return CompileError(f"parameter shift cannot differentiate {problem}", location)

    def trainable_gates(jaxpr: Jaxpr) -> list[Equation]:
        gates = (each for each in equations(jaxpr) if each.primitive is gates_p and not each.params["origin"].withdrawn)
        return [gate for gate in gates if any(atom in trainable for atom in angles_of(gate))]

    for gate in trainable_gates(plan.circuit):
        if any(each.native is DELAY for each in gate.params["block"].gates):
            raise refuse("the length of a delay", gate.params["origin"].location)
        if any(atom in random and atom in trainable for atom in angles_of(gate)):
            problem = "an angle that is computed from a measurement; choose between gates with `cond` instead"
            raise refuse(problem, gate.params["origin"].location)
    for equation in filter(is_quantum, equations(plan.circuit)):
        if equation.primitive is chance_p and equation.invars[0] in trainable:
            raise refuse("the probability of noise")
        if equation.primitive.name == "while" and decider(equation) in random:
            for gate in trainable_gates(equation.params["body_jaxpr"].jaxpr):
                raise refuse("a gate in a loop that a measurement ends", gate.params["origin"].location)
    if plan.keeps_phase:
        raise refuse("a state; return expval, var, probs or density_matrix")
    if plan.method == "once" and measurements(plan):
        raise refuse("a QNode that follows one branch of its measurements; return only expval, var or probs")
    if any(readout.kind == "samples" and readout.dtype.kind in "fc" for readout in plan.readouts):
        raise refuse("samples or classical results of a QNode; return expval, var or probs")
    if any(atom in trainable for atom in plan.circuit.outvars):
        raise refuse("a function of measurement outcomes and trainable values; multiply outside the QNode")


def _loop_depth(jaxpr: Jaxpr) -> int:
    depths = [
        (equation.primitive.name != "cond") + _loop_depth(inner)
        for equation in filter(is_quantum, jaxpr.eqns)
        for inner in jaxprs_in_params(equation.params)
    ]
    return max(depths, default=0)


def jacobians(
    plan: Plan,
    arguments: Sequence[Tensor],
    wrt: Sequence[bool],
    run: Callable[[Shift], list[Any]],
    shapes: Sequence[tuple[int, ...]],
) -> list[Array]:
    """For each result of `run`, its derivatives along a last axis, by the elements of the arguments in `wrt`."""
    random, trainable = random_variables(plan.circuit), trainable_variables(plan.circuit, wrt)
    sites: Sites = {}
    chosen = [index for index, wanted in enumerate(wrt) if wanted]
    point = [jnp.asarray(arguments[index]) for index in chosen]
    edges = np.cumsum([0, *(value.size for value in point)]).tolist()

    def find(wanted: Integer, point: list[Array]) -> _Found:
        values = [dict(zip(chosen, point)).get(index, value) for index, value in enumerate(arguments)]
        start = _Found(np.int32(0), np.int32(-1), (np.int32(0),) * _loop_depth(plan.circuit), np.float32(0))
        return _Finder(wanted, random, trainable, sites).walk(plan.body, values, start)[1]

    def add_gate(number: Integer, totals: list[Array]) -> list[Array]:
        # One direction at a time, in forward mode: that passes through `while`, and needs no tape.
        def add_direction(element: Integer, carry: _Slope) -> _Slope:
            direction = [
                (lax.iota(np.int32, value.size) == element - edge).astype(value.dtype).reshape(value.shape)
                for value, edge in zip(point, edges)
            ]
            found, change = jax.jvp(lambda point: find(number, point), (point,), (direction,))
            return carry[0].at[element].set(change.angle), found.site, found.trips

        start: _Slope = (jnp.zeros(edges[-1], np.float32), np.int32(0), (np.int32(0),) * _loop_depth(plan.circuit))
        slope, site, trips = loop(0, edges[-1], add_direction, start)

        def add_side(side: Any, totals: list[Array]) -> list[Array]:
            sign = (1 - 2 * side).astype(np.float32)

            def shifted(applied: Applied, index: int, angle: Real) -> Real:
                if (applied.node, index) not in sites:
                    return angle
                hit = site == sites[applied.node, index]
                for trip, wanted in zip(applied.trips, trips):
                    hit &= trip == wanted
                return jnp.where(hit, angle + sign * np.float32(np.pi / 2), angle)

            results = run(lambda applied: [shifted(applied, *each) for each in enumerate(applied.angles)])
            return [total + result[..., None] * (slope * (sign / 2)) for total, result in zip(totals, results)]

        return loop(0, jnp.where(jnp.any(slope != 0), 2, 0), add_side, totals)

    totals = [jnp.zeros((*shape, edges[-1]), np.float32) for shape in shapes]
    return loop(0, find(np.int32(-1), point).count, add_gate, totals)
