"""A torch.nn.Module as a JAX function, through PyTorch's ONNX export."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from barejax.errors import CompileError, summary
from barejax.frontends.models import Model, require_packages

if TYPE_CHECKING:
    import torch


def is_torch_module(source: object) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def _tensor(example: object) -> torch.Tensor:
    import torch

    if isinstance(example, torch.Tensor):
        return example.detach().cpu()
    array = np.zeros(example.shape, example.dtype) if isinstance(example, jax.ShapeDtypeStruct) else np.array(example)
    return torch.from_numpy(array.astype(jax.dtypes.canonicalize_dtype(float)) if array.dtype == np.float64 else array)


def _in_export_order(result: Any) -> Any:
    """JAX would sort a dict's keys, and take the named tuple of `topk` or `max` for one array."""
    if isinstance(result, dict):
        return OrderedDict((key, _in_export_order(item)) for key, item in result.items())
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        return type(result)(*map(_in_export_order, result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(_in_export_order, result))
    return result


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _refuse_training(module: torch.nn.Module) -> None:
    for name, part in module.named_modules():
        kind, rate = type(part).__name__, getattr(part, "dropout", 0)
        is_random = "Dropout" in kind and getattr(part, "p", True) or isinstance(rate, float) and rate
        if part.training and (is_random or getattr(part, "track_running_stats", False)):
            raise CompileError(
                f"the model is in training mode, where its {kind} {name!r} draws random numbers or updates its "
                "statistics\n  try: model.eval()"
            )


def import_torch(module: torch.nn.Module, examples: Sequence[object], compact: bool) -> Model:
    name = type(module).__name__
    require_packages(f"the PyTorch model {name}", "torch", "onnx", "onnxscript")
    import torch

    from barejax.frontends.onnx.model import import_model

    if not examples:
        raise CompileError(f"{name} needs an example for each argument of its forward")
    _refuse_training(module)
    tensors = jax.tree.map(_tensor, tuple(examples))
    try:
        with torch.no_grad():
            before = {key: value.clone() for key, value in module.named_buffers()}
            results = jax.tree.structure(_in_export_order(module(*tensors)))
            changed = [key for key, value in module.named_buffers() if not torch.equal(value, before.get(key, value))]
            for key in changed:
                module.get_buffer(key).data = before[key]
    except Exception as error:  # the user's code may raise anything
        raise CompileError(f"{name} fails on its examples: {summary(error)}") from error
    if changed:
        raise CompileError(f"{name} changes its buffer {changed[0]!r} in each call\n  try: pass it in, and return it")
    try:
        with _quietly():
            exported = torch.onnx.export(module, (*tensors, {}), dynamo=True, verbose=False)  # {}: no keywords
    except Exception as error:
        raise CompileError(f"PyTorch cannot export {name}: {summary(error.__cause__ or error)}") from error
    shapes = jax.tree.map(lambda x: np.broadcast_to(0, tuple(x.shape)), tensors)
    assert exported
    return import_model(exported.model_proto, name, shapes, compact, is_file=False).nested(shapes, results)
