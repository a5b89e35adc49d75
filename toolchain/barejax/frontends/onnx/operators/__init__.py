"""The rules that write ONNX's operators in JAX. An operator that has none goes through its function body."""

from barejax.frontends.onnx.operation import RULES
from barejax.frontends.onnx.operators import (  # noqa: F401
    control,
    elementwise,
    indexing,
    linear,
    machine_learning,
    movement,
    normalization,
    pooling,
    quantized,
    recurrent,
    reductions,
    resize,
    signal,
    support_vectors,
    trees,
)

__all__ = ["RULES"]
