"""An ONNX model as an ordinary JAX function. Only `load_onnx` itself needs the `onnx` package."""

import os
from pathlib import Path

from barejax.frontends.models import Model, require_packages

__all__ = ["load_onnx"]


def load_onnx(path: str | os.PathLike[str], *examples: object, optimize: str = "speed") -> Model:
    """Reads a .onnx file. Whatever is damaged or unsupported in it is a CompileError, here and not later.

    `examples`, one for each input, settle the dimensions that the file leaves open. Without them a batch is 1.
    With `optimize="size"`, decision trees are tables in place of branches.
    """
    require_packages("an ONNX model", "onnx", "onnx")
    from barejax.frontends.onnx.model import import_model
    from barejax.frontends.onnx.reader import read_model

    return import_model(read_model(Path(path)), str(path), examples, optimize == "size")
