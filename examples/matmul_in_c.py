"""A pass that sends matrix products to a C function, as it would to an accelerator's driver."""

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import barejax

CODE = """#include <stdint.h>
int32_t my_matmul(const float *a, const float *b, const int32_t *mkn, float *c) {
    for (int32_t i = 0, k = mkn[1], n = mkn[2]; i < mkn[0] * n; i++) {
        c[i] = 0;
        for (int32_t j = 0; j < k; j++) c[i] += a[i / n * k + j] * b[j * n + i % n];
    }
    return 0;
}"""
matmul = barejax.c_function("my_matmul", code=CODE)


def offload(module, function=matmul):
    def visit(op):
        if op.name == "stablehlo.dot_general":
            axes = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
            plain = (axes.lhs_contracting_dimensions, axes.rhs_contracting_dimensions) == ([1], [0])
            if plain and all(x.type.rank == 2 and str(x.type.element_type) == "f32" for x in [*op.operands, op.result]):
                function.replace(op, np.int32([*op.operands[0].type.shape, op.result.type.shape[1]]))
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)


if __name__ == "__main__":
    a, b = np.ones((2, 3), np.float32), np.ones((3, 4), np.float32)
    program = barejax.compile(lambda a, b: a @ b + 1, a, b, target="cortex-m4f", passes={"stablehlo": [offload]})
    print(program(a, b))
