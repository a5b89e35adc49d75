"""Each function adds a family of independent operators to one model, so that one compilation tests them all."""

import numpy as np

from tests.frontends.tflite.builder import schema

NONE, RELU, RELU1, RELU6, TANH = range(5)
SAME, VALID = range(2)


def pooled(length, size, stride, padding, dilation=1):
    return -(-(length - (size - 1) * dilation * (padding == VALID)) // stride)


def convolution(b, shape, size, channels, stride=(1, 1), padding=SAME, dilation=(1, 1), activation=NONE, groups=1):
    x = b.input(*shape)
    name, options = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if groups == shape[3] > 1 else ("CONV_2D", "Conv2D")
    fields = {"depthMultiplier": channels // groups} if name != "CONV_2D" else {}
    weights = (
        b.weights(1, *size, channels, axis=3) if fields else b.weights(channels, *size, shape[3] // groups, axis=0)
    )
    spatial = [pooled(shape[1 + i], size[i], stride[i], padding, dilation[i]) for i in (0, 1)]
    fields |= {"strideH": stride[0], "strideW": stride[1], "dilationHFactor": dilation[0]}
    fields |= {"dilationWFactor": dilation[1], "padding": padding, "fusedActivationFunction": activation}
    y = b.tensor((shape[0], *spatial, channels), span=7)
    b.output(name, [x, weights, b.bias(channels, x, weights)], y, options, **fields)


def linear(b):
    convolution(b, (1, 7, 6, 3), (3, 3), 5, activation=RELU6)
    convolution(b, (2, 9, 8, 4), (2, 3), 6, stride=(2, 3), activation=RELU1, groups=2)
    convolution(b, (1, 9, 9, 2), (3, 2), 3, padding=VALID, dilation=(2, 3), activation=RELU)
    convolution(b, (1, 6, 7, 3), (3, 3), 6, stride=(2, 1), groups=3)
    for padding, stride, size, shape in ((SAME, 2, 3, (8, 6)), (VALID, 3, 2, (12, 9)), (SAME, 1, 4, (4, 3))):
        x, weights = b.input(1, 4, 3, 2), b.weights(3, size, size, 2, axis=0)
        inputs = [b.constant([1, *shape, 3]), weights, x, b.bias(3, x, weights)]
        fields = {"padding": padding, "strideH": stride, "strideW": stride, "fusedActivationFunction": stride % 2}
        b.output("TRANSPOSE_CONV", inputs, b.tensor((1, *shape, 3)), "TransposeConv", **fields)

    x = b.input(2, 3, 70)
    weights = b.weights(9, 70, axis=0)
    b.output("FULLY_CONNECTED", [x, weights, None], b.tensor((2, 3, 9)), "FullyConnected", keepNumDims=True)
    weights = b.weights(11, 35, zero_point=5 if b.dtype == np.int8 else 0)
    for bias_type in (None, "int32"):
        inputs = [x, weights, b.bias(11, x, weights, bias_type)]
        b.output("FULLY_CONNECTED", inputs, b.tensor((12, 11)), "FullyConnected", fusedActivationFunction=RELU)
    if b.dtype == np.int8:
        packed = {"data": b.values((5 * 35 + 1) // 2, b.dtype), "type": schema.TensorType.INT4}
        weights = b.tensor((5, 35), scale=0.03, zero_point=0, **packed)
        b.output("FULLY_CONNECTED", [x, weights, None], b.tensor((12, 5)), "FullyConnected")
    if b.dtype != np.int16:
        b.output("BATCH_MATMUL", [b.input(2, 3, 5), b.input(1, 5, 4)], b.tensor((2, 3, 4), span=30), "BatchMatMul")
        inputs = [b.input(2, 5, 3), b.weights(4, 5)]
        b.output("BATCH_MATMUL", inputs, b.tensor((2, 3, 4)), "BatchMatMul", adjX=True, adjY=True)


def pooling(b):
    x = b.input(1, 7, 6, 3)
    windows = [((2, 2), (2, 2), VALID, NONE), ((3, 2), (2, 1), SAME, RELU), ((7, 6), (1, 1), VALID, RELU1)]
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") + ("L2_POOL_2D",) * (not b.quantized):
        for size, stride, padding, activation in windows:
            y = b.tensor((1, *(pooled(x.shape[1 + i], size[i], stride[i], padding) for i in (0, 1)), 3), **x.same)
            fields = {"filterHeight": size[0], "filterWidth": size[1], "strideH": stride[0], "strideW": stride[1]}
            b.output(name, [x], y, "Pool2D", padding=padding, fusedActivationFunction=activation, **fields)
    for name, span in (("MEAN", 1.5), ("SUM", 30)):
        b.output(name, [x, b.constant([1, 2])], b.tensor((1, 1, 1, 3), span=span), "Reducer", keepDims=True)
        b.output(name, [x, b.constant([-1, 3])], b.tensor((1, 7, 6), span=span), "Reducer")
    if b.dtype != np.int16:
        for name in ("REDUCE_MAX", "REDUCE_MIN"):
            b.output(name, [x, b.constant([1])], b.tensor((1, 6, 3), **x.same), "Reducer")
        for name, options in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
            b.output(name, [x, b.constant(-2)], b.tensor((1, 7, 3), "int32"), options, outputType=2)
    if not b.quantized:
        for exclusive, reverse in ((False, False), (True, False), (True, True)):
            b.output("CUMSUM", [x, b.constant(1)], b.tensor(x.shape), "Cumsum", exclusive=exclusive, reverse=reverse)


def arithmetic(b):
    x, y, row = b.input(1, 16, 16), b.input(1, 16, 16, span=2), b.input(1, 16)
    for name in ("ADD", "SUB", "MUL") + ("DIV",) * (not b.quantized):
        for other, activation in ((y, NONE), (row, RELU6)):
            b.output(name, [x, other], b.tensor(x.shape, span=7), name.title(), fusedActivationFunction=activation)
    if b.dtype == np.int8:  # the reference is undefined for a divisor of 0, and for a coarser output
        divisor = b.input(1, 16, 16, span=2, zero_point=9, sample=lambda v: np.where(v == 9, 10, v))
        b.output("DIV", [x, divisor], b.tensor(x.shape, span=1), "Div")
    twin = b.input(*x.shape, **x.same)
    for scale in (0.001, 1, 2):  # exact ties, and an output so fine that it nearly always saturates
        b.output("ADD", [x, twin], b.tensor(x.shape, scale=x.scale and x.scale * scale), "Add")
    b.output("SQUARED_DIFFERENCE", [x, row], b.tensor(x.shape, span=30))
    for name in ("MAXIMUM", "MINIMUM"):
        b.output(name, [x, twin], b.tensor(x.shape, **x.same))
    condition = b.input(16, 1, dtype="bool")
    b.output("SELECT_V2", [condition, x, twin], b.tensor(x.shape, **x.same))
    if b.dtype != np.int16:
        for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
            b.output(name, [x, row], b.tensor(x.shape, "bool"))
    if not b.quantized:
        b.output("ADD_N", [x, y, twin], b.tensor(x.shape))
        for name in ("FLOOR_DIV", "FLOOR_MOD"):
            b.output(name, [x, row], b.tensor(x.shape))
        flags = b.input(16, 3, dtype="bool")
        for name, inputs in (("LOGICAL_AND", [flags, condition]), ("LOGICAL_OR", [flags, condition])):
            b.output(name, inputs, b.tensor(flags.shape, "bool"))
        b.output("LOGICAL_NOT", [flags], b.tensor(flags.shape, "bool"))
        b.output("REDUCE_ALL", [flags, b.constant([1])], b.tensor((16,), "bool"), "Reducer")
        whole, divisor = b.input(9, dtype="int32"), b.input(9, dtype="int32", sample=lambda v: (v // 50) | 1)
        for name in ("ADD", "SUB", "MUL", "DIV"):
            b.output(name, [whole, divisor], b.tensor((9,), "int32"), name.title())


def fixed_output(b, int8_scale, int8_zero_point):
    return {np.int8: {"scale": int8_scale, "zero_point": int8_zero_point}, np.int16: {"scale": 2**-15}}.get(
        b.dtype.type, {}
    )


def activations(b):
    x = b.input(1, 16, 16, span=7)
    b.output("RELU", [x], b.tensor(x.shape, span=5))
    b.output("RELU", [x], b.tensor(x.shape, **x.same))
    b.output("RELU6", [x], b.tensor(x.shape, **x.same))
    b.output("ABS", [x], b.tensor(x.shape, span=9))
    for alpha in (0.2, -1.5):
        b.output("LEAKY_RELU", [x], b.tensor(x.shape), "LeakyRelu", alpha=alpha)
    b.output("PRELU", [x, b.weights(1, 16, terms=4)], b.tensor(x.shape))
    sources = [x, b.input(256, span=20)] + [b.input(256, scale=2.0**-n) for n in (11, 12) if b.dtype == np.int16]
    for source in sources:
        b.output("LOGISTIC", [source], b.tensor(source.shape, **fixed_output(b, 1 / 256, -128)))
        b.output("TANH", [source], b.tensor(source.shape, **fixed_output(b, 1 / 128, 0)))
    lowest = {"zero_point": -128} if b.dtype == np.int8 else {"sample": lambda v: np.maximum(v, -1 - v)}
    positive = b.input(256, **lowest) if b.quantized else b.input(256, sample=abs)
    b.output("RSQRT", [positive], b.tensor((256,), span=5))
    if b.dtype != np.int16:
        for source in sources:
            b.output("ELU", [source], b.tensor(source.shape))
            b.output("HARD_SWISH", [source], b.tensor(source.shape, span=7))
    if not b.quantized:
        for name in ("NEG", "SQUARE", "EXP", "SIN", "COS", "FLOOR", "CEIL"):
            b.output(name, [x], b.tensor(x.shape))
        b.output("ROUND", [b.input(32, sample=lambda v: np.round(v * 2) / 2)], b.tensor((32,)))
        for name in ("SQRT", "LOG"):
            b.output(name, [positive], b.tensor((256,)))


def normalization(b):
    for span, beta in ((0.5, 1.0), (6, 0.7), (60, 1.0)):
        x = b.input(20, 13, span=span)
        b.output("SOFTMAX", [x], b.tensor(x.shape, **fixed_output(b, 1 / 256, -128)), "Softmax", beta=beta)
        if b.dtype != np.int16:
            b.output("LOG_SOFTMAX", [x], b.tensor(x.shape, **fixed_output(b, 1 / 16, 127)))
    if b.dtype == np.int8:
        y = b.tensor(x.shape, "int16", scale=2**-16, zero_point=-32768)
        b.output("SOFTMAX", [b.input(*x.shape)], y, "Softmax", beta=1.0)
    if b.dtype != np.int16:
        b.output("L2_NORMALIZATION", [x], b.tensor(x.shape, **fixed_output(b, 1 / 128, 0)), "L2Norm")


def conversion(b):
    real, x = b.input(256, dtype="float32"), b.input(256)
    b.output("QUANTIZE", [real], b.tensor((256,)))
    b.output("QUANTIZE", [b.input(64, dtype="float32", sample=np.round)], b.tensor((64,), scale=2.0))  # ties
    b.output("DEQUANTIZE", [x], b.tensor((256,), "float32"))
    for dtype, scale in (("int8", None), ("int16", None), ("int32", 1e-6)):
        b.output("QUANTIZE", [x], b.tensor((256,), dtype, scale=scale))
    if b.dtype == np.int8:
        unsigned = b.output("QUANTIZE", [x], b.tensor((256,), "uint8", scale=x.scale, zero_point=x.zero_point + 128))
        b.output("QUANTIZE", [unsigned], b.tensor((256,)))
    for source, dtype in ((x, "float32"), (x, "int32"), (real, "int32")):
        b.output("CAST", [source], b.tensor((256,), dtype))


def movement(b):
    x = b.input(2, 4, 6, 4)

    def move(name, inputs, shapes, options=None, **fields):
        shapes = shapes if isinstance(shapes, list) else [shapes]
        inputs = [value if hasattr(value, "same") else b.constant(value) for value in inputs]
        return b.output(name, inputs, [b.tensor(shape, **x.same) for shape in shapes], options, **fields)

    flat, twin = move("RESHAPE", [x, [8, -1]], (8, 24)), b.input(*x.shape, **x.same)
    move("SQUEEZE", [move("EXPAND_DIMS", [flat, 1], (8, 1, 24))], (8, 24), "Squeeze", squeezeDims=[1])
    move("TRANSPOSE", [x, [2, 0, 3, 1]], (6, 2, 4, 4))
    move("REVERSE_V2", [x, [1, 2]], x.shape)
    move("CONCATENATION", [x, twin, x], (2, 4, 18, 4), "Concatenation", axis=-2)
    move("PACK", [x, twin], (2, 2, 4, 6, 4), "Pack", axis=1, valuesCount=2)
    move("UNPACK", [x], [(4, 6, 4)] * 2, "Unpack", axis=0, num=2)
    move("SPLIT", [2, x], [(2, 4, 2, 4)] * 3, "Split", numSplits=3)
    move("SPLIT_V", [x, [1, -1], -1], [(2, 4, 6, 1), (2, 4, 6, 3)], "SplitV", numSplits=2)
    move("PAD", [x, [[0, 0], [1, 2], [0, 1], [0, 0]]], (2, 7, 7, 4))
    move("PADV2", [flat, [[1, 0], [0, 2]], b.tensor((1,), data=[7], **x.same)], (9, 26))
    move("SLICE", [x, [1, 1, 0, 2], [1, -1, 3, 2]], (1, 3, 3, 2))
    bounds = [[-1, 3, 1, 0], [0, 0, 99, 1], [1, -1, 2, 1]]
    move("STRIDED_SLICE", [x, *bounds], (3, 3, 4), "StridedSlice", shrinkAxisMask=1, endMask=8)
    move("BROADCAST_TO", [b.input(1, 3, **x.same), [2, 4, 3]], (2, 4, 3))
    start = b.input(2, dtype="int32", sample=lambda v: v // 40)
    move("DYNAMIC_UPDATE_SLICE", [flat, b.input(2, 3, **x.same), start], flat.shape)
    shape = b.operator("SHAPE", [flat], [b.tensor((2,), "int32")], "Shape", outType=2)
    swapped = b.operator("STRIDED_SLICE", [shape, *map(b.constant, ([1], [-3], [-1]))], [b.tensor((2,), "int32")])
    move("RESHAPE", [x, swapped], (24, 8))
    for name, options, corners, half in (
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", *flags)
        for flags in ((False, False), (True, False), (False, True))
    ):
        move(name, [x, [9, 4]], (2, 9, 4, 4), options, alignCorners=corners, halfPixelCenters=half)
        if b.dtype != np.int16:
            move(
                "RESIZE_BILINEAR",
                [x, [9, 4]],
                (2, 9, 4, 4),
                "ResizeBilinear",
                alignCorners=corners,
                halfPixelCenters=half,
            )
    if b.dtype == np.int16:
        return
    for mode in (0, 1):
        move("MIRROR_PAD", [flat, [[2, 1], [0, 3]]], (11, 27), "MirrorPad", mode=mode)
    rows = b.input(2, 3, dtype="int32", sample=lambda v: v % 4)
    move("GATHER", [x, [3, 0]], (2, 4, 2, 4), "Gather", axis=2)
    move("GATHER", [x, rows], (2, 3, 6, 4), "Gather", axis=1, batchDims=1)
    move("GATHER_ND", [flat, b.input(3, 2, dtype="int32", sample=lambda v: v % 8)], (3,))
    words = b.input(3, dtype="int32", sample=lambda v: v % 8)
    move(
        "EMBEDDING_LOOKUP",
        [words, b.tensor((8, 5), data=b.values((8, 5), b.dtype), **x.same | {"zero_point": 0})],
        (3, 5),
    )
    move("DEPTH_TO_SPACE", [x], (2, 8, 12, 1), "DepthToSpace", blockSize=2)
    move("SPACE_TO_DEPTH", [x], (2, 2, 3, 16), "SpaceToDepth", blockSize=2)
    # The reference pads with uninitialised memory here, so test_model.py checks padding.
    spread = move("SPACE_TO_BATCH_ND", [x, [2, 3], [[0, 0], [0, 0]]], (12, 2, 2, 4))
    move("BATCH_TO_SPACE_ND", [spread, [3, 2], [[0, 2], [1, 0]]], (2, 4, 3, 4))
    spread = move("SPACE_TO_BATCH_ND", [b.input(1, 12, 2, **x.same), [4], [[0, 0]]], (4, 3, 2))
    move("BATCH_TO_SPACE_ND", [spread, [4], [[1, 2]]], (1, 9, 2))
    move("FILL", [[2, 3], b.input(**x.same)], (2, 3))
    move("ZEROS_LIKE", [flat], flat.shape)


def lstm(b, time_major=False, cell_power=-11, clip=0.0, **optional):
    batch, steps, features, units = 2, 4, 5, 6
    x = b.input(*((steps, batch) if time_major else (batch, steps)), features)
    hidden = b.tensor((batch, units), span=1, isVariable=True)
    cell_type = {"dtype": "int16", "scale": 2.0**cell_power} if b.quantized else {}
    cell = b.tensor((batch, units), isVariable=True, **cell_type)
    weights = [b.weights(units, width) for width in [features] * 4 + [units] * 4]
    biases = [b.bias(units, x, w) for w in weights[:4]]
    inputs = [x, *weights, None, None, None, *biases, optional.get("projection"), None, hidden, cell] + [None] * 4
    fields = {"fusedActivationFunction": TANH, "timeMajor": time_major, "cellClip": clip}
    y = b.tensor((*x.shape[:2], units), **hidden.same)
    b.output("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **fields)


def recurrent(b):
    lstm(b)
    lstm(b, time_major=True, cell_power=-14, clip=0.9)
    for state_type in {np.float32: ["float32"], np.int8: ["int8", "int16"]}.get(b.dtype.type, []):
        x, state = b.input(2, 7), b.tensor((2, 6 * 3), state_type, span=8, isVariable=True)
        time_weights = b.weights(6, 3, dtype=state_type)
        inputs = [x, b.weights(6, 7), time_weights, b.bias(3, state, time_weights), state]
        b.output("SVDF", inputs, b.tensor((2, 3)), "SVDF", rank=2, fusedActivationFunction=RELU)


def handle(b, name):
    resource = b.tensor((), "int32", type=schema.TensorType.RESOURCE)
    return b.operator("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName=name)


def streaming(b):
    """A delay line in a resource variable, as the converter writes it for a streaming model."""
    x, setup = b.input(1, 3), b.subgraph()
    first = setup.tensor((4, 3), data=b.values((4, 3), b.dtype), **x.same)
    setup.operator("ASSIGN_VARIABLE", [handle(setup, "line"), first], [])
    b.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=setup.index)
    line = handle(b, "line")
    old = b.operator("READ_VARIABLE", [line], [b.tensor((4, 3), **x.same)])
    joined = b.output("CONCATENATION", [old, x], b.tensor((5, 3), **x.same), "Concatenation", axis=0)
    new = b.operator("SLICE", [joined, b.constant([1, 0]), b.constant([4, 3])], [b.tensor((4, 3), **x.same)])
    b.operator("ASSIGN_VARIABLE", [line, new], [])


def control_flow(b):
    x, count = b.input(3), b.input(1, dtype="int32", sample=lambda v: v % 5)
    then, otherwise, condition, body = (b.subgraph() for _ in range(4))
    then.output("NEG", [then.input(3)], then.tensor((3,)))
    otherwise.output("SQUARE", [otherwise.input(3)], otherwise.tensor((3,)))
    flag = b.operator("GREATER", [count, b.constant([1])], [b.tensor((1,), "bool")])
    b.output("IF", [flag, x], b.tensor((3,)), "If", thenSubgraphIndex=then.index, elseSubgraphIndex=otherwise.index)

    left, _ = condition.input(1, dtype="int32"), condition.input(3)
    condition.output("GREATER", [left, condition.constant([0])], condition.tensor((1,), "bool"))
    left, value = body.input(1, dtype="int32"), body.input(3)
    body.output("SUB", [left, body.constant([1])], body.tensor((1,), "int32"), "Sub")
    body.output("COS", [value], body.tensor((3,)))
    results = [b.tensor((1,), "int32"), b.tensor((3,))]
    b.output("WHILE", [count, x], results, "While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)


_EVERY_TYPE = (linear, pooling, arithmetic, activations, normalization, movement, recurrent)
FAMILIES = [(family, dtype) for family in _EVERY_TYPE for dtype in ("float32", "int8", "int16")]
FAMILIES += [(conversion, "int8"), (conversion, "int16"), (streaming, "int8"), (control_flow, "float32")]
