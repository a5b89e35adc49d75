"""Straight-line statements, with what each must wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from barejax.loops import ir
from barejax.loops.memory import MemoryPlan
from barejax.loops.scalar import Scalar
from barejax.support import affine, dtypes
from barejax.support.affine import Index

Straight: TypeAlias = ir.Op | ir.Access | ir.AddressOf | ir.Define

_TASKS = (ir.Op, ir.Access, ir.AddressOf)
_ARITHMETIC = {f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "sitofp", "uitofp")} | {"math.sqrt"}


def is_float(value: Scalar | None) -> bool:
    """Whether it is a number in a register of the FPU."""
    if value is None or value.lanes > 1 or value.dtype.kind != "f":
        return False
    return value.dtype == dtypes.F32 or value.dtype == dtypes.F64 and value.builder.target.fpu == "double"


@dataclass(eq=False, slots=True)
class Task:
    statement: ir.Op | ir.Access | ir.AddressOf
    reads: tuple[Scalar, ...]  # the floats, each once
    result: Scalar | None  # if it is a float
    is_load: bool = False  # of a float from memory, which can happen at any time before its first use
    is_store: bool = False  # of a float to memory
    is_variable: bool = False  # it reads or sets a float that stays in a register
    is_comparison: bool = False  # of floats
    is_lazy: bool = False  # it is placed when something needs it
    stalls: bool = False  # the next instruction, if that reads its result
    depth: int = 0  # the longest chain of tasks that leads to it
    needs: list[Task] = field(default_factory=list)
    users: list[Task] = field(default_factory=list)  # those that need it
    overwritten_by: list[Task] = field(default_factory=list)  # the stores that may be the next to change its element


def tasks_of(statements: ir.Block, plan: MemoryPlan) -> list[Task]:
    tasks: list[Task] = []
    makers: dict[Scalar | None, Task] = {}
    memory, assembly = _Memory(plan), list[Task]()
    for statement in statements:
        if not isinstance(statement, _TASKS):
            continue
        operands, result = _values(statement)
        is_store = isinstance(statement, ir.Access) and statement.is_store
        if is_store and memory.holds(statement, makers.get(operands[0])):  # type: ignore[arg-type]
            continue
        reads = tuple(dict.fromkeys(filter(is_float, operands)))
        task = Task(statement, reads, result if is_float(result) else None)
        needs = [makers[x] for x in operands if x in makers]
        follows_floats = bool(reads) or any(not x.is_lazy for x in needs)
        if isinstance(statement, ir.Access):
            in_memory = is_float(statement.value) and not _is_variable(statement.buffer)
            task.is_load, task.is_store = in_memory and not statement.is_store, in_memory and statement.is_store
            task.is_lazy = not is_store or statement.buffer.space == "stack" and not follows_floats
            task.is_variable = is_float(statement.value) and not in_memory
            needs += memory.add(task, statement)
        else:
            task.is_comparison = isinstance(statement, ir.Op) and statement.operator.name == "arith.cmpf"
            task.is_lazy = task.result is None and (task.is_comparison or not follows_floats)
            task.stalls = isinstance(statement, ir.Op) and statement.operator.name in _ARITHMETIC
            if isinstance(statement, ir.Op) and statement.operator.constraints:
                needs, assembly = needs + assembly, [task]
        task.needs = list(dict.fromkeys(needs))
        for needed in task.needs:
            needed.users.append(task)
            task.depth = max(task.depth, needed.depth + 1)
        makers[result] = task
        tasks.append(task)
    _gather_choices(tasks)
    return tasks


def _gather_choices(tasks: list[Task]) -> None:
    """The flags hold one comparison, so it waits until the choices that it makes have their operands."""
    position = {task: i for i, task in enumerate(tasks)}
    for test in (task for task in tasks if task.is_lazy and task.reads and len(task.users) > 1):
        for needed in [x for user in test.users for x in user.needs if not x.is_lazy]:
            if needed not in test.needs and position[needed] < position[test]:
                test.needs.append(needed)
                needed.users.append(test)


def reuse_registers(tasks: Sequence[Task], registers: int) -> None:
    """In a loop, a state's next value waits for the readers of its last, to take their register without a copy."""
    loads = [x for x in tasks if x.result is not None and x.overwritten_by and _has_fixed_place(x.statement)]
    for load in loads if 2 * len(loads) <= registers else ():
        store = load.overwritten_by[0]
        for maker in [x for x in store.needs if x.result in store.reads and not x.is_lazy]:
            later = _with_dependants(maker)
            for reader in (x for x in load.users if load.result in x.reads and not x.is_lazy):
                if reader not in later and reader not in maker.needs:
                    maker.needs.append(reader)
                    reader.users.append(maker)


