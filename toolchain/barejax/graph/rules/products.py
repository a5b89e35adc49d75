"""Matrix products and convolutions, as contractions."""

from collections.abc import Callable

from barejax.graph.contraction import Factor, contract
from barejax.graph.ir import Value, axes
from barejax.graph.rules.sizes import sizes
from barejax.graph.rules.table import Op, Parts, rule
from barejax.support import affine, dtypes
from barejax.support.affine import Index


def _bilinear(op: Op, product: Callable[[Value, Value], Value]) -> list[Parts]:
    """Apply a product of real tensors to operands that may be complex."""
    terms: list[list[Value]] = [[], [], []]  # by power of i
    for i, a in enumerate(op.operands[0]):
        for j, b in enumerate(op.operands[1]):
            terms[i + j].append(product(a, b))
    real = op.graph.apply("subtract", *terms[0], *terms[2]) if terms[2] else terms[0][0]
    if op.dtype.kind != "c":
        return [(real,)]
    zero = op.graph.full(real.shape, 0, real.dtype)
    return [(real, op.graph.apply("add", *[*terms[1], zero, zero][:2]))]


@rule("dot_general", "dot")
def _dot(op: Op) -> list[Parts]:
    def product(lhs: Value, rhs: Value) -> Value:
        if numbers := op.attributes.get("dot_dimension_numbers"):
            batch = numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions
            summed = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
        else:
            batch, summed = ([], []), ([len(lhs.shape) - 1], [0])
        free = [[d for d in range(len(x.shape)) if d not in batch[i] + summed[i]] for i, x in enumerate((lhs, rhs))]
        shape = [lhs.shape[d] for d in batch[0] + free[0]] + [rhs.shape[d] for d in free[1]]
        reduced = [lhs.shape[d] for d in summed[0]]
        space, factors = axes(shape + reduced), []
        for i, x in enumerate((lhs, rhs)):
            first_free = len(batch[0]) + i * len(free[0])
            index = dict(zip(batch[i], space)) | dict(zip(free[i], space[first_free:]))
            index |= dict(zip(summed[i], space[len(shape) :]))
            factors.append(Factor(x, tuple(index[d] for d in range(len(x.shape)))))
        return contract(op.graph, factors[0], factors[1], shape, reduced, dtypes.real_part(op.dtype))

    return _bilinear(op, product)


@rule("convolution", "dynamic_conv")
def _convolution(op: Op) -> list[Parts]:
    graph, numbers = op.graph, op["dimension_numbers"]
    rank = len(numbers.input_spatial_dimensions)
    strides, spread, dilations = (
        op.get(name, (1,) * rank) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding = sizes(op, *op.operands[2]) if op.operands[2:] else sum(op.get("padding", [(0, 0)] * rank), ())
    feature_groups, batch_groups = op["feature_group_count"], op["batch_group_count"]
    groups = feature_groups * batch_groups

    def product(image: Value, kernel: Value) -> Value:
        if max(spread, default=1) > 1:
            gaps = dict(zip(numbers.input_spatial_dimensions, spread))
            none = [0] * len(image.shape)
            interior = [gaps.get(d, 1) - 1 for d in range(len(image.shape))]
            image = graph.pad(image, graph.full((), 0, image.dtype), none, none, interior)
        window = [kernel.shape[d] for d in numbers.kernel_spatial_dimensions]
        inputs = kernel.shape[numbers.kernel_input_feature_dimension]
        outputs = kernel.shape[numbers.kernel_output_feature_dimension] // groups
        batch = image.shape[numbers.input_batch_dimension] // batch_groups
        counts: list[Index] = []
        for i, d in enumerate(numbers.input_spatial_dimensions):
            room = image.shape[d] + padding[2 * i] + padding[2 * i + 1] - (window[i] - 1) * dilations[i] - 1
            counts.append(
                affine.maximum(room + strides[i], 0) // strides[i]
                if window[i] != 0
                else op.shape[numbers.output_spatial_dimensions[i]]
            )

        # The result keeps the user's layout, with its feature axis split into group and feature.
        extents = {numbers.output_batch_dimension: batch, **dict(zip(numbers.output_spatial_dimensions, counts))}
        at = numbers.output_feature_dimension
        merged = [extents.get(d, outputs * groups) for d in range(rank + 2)]
        shape = [*merged[:at], groups, outputs, *merged[at + 1 :]]
        space = axes([*shape, *window, inputs])
        position = [*space[:at], space[at] * outputs + space[at + 1], *space[at + 2 : len(shape)]]
        group, taps, channel = space[at], space[len(shape) : -1], space[-1]

        lhs = {
            numbers.input_batch_dimension: position[numbers.output_batch_dimension]
            + group * batch * (batch_groups > 1),
            numbers.input_feature_dimension: channel + group * inputs * (feature_groups > 1),
        }
        rhs = {numbers.kernel_input_feature_dimension: channel, numbers.kernel_output_feature_dimension: position[at]}
        for i, d in enumerate(numbers.input_spatial_dimensions):
            lhs[d] = (
                position[numbers.output_spatial_dimensions[i]] * strides[i] + taps[i] * dilations[i] - padding[2 * i]
            )
            reverse = op.get("window_reversal", (False,) * rank)[i]
            rhs[numbers.kernel_spatial_dimensions[i]] = window[i] - 1 - taps[i] if reverse else taps[i]
        factors = [Factor(x, tuple(index[d] for d in sorted(index))) for x, index in ((image, lhs), (kernel, rhs))]
        padded = any(affine.high(amount) > 0 for amount in padding)
        dtype = dtypes.real_part(op.dtype)
        return contract(graph, factors[0], factors[1], shape, [*window, inputs], dtype, padded, merged)

    return _bilinear(op, product)
