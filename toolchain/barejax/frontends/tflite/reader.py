"""Reads a .tflite file into plain, checked records. Nothing in the file is trusted."""

import functools
import math
import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers

from barejax.errors import CompileError

MAX_FILE_BYTES = 64 << 20
MAX_TENSOR_BYTES = 64 << 20
MAX_TOTAL_TENSOR_BYTES = 1 << 30
MAX_OPERATORS = 10_000
MAX_TENSORS = 50_000
MAX_SUBGRAPHS = 256
MAX_OPERANDS = 256
MAX_RANK = 8


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0].isupper()}


_OPERATOR_NAMES = _names(tflite.BuiltinOperator)
_OPTION_TABLES = _names(tflite.BuiltinOptions)
_TYPE_NAMES = _names(tflite.TensorType)
_NUMERIC_TYPES = "FLOAT16 FLOAT32 FLOAT64 COMPLEX64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
_DTYPES = {name: np.dtype(name.lower()) for name in _NUMERIC_TYPES.split()}
_DTYPES |= {"INT4": np.dtype(np.int8), "RESOURCE": np.dtype(np.int32)}


@dataclass(frozen=True)
class Tensor:
    name: str  # printable ASCII
    shape: tuple[int, ...]
    dtype: np.dtype
    data: np.ndarray | None  # set for a constant
    scales: np.ndarray  # none, one, or one for each index along `channel_axis`
    zero_points: np.ndarray
    channel_axis: int
    is_variable: bool


@dataclass(frozen=True)
class Operator:
    name: str  # the operator's, or "CUSTOM" for a custom one that is not supported
    custom_name: str
    inputs: tuple[int, ...]  # indices of tensors, or -1 for an optional one that is left out
    outputs: tuple[int, ...]
    options: Mapping[str, Any]  # under the names of the schema's accessors, such as "StrideH"


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class _Refusal(Exception):
    """Completes a sentence that starts with the file's name."""