def _has_fixed_place(statement: ir.Statement) -> bool:
    """LLVM then holds it in a register for the whole loop."""
    return isinstance(statement, ir.Access) and isinstance(statement.index, int)


def _with_dependants(task: Task) -> set[Task]:
    found, stack = {task}, [task]
    while stack:
        fresh = {*stack.pop().users} - found
        found |= fresh
        stack += fresh
    return found


def _is_variable(buffer: ir.Buffer) -> bool:
    return buffer.space == "stack" and buffer.capacity == 1 and buffer.name != "invariants"


def _values(statement: ir.Op | ir.Access | ir.AddressOf) -> tuple[tuple[Scalar, ...], Scalar | None]:
    if isinstance(statement, ir.Access):
        address = (statement.address, *(statement.through or ())[:1])
        return ((statement.value, *address), None) if statement.is_store else (address, statement.value)
    return (statement.operands if isinstance(statement, ir.Op) else ()), statement.result


@dataclass
class _Family:
    """Accesses whose addresses differ by constants. Each byte has its last store, and the loads since."""

    low: int
    high: int
    stores: dict[int, Task] = field(default_factory=dict)
    loads: dict[int, list[Task]] = field(default_factory=lambda: defaultdict(list))


class _Memory:
    """Buffers of the workspace share memory as the plan says, so this compares addresses and not buffers."""

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan = plan
        self._families: dict[ir.Buffer | None, dict[Hashable, _Family]] = defaultdict(dict)

    def _address(self, access: ir.Access) -> tuple[ir.Buffer | None, Index]:
        storage = self._plan.storage.get(access.buffer, access.buffer)
        address = access.index * access.buffer.dtype.itemsize + self._plan.offsets.get(storage, 0)
        return None if storage.space == "workspace" else storage, address

    def holds(self, store: ir.Access, maker: Task | None) -> bool:
        """Whether the value came from the very place where it is to go."""
        if maker is None or not maker.is_load or maker.overwritten_by or not isinstance(maker.statement, ir.Access):
            return False
        return self._address(maker.statement) == self._address(store)

    def add(self, task: Task, access: ir.Access) -> list[Task]:
        """The earlier accesses that this one must stay behind."""
        if self._plan.storage.get(access.buffer, access.buffer).space in ("input", "table"):
            return []
        storage, address = self._address(access)
        families = self._families[storage]
        start = address if isinstance(address, int) else address.constant
        low, high = affine.low(address), affine.high(address) + access.nbytes
        own = families.setdefault(address - start, _Family(low, high))
        own.low, own.high = min(own.low, low), max(own.high, high)
        places = range(start, start + access.nbytes)
        earlier = list(_accesses(own, places, access.is_store))
        for family in families.values():
            if family is not own and family.low < high and low < family.high:
                earlier += _accesses(family, {*family.stores, *family.loads}, access.is_store)
        earlier = list(dict.fromkeys(earlier))
        for place in places:
            if access.is_store:
                own.stores[place] = task
                own.loads.pop(place, None)
            else:
                own.loads[place].append(task)
        for other in earlier if access.is_store else ():
            other.overwritten_by.append(task)
        return earlier


def _accesses(family: _Family, places: range | set[int], with_loads: bool) -> Iterator[Task]:
    for place in sorted(places):
        if place in family.stores:
            yield family.stores[place]
        if with_loads:
            yield from family.loads.get(place, ())
