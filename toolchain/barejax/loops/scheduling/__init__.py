"""Orders straight-line float code for a core that runs one instruction at a time, after memory has been planned.

`ordering` keeps few values alive. On a Cortex-M with a scalar FPU, where LLVM is told to keep our order, `ordering`
also parts each result from its first use, and `registers` decides what is spilled and gathers the loads into runs.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.memory import MemoryPlan
from barejax.loops.operators import Operator
from barejax.loops.scalar import Scalar
from barejax.loops.scheduling import ordering
from barejax.loops.scheduling.registers import Allocation, Frame, cost_in_loop, cost_of
from barejax.loops.scheduling.tasks import Straight, Task, is_float, reuse_registers, tasks_of

_FEWEST_OPERATIONS = 3


def schedule_module(builder: Builder, plan: MemoryPlan) -> None:
    target = builder.target
    if builder.tuning.kernels and target.fpu != "none" and target.architecture in ("arm", "riscv"):
        for function in (*builder.module.entries, *builder.module.helpers.values()):
            _Scheduler(builder, plan, function).run()


def _used_by(statement: ir.Statement) -> Iterable[Scalar]:
    if isinstance(statement, ir.Op):
        return statement.operands
    if isinstance(statement, ir.Access):
        return [statement.value] * statement.is_store
    held = [getattr(statement, field.name) for field in dataclasses.fields(statement)]
    return [x for one in held for x in (one if isinstance(one, tuple) else [one]) if isinstance(x, Scalar)]


class _Scheduler:
    def __init__(self, builder: Builder, plan: MemoryPlan, function: ir.Function) -> None:
        self.builder, self.plan, self.function = builder, plan, function
        self.used = {function.result}

    def run(self) -> None:
        self._drop_dead(self.function.body)
        self._function(self.function.body)

    def _drop_dead(self, block: ir.Block) -> None:
        """Also dissolves the groups that only the memory plan needed."""
        kept: ir.Block = []
        for statement in reversed(block):
            if isinstance(statement, ir.Group) and statement.copy and self._is_idle(*statement.copy):
                continue
            is_load = isinstance(statement, ir.Access) and not statement.is_store
            result = statement.value if is_load else getattr(statement, "result", None)  # type: ignore[union-attr]
            if (is_load or isinstance(statement, ir.Op)) and result not in self.used and is_float(result):
                continue
            self.used.update(_used_by(statement))
            for inner in reversed(ir.blocks_of(statement)):
                self._drop_dead(inner)
            is_plain_group = isinstance(statement, ir.Group) and not statement.outlined
            kept += reversed(ir.blocks_of(statement)[0]) if is_plain_group else [statement]
        block[:] = reversed(kept)

    def _is_idle(self, written: ir.Buffer, read: ir.Buffer) -> bool:
        return self.plan.storage.get(written, written) is self.plan.storage.get(read, read)

    def _function(self, body: ir.Block) -> None:
        frame = Frame(self.builder, body, is_helper=self.function.name in self.builder.module.helpers)
        self._block(body, frame)
        body[:0] = frame.definitions()

    def _block(self, block: ir.Block, frame: Frame) -> None:
        expanded: ir.Block = []
        for statement in block:
            if isinstance(statement, ir.Group):
                self._function(statement.body)
            elif isinstance(statement, ir.For) and all(isinstance(x, Straight) for x in statement.body):
                statement.body[:] = self._straight(statement.body, frame, before_loop=expanded)
            else:
                with frame.inside(statement):
                    for inner in ir.blocks_of(statement):
                        self._block(inner, frame)
            expanded.append(statement)
        block.clear()
        for is_straight, run in itertools.groupby(expanded, lambda x: isinstance(x, Straight)):
            statements = list(run)
            block += self._straight(statements, frame) if is_straight else statements

    def _straight(self, statements: ir.Block, frame: Frame, before_loop: ir.Block | None = None) -> ir.Block:
        results = [x.result for x in statements if isinstance(x, ir.Op) and x.result is not None]
        is_vector = any(x.lanes > 1 for x in results)
        ours = self.builder.target.keeps_our_order
        is_by_hand = not ours and any(isinstance(x, ir.Op) and x.operator.constraints for x in statements)
        if sum(map(is_float, results)) < _FEWEST_OPERATIONS or is_vector or is_by_hand:
            return statements
        tasks = tasks_of(statements, self.plan)
        registers = self.builder.target.float_registers
        if ours and before_loop is not None:
            reuse_registers(tasks, registers)

        def cost(order: Sequence[Task]) -> int:
            if ours and before_loop is not None:
                return cost_in_loop(ordering.around_variables(order), registers)
            if not ours or not frame.is_short:
                return cost_of(order, registers, frame.is_short)
            order = ordering.without_stalls(order)
            return cost_of(order, registers, True) + ordering.count_stalls(order)

        order = ordering.fewest_spills(tasks, cost)
        definitions: ir.Block = [x for x in statements if isinstance(x, ir.Define)]
        if not ours:
            return definitions + [task.statement for task in order]
        placed = Allocation(ordering.without_stalls(order), frame, before_loop).statements()
        return definitions + (_with_one_store(placed) if frame.is_short else placed)


def _with_one_store(statements: ir.Block) -> ir.Block:
    """Puts the last results in consecutive registers, so that LLVM stores them with one VSTM, at a cycle each."""
    stores = [x for x in statements if isinstance(x, ir.Access) and x.is_store and is_float(x.value)]
    first = statements.index(stores[0]) if stores else 0
    if len(stores) > 8 or statements[first : first + len(stores)] != stores:
        return statements
    computed = {x.result for x in statements if isinstance(x, ir.Op)}
    are_apart = len({x.value for x in stores} & computed) == len(stores) >= 3
    if not are_apart or {(x.buffer, x.index) for x in stores} != {(stores[0].buffer, i) for i in range(len(stores))}:
        return statements
    ties = []
    for store in stores:
        value, store.value = store.value, Scalar(store.value.builder, store.value.dtype)
        operator = Operator("llvm.inline_asm", constraints=f"={{s{store.index}}},0")
        ties.append(ir.Op(store.value, operator, (value,), store.location))
    return [*statements[:first], *ties, *statements[first:]]