def read_subgraphs(path: Path) -> tuple[Subgraph, ...]:
    """The model's subgraphs, the main one first."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _Reader(content).subgraphs()
    except _Refusal as refusal:
        raise CompileError(f"{path.name} {refusal}") from None
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        # What the flatbuffers library raises when an offset leads out of the file.
        raise CompileError(f"{path.name} is truncated or damaged: it refers to data beyond its end") from None


def _check(condition: object, problem: str) -> None:
    if not condition:
        raise _Refusal(f"is damaged: {problem}")


def _limit(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise _Refusal(f"is damaged or too large: it has {count:,} {what}, and the limit is {limit:,}")
    return count


def _text(raw: bytes | None) -> str:
    return re.sub(rb"[^ -~]", b"?", (raw or b"")[:200]).decode()


def _vector(accessor: Callable[[], np.ndarray | int], dtype: type) -> np.ndarray:
    values = accessor()  # 0 where the field is absent
    return values if isinstance(values, np.ndarray) else np.zeros(0, dtype)


@functools.cache
def _option_fields(table: type) -> dict[str, Callable[[object], object]]:
    return {
        name.removesuffix("AsNumpy"): accessor
        for name, accessor in vars(table).items()
        if callable(accessor) and accessor.__code__.co_argcount == 1 and not name.endswith(("Length", "IsNone"))
    }


class _Reader:
    def __init__(self, content: bytes) -> None:
        if len(content) > MAX_FILE_BYTES:
            raise _Refusal(f"is too large: the limit for a .tflite file is {MAX_FILE_BYTES >> 20} MiB")
        if content.startswith(b"version https://git-lfs"):
            raise _Refusal("is a Git LFS pointer, not the model: run `git lfs pull`")
        if content[4:8] != b"TFL3":
            raise _Refusal(
                "is not a TensorFlow Lite model: " + ("it lacks the mark TFL3" if content else "it is empty")
            )
        self.content = content
        self.model = tflite.Model.GetRootAs(content)
        if self.model.Version() != 3:
            raise _Refusal(f"has schema version {self.model.Version()}, and only version 3 is supported")
        self.tensor_count = self.operator_count = self.tensor_bytes = 0
        self.buffers = [self.buffer(i) for i in range(_limit(self.model.BuffersLength(), MAX_TENSORS, "buffers"))]
        code_count = _limit(self.model.OperatorCodesLength(), MAX_OPERATORS, "kinds of operator")
        self.codes = [self.code(self.model.OperatorCodes(i)) for i in range(code_count)]

    def subgraphs(self) -> tuple[Subgraph, ...]:
        count = _limit(self.model.SubgraphsLength(), MAX_SUBGRAPHS, "subgraphs")
        _check(count, "it has no graph")
        return tuple(self.subgraph(self.model.Subgraphs(i)) for i in range(count))

    def buffer(self, index: int) -> np.ndarray:
        buffer = self.model.Buffers(index)
        if buffer.Offset() > 1:  # the data follow the flatbuffer
            return np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer.DataAsNumpy, np.uint8)

    def code(self, code: tflite.OperatorCode) -> tuple[str, str]:
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        return _OPERATOR_NAMES.get(number, f"builtin code {number}"), _text(code.CustomCode())

    def subgraph(self, graph: tflite.SubGraph) -> Subgraph:
        self.tensor_count = _limit(self.tensor_count + graph.TensorsLength(), MAX_TENSORS, "tensors")
        self.operator_count = _limit(self.operator_count + graph.OperatorsLength(), MAX_OPERATORS, "operators")
        tensors = tuple(self.tensor(graph.Tensors(i)) for i in range(graph.TensorsLength()))
        operators = tuple(self.operator(graph.Operators(i), len(tensors)) for i in range(graph.OperatorsLength()))
        inputs, outputs = (self.indices(field, len(tensors)) for field in (graph.InputsAsNumpy, graph.OutputsAsNumpy))
        _check(len(set(inputs)) == len(inputs), "it lists an input twice")
        return Subgraph(tensors, operators, inputs, outputs)

    def indices(self, accessor: Callable[[], np.ndarray | int], tensor_count: int, lowest: int = 0) -> tuple[int, ...]:
        indices = _vector(accessor, np.int32)
        _limit(len(indices), MAX_OPERANDS, "inputs or outputs in one list")
        _check(all(lowest <= i < tensor_count for i in indices.tolist()), "it refers to a tensor that it lacks")
        return tuple(indices.tolist())

    def operator(self, operator: tflite.Operator, tensor_count: int) -> Operator:
        _check(operator.OpcodeIndex() < len(self.codes), "it refers to a kind of operator that it lacks")
        options = {}
        table = getattr(tflite, _OPTION_TABLES.get(operator.BuiltinOptionsType(), "NONE"), None)
        if table and (stored := operator.BuiltinOptions()):
            fields = table()
            fields.Init(stored.Bytes, stored.Pos)
            options = {name: accessor(fields) for name, accessor in _option_fields(table).items()}
        name, custom_name = self.codes[operator.OpcodeIndex()]
        if name == "CUSTOM" and custom_name == "TFLite_Detection_PostProcess":
            name, options = custom_name, _custom_options(_vector(operator.CustomOptionsAsNumpy, np.uint8))
        return Operator(
            name,
            custom_name,
            self.indices(operator.InputsAsNumpy, tensor_count, lowest=-1),
            self.indices(operator.OutputsAsNumpy, tensor_count),
            options,
        )

    def tensor(self, tensor: tflite.Tensor) -> Tensor:
        name = _text(tensor.Name())
        type_name = _TYPE_NAMES.get(tensor.Type(), f"number {tensor.Type()}")
        if type_name not in _DTYPES:
            raise _Refusal(f"has a tensor of type {type_name}, which is not supported: {name!r}")
        if tensor.Sparsity():
            raise _Refusal(f"has a sparse tensor, which is not supported: {name!r}")
        dtype = _DTYPES[type_name]
        _limit(tensor.ShapeLength(), MAX_RANK, "dimensions in one tensor")
        shape = tuple(_vector(tensor.ShapeAsNumpy, np.int32).tolist())
        _check(min(shape, default=0) >= 0, f"tensor {name!r} has a negative size")
        # An empty dimension must not hide the others from the limit.
        size = _limit(math.prod(n or 1 for n in shape) * dtype.itemsize, MAX_TENSOR_BYTES, "bytes in one tensor")
        self.tensor_bytes = _limit(self.tensor_bytes + size, MAX_TOTAL_TENSOR_BYTES, "bytes in its tensors")

        _check(tensor.Buffer() < max(len(self.buffers), 1), f"tensor {name!r} refers to a buffer that it lacks")
        raw = self.buffers[tensor.Buffer()] if self.buffers else np.zeros(0, np.uint8)
        data = None
        if len(raw) or 0 in shape:
            data = _decode(raw, type_name, shape)
            _check(data is not None, f"tensor {name!r} has {len(raw):,} bytes of data, which do not match its shape")
        return Tensor(name, shape, dtype, data, *self.quantization(tensor, name), tensor.IsVariable())

    def quantization(self, tensor: tflite.Tensor, name: str) -> tuple[np.ndarray, np.ndarray, int]:
        stored = tensor.Quantization()
        if stored is None:
            return np.zeros(0, np.float32), np.zeros(0, np.int64), 0
        if stored.DetailsType():
            raise _Refusal(f"has a tensor with custom or blockwise quantisation, which is not supported: {name!r}")
        scales, zero_points = _vector(stored.ScaleAsNumpy, np.float32), _vector(stored.ZeroPointAsNumpy, np.int64)
        return scales, zero_points, stored.QuantizedDimension()


def _custom_options(raw: np.ndarray) -> dict[str, object]:
    """The numbers in a flat map. Nothing nested is followed."""
    _limit(len(raw), 4096, "bytes in the options of one operator")
    try:
        entries = flexbuffers.GetRoot(raw.tobytes()).AsMap
        pairs = [(entries.Keys[i].AsKey, entries[i]) for i in range(min(len(entries), 64))]
        return {key: value.Value for key, value in pairs if value.IsNumeric or value.IsBool}
    except (KeyError, AssertionError):
        raise _Refusal("is damaged: the options of a custom operator cannot be read") from None


def _decode(raw: np.ndarray, type_name: str, shape: tuple[int, ...]) -> np.ndarray | None:
    count, dtype = math.prod(shape), _DTYPES[type_name]
    if len(raw) != ((count + 1) // 2 if type_name == "INT4" else count * dtype.itemsize):
        return None
    if type_name == "INT4":
        return (np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4).ravel()[:count].reshape(shape)
    return (raw != 0 if type_name == "BOOL" else raw.view(dtype)).reshape(shape)
