"""The transforms that a user has put on a QNode. They rewrite a tape, which cannot hold traced loops and branches."""

from collections.abc import Callable
from typing import NoReturn

import jax
import pennylane as qml
from pennylane.measurements import Shots
from pennylane.transforms.core import BoundTransform

from barejax.catalyst.qnodes.decomposition import plain_pennylane
from barejax.errors import CompileError
from barejax.frontends.python import wrapping_bodies
from barejax.locations import here
from barejax.quantum.qnodes.gates import native_set

# These change how a circuit is written but not its results, so they can be left out where they cannot run.
_REWRITES = frozenset(
    {
        *("cancel_inverses", "combine_global_phases", "commute_controlled", "compile", "merge_amplitude_embedding"),
        *("merge_rotations", "pattern_matching_optimization", "remove_barrier", "single_qubit_fusion", "undo_swaps"),
    }
)
# barejax does the work of these by itself.
_BUILT_IN = frozenset(
    {
        *("decompose", "diagonalize_measurements", "dynamic_one_shot", "measurements_from_counts"),
        *("measurements_from_samples", "split_non_commuting", "split_to_single_terms"),
    }
)


class NotATape(BaseException):
    """Nothing may mistake this for an error of the user's, and recover from it."""


def is_measurement(leaf: object) -> bool:
    return isinstance(leaf, qml.measurements.MeasurementProcess)


def _name(transform: BoundTransform) -> str:
    return getattr(transform.tape_transform, "__name__", "")


def chosen_gates(qnode: qml.QNode) -> frozenset[str] | None:
    """The gate set of the QNode's last `qml.transforms.decompose`, if all of it can be native."""
    gate_sets = [each.kwargs.get("gate_set") for each in qnode.compile_pipeline if _name(each) == "decompose"]
    try:
        return native_set(gate_sets[-1]) if gate_sets else None
    except CompileError:
        return None


def _refuse_body(_: object) -> NoReturn:
    raise NotATape


def run_transformed(
    qnode: qml.QNode, function: Callable[[], object], shots: Shots, run: Callable[[Callable[[], object], Shots], object]
) -> object:
    """`run(function, shots)` traces one circuit and gives its results."""
    # One without a tape transform is a pass of Catalyst's compiler, which keeps the results too.
    pipeline = [each for each in qnode.compile_pipeline if each.tape_transform and _name(each) not in _BUILT_IN]
    if not pipeline:
        return run(function, shots)
    try:
        with wrapping_bodies(_refuse_body), qml.QueuingManager.stop_recording(), _TapeQueue() as queue:
            leaves, tree = jax.tree.flatten(function(), is_leaf=is_measurement)
        if not all(map(is_measurement, leaves)):
            raise NotATape
    except NotATape:
        for name in (name for name in map(_name, pipeline) if name not in _REWRITES):
            problem = "needs a QNode with no traced loop, branch, mid-circuit measurement or classical result"
            raise CompileError(f"the transform {name} {problem}", here()) from None
        return run(function, shots)

    operators = [item for item in queue.queue if not is_measurement(item)]
    with plain_pennylane():
        tapes, combine = qml.CompilePipeline(pipeline)((qml.tape.QuantumScript(operators, leaves, shots),))
    result = combine(tuple(run(_replaying(tape), tape.shots) for tape in tapes))[0]
    if any(each.is_informative or each.is_final_transform for each in pipeline) or shots.has_partitioned_shots:
        return result
    return jax.tree.unflatten(tree, result if len(leaves) > 1 else [result])


class _TapeQueue(qml.queuing.AnnotatedQueue):
    """Collects a QNode's operators for its transforms."""


def is_making_tape() -> bool:
    return isinstance(qml.QueuingManager.active_context(), _TapeQueue)


def _replaying(tape: qml.tape.QuantumScript) -> Callable[[], object]:
    def function() -> object:
        for operator in tape.operations:
            qml.apply(operator)
        return tuple(tape.measurements) if len(tape.measurements) != 1 else tape.measurements[0]

    return function
