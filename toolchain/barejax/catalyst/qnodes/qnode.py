"""A call of a QNode, while barejax traces."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from pennylane.measurements import Shots

from barejax.catalyst.qnodes import transforms
from barejax.catalyst.qnodes.recorder import Recorder, current_recorder, recording
from barejax.catalyst.qnodes.requests import Finish, Requests, Results, default_type
from barejax.catalyst.qnodes.wires import Register
from barejax.errors import CompileError
from barejax.locations import Location, here
from barejax.quantum.qnodes.circuit import Jaxpr, chance_p, gates_p, hoist, is_random, is_traced, trace
from barejax.quantum.qnodes.execution.primitive import run_plan
from barejax.quantum.qnodes.gates import DEFAULT_GATES
from barejax.quantum.qnodes.plan import Plan, Readout
from barejax.quantum.qnodes.session import current_usage
from barejax.transforms.jaxprs import equations

_PENNYLANE_CALL = qml.QNode.__call__


@contextmanager
def tracing_qnodes() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.object(qml.QNode, "__call__", _call))
        if qml.capture.enabled():
            stack.enter_context(qml.capture.pause())  # which always ends by enabling it
        if "catalyst" in sys.modules:
            from barejax.catalyst.qnodes.catalyst_api import binding_catalyst

            stack.enter_context(binding_catalyst())
        yield


def _call(qnode: qml.QNode, *args: object, **kwargs: object) -> object:
    usage = current_usage()
    if usage is None:  # another thread
        return _PENNYLANE_CALL(qnode, *args, **kwargs)
    if current_recorder():
        raise CompileError("a QNode cannot call another QNode; call both from a function", here())
    shots = qnode._get_shots(kwargs)
    gates = usage.gates or transforms.chosen_gates(qnode) or DEFAULT_GATES

    def run(function: Callable[[], object], shots: Shots) -> object:
        counts = [each.shots for each in shots.shot_vector for _ in range(each.copies)] or [None]
        trees, batches, fixed = zip(*(_run(qnode, function, count, gates) for count in counts))
        if len(batches) > 1 and _follows_catalyst():
            return jax.tree.unflatten(trees[0], [xs[0] if i in fixed[0] else xs for i, xs in enumerate(zip(*batches))])
        results = tuple(map(jax.tree.unflatten, trees, batches))
        return results if len(results) > 1 else results[0]

    return transforms.run_transformed(qnode, lambda: qnode.func(*args, **kwargs), shots, run)


def _follows_catalyst() -> bool:
    """Of a shot vector, PennyLane gives all the results for each batch, and Catalyst all the batches of each result."""
    if "catalyst" not in sys.modules:
        return False
    from barejax.catalyst.qjit.bindings import is_in_qjit

    return is_in_qjit()


def _location(qnode: qml.QNode) -> Location | None:
    code = getattr(inspect.unwrap(qnode.func), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code else here()


def _run(
    qnode: qml.QNode, function: Callable[[], object], shots: Any, gates: frozenset[str]
) -> tuple[PyTreeDef, list[object], set[int]]:
    """The structure of what the function returns, a result for each of its leaves, and those that no shot repeats."""
    location = _location(qnode)
    if shots is not None and not is_traced(shots) and shots >= 2**31:
        raise CompileError(f"{shots:,} shots are too many for a 32-bit count", location)
    requests = Requests(Recorder(Register(qnode.device.wires), gates), shots, qnode.device.name == "default.mixed")
    returned: list[Any] = []  # the tree, and then for each leaf a Finish or the number of a classical value
    classical: list[Array] = []

    def body() -> list[Array]:
        with recording(requests.recorder):
            result = requests.recorder.record(function)
        requests.recorder.raise_errors()
        leaves, tree = jax.tree.flatten(result, is_leaf=transforms.is_measurement)
        returned.append(tree)
        try:
            for leaf in filter(transforms.is_measurement, leaves):  # a device may grow to hold their wires
                for label in leaf.wires if leaf.mv is None else ():
                    requests.recorder.register.qubit(label)
            for leaf in leaves:
                returned.append(requests.add(leaf) if transforms.is_measurement(leaf) else len(classical))
                if not transforms.is_measurement(leaf):
                    classical.append(_classical(requests.recorder, leaf))
        except CompileError as error:
            raise error if error.location else CompileError(str(error), location) from None
        return [*filter(is_traced, requests.qubits), *requests.values, *requests.extras, *classical]

    jaxpr, arguments = trace(body)
    computed = sum(map(is_traced, requests.qubits))
    circuit, arguments, known = hoist(jaxpr, arguments, computed + len(requests.values))
    extras, known = known[: len(requests.extras)], known[len(requests.extras) :]
    if any(extra is None for extra in extras):
        raise CompileError("an observable's coefficients cannot come from a measurement or a loop of gates", location)

    one_branch = qnode.execute_kwargs["mcm_method"] == "single-branch-statistics"
    if one_branch and not requests.readouts and not requests.words:
        requests.shots = None  # as in Catalyst, the classical results are then those of one run
    rows = (requests.shot_count(),) if classical and requests.shots is not None else ()
    copies = () if one_branch else rows
    varying = iter(range(len(requests.values), len(circuit.outvars)))
    finishes = [
        _per_shot(requests, next(varying), value, rows) if constant is None else _constant(constant, copies)
        for value, constant in zip(classical, known)
    ]

    measures = any(map(is_random, equations(circuit)))
    gives_state = any(readout.kind == "state" for readout in requests.readouts)
    if gives_state and _is_noisy(circuit):
        raise CompileError("noise leaves a mixed state, so return qml.density_matrix in place of qml.state", location)
    follows_one = one_branch or gives_state or any(constant is None for constant in known)
    follows_one |= not requests.readouts and not requests.words
    method: Literal["shots", "branches", "once"] = "branches" if measures and not follows_one else "once"
    plan = Plan(
        circuit=circuit,
        qubits=requests.recorder.register.count + requests.recorder.register.spares,
        named_qubits=requests.recorder.register.count,
        wires=tuple(None if is_traced(qubit) else int(qubit) for qubit in requests.qubits),
        words=tuple(requests.words),
        readouts=tuple(requests.readouts),
        settings=requests.settings(),
        method=method if requests.shots is None else "shots",
        fill_shots=qnode.execute_kwargs["postselect_mode"] == "fill-shots",
        x64=jax.config.jax_enable_x64,  # type: ignore[attr-defined]
        location=location,
    )
    _note(plan, requests.reads_state, measures)
    results = _normalised(plan, run_plan(plan, 0 if requests.shots is None else shots, arguments), extras)
    tree, *leaves = returned
    fixed = {i for i, leaf in enumerate(leaves) if one_branch and isinstance(leaf, int) and known[leaf] is not None}
    return tree, [(finishes[leaf] if isinstance(leaf, int) else leaf)(results) for leaf in leaves], fixed


def _classical(recorder: Recorder, leaf: object) -> Array:
    try:
        return recorder.value_of(leaf)
    except TypeError:
        raise CompileError(f"a QNode returns measurements or arrays, not {type(leaf).__name__}") from None


def _per_shot(requests: Requests, number: int, value: Array, rows: tuple[int, ...]) -> Finish:
    index = requests.read(Readout("samples", (*rows, *value.shape), value.dtype, value=number))
    return lambda results: results.readouts[index]


def _constant(value: ArrayLike, rows: tuple[int, ...]) -> Finish:
    return lambda _: jnp.broadcast_to(value, (*rows, *jnp.shape(value)))


def _is_noisy(circuit: Jaxpr) -> bool:
    return any(equation.primitive is chance_p for equation in equations(circuit))


def _note(plan: Plan, reads_state: bool, measures: bool) -> None:
    usage = current_usage()
    assert usage
    usage.needs(plan.qubits)
    usage.sampled |= plan.method == "shots" or plan.method == "once" and measures
    if plan.method == "branches" or plan.method == "once" and reads_state:
        usage.exact, usage.exact_location = True, usage.exact_location or plan.location
    usage.noisy |= _is_noisy(plan.circuit)
    applied = [each.params for each in equations(plan.circuit) if each.primitive is gates_p]
    for block, origin in {each["block"]: each["origin"] for each in applied if not each["origin"].withdrawn}.items():
        for gate in block.gates:
            if not usage.non_clifford and not gate.native.is_clifford(gate.angle or 0):
                usage.non_clifford = gate.native.name, origin.location


def _normalised(plan: Plan, outputs: list[Array], extras: list[Any]) -> Results:
    kept, means, *readouts = outputs
    real = default_type(float)
    is_whole = plan.method == "once" or not any(
        each.params.get("postselect") is not None for each in equations(plan.circuit)
    )

    def mean(total: Array) -> Array:
        return (total if is_whole else total / kept).astype(real)

    readouts = [mean(total) if readout.is_linear else total for readout, total in zip(plan.readouts, readouts)]
    return Results(jnp.concatenate([mean(means), np.ones(1, real)]), readouts, extras)
