"""Builds small ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper = onnx.helper


class Graph:
    """`graph.Relu(x)` adds a node and gives the name of its result. An array among the inputs becomes a constant."""

    def __init__(self, prefix="t", opset=21):
        self.prefix, self.opset, self.random = prefix, opset, np.random.default_rng(0)
        self.nodes, self.inputs, self.constants, self.arguments, self.functions = [], [], [], [], []

    def normal(self, *shape):
        return self.random.normal(0, 1 / np.sqrt(np.prod(shape[1:])), shape).astype(np.float32)

    def input(self, *shape, value=None, declared=None):
        value = self.random.normal(0, 1, shape).astype(np.float32) if value is None else np.asarray(value)
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(
            helper.make_tensor_value_info(f"{self.prefix}_in{len(self.inputs)}", kind, declared or value.shape)
        )
        self.arguments.append(value)
        return self.inputs[-1].name

    def constant(self, value):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"{self.prefix}_c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{self.prefix}{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def graph(self, *outputs):
        ports = list(map(helper.make_empty_tensor_value_info, outputs))
        return helper.make_graph(self.nodes, self.prefix, self.inputs, ports, self.constants)

    def save(self, folder, *outputs, **settings):
        domains = {node.domain: 1 for node in self.nodes} | {"": self.opset, "ai.onnx.ml": 3}
        opsets = [helper.make_opsetid(*pair) for pair in domains.items()]
        model = helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=self.functions)
        onnx.save(model, folder / "model.onnx", **settings)
        return folder / "model.onnx"


def reference(path, *arguments):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), arguments, strict=True)})


def assert_agrees(program, path, *arguments, tolerance=2e-5):
    results = program(*arguments)
    results = results if isinstance(results, tuple) else [results]
    for number, (got, expected) in enumerate(zip(results, reference(path, *arguments), strict=True)):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), f"output {number}"
        scale = abs(expected).max() if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale, err_msg=f"output {number}")
