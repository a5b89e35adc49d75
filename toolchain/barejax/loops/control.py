"""Loops and branches of the user's program."""

from collections.abc import Sequence
from typing import NamedTuple

from barejax.graph.ir import Node, Region, Value, axes, counter_of
from barejax.loops import calls, intrinsics, mathlib, nests
from barejax.loops.builder import Builder
from barejax.loops.context import Context
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Registers, Stored, Tensor
from barejax.support import affine, dtypes


class _Slot:
    """A tensor that is set in more than one place: the state of a loop, or the result of a branch."""

    def __init__(self, builder: Builder, like: Value) -> None:
        self.builder, self.shape = builder, like.shape
        tiny = isinstance(like.size, int) and 0 < like.size <= builder.tuning.tiny
        zero = builder.constant(0, like.dtype)
        self.variables = [builder.variable(zero) for _ in range(affine.high(like.size) if tiny else 0)]
        self.place = None if tiny else nests.allocate(Tensor(builder, like.dtype, like.shape))
        self._handed_on: Sequence[Scalar] = ()

    def get(self) -> Tensor:
        return self.place or Registers(self.builder, self.shape, self._handed_on or [x.get() for x in self.variables])

    def set(self, tensor: Tensor, is_last: bool) -> None:
        """Between the copies of an unrolled body, values pass directly, so that the scheduler sees their chains."""
        if self.place:
            nests.assign(self.place, tensor)
        elif isinstance(tensor, Registers):
            self._handed_on = () if is_last else tensor.elements
            for variable, element in zip(self.variables, tensor.elements) if is_last else ():
                variable.set(element)


def _set_all(slots: Sequence[_Slot], tensors: Sequence[Tensor], aliased: bool = False, is_last: bool = True) -> None:
    """If `aliased`, the tensors may read the slots, so all are evaluated before any slot changes."""
    own = {slot.place.buffer for slot in slots if slot.place}

    def evaluated(slot: _Slot, tensor: Tensor) -> Tensor:
        if not slot.place:
            return Registers.of(tensor)
        is_safe = isinstance(tensor, Registers) or isinstance(tensor, Stored) and tensor.buffer not in own
        return nests.copy_of(tensor) if aliased and not is_safe else tensor

    for slot, tensor in [(slot, evaluated(slot, tensor)) for slot, tensor in zip(slots, tensors, strict=True)]:
        slot.set(tensor, is_last)


class _Counter(NamedTuple):
    position: int  # among the loop's state
    first: Scalar
    limit: Scalar


def _counter(context: Context, node: Node) -> _Counter | None:
    if (i := counter_of(node)) is None:
        return None
    limit = node.regions[0].nodes[0].operands[1]
    return _Counter(i, context.tensor(node.operands[i]).at(()), context.tensor(limit).at(()))


def _is_overwritten(node: Node, i: int, counter: _Counter) -> bool:
    """Whether the loop only fills state i row by row, as a scan does its output. It then needs no initial value."""
    body = node.regions[1]
    state, update = body.arguments[i], body.results[i].node
    readers = [x for other in body.nodes for x in other.inputs if x is state or x is body.results[i]]
    if not update or update.op != "scatter" or update.regions or update.operands[0] is not state or len(readers) != 1:
        return False
    if state in body.results or body.results.count(body.results[i]) > 1 or update["dimensions"] != (0,):
        return False
    _, valid, offset, row = update.operands
    while offset.node and offset.op in ("view", "convert", "minimum", "maximum"):
        bound = offset.node.operands[-1].uniform
        if offset.op == "maximum" and bound != 0 or offset.op == "minimum" and bound != state.shape[0] - 1:
            return False
        if offset.dtype not in (dtypes.I32, dtypes.I64):
            return False
        offset = offset.node.operands[0]
    whole_rows = valid.uniform and row.shape == (1, *state.shape[1:]) and update["index"] == axes(row.shape)
    every_row = counter.first.constant == 0 and counter.limit.low == counter.limit.high == state.shape[0]
    return bool(whole_rows and every_row and offset is body.arguments[counter.position])


