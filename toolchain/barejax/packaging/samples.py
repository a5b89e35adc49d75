"""Turn the first few samples into the vectors of `pio test`."""

import math

import numpy as np

from barejax.driver.inputs.examples import Samples
from barejax.driver.program import Program
from barejax.errors import CompileError
from barejax.frontends.objects import CapturedObject
from barejax.packaging.contents import Vector

_MOST_VECTORS = 4


def _object_vectors(captured: CapturedObject, samples: Samples, count: int) -> list[Vector]:
    """Every method is tried, each on the state that the reference left, so that later calls start from a used one."""
    state, vectors = list(captured.initial_state), []
    others = [entry for entry in range(len(captured.methods)) if entry not in samples.entries]
    for number, leaves in enumerate(samples.leaves[:count]):
        values = samples.arguments(leaves)
        for entry in [*samples.entries, *others * (number == min(count, len(samples.leaves)) - 1)]:
            method = captured.methods[entry]
            inputs, sizes = method.flatten((state, *values[entry]))
            results = method.flat_reference(*inputs) if captured.flat_reference and method.flat_reference else ()
            expected = {leaf.name: np.asarray(array) for leaf, array in zip(method.signature.results, results)}
            state = [
                expected.get(leaf.name, old).astype(leaf.dtype) for leaf, old in zip(method.signature.states, state)
            ]
            vectors.append(Vector(inputs, sizes, expected, entry))
    return vectors


def sample_vectors(program: Program, samples: Samples) -> list[Vector]:
    """They take up to half of the flash that the program leaves, and there is always one."""
    library = program.library
    signature, flash_bytes = library.signature, library.board and library.board.flash_bytes
    each = sum(leaf.nbytes for entry in signature.entries for leaf in entry.inputs + entry.results) or 1
    fitting = (flash_bytes - library.flash_bytes) // 2 // each if flash_bytes else _MOST_VECTORS
    count = max(1, min(fitting, _MOST_VECTORS))
    if isinstance(program.captured, CapturedObject):
        return _object_vectors(program.captured, samples, count)
    reference, vectors = program.captured.flat_reference, []
    for number, leaves in enumerate(samples.leaves[:count]):
        inputs, sizes = program.captured.flatten(samples.arguments(leaves))
        results = reference(*inputs) if reference else ()
        expected = {leaf.name: np.asarray(array) for leaf, array in zip(signature.results, results)}
        if samples.expected is not None:
            shapes = [leaf.shape_at(sizes) for leaf in signature.outputs]
            if len(shapes) != 1 or samples.expected.size != len(samples.leaves) * math.prod(shapes[0]):
                raise CompileError(f"the array 'outputs', of shape {list(samples.expected.shape)}, fits no result")
            if not samples.carried:  # or the recording depends on the calls before
                expected[signature.outputs[0].name] = samples.expected.reshape(-1, *shapes[0])[number, ...]
        vectors.append(Vector(inputs, sizes, expected))
    return vectors
