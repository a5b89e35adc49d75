"""One shot of a QNode as a jaxpr: JAX's own control flow around native gates and measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax._src import core, effects, source_info_util

from barejax.errors import CompileError
from barejax.locations import Location
from barejax.transforms import jaxprs

# A jaxpr's variables and literals. Not all of them can be hashed.
Atom = Any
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


gate_p = core.Primitive("gate")  # (first, second, angle; gate, origin)
gate_p.multiple_results = True
gate_p.def_effectful_abstract_eval(lambda *_, **__: ([], {CIRCUIT_EFFECT}))

measure_p = core.Primitive("measure")  # (qubit; postselect, origin) -> bool
measure_p.def_effectful_abstract_eval(lambda *_, **__: (core.ShapedArray((), np.dtype(bool)), {CIRCUIT_EFFECT}))


def is_traced(value: Any) -> bool:
    return isinstance(value, core.Tracer)


def is_quantum(equation: Equation) -> bool:
    return CIRCUIT_EFFECT in equation.effects


def trace(function: Callable[[], Any]) -> tuple[Jaxpr, list[Any]]:
    """The jaxpr of a closure that returns a flat list. Its inputs are the values that it closed over."""
    from jax._src.interpreters.partial_eval import convert_constvars_jaxpr

    closed = jax.make_jaxpr(lambda: function())()  # a new function, which no cache knows
    return convert_constvars_jaxpr(closed.jaxpr), list(closed.consts)


class Environment:
    """The values of a jaxpr's variables. Literals stay NumPy values, so static wires and angles stay static."""

    def __init__(self, jaxpr: Jaxpr | core.ClosedJaxpr, arguments: Sequence[Any]) -> None:
        self.jaxpr: Jaxpr = jaxpr.jaxpr if isinstance(jaxpr, core.ClosedJaxpr) else jaxpr
        variables = [*self.jaxpr.constvars, *self.jaxpr.invars]
        self.values = dict(zip(variables, [*getattr(jaxpr, "consts", ()), *arguments], strict=True))

    def has(self, atom: Atom) -> bool:
        return isinstance(atom, core.Literal) or atom in self.values

    def read(self, atoms: Sequence[Atom]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else self.values[atom] for atom in atoms]

    def write(self, equation: Equation, values: Sequence[Any]) -> None:
        self.values.update(zip(equation.outvars, values, strict=True))

    def bind(self, equation: Equation) -> None:
        """Evaluate the equation as it stands."""
        with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
            self.write(equation, jaxprs.bind(equation.primitive, equation.params, self.read(equation.invars)))


def hoist(jaxpr: Jaxpr, arguments: Sequence[Any], needed: int) -> tuple[Jaxpr, list[Any], list[Any]]:
    """Evaluate here and now whatever is the same in every shot.

    Returns the rest as a jaxpr, its arguments, and the value of each output that is known (otherwise None).
    The rest has the first `needed` outputs, followed by the others that are not known.
    """
    known = Environment(jaxpr, arguments)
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
