"""Writes .tflite files with TensorFlow Lite Micro's own schema, and runs them in its interpreter."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema


@dataclass(frozen=True)
class Ref:
    index: int
    shape: tuple
    dtype: np.dtype
    scale: float | None
    zero_point: int

    @property
    def same(self):
        """For a tensor of the same type and scale."""
        return {"dtype": self.dtype, "scale": self.scale, "zero_point": self.zero_point}


class Builder:
    """A model whose tensors are of `dtype`, with random scales and zero points, unless they say otherwise."""

    def __init__(self, dtype="float32", seed=0, model=None):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(seed)
        self.model = model or table("Model", version=3, buffers=[schema.BufferT()], operatorCodes=[], subgraphs=[])
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.samplers, self.labels = [], []

    @property
    def quantized(self):
        return self.dtype in (np.int8, np.int16)

    def subgraph(self):
        return Builder(self.dtype, self.random, self.model)

    def tensor(self, shape, dtype=None, *, span=4.0, scale=None, zero_point=None, axis=0, data=None, **fields):
        """A quantised tensor covers about -span to span."""
        dtype = np.dtype(dtype or self.dtype)
        if scale is None and dtype in (np.int8, np.int16):
            scale = span * self.random.uniform(0.7, 1.4) / np.iinfo(dtype).max
        if zero_point is None:
            zero_point = int(self.random.integers(-60, 60)) if dtype == np.int8 else 0
        fields = {
            "name": f"t{len(self.graph.tensors)}",
            "type": getattr(schema.TensorType, dtype.name.upper()),
        } | fields
        tensor = table("Tensor", shape=list(shape), **fields)
        if scale is not None:
            scale = np.float32(scale)
            zero_points = [zero_point] * scale.size
            tensor.quantization = table(
                "QuantizationParameters", scale=scale.ravel(), zeroPoint=zero_points, quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(table("Buffer", data=np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)))
        self.graph.tensors.append(tensor)
        return Ref(len(self.graph.tensors) - 1, tuple(shape), dtype, scale, zero_point)

    def values(self, shape, dtype):
        if dtype.kind in "fb":
            values = self.random.normal(0, 2, shape)
            return np.asarray(values > 0 if dtype.kind == "b" else values, dtype)
        low, high = (-1000, 1000) if dtype.itemsize > 2 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if np.prod(shape) == high + 1 - low:  # every value once
            return self.random.permutation(np.arange(low, high + 1)).astype(dtype).reshape(shape)
        return self.random.integers(low, high, shape, endpoint=True).astype(dtype)

    def input(self, *shape, sample=lambda values: values, **arguments):
        ref = self.tensor(shape, **arguments)
        self.graph.inputs.append(ref.index)
        self.samplers.append(lambda: sample(self.values(shape, ref.dtype)).astype(ref.dtype))
        return ref

    def constant(self, data, dtype="int32", **arguments):
        return self.tensor(np.shape(data), dtype, data=data, **arguments)

    def weights(self, *shape, axis=None, dtype="int8", terms=None, zero_point=0):
        """Random weights that keep a sum of `terms` products about as large as its inputs."""
        size = 1 / np.sqrt(terms or np.prod(shape) / shape[axis or 0])
        if not self.quantized:
            return self.constant(self.random.normal(0, size, shape), "float32")
        limit = 127 if dtype == "int8" else 1000
        scale = 2 * size / limit * self.random.uniform(0.5, 1.2, () if axis is None else shape[axis])
        data = self.random.integers(-limit, limit, shape, endpoint=True)
        return self.constant(data, dtype, scale=scale, zero_point=zero_point, axis=axis or 0)

    def bias(self, length, source, weights, dtype=None):
        values = self.random.normal(0, 1, length)
        if not self.quantized:
            return self.constant(values, "float32")
        scale = source.scale * weights.scale
        return self.constant(values / scale, dtype or ("int32" if self.dtype == np.int8 else "int64"), scale=scale)

    def operator(self, name, inputs, outputs, options=None, custom=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom)
        )
        operator = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1)
        operator.inputs, operator.outputs = ([ref.index if ref else -1 for ref in refs] for refs in (inputs, outputs))
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(operator)
        return outputs[0] if outputs else None

    def output(self, name, inputs, outputs, options=None, **fields):
        """An operator whose results are outputs of the model."""
        outputs = outputs if isinstance(outputs, list) else [outputs]
        self.graph.outputs += [ref.index for ref in outputs]
        self.labels += [f"operator {len(self.graph.operators)}, {name} {fields}"] * len(outputs)
        return self.operator(name, inputs, outputs, options, **fields)

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder):
        path = folder / "model.tflite"
        path.write_bytes(self.content())
        return path

    def reference(self, calls):
        """Inputs, and what TensorFlow Lite Micro makes of them, for successive calls."""
        interpreter = runtime.Interpreter.from_bytes(self.content(), arena_size=16 << 20)
        for _ in range(calls):
            inputs = [sample() for sample in self.samplers]
            for i, x in enumerate(inputs):
                interpreter.set_input(x, i)
            interpreter.invoke()
            yield inputs, [interpreter.get_output(i).copy() for i in range(len(self.graph.outputs))]


def table(kind, /, **fields):
    result = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(result, name), f"{kind} has no field {name}"
        setattr(result, name, value)
    return result


def assert_matches_reference(builder, function, initial_state=(), calls=3):
    state = list(initial_state)
    for inputs, expected in builder.reference(calls):
        results = function(*state, *inputs)
        results = results if isinstance(results, tuple) else (results,)
        state = results[: len(state)]
        for label, actual, wanted in zip(builder.labels, results[len(state) :], expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-5, err_msg=label, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, err_msg=label, strict=True)