def _has_wide_products(body: Region) -> bool:
    return any(x.op in ("multiply", "contract") and x.result.dtype == dtypes.I64 for x in body.nodes)


def _as_words(state: Tensor) -> Tensor:
    """LLVM would carry the state already widened, and then not know that one SMLAL multiplies it."""
    if not isinstance(state, Registers) or state.dtype != dtypes.I32:
        return state
    return Registers(state.builder, state.shape, [intrinsics.pinned(x) for x in state.elements])


def _work(node: Node) -> float:
    if node.op == "formula":
        return float("inf") if node["formula"].calls_library else node["formula"].cost
    if node.op == "contract":
        return affine.high(affine.size((*node.result.shape, *node["reduced"]))) * 2
    return affine.high((node.operands[-1] if node.op == "scatter" else node.result).size)


def _unrolling(builder: Builder, body: Region, count: Scalar) -> int:
    """A long loop over a short body of scalars is worth a few copies of it."""
    has_floats = any(x.dtype.kind == "f" for node in body.nodes for x in node.results)
    if count.constant is None or count.constant < 32 or builder.target.fpu == "none" and has_floats:
        return 1
    if any(node.regions or node.op in mathlib.FUNCTIONS for node in body.nodes):
        return 1
    work = sum(_work(node) for node in body.nodes if node.op not in ("view", "concatenate", "convert", "index"))
    return builder.tuning.unroll if work <= 48 else 1


def loop(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, (condition, body), initials = context.builder, node.regions, context.operands(node)
    slots, counter = [_Slot(builder, value) for value in node.results], _counter(context, node)
    needed = [i for i, slot in enumerate(slots) if not (counter and slot.place and _is_overwritten(node, i, counter))]
    _set_all([slots[i] for i in needed], [initials[i] for i in needed])

    has_wide_products = _has_wide_products(body)

    def iterate(count: Scalar | None, is_last: bool = True) -> None:
        state = [slot.get() for slot in slots]
        if counter and count is not None:
            state = [_as_words(x) if has_wide_products and is_counted else x for x in state]
            least, greatest = counter.first.low, max(counter.limit.high - 1, counter.first.low)
            state[counter.position] = Registers(builder, (), [builder.within(count, least, greatest)])
        _set_all(slots, context.region(body, state), aliased=True, is_last=is_last)

    def goes_on() -> Scalar:
        result = context.region(condition, [slot.get() for slot in slots])[0].at(())
        return result & context.status.get().eq(0) if context.status else result

    can_fail = any(map(calls.is_external, body.walk()))  # after a failed check, a counted loop may run to its end
    is_counted = counter and counter.limit.high - counter.first.low < 1 << 31 and not can_fail
    if counter and is_counted:
        first, limit = counter.first, counter.limit
        if context.status and limit.constant is None:  # the check may have been of this very count
            limit = builder.select(context.status.get().eq(0), limit, first)
        wide = dtypes.I32 if first.dtype.itemsize < 4 else first.dtype  # a narrow counter cannot hold its own trips
        span = limit.maximum(first).astype(wide) - first.astype(wide)
        trips = builder.within(span, 0, max(limit.high - first.low, 0))
        for tile in nests.tiles(builder, builder.index(trips), _unrolling(builder, body, trips)):
            for i in tile:
                with builder.inside(builder.block):  # the state in memory changes, so loads are not shared
                    iterate((first.astype(wide) + builder.scalar(i).astype(wide)).astype(first.dtype), i is tile[-1])
    else:
        with builder.while_(goes_on):
            iterate(slots[counter.position].variables[0].get() if counter else None)
    return [slot.get() for slot in slots]


def case(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, number = context.builder, context.operands(node)[0].at(())
    slots = [_Slot(builder, value) for value in node.results]

    def choose(i: int) -> None:
        if i == len(node.regions) - 1:
            return _set_all(slots, context.region(node.regions[i], []))
        with builder.if_(number.eq(i)):
            _set_all(slots, context.region(node.regions[i], []))
        with builder.else_():
            return choose(i + 1)

    choose(0)
    return [slot.get() for slot in slots]
