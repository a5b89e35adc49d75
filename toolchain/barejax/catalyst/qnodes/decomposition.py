"""Decompose an operator to native gates by PennyLane's own rules."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

import jax
import pennylane as qml
from pennylane.compiler.compiler import AvailableCompilers
from pennylane.decomposition import DecompositionGraph, resource_rep
from pennylane.decomposition.reconstruct import get_decomp_kwargs
from pennylane.exceptions import DecompositionError, DecompositionUndefinedError

from barejax.catalyst.qnodes.extra_rules import EXTRA_RULES
from barejax.errors import CompileError
from barejax.frontends.python.session import refusal
from barejax.quantum.qnodes.gates import IDLE_GATES

_DEEPEST = 60  # rules that go deeper than this go round in a circle


class _Stuck(Exception):
    """Its argument is the operator that has no rule."""


@contextmanager
def plain_pennylane() -> Iterator[None]:
    """Meanwhile PennyLane queues nothing and runs its loops in Python, and JAX leaves constants constant."""
    no_compiler: Any = patch.object(AvailableCompilers, "names_entrypoints", {})
    with qml.QueuingManager.stop_recording(), no_compiler, jax.ensure_compile_time_eval():
        yield


def decompose(operator: Any, gates: frozenset[str]) -> list[Any]:
    """Native operators with the same effect, up to a global phase."""
    if operator.name in gates:
        return [operator]
    try:
        with plain_pennylane(), qml.decomposition.toggle_graph_ctx(True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(_expand(operator, gates, None, 0))
    except _Stuck as stuck:
        part = "" if stuck.args[0].name in (operator.name, "QubitUnitary") else f" (it needs {stuck.args[0].name})"
        raise CompileError(
            f"{operator.name} is not supported: PennyLane has no rule that decomposes it{part} "
            f"to the native gates {', '.join(sorted(gates))}"
        ) from None
    except jax.errors.JAXTypeError:
        raise refusal(f"PennyLane cannot decompose {operator.name} unless its arguments are constants") from None


@lru_cache(maxsize=512)
def _solve(kind: Any, gates: frozenset[str]) -> Any:
    """The cheapest rules for one kind of operator, and for all that it leads to."""
    costs = {name: 4.0 if name in ("CNOT", "CZ", "IsingXX", "IsingZZ") else 1.0 for name in sorted(gates)}
    costs |= {"SWAP": 11.0} if "SWAP" in gates else {}
    costs |= dict.fromkeys(sorted(IDLE_GATES), 0.0)
    return DecompositionGraph([kind], costs, alt_decomps=EXTRA_RULES).solve()


def _by_graph(operator: Any, gates: frozenset[str], solution: Any) -> tuple[list[Any], Any] | None:
    try:
        if solution is None or not solution.is_solved_for(operator):
            solution = _solve(resource_rep(type(operator), **operator.resource_params), gates)
        rule = solution.decomposition(operator)
        with qml.queuing.AnnotatedQueue() as queue:
            rule(*operator.parameters, wires=operator.wires, **get_decomp_kwargs(operator))
    except (DecompositionError, NotImplementedError, TypeError, AttributeError):
        return None  # also where a rule branches on a traced value
    return queue.queue, solution


def _by_matrix(operator: Any) -> list[Any]:
    if not operator.has_matrix or not operator.wires or "QubitUnitary" in operator.name:
        raise _Stuck(operator)
    matrix = operator.matrix()
    is_known_unitary = not qml.math.is_abstract(matrix) and qml.math.allclose(
        matrix @ qml.math.conj(matrix).T, qml.math.eye(len(matrix)), atol=1e-5
    )
    if not is_known_unitary and not (qml.math.is_abstract(matrix) and isinstance(operator, qml.operation.Operation)):
        raise _Stuck(operator)
    return [qml.QubitUnitary(matrix, operator.wires)]


def _expand(operator: Any, gates: frozenset[str], solution: Any, depth: int) -> Iterator[Any]:
    if operator.name in gates:
        yield operator
        return
    if operator.name in IDLE_GATES:
        return
    if depth > _DEEPEST or isinstance(operator, qml.Snapshot | qml.operation.Channel):
        raise _Stuck(operator)
    parts, solution = _by_graph(operator, gates, solution) or (_by_definition(operator), None)
    for part in parts:
        yield from _expand(part, gates, solution, depth + 1)


def _by_definition(operator: Any) -> list[Any]:
    """For operators that the graph of rules does not know, such as users' own."""
    try:
        return operator.decomposition() if operator.has_decomposition else _by_matrix(operator)
    except DecompositionUndefinedError:
        return _by_matrix(operator)
