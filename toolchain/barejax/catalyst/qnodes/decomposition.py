"""Decompose an operator to native gates by PennyLane's own rules."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from unittest.mock import patch

import jax
import numpy as np
import pennylane as qml
from pennylane.compiler.compiler import AvailableCompilers
from pennylane.decomposition import CompressedResourceOp, DecompGraphSolution, DecompositionGraph, resource_rep
from pennylane.decomposition.reconstruct import get_decomp_kwargs
from pennylane.exceptions import DecompositionError, DecompositionUndefinedError
from pennylane.operation import Operator
from pennylane.ops.op_math.adjoint import create_adjoint_op
from pennylane.ops.op_math.controlled import create_controlled_op

from barejax.catalyst.qnodes import controls
from barejax.catalyst.qnodes.extra_rules import EXTRA_RULES
from barejax.catalyst.qnodes.identity import identity
from barejax.errors import CompileError
from barejax.frontends.session import refusal
from barejax.quantum.qnodes.circuit import is_traced
from barejax.quantum.qnodes.gates import DELAY, IDLE_GATES

_MANY_CONTROLS_COST = 400.0
_DEEPEST = 60  # rules that go deeper than this go round in a circle

Known = dict[Hashable, list[Operator]]  # what has been decomposed so far, by its identity


class _Stuck(Exception):
    """Its argument is the operator that has no rule."""


@contextmanager
def plain_pennylane() -> Iterator[None]:
    """Meanwhile PennyLane queues nothing and runs its loops in Python, and JAX leaves constants constant."""
    no_compiler: AbstractContextManager[object] = patch.object(AvailableCompilers, "names_entrypoints", {})
    with qml.QueuingManager.stop_recording(), no_compiler, jax.ensure_compile_time_eval():
        yield


def decompose(operator: Operator, gates: frozenset[str], known: Known | None = None) -> list[Operator]:
    """Native operators and global phases with the same effect."""
    if operator.name in gates or operator.name == DELAY.name:
        return [operator]
    try:
        with plain_pennylane(), qml.decomposition.toggle_graph_ctx(True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _expand(operator, gates, {} if known is None else known, None, 0)
    except _Stuck as stuck:
        part = "" if stuck.args[0].name in (operator.name, "QubitUnitary") else f" (it needs {stuck.args[0].name})"
        raise CompileError(
            f"{operator.name} is not supported: PennyLane has no rule that decomposes it{part} "
            f"to the native gates {', '.join(sorted(gates))}"
        ) from None
    except jax.errors.JAXTypeError:
        raise refusal(f"PennyLane cannot decompose {operator.name} unless its arguments are constants") from None


@lru_cache(maxsize=512)
def _solve(kind: CompressedResourceOp, gates: frozenset[str], stops_at_controls: bool) -> DecompGraphSolution:
    """The cheapest rules for one kind of operator, and for all that it leads to."""
    costs = {name: 4.0 if name in ("CNOT", "CZ", "IsingXX", "IsingZZ") else 1.0 for name in sorted(gates)}
    costs |= {"SWAP": 11.0} if "SWAP" in gates else {}
    costs |= dict.fromkeys(sorted(IDLE_GATES), 0.0)
    costs |= dict.fromkeys(sorted(controls.NAMES), _MANY_CONTROLS_COST) if stops_at_controls else {}
    return DecompositionGraph([kind], costs, alt_decomps=EXTRA_RULES).solve()


def _by_graph(
    operator: Operator, gates: frozenset[str], solution: DecompGraphSolution | None
) -> tuple[list[Operator], DecompGraphSolution] | None:
    try:
        has_work_wires = bool(getattr(operator, "work_wires", None))
        if solution is None or has_work_wires or not solution.is_solved_for(operator):
            solution = _solve(resource_rep(type(operator), **operator.resource_params), gates, not has_work_wires)
        rule = solution.decomposition(operator)
        with qml.queuing.AnnotatedQueue() as queue:
            rule(*operator.parameters, wires=operator.wires, **get_decomp_kwargs(operator))
    except (DecompositionError, NotImplementedError, TypeError, AttributeError):
        return None  # also where a rule branches on a traced value
    return queue.queue, solution


def _by_matrix(operator: Operator) -> list[Operator]:
    if not operator.has_matrix or not operator.wires or "QubitUnitary" in operator.name:
        raise _Stuck(operator)
    matrix = operator.matrix()
    is_known_unitary = not qml.math.is_abstract(matrix) and qml.math.allclose(
        matrix @ qml.math.conj(matrix).T, qml.math.eye(len(matrix)), atol=1e-5
    )
    if not is_known_unitary and not (qml.math.is_abstract(matrix) and isinstance(operator, qml.operation.Operation)):
        raise _Stuck(operator)
    return [qml.QubitUnitary(matrix, operator.wires)]


def _expand(
    operator: Operator, gates: frozenset[str], known: Known, solution: DecompGraphSolution | None, depth: int
) -> list[Operator]:
    if operator.name in gates or operator.name == "GlobalPhase":
        return [operator]
    if operator.name in IDLE_GATES:
        return []
    if depth > _DEEPEST or isinstance(operator, qml.Snapshot | qml.operation.Channel):
        raise _Stuck(operator)
    if (key := identity(operator)) in known:
        return known[key]
    if controls.applies(operator):
        parts: list[Operator] | None = controls.controlled_parts(operator)
    elif (parts := _of_traced(operator, gates, known)) is None:
        parts, solution = _by_graph(operator, gates, solution) or (_by_definition(operator), None)
    natives = [native for part in parts or () for native in _expand(part, gates, known, solution, depth + 1)]
    if key is not None and not any(is_traced(x) for native in natives for x in native.data):
        known[key] = natives
    return natives


def _of_traced(operator: Operator, gates: frozenset[str], known: Known) -> list[Operator] | None:
    """The operators whose rules in PennyLane look at values that may be traced."""
    if not _needs_values(operator):
        return None
    if isinstance(operator, qml.FlipSign):  # turn the marked state into all ones, and back
        turns = [(np.pi * (bit == 0), wire) for bit, wire in zip(operator.hyperparameters["arr_bin"], operator.wires)]
        flip = qml.FlipSign([1] * len(turns), operator.wires)
        return [*(qml.RX(*turn) for turn in turns), flip, *(qml.RX(-angle, wire) for angle, wire in turns)]
    parts = _expand(operator.base, gates, known, None, 0)
    if isinstance(operator, qml.ops.Adjoint):
        return [create_adjoint_op(part, lazy=False) for part in reversed(parts)]
    control = operator.control_wires, operator.control_values, operator.work_wires, operator.work_wire_type
    return [create_controlled_op(part, *control) for part in parts]


def _needs_values(operator: Operator) -> bool:
    if isinstance(operator, qml.FlipSign):
        return any(map(is_traced, operator.hyperparameters["arr_bin"]))
    if not isinstance(operator, qml.ops.Adjoint | qml.ops.Controlled):
        return False
    is_matrix = isinstance(operator, qml.ops.Controlled) and any(is_traced(x) and x.ndim == 2 for x in operator.data)
    return is_matrix or _needs_values(operator.base)


def _by_definition(operator: Operator) -> list[Operator]:
    """For operators that the graph of rules does not know, such as users' own."""
    try:
        return operator.decomposition() if operator.has_decomposition else _by_matrix(operator)
    except DecompositionUndefinedError:
        return _by_matrix(operator)
