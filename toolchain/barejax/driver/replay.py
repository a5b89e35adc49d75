"""Call a program on each of its samples in turn, and the reference on the same inputs and state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.deploy.run.instance import Call
from barejax.driver.inputs.examples import Samples
from barejax.driver.program import Program
from barejax.errors import CompileError, RunError
from barejax.frontends.calling import Tree, without_key_type
from barejax.frontends.objects import CapturedObject

RECORDED = "the recorded outputs"


@dataclass(frozen=True)
class Step:
    """One call. Results go by name, and `wanted` has those for which there is a reference."""

    sample: int
    entry: int
    inputs: Sequence[np.ndarray]  # as the entry takes them
    sizes: Mapping[str, int]
    found: dict[str, np.ndarray]
    wanted: dict[str, np.ndarray]


def _arrays(tree: object) -> list[np.ndarray]:
    return [np.asarray(without_key_type(leaf)) for leaf in Tree.split(tree)[1]]


def _recorded(samples: Samples, number: int, like: Sequence[np.ndarray]) -> np.ndarray:
    assert samples.expected is not None
    if len(like) != 1 or samples.expected.size != len(samples.leaves) * like[0].size:
        raise CompileError(
            f"the array 'outputs' has the shape {list(samples.expected.shape)}, and the program gives "
            f"{len(samples.leaves):,} sample(s) of {', '.join(str(list(array.shape)) for array in like)}"
        )
    return samples.expected.reshape(-1, *like[0].shape)[number, ...]


def _has_reference(program: Program) -> bool:
    return not program.is_random and program.captured.flat_reference is not None


def reference_name(program: Program, samples: Samples) -> str | None:
    """Ask once the reference has run: a function that CPython cannot run falls back on another."""
    if samples.expected is not None:
        return RECORDED
    return program.captured.reference_name if _has_reference(program) else None


def _function_steps(program: Program, samples: Samples, call: Call | None) -> Iterator[Step]:
    captured, signature = program.captured, program.library.signature
    outputs = (captured.fixed.original if captured.fixed else signature).outputs  # without a count of saturation
    names = [leaf.name for leaf in (*(signature.inputs[index] for index in samples.states), *outputs)]
    first = len(signature.states)
    state: dict[int, Any] = {}
    for number, leaves in enumerate(samples.leaves):
        values = samples.arguments([state.get(index, leaf) for index, leaf in enumerate(leaves)])
        inputs, sizes = captured.flatten(values)
        tree = captured.unflatten(call(inputs, sizes, 0).results) if call else program(*values)
        found = _arrays(tree)
        state = dict(zip(samples.carried, Tree.split(tree)[1]))
        if samples.expected is not None:
            wanted = dict(zip(names[first:], [_recorded(samples, number, found[first:])]))
        else:
            wanted = (
                dict(zip(names, _arrays(captured.reference(*values)), strict=True)) if _has_reference(program) else {}
            )
        yield Step(number, 0, inputs, sizes, dict(zip(names, found, strict=True)), wanted)


def _object_steps(program: Program, captured: CapturedObject, samples: Samples, call: Call) -> Iterator[Step]:
    """Each sample calls its methods in order. A method's step has its results, and the state that it leaves."""
    state, labels = list(captured.initial_state), captured.field_labels
    for number, leaves in enumerate(samples.leaves):
        values = samples.arguments(leaves)
        for entry in samples.entries:
            method = captured.methods[entry]
            inputs, sizes = method.flatten((state, *values[entry]))
            results = call(inputs, sizes, entry).results
            state, outputs = results[: len(state)], results[len(state) :]
            prefix = f"{method.signature.title.partition('.')[2]}." * (len(captured.methods) > 1)
            names = [prefix + leaf.name for leaf in method.signature.outputs]
            shown = {name: len(state) + i for i, name in enumerate(names)} | labels
            found, wanted = {name: results[i] for name, i in shown.items()}, {}
            if samples.expected is not None:
                wanted = (
                    {names[0]: _recorded(samples, number, outputs)} if names and entry == samples.entries[-1] else {}
                )
            elif _has_reference(program) and method.flat_reference:
                expected = method.flat_reference(*inputs)
                wanted = {name: np.asarray(expected[i]) for name, i in shown.items()}
            yield Step(number, entry, inputs, sizes, found, wanted)


def replay(program: Program, samples: Samples, call: Call | None = None) -> Iterator[Step]:
    """`call` stands in for the program's own runner."""
    captured, calls, made = program.captured, len(samples.entries), 0
    if isinstance(captured, CapturedObject):
        steps = _object_steps(program, captured, samples, call or program.call_entry)
    else:
        steps = _function_steps(program, samples, call)
    try:
        for made, step in enumerate(steps, 1):  # noqa: B007
            yield step
    except RunError as error:
        raise (
            RunError(f"sample {made // calls}: {error}", error.status) if len(samples.leaves) > 1 else error
        ) from None
