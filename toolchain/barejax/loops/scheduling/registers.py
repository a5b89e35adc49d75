"""Decides which floats stay in registers, and where each load goes.

LLVM still names the registers, but finds nothing left to spill. The value that leaves is the one that is needed last,
as Belady showed to be best, and one that is in memory already is loaded again and never stored. A load after a load
takes one cycle and not two, and so does a store after a load, so loads move up into runs that end at a store.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from barejax.loops import ir
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.scheduling.tasks import Task, is_float
from barejax.support import dtypes

_RESERVED = 1  # for the constants that an instruction makes
_ROOM_FOR_RUNS = 4
_SCRATCH = 16  # registers that a function need not save
_LONGEST_MOVE = 160  # of a load, in tasks
_LONGEST_RUN = 16
_FEWEST_IN_TABLE, _MOST_HOISTED = 4, 16  # constants
_SHORT_LOOP, _SHORT_FUNCTION = 200, 400  # statements
_SLACK_FOR_VARIABLES = 2  # each must end a trip in the register where it began


def _is_immediate(value: Scalar) -> bool:
    """Whether VMOV makes the constant: a sign, three bits of exponent and four of fraction."""
    if value.constant is None:
        return False
    fraction, exponent = math.frexp(abs(float(value.constant)))
    return (fraction * 32).is_integer() and fraction > 0 and -2 <= exponent <= 5


@dataclass(slots=True)
class _Stay:
    """A time that a value spends in a register, from one task to another."""

    value: Scalar
    first: int
    last: int
    is_loaded: bool


def _stays(
    order: Sequence[Task], registers: int, resident: Collection[Scalar] = (), stored: Collection[Scalar] = ()
) -> list[_Stay]:
    """`resident` values have registers apart from these. `stored` ones begin in memory."""
    uses: dict[Scalar, list[int]] = defaultdict(list)
    wanted: list[Sequence[Scalar]] = [task.reads for task in order]
    for i in reversed(range(len(order))):
        if isinstance((task := order[i]).statement, ir.Access) and task.statement.is_store:
            # What a store overwrites must have been loaded by then, if it is needed later.
            rescued = [x.result for x in task.needs if x.is_load and task in x.overwritten_by and x.result in uses]
            wanted[i] = [*task.reads, *(x for x in rescued if x is not None and x not in task.reads)]
        for value in wanted[i]:
            uses[value].append(i)
    own = {task.result for task in order}
    loaded = {task.result for task in order if task.is_load}
    outer = [x for x in uses if x not in own]
    apart = {x for x in outer if x in resident or _is_immediate(x)}
    arriving = [x for x in outer if x.constant is None and x not in apart and x not in stored]
    # Where more arrive than fit, LLVM has spilled some before this code.
    held = {x: _Stay(x, 0, 0, False) for x in sorted(arriving, key=lambda x: uses[x][-1])[:registers]}
    unseen, stays = set(arriving) - held.keys(), list(held.values())

    def enter(value: Scalar, at: int, is_loaded: bool) -> None:
        while len(held) >= registers:  # a value that must first be stored costs twice as much to give up
            waits = [uses[x][-1] - at << (x in loaded) for x in held]
            if not max(waits):  # a store may overwrite more than the registers hold, and LLVM then spills the rest
                break
            del held[list(held)[waits.index(max(waits))]]
        stay = held[value] = _Stay(value, at, at, is_loaded)
        stays.append(stay)
        if is_loaded:
            loaded.add(value)

    for i, (task, reads) in enumerate(zip(order, wanted)):
        if not apart.isdisjoint(reads):
            reads = [x for x in reads if x not in apart]
        for value in reads:
            if value not in held:
                enter(value, i, value not in unseen)
                unseen.discard(value)
        for value in reads:
            held[value].last, later = i, uses[value]
            later.pop()
            if not later:
                del held[value]
        if task.result in uses and not task.is_load:
            enter(task.result, i + 1, False)
    return stays


def cost_of(order: Sequence[Task], registers: int, is_short: bool) -> int:
    """Roughly, the cycles that spills and second loads take, or in a short function the saving of registers."""
    stays = _stays(order, registers - _RESERVED - _ROOM_FOR_RUNS)
    counts = Counter(stay.value for stay in stays)
    saved = max(int(_pressure(stays, len(order)).max()) + _RESERVED - _SCRATCH, 0) if is_short else 0
    computed = sum(counts[task.result] > 1 for task in order if task.result is not None and not task.is_load)
    return 2 * computed + 4 * saved + (counts.total() - len(counts)) * 5 // 4


def _outer_uses(order: Sequence[Task]) -> Counter[Scalar]:
    own = {task.result for task in order}
    return Counter(x for task in order for x in task.reads if x not in own and not _is_immediate(x))


def _peak(order: Sequence[Task], outer: Collection[Scalar]) -> int:
    return int(_pressure(_stays(order, len(order) + 4, outer), len(order)).max())


def cost_in_loop(order: Sequence[Task], registers: int) -> int:
    """A value from outside that has no register of its own is loaded in every trip."""
    outer, slack = _outer_uses(order), _SLACK_FOR_VARIABLES * any(task.is_variable for task in order)
    lacking = _peak(order, outer) + len(outer) - (registers - _RESERVED - slack)
    return 0 if lacking <= 0 else cost_of(order, registers, False) + min(lacking + _ROOM_FOR_RUNS, len(outer))


def _pressure(stays: Sequence[_Stay], length: int) -> np.ndarray:
    """For each task, the values that are in registers as it begins."""
    changes = np.zeros(length + 2, int)
    np.add.at(changes, [stay.first for stay in stays], 1)
    np.add.at(changes, [stay.last + 1 for stay in stays], -1)
    return changes.cumsum()


class Frame:
    """The stack slots of one function."""

    def __init__(self, builder: Builder, body: ir.Block, is_helper: bool) -> None:
        self.builder = builder
        self.hoists_constants = is_helper  # which LLVM may inline in a loop
        self.is_short = len(body) < _SHORT_FUNCTION and not any(isinstance(x, ir.For | ir.While) for x in ir.walk(body))
        self.spills, self.invariants = (ir.Buffer(dtypes.F32, 0, "stack", name) for name in ("spills", "invariants"))
        self._stored: tuple[ir.Block, dict[Scalar, ir.Access]] = [], {}

    @contextmanager
    def inside(self, statement: ir.Statement) -> Iterator[None]:
        """LLVM loads the few constants of a short loop once, in front of it, unless they are in a table of ours."""
        saved = self.hoists_constants
        if isinstance(statement, ir.For | ir.While):
            body = [*itertools.islice(ir.walk([statement]), _SHORT_LOOP)]
            constants = {x for op in body if isinstance(op, ir.Op) for x in op.operands if x.constant is not None}
            self.hoists_constants = len(body) < _SHORT_LOOP and sum(map(is_float, constants)) <= _MOST_HOISTED
        yield
        self.hoists_constants = saved

    def stored_in(self, block: ir.Block) -> dict[Scalar, ir.Access]:
        """The invariants that are in their slots already, for a loop that follows another in this block."""
        if self._stored[0] is not block:
            self._stored = block, {}
        return self._stored[1]

    def definitions(self) -> list[ir.Define]:
        return [ir.Define(buffer) for buffer in (self.spills, self.invariants) if buffer.length]

    def slot(self, buffer: ir.Buffer, index: int, value: Scalar) -> ir.Access:
        """The store of a value to it."""
        buffer.length = buffer.capacity = max(buffer.capacity, index + 1)
        return ir.Access(True, value, buffer, index, self.builder.constant(index, dtypes.I32), None)


@dataclass
class _Home:
    """Where a value can be loaded from, before any task from `first` to `last`."""

    access: ir.Access
    first: int = 0
    last: float = math.inf


@dataclass
class _Gap:
    """What goes before a task: the loads, and then the stores of spilled values."""

    loads: list[_Stay] = field(default_factory=list)
    spills: list[Scalar] = field(default_factory=list)


_NO_GAP = _Gap()


class Allocation:
    """With `before_loop`, the tasks are all the body of a loop, and that is the block in front of it."""

    def __init__(self, order: Sequence[Task], frame: Frame, before_loop: ir.Block | None) -> None:
        self.order, self.frame, self.builder = order, frame, frame.builder
        self._homes: dict[Scalar, list[_Home]] = defaultdict(list)
        self._gaps: dict[int, _Gap] = defaultdict(_Gap)
        self._bases: dict[ir.Buffer, Scalar] = {}
        self._slots: dict[Scalar, ir.Access] = {}
        self._position = {task: i for i, task in enumerate(order)}
        for i, task in enumerate(order):
            if task.is_load or task.is_store:
                assert isinstance(task.statement, ir.Access)
                first = i + 1 if task.is_store else self._earliest(task)
                last = min(map(self._position.__getitem__, task.overwritten_by), default=math.inf)
                self._homes[task.statement.value].append(_Home(task.statement, first, last))

        registers = self.builder.target.float_registers - _RESERVED
        registers -= _SLACK_FOR_VARIABLES * (before_loop is not None and any(task.is_variable for task in order))
        outer = _outer_uses(order)
        peak = _peak(order, outer)
        resident = self._resident(outer, registers - peak, before_loop)
        is_part = before_loop is None and not frame.is_short  # of code in which LLVM would keep a load's value too long
        self._is_crowded = len(resident) < len(outer) or peak > registers or is_part
        registers -= len(resident) if before_loop is not None else 0
        stored = outer.keys() - resident if before_loop is not None else ()
        stays = _stays(order, registers - _ROOM_FOR_RUNS * (peak > registers), resident, stored)
        pressure = _pressure(stays, len(order))
        if frame.is_short:  # saving a register costs more than a short run gains
            registers = min(registers, max(int(pressure.max()), _SCRATCH) - _RESERVED - 2)
        self._plan(stays, pressure, registers)

    def _earliest(self, task: Task) -> int:
        """Addresses are computed where they are first needed, so they hold no load back."""
        waits = (self._earliest(x) if _is_address(x) else self._position[x] + 1 for x in task.needs)
        return max(waits, default=0)

    def _resident(self, outer: Counter[Scalar], room: int, before_loop: ir.Block | None) -> set[Scalar]:
        """The values from outside that are left to LLVM. Other constants go in a table, and invariants in slots."""
        if before_loop is None:
            constants = [x for x in outer if x.constant is not None]
            resident = set(constants if len(constants) < _FEWEST_IN_TABLE or self.frame.hoists_constants else ())
        else:
            resident = {x for x, _ in outer.most_common(room if len(outer) <= room else max(room - _ROOM_FOR_RUNS, 0))}
            for value in (x for x in outer if x not in resident and x.constant is None):
                slots = self.frame.stored_in(before_loop)
                if value not in slots:
                    slots[value] = self.frame.slot(self.frame.invariants, len(slots), value)
                    before_loop += self._volatile(slots[value], {})
                self._homes[value].append(_Home(slots[value]))
        if constants := [x for x in outer if x not in resident and x.constant is not None]:
            table = self.builder.table(np.array([x.constant for x in constants], np.float32))
            for i, value in enumerate(constants):
                self._homes[value].append(_Home(ir.Access(False, value, table, i, self._index(i), None)))
        return resident

    def _index(self, number: int) -> Scalar:
        return self.builder.constant(number, dtypes.I32)

    def _home(self, stay: _Stay) -> _Home | None:
        return next((home for home in self._homes[stay.value] if home.first <= stay.first <= home.last), None)

    def _plan(self, stays: Sequence[_Stay], pressure: np.ndarray, registers: int) -> None:
        """Fills the gaps."""
        previous: dict[Scalar, _Stay] = {}
        loads: list[tuple[_Stay, int]] = []
        spilled: dict[Scalar, _Stay] = {}
        for stay in stays:
            before = previous.get(stay.value)
            if stay.is_loaded:
                home = self._home(stay)
                if home is None and before:
                    spilled.setdefault(stay.value, before)
                loads.append((stay, max(home.first if home else 0, before.last + 2 if before else 0)))
            previous[stay.value] = stay
        stores = [i for i, task in enumerate(self.order) if task.is_store]
        for value, stay in spilled.items():
            at = stay.last + (stay.last < stay.first)
            self._gaps[at].spills.append(value)
            stores.append(at)
        stores.sort()
        run = -1
        for stay, earliest in loads:
            store = stores[bisect.bisect_right(stores, stay.first) - 1] if stores else -1
            starts = [at for at in (store, run) if max(earliest, run, stay.first - _LONGEST_MOVE) <= at <= stay.first]
            starts = [at for at in starts if len(self._gaps[at].loads) < _LONGEST_RUN]
            run = next((at for at in starts if pressure[at : stay.first].max(initial=0) < registers), stay.first)
            pressure[run : stay.first] += 1
            self._gaps[run].loads.append(stay)

    def statements(self) -> ir.Block:
        result: ir.Block = []
        names: dict[Scalar, Scalar] = {}
        done: set[Task] = set()
        origins = {task.result: task for task in self.order if task.is_load}
        reloads = Counter(stay.value for gap in self._gaps.values() for stay in gap.loads)
        free: list[int] = []
        slots = 0

        def emit(task: Task) -> None:
            done.add(task)
            for needed in task.needs:
                if needed not in done and _is_address(needed):
                    emit(needed)
            statement = task.statement
            if task.is_load and isinstance(statement, ir.Access):
                follows_store = any(x.is_store for x in task.needs)
                pinned = self._is_crowded or follows_store
                result.extend(self._volatile(statement, self._bases) if pinned else [statement])
                return
            if isinstance(statement, ir.Op) and task.reads:
                statement.operands = tuple(names.get(x, x) for x in statement.operands)
            elif isinstance(statement, ir.Access) and statement.is_store and statement.value in names:
                statement = replace(statement, value=names[statement.value])
            result.append(statement)

        for i, task in enumerate(self.order):
            gap = self._gaps.get(i, _NO_GAP)
            for stay in gap.loads:
                value, home = stay.value, self._home(stay)
                if value in origins and origins[value] not in done:
                    emit(origins[value])
                else:
                    names[value] = Scalar(self.builder, value.dtype)
                    source = home.access if home else self._slots[value]
                    load = replace(source, is_store=False, value=names[value], location=task.statement.location)
                    result += self._volatile(load, self._bases)
                reloads[value] -= 1
                if not reloads[value] and value in self._slots:
                    free.append(int(self._slots[value].index))  # type: ignore[arg-type]
            for value in gap.spills:
                index, slots = (free.pop(), slots) if free else (slots, slots + 1)
                self._slots[value] = self.frame.slot(self.frame.spills, index, names.get(value, value))
                result += self._volatile(replace(self._slots[value], location=task.statement.location), self._bases)
            if task not in done and not (task.is_load and task.result in reloads):
                emit(task)
        return result

    def _volatile(self, access: ir.Access, bases: dict[ir.Buffer, Scalar]) -> Iterator[ir.Statement]:
        """The access in a form that LLVM leaves where it is, after what computes its pointer."""
        statements: ir.Block = []
        through = access.through
        if through is None:
            if access.buffer not in bases:
                bases[access.buffer] = Scalar(self.builder, dtypes.I32)
                statements.append(ir.AddressOf(bases[access.buffer], access.buffer, access.location))
            if isinstance(access.index, int):
                through = bases[access.buffer], 4 * access.index
            else:
                with self.builder.inside(statements, isolated=True):
                    through = bases[access.buffer] + access.address * 4, 0
        yield from statements
        yield replace(access, through=through, is_volatile=True)


def _is_address(task: Task) -> bool:
    """Whether it is integer arithmetic, which can be done at any time after its operands are there."""
    statement = task.statement
    is_pure = isinstance(statement, ir.AddressOf) or isinstance(statement, ir.Op) and not statement.operator.constraints
    return is_pure and task.is_lazy and not task.reads
