"""Applies a rule. What follows from constants alone becomes a constant, so that shapes can be computed."""

from dataclasses import replace

import jax
import numpy as np

from barejax.frontends.onnx.operation import Op, Rule
from barejax.frontends.onnx.reader import check_shape
from barejax.frontends.onnx.values import Value


def evaluate(op: Op, rule: Rule) -> list[Value | None]:
    if rule.is_elementwise:
        check_shape(np.broadcast_shapes(*(op[i].shape for i in range(len(op.values)) if op.has(i))))
    results = _results(op, rule)
    arrays = [value.array for value in results if value]
    reads_outer_scope = any(map(callable, op.attributes.values()))
    if not op.is_constant or reads_outer_scope or not any(isinstance(x, jax.Array) for x in arrays):
        return results
    for array in arrays:
        check_shape(array.shape)
    # The rule is written in JAX alone. One compilation is quicker than one for each of its steps.
    folded = iter(jax.jit(lambda: [x.array for x in _results(replace(op), rule) if x]).lower().compile()())
    return [value and Value(np.asarray(next(folded)), None, value.channels_last) for value in results]


def _results(op: Op, rule: Rule) -> list[Value | None]:
    returned = rule.function(op)
    results = returned if isinstance(returned, list) else [returned]
    return [x if x is None or isinstance(x, Value) else op.result(x) for x in results]
