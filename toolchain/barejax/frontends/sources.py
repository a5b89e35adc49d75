"""Captures whatever `barejax.compile` takes as its source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from barejax.errors import CompileError
from barejax.frontends import estimators, importers
from barejax.frontends.captured import Captured
from barejax.frontends.files import capture_stablehlo
from barejax.frontends.fixed import in_fixed_point
from barejax.frontends.jax.functions import capture_function
from barejax.frontends.objects import capture_object
from barejax.frontends.quantized import check_quantize, quantized
from barejax.options import Options
from barejax.registry import Target
from barejax.support.names import check_program_name, default_program_name

_SOURCES = "the source is a function, a model, or a .tflite, .onnx, .keras or .mlir file"
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".h5")


def capture(source: Any, examples: Sequence[object], options: Options, target: Target | None = None) -> Captured:
    check_quantize(options)
    if options.methods is not None or options.parameters:
        return capture_object(source, examples, options)
    is_file = isinstance(source, str | os.PathLike)
    if not is_file and not callable(source):
        hint = "\n  try: one of its methods, such as model.predict" * estimators.is_estimator(source)
        hint = hint or '\n  try: methods={"step": (example,)} for an object' * hasattr(source, "__dict__")
        raise CompileError(f"{_SOURCES}, not a {type(source).__name__}{hint}")
    name = options.name
    if name is None:
        unnamed = type(source).__name__ if importers.is_model(source) else "program"
        name = default_program_name(Path(source).stem if is_file else getattr(source, "__name__", unnamed))
    check_program_name(name)
    if importers.is_model(source):
        captured = importers.capture_model(source, examples, name, options)
    elif not is_file:
        captured = capture_function(source, examples, name, options, can_fail=not target or target.has_status)
    elif (path := Path(source)).suffix.lower() == ".mlir":
        captured = capture_stablehlo(path, examples, name, options)
    else:
        hint = "\n  opening it could run code: load it yourself and pass the model" * (path.suffix.lower() in _PICKLES)
        raise CompileError(f"cannot compile {path.name}: {_SOURCES}{hint}")
    if options.quantize:
        return quantized(captured, options)
    return captured if options.fixed_point is None else in_fixed_point(captured, options, target)
