"""One shot of a QNode as a jaxpr: JAX's own control flow around native gates and measurements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import jax
import numpy as np
from jax.extend import source_info_util
from jax.typing import ArrayLike

from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.qnodes.gates import NativeGate
from barejax.support.jax_internals import bind, convert_constvars_jaxpr, core, effects
from barejax.transforms.arrays import Integer, Real, Tensor
from barejax.transforms.inliner import Body, inline

# A jaxpr's variables and literals. Not all of them can be hashed.
Atom = core.Var | core.Literal
Jaxpr = core.Jaxpr
Equation = core.JaxprEqn


class _CircuitEffect(effects.Effect):
    """Marks the equations that act on qubits, and the control flow around them."""


CIRCUIT_EFFECT = _CircuitEffect()
effects.control_flow_allowed_effects.add_type(_CircuitEffect)


@dataclass(eq=False)
class Origin:
    """The PennyLane operator behind some gates.

    PennyLane queues an operator when it is made, and takes it back if it turns out to be part of an observable or
    of another operator. That can happen after its gates were traced, so they, and its errors, can be withdrawn.
    """

    location: Location | None
    withdrawn: bool = False
    error: CompileError | None = None


class Gate(NamedTuple):
    native: NativeGate
    first: int  # ~n stands for the block's n-th computed wire
    second: int
    angle: float | None  # None stands for the block's next traced angle


@dataclass(frozen=True, eq=False)
class Block:
    """The native gates of one operator. Operators that are the same share one."""

    gates: tuple[Gate, ...]
    computed_wires: int

    def resolved(
        self, wires: Sequence[Integer], angles: Sequence[Real]
    ) -> Iterator[tuple[NativeGate, Integer, Integer, Real]]:
        remaining = iter(angles)
        for native, *qubits, angle in self.gates:
            first, second = (wires[~qubit] if qubit < 0 else qubit for qubit in qubits)
            yield native, first, second, next(remaining) if angle is None else angle

    def __repr__(self) -> str:
        return f"<{len(self.gates)} gates>"


def _primitive(name: str, gives_bool: bool) -> core.Primitive:
    primitive = core.Primitive(name)
    primitive.multiple_results = not gives_bool
    result: core.ShapedArray | list[None] = core.ShapedArray((), np.dtype(bool)) if gives_bool else []
    primitive.def_effectful_abstract_eval(lambda *_, **__: (result, {CIRCUIT_EFFECT}))
    return primitive


gates_p = _primitive("gates", False)  # (*computed wires, *traced angles, global phase; block, origin)
measure_p = _primitive("measure", True)  # (qubit; postselect)
chance_p = _primitive("chance", True)  # (probability)
# Catalyst makes a measurement's result before it says which qubit is measured.
outcome_p = _primitive("outcome", True)  # ()
assign_p = _primitive("assign", False)  # (the result of outcome_p, the value that it has from here on)


def angles_of(gates: Equation) -> list[Atom]:
    return list(gates.invars[gates.params["block"].computed_wires : -1])


def is_random(equation: Equation) -> bool:
    return equation.primitive in (measure_p, chance_p, outcome_p)


def is_traced(value: object) -> TypeGuard[jax.Array]:
    return isinstance(value, core.Tracer)


def is_quantum(equation: Equation) -> bool:
    return CIRCUIT_EFFECT in equation.effects


def opened(circuit: Jaxpr) -> Body:
    """For a walker. Classical calls stay closed, and so keep their own derivatives."""
    return inline(circuit, opens=is_quantum)


def trace(function: Callable[[], Sequence[ArrayLike]]) -> tuple[Jaxpr, list[Tensor]]:
    """The jaxpr of a closure that returns a flat list. Its inputs are the values that it closed over."""
    closed = jax.make_jaxpr(lambda: function())()  # a new function, which no cache knows
    return convert_constvars_jaxpr(closed.jaxpr), list(closed.consts)


class _Environment:
    """The values of a jaxpr's variables."""

    def __init__(self, jaxpr: Jaxpr, arguments: Sequence[Tensor]) -> None:
        self.values = dict(zip(jaxpr.invars, arguments, strict=True))

    def has(self, atom: Atom) -> bool:
        return isinstance(atom, core.Literal) or atom in self.values

    def read(self, atoms: Sequence[Atom]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else self.values[atom] for atom in atoms]

    def bind(self, equation: Equation) -> None:
        """Evaluate the equation as it stands."""
        with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
            results = bind(equation.primitive, equation.params, self.read(equation.invars))
        self.values.update(zip(equation.outvars, results, strict=True))


def hoist(jaxpr: Jaxpr, arguments: Sequence[Tensor], needed: int) -> tuple[Jaxpr, list[Tensor], list[ArrayLike | None]]:
    """Evaluate here and now whatever is the same in every shot.

    Returns the rest as a jaxpr, its arguments, and the value of each output that is known (otherwise None).
    The rest has the first `needed` outputs, followed by the others that are not known.
    """
    known = _Environment(jaxpr, arguments)
    rest = []
    for equation in jaxpr.eqns:
        if not is_quantum(equation) and all(map(known.has, equation.invars)):
            known.bind(equation)
        else:
            rest.append(equation)
    others = jaxpr.outvars[needed:]
    outputs = [*jaxpr.outvars[:needed], *(atom for atom in others if not known.has(atom))]
    used = [*(atom for equation in rest for atom in equation.invars), *outputs]
    inputs = list(dict.fromkeys(atom for atom in used if isinstance(atom, core.Var) and known.has(atom)))
    debug_info = jaxpr.debug_info._replace(arg_names=("",) * len(inputs), result_paths=("",) * len(outputs))
    remainder = Jaxpr((), inputs, outputs, rest, jaxpr.effects, debug_info)
    return remainder, known.read(inputs), [known.read([atom])[0] if known.has(atom) else None for atom in others]
