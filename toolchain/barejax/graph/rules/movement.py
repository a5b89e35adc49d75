"""Operations that only move data, in their static forms and in those that take sizes as operands."""

from barejax.graph.ir import Value, axes
from barejax.graph.rules.indexing import window_at
from barejax.graph.rules.sizes import sizes
from barejax.graph.rules.table import Op, Parts, each_part, rule
from barejax.support import affine, dtypes, mlir
from barejax.support.affine import Shape


def _result_shape(op: Op, operand: tuple[Value, ...]) -> Shape:
    if not operand:
        return op.shape
    return tuple(affine.maximum(n, 0) if known is None else known for n, known in zip(sizes(op, *operand), op.shape))


@rule("constant")
def _constant(op: Op) -> list[Parts]:
    array = mlir.constant_array(op.source)
    return [tuple(map(op.graph.constant, (array.real, array.imag) if array.dtype.kind == "c" else (array,)))]


@rule("@barejax.uninitialized")
def _uninitialized(op: Op) -> list[Parts]:
    """The tag keeps two of them from being taken for one."""
    return [op.graph.node("uninitialized", (), op.types, tag=object())]


@rule("iota", "dynamic_iota")
def _iota(op: Op) -> list[Parts]:
    shape, dtype = _result_shape(op, tuple(op.values)), dtypes.real_part(op.dtype)
    count = op.graph.index(shape, axes(shape)[op["iota_dimension"]], dtype)
    return [(count, op.graph.full(shape, 0, dtype)) if op.dtype.kind == "c" else (count,)]


@rule("get_dimension_size")
def _dimension_size(op: Op) -> list[Parts]:
    return [(op.graph.index((), op.operands[0][0].shape[op["dimension"]]),)]


@each_part("broadcast_in_dim", "dynamic_broadcast_in_dim", "broadcast")
def _broadcast(op: Op, x: Value, *shape: Value) -> Value:
    if not shape and len(x.shape) > len(op.shape):  # within an expansion that was traced for scalars
        return x
    return op.graph.broadcast(x, _result_shape(op, shape), op.attributes.get("broadcast_dimensions"))


@each_part("reshape", "dynamic_reshape")
def _reshape(op: Op, x: Value, *shape: Value) -> Value:
    return op.graph.reshape(x, _result_shape(op, shape))


@each_part("transpose")
def _transpose(op: Op, x: Value) -> Value:
    return op.graph.transpose(x, op["permutation"])


@each_part("reverse")
def _reverse(op: Op, x: Value) -> Value:
    index = [n - 1 - axis if d in op["dimensions"] else axis for d, (axis, n) in enumerate(zip(axes(x.shape), x.shape))]
    return op.graph.view(x, x.shape, index)


def _extent_from(starts: Value, limits: Value) -> Value | None:
    node = limits.node
    if not node or node.op != "add" or not any(operand is starts for operand in node.operands):
        return None
    return node.operands[node.operands[0] is starts]


@each_part("slice", "real_dynamic_slice")
def _slice(op: Op, x: Value, *amounts: Value) -> Value:
    names = ("start_indices", "limit_indices", "strides")
    if amounts and (extent := _extent_from(*amounts[:2])) and set(sizes(op, amounts[2])) == {1}:
        # JAX's dynamic_slice, when a size is symbolic: the start may depend on the data, and the extent does not.
        starts_at = [op.graph.view(amounts[0], (), [axis]) for axis in range(len(x.shape))]
        return window_at(op.graph, x, sizes(op, extent), starts_at)
    starts, limits, strides = [sizes(op, value) for value in amounts] or [op[name] for name in names]
    shape = [
        affine.minimum(affine.maximum(limit - start + stride - 1, 0) // stride, affine.high(n))
        if known is None
        else known
        for start, limit, stride, n, known in zip(starts, limits, strides, x.shape, op.shape)
    ]
    return op.graph.view(x, shape, [start + axis * stride for start, axis, stride in zip(starts, axes(shape), strides)])


@each_part("concatenate")
def _concatenate(op: Op, *pieces: Value) -> Value:
    return op.graph.concatenate(pieces, op["dimension"])


@each_part("pad", "dynamic_pad")
def _pad(op: Op, x: Value, filler: Value, *amounts: Value) -> Value:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    low, high, interior = [sizes(op, value) for value in amounts] or [op[name] for name in names]
    return op.graph.pad(x, filler, low, high, op.static(interior))


@rule("optimization_barrier")
def _barrier(op: Op) -> list[Parts]:
    """A float constant becomes unknown, so that dividing by it stays a division, as in XLA.

    An int32 is computed where it stands, so that a long sum keeps its order and its terms are not spilled.
    """

    def hidden(x: Value) -> Value:
        is_hidden = x.dtype.name == "int32" if x.constant is None else x.dtype.kind == "f"
        return op.graph.apply("opaque", x) if is_hidden else x

    return [tuple(map(hidden, parts)) for parts in op.operands]


@rule("@Sharding", "@LayoutConstraint", "@annotate_device_placement", "sdy.sharding_constraint")
@rule("@xla.sdy.FuncResultSharding", "sdy.reshard")
def _identity(op: Op) -> list[Parts]:
    return op.operands


@rule("create_token", "after_all", "@shape_assertion")
def _nothing(op: Op) -> list[Parts]:
    return [()] * len(op.types)
