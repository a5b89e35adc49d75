"""Captures whatever `barejax.compile` takes as its source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from barejax.errors import CompileError
from barejax.frontends.captured import Captured
from barejax.frontends.files import capture_file
from barejax.frontends.fixed import in_fixed_point
from barejax.frontends.jax.functions import capture_function
from barejax.options import Options
from barejax.support.names import check_program_name, default_program_name


def capture(source: Any, examples: Sequence[Any], options: Options) -> Captured:
    is_file = isinstance(source, str | os.PathLike)
    if not is_file and not callable(source):
        raise CompileError(f"the source is a function, or a .tflite or .mlir file, not a {type(source).__name__}")
    name = options.name
    if name is None:
        name = default_program_name(Path(source).stem if is_file else getattr(source, "__name__", "program"))
    check_program_name(name)
    if is_file:
        captured = capture_file(Path(source), examples, name, options)
    else:
        captured = capture_function(source, examples, name, options)
    return captured if options.fixed_point is None else in_fixed_point(captured, options)
