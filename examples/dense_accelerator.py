"""Send each dense layer with its bias and ReLU to an accelerator, through a dialect of our own.

The first pass finds the pattern in `linalg` and writes `npu.dense`. The second lowers that to a call of the driver.
The C here stands in for the hardware. Whatever does not match is compiled as usual.
"""

import jax
import numpy as np
from jaxlib.mlir import ir

import barejax

DRIVER = """#include <stdint.h>
void npu_dense(const float *x, const float *w, const float *bias, const int32_t *sizes, float *y) {
    const int32_t rows = sizes[0], inputs = sizes[1], outputs = sizes[2];
    for (int32_t i = 0; i < rows; i++)
        for (int32_t j = 0; j < outputs; j++) {
            float sum = bias[j];
            for (int32_t k = 0; k < inputs; k++) sum += x[i * inputs + k] * w[k * outputs + j];
            y[i * outputs + j] = sum > 0 ? sum : 0;
        }
}"""
npu_dense = barejax.c_function("npu_dense", code=DRIVER)


def operations(module):
    return [view.operation for view in ir.SymbolTable(module.operation)["main"].regions[0].blocks[0].operations]


def made_by(value, name, *body):
    """The operation that gives `value`, if it has this name and its body does just this."""
    op = value.owner.operation if hasattr(value.owner, "operation") else None
    if op is None or op.name != name:
        return None
    inner = [view.operation.name for view in op.regions[0].blocks[0].operations][:-1]
    return op if not body or inner == list(body) else None


def find_dense_layers(module):
    for op in operations(module):
        relu = len(op.results) == 1 and made_by(op.results[0], "linalg.generic", "arith.constant", "arith.maximumf")
        if not relu or relu.regions[0].blocks[0].operations[0].attributes["value"].value != 0:
            continue
        biased = made_by(relu.operands[0], "linalg.generic", "arith.addf")
        product = biased and made_by(biased.operands[0], "linalg.matmul")
        maps = biased and [str(map_).partition("->")[2].strip(" >") for map_ in biased.attributes["indexing_maps"]]
        if product and maps == ["(d0, d1)", "(d1)", "(d0, d1)"] and str(relu.results[0].type).endswith("xf32>"):
            operands = [product.operands[0], product.operands[1], biased.operands[1]]
            with ir.InsertionPoint(relu), product.location:
                dense = ir.Operation.create("npu.dense", [relu.results[0].type], operands)
            relu.results[0].replace_all_uses_with(dense.results[0])


def call_the_driver(module):
    for op in operations(module):
        if op.name == "npu.dense":
            (rows, inputs), (_, outputs) = (ir.RankedTensorType(op.operands[i].type).shape for i in (0, 1))
            npu_dense.replace(op, np.array([rows, inputs, outputs], np.int32))


generator = np.random.default_rng(0)
W1, B1, W2 = (generator.standard_normal(shape, np.float32) for shape in ((8, 16), (16,), (16, 3)))


def network(x):
    return jax.nn.softmax(jax.nn.relu(x @ W1 + B1) @ W2)


if __name__ == "__main__":
    x = generator.standard_normal((4, 8), np.float32)
    program = barejax.compile(network, x, target="cortex-m4f", passes={"linalg": [find_dense_layers, call_the_driver]})
    assert "call @npu_dense" in program.stages["loops"]
    print("largest error:", np.abs(program(x) - network(x)).max())
