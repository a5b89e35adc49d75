"""Reads a .onnx file and its external data, within limits, and turns its tensors and attributes into Python's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, external_data_helper, helper, numpy_helper

from barejax.errors import CompileError, summary
from barejax.frontends.models import Unsupported, require

MAX_BYTES = 256 * 2**20  # of the file with its external data
MAX_ELEMENTS = 2**26  # in one tensor
MAX_RANK = 16


def read_model(path: Path) -> onnx.ModelProto:
    try:
        _check_size(path, size := path.stat().st_size)
        if not path.is_file():
            raise CompileError(f"cannot read {path}: it is not a file")
        contents = path.read_bytes()
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if contents.startswith(b"version https://git-lfs"):
        raise CompileError(f"{path.name} is a Git LFS pointer, not the model\n  try: git lfs pull")
    try:
        model = onnx.ModelProto.FromString(contents)
    except DecodeError:
        raise CompileError(f"{path.name} is not an ONNX model, or it is truncated or damaged") from None
    if not model.graph.output or not model.opset_import:
        raise CompileError(f"{path.name} is not an ONNX model, or it is truncated: it has no outputs or no opset")
    for tensor in filter(external_data_helper.uses_external_data, _tensors(model)):
        size += _load_external(tensor, path, size)
    return model


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise CompileError(f"{path.name} has at least {size:,} bytes, and the limit is {MAX_BYTES:,}")


def _load_external(tensor: TensorProto, path: Path, size_so_far: int) -> int:
    entries, folder = {entry.key: entry.value for entry in tensor.external_data}, path.parent.resolve()
    location = entries.get("location", "")
    subject = f"{path.name} keeps tensor {tensor.name!r} in {location!r}"
    try:
        file = (folder / location).resolve()
        if not file.is_relative_to(folder):
            raise CompileError(f"{subject}, which is outside the model's folder")
        if not file.is_file():
            raise CompileError(f"{subject}, and there is no such file beside the model")
        offset, available = int(entries.get("offset", 0)), file.stat().st_size
        length = int(entries.get("length", available - offset))
        if min(offset, length) < 0 or offset + length > available:
            raise CompileError(f"{subject}, which is too short")
        _check_size(path, size_so_far + length)
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
    except (OSError, ValueError, TypeError) as error:
        raise CompileError(f"{subject}, which cannot be read ({summary(error)})") from None
    tensor.data_location = TensorProto.DEFAULT
    return length


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def _tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    nodes = list(all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]))
    for graph in (model.graph, *(graph for node in nodes for graph in subgraphs(node))):
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
    yield from (attribute.t for node in nodes for attribute in node.attribute if attribute.HasField("t"))


def check_shape(shape: Sequence[int]) -> None:
    require(len(shape) <= MAX_RANK and min(shape, default=0) >= 0, f"a tensor has the shape {list(shape[:20])}")
    size = math.prod(max(int(length), 1) for length in shape)
    require(size <= MAX_ELEMENTS, f"a tensor has the shape {list(shape)}, and the limit is {MAX_ELEMENTS:,} elements")


def dtype_of(code: int) -> np.dtype:
    try:
        return helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise Unsupported(f"there is no element type {code}") from None


def array_of(tensor: TensorProto | onnx.SparseTensorProto) -> np.ndarray:
    check_shape(tensor.dims)
    if isinstance(tensor, onnx.SparseTensorProto):
        values, places = array_of(tensor.values), array_of(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        return dense
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise Unsupported(f"tensor {tensor.name!r} is damaged ({summary(error)})") from None


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto | onnx.SparseTensorProto):
        return array_of(value)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
