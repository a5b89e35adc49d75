"""Turn the first few samples into the vectors of `pio test`."""

import math

import numpy as np

from barejax.driver.inputs.examples import Samples
from barejax.driver.program import Program
from barejax.errors import CompileError
from barejax.packaging.contents import Vector

_MOST_VECTORS = 4


def sample_vectors(program: Program, samples: Samples) -> list[Vector]:
    """They take up to half of the flash that the program leaves, and there is always one."""
    library = program.library
    signature, flash_bytes = library.signature, library.board and library.board.flash_bytes
    each = sum(leaf.nbytes for leaf in signature.inputs + signature.results) or 1
    fitting = (flash_bytes - library.flash_bytes) // 2 // each if flash_bytes else _MOST_VECTORS
    reference, vectors = program.captured.flat_reference, []
    for number, leaves in enumerate(samples.leaves[: max(1, min(fitting, _MOST_VECTORS))]):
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
