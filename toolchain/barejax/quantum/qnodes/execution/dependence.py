"""Which of a circuit's variables depend on measurements, or on the arguments that are being differentiated."""

from collections.abc import Iterable, Iterator, Sequence

import jax.numpy as jnp

from barejax.quantum.qnodes.circuit import Atom, Equation, Jaxpr, is_quantum, is_random
from barejax.support.jax_internals import core, scan_counts
from barejax.transforms.jaxprs import equations


class Marks:
    """A set of variables, at any depth of a circuit."""

    def __init__(self, variables: Iterable[Atom]) -> None:
        self._variables = set(variables)

    def __contains__(self, atom: Atom | None) -> bool:
        return isinstance(atom, core.Var) and atom in self._variables

    def spread(self, circuit: Jaxpr, floats_only: bool) -> "Marks":
        users: dict[Atom, list[Atom]] = {}
        for sources, target in _flows(circuit):
            if not floats_only or jnp.issubdtype(target.aval.dtype, jnp.inexact):  # type: ignore[attr-defined]
                for source in sources:
                    if isinstance(source, core.Var):
                        users.setdefault(source, []).append(target)
        pending = list(self._variables)
        while pending:
            fresh = set(users.pop(pending.pop(), ())) - self._variables
            self._variables |= fresh
            pending += fresh
        return self


def random_variables(circuit: Jaxpr) -> Marks:
    outcomes = (equation.outvars[0] for equation in equations(circuit) if is_random(equation))
    return Marks(outcomes).spread(circuit, floats_only=False)


def trainable_variables(circuit: Jaxpr, wrt: Iterable[bool]) -> Marks:
    return Marks(atom for atom, wanted in zip(circuit.invars, wrt) if wanted).spread(circuit, floats_only=True)


def decider(equation: Equation) -> Atom | None:
    """The variable that picks a branch or ends a loop."""
    if equation.primitive.name == "while":
        return equation.params["cond_jaxpr"].jaxpr.outvars[0]
    return equation.invars[0] if equation.primitive.name == "cond" else None


def _flows(jaxpr: Jaxpr) -> Iterator[tuple[Sequence[Atom | None], Atom]]:
    """Pairs of some variables and one that is computed from them. Classical equations are not opened."""
    for equation in jaxpr.eqns:
        name, params, inputs, outputs = equation.primitive.name, equation.params, equation.invars, equation.outvars
        if not is_quantum(equation) or name not in ("cond", "scan", "while"):
            yield from ((list(inputs), output) for output in outputs)
            continue
        links: list[tuple[Sequence[Atom], Sequence[Atom]]] = []
        if name == "cond":
            for branch in params["branches"]:
                links += [(inputs[1:], branch.jaxpr.invars), (branch.jaxpr.outvars, outputs)]
        elif name == "scan":
            body = params["jaxpr"].jaxpr
            first, count = scan_counts(params)
            carry = body.invars[first : first + count]
            links += [(inputs, body.invars), (body.outvars, carry), (body.outvars, outputs), (carry, outputs)]
        else:
            test, body = params["cond_jaxpr"].jaxpr, params["body_jaxpr"].jaxpr
            test_constants, rest = inputs[: params["cond_nconsts"]], inputs[params["cond_nconsts"] :]
            carry = body.invars[params["body_nconsts"] :]
            links += [
                (rest, body.invars),
                (body.outvars, carry),
                ([*test_constants, *carry], test.invars),
                (carry, outputs),
            ]
        for sources, targets in links:
            yield from (([source], target) for source, target in zip(sources, targets))
        yield from (([decider(equation)], output) for output in outputs)
        for inner in core.jaxprs_in_params(params):
            yield from _flows(inner)
