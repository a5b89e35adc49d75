"""Calibration samples from a file, such as a CSV log, for `barejax.compile`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from barejax.errors import CompileError
from barejax.options import Options


def with_samples(options: Options, source: Any, examples: Sequence[object]) -> Options:
    """The options, with argument tuples in place of a path. The file is read as `--calibration` reads it."""
    if not isinstance(options.calibration, str | os.PathLike):
        return options
    from barejax.driver.inputs.examples import FunctionSource, ModelSource

    if options.methods is not None:
        raise CompileError("calibration from a file is for a function or a model, not for an object's methods")
    if isinstance(source, str | os.PathLike):
        reader: Any = ModelSource(Path(source), [], None, 0)
    else:
        reader = FunctionSource(source, tuple(examples), options.state_positions, [], None, 0)
    return replace(options, calibration=reader.calibration([os.fspath(options.calibration)]))
