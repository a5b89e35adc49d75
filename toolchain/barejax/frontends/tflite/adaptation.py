"""Rewrites the older and rarer forms of a model into those that the rules take."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from barejax.frontends.tflite.layer import FLOAT, INT8, UINT8
from barejax.frontends.tflite.operators import detection
from barejax.frontends.tflite.reader import Operator, Subgraph, Tensor
from barejax.transforms.int8.fixed_point import Array

_PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
# In a dynamic-range model, these get float weights.
_WIDENED = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "BATCH_MATMUL", "TRANSPOSE_CONV", "EMBEDDING_LOOKUP")


def flipped(x: Array, dtype: np.dtype) -> Array:
    """uint8 as the int8 that is 128 less, or the reverse."""
    return x if x.dtype == dtype else (x.view(UINT8) ^ np.uint8(128)).view(dtype)


def adapted(subgraphs: Sequence[Subgraph]) -> list[Subgraph]:
    is_unsigned = any(_has_unsigned_layer(graph, operator) for graph in subgraphs for operator in graph.operators)
    graphs = [_with_detection_shapes(_with_float_weights(graph)) for graph in subgraphs]
    return list(map(_signed, graphs)) if is_unsigned else graphs


def _is_unsigned(tensor: Tensor) -> bool:
    return tensor.dtype == UINT8 and len(tensor.scales) == len(tensor.zero_points) == 1


def _has_unsigned_layer(graph: Subgraph, operator: Operator) -> bool:
    converts = operator.name in ("QUANTIZE", "DEQUANTIZE", "CAST", detection.NAME)
    return not converts and any(_is_unsigned(graph.tensors[i]) for i in operator.inputs if i >= 0)


def _signed(graph: Subgraph) -> Subgraph:
    """A uint8 model in int8. The option "Unsigned" marks the operators, for the few that round differently."""
    tensors, operators = list(graph.tensors), []
    for index, tensor in enumerate(graph.tensors):
        if _is_unsigned(tensor):
            data = None if tensor.data is None else flipped(tensor.data, INT8)
            tensors[index] = replace(tensor, dtype=INT8, data=data, zero_points=tensor.zero_points - 128)
    for operator in graph.operators:
        if any(_is_unsigned(graph.tensors[i]) for i in (*operator.inputs[:1], *operator.outputs) if i >= 0):
            operator = replace(operator, options={**operator.options, "Unsigned": True})
            if operator.name in _PRODUCTS and len(operator.inputs) > 1:
                # The reference multiplies the two scales in float32.
                x, weights = (tensors[i] for i in operator.inputs[:2])
                if len(x.scales) == 1 and x.scales[0] > 0:
                    tensors.append(replace(weights, scales=x.scales * weights.scales / np.float64(x.scales[0])))
                    inputs = (operator.inputs[0], len(tensors) - 1, *operator.inputs[2:])
                    operator = replace(operator, inputs=inputs) if weights.data is not None else operator
        operators.append(operator)
    return replace(graph, tensors=tuple(tensors), operators=tuple(operators))


def _with_float_weights(graph: Subgraph) -> Subgraph:
    tensors = list(graph.tensors)
    for operator in graph.operators:
        if operator.name in _WIDENED and operator.outputs and tensors[operator.outputs[0]].dtype == FLOAT:
            for index in operator.inputs:
                tensor = tensors[index]
                if index < 0 or tensor.data is None or tensor.dtype != INT8 or np.any(tensor.zero_points):
                    continue
                shape = [n if axis == tensor.channel_axis else 1 for axis, n in enumerate(tensor.shape)]
                if len(tensor.scales) in (1, np.prod(shape)):
                    scales = tensor.scales.reshape(shape if len(tensor.scales) > 1 else ())
                    tensors[index] = replace(tensor, dtype=FLOAT, data=tensor.data * scales)
    return replace(graph, tensors=tuple(tensors))


def _with_detection_shapes(graph: Subgraph) -> Subgraph:
    tensors = list(graph.tensors)
    for operator in graph.operators:
        if operator.name == detection.NAME:
            for index, shape in zip(operator.outputs, detection.output_shapes(operator.options) or ()):
                tensors[index] = replace(tensors[index], shape=shape, dtype=FLOAT, data=None)
    return replace(graph, tensors=tuple(tensors))
