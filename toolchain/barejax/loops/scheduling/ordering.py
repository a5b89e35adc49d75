"""Orders of tasks: with few values alive, and with no result read by the very next instruction."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from barejax.loops.scalar import Scalar
from barejax.loops.scheduling.tasks import Task

_SHORT = 40, 200  # tasks, for which a seeded search is cheap and a register more or less shows
_SEARCHED_TASKS = 3000
_LONG = 3000  # tasks, for which fewer orders are tried
_WINDOW = 64  # how far ahead to look for work to put between a result and its use


def fewest_spills(tasks: Sequence[Task], cost: Callable[[Sequence[Task]], int]) -> list[Task]:
    """The best of a few orders. `cost` is the cycles that an order loses for lack of registers."""
    best: list[Task] = []
    least, chance = 0, random.Random(0)

    def deepest(task: Task) -> float:
        return task.depth

    def about_deepest(task: Task) -> float:
        return task.depth * (1 + chance.random())

    ways = [(_as_written, None), (_by_neighbour, deepest), (_by_result, deepest), (_by_neighbour, None)]
    ways += [(_by_result, about_deepest)] * (_SEARCHED_TASKS // len(tasks) if _SHORT[0] < len(tasks) < _SHORT[1] else 0)
    for goals, urgency in ways[: 2 if len(tasks) > _LONG else None]:
        order = _Order(tasks, urgency)
        for goal in goals(order):
            order.reach(goal)
        for task in tasks:
            if task not in order.done:
                order.reach(task)
        if (spent := cost(order.placed)) < least or not best:
            best, least = order.placed, spent
        if least <= len(tasks) // 100:
            break
    return best


class _Order:
    """Places what a goal needs, depth first, and on the way all that frees a register."""

    def __init__(self, tasks: Sequence[Task], urgency: Callable[[Task], float] | None) -> None:
        self.tasks, self.urgency, self.placed = tasks, urgency, list[Task]()
        self.done: set[Task] = set()
        self._uses = Counter(x for task in tasks for x in task.reads)
        self._readers: dict[Scalar, list[Task]] = defaultdict(list)
        self._unloaded = {task.result for task in tasks if task.is_load}
        self._own = {task.result for task in tasks}
        for task in tasks:
            for value in task.reads:
                self._readers[value].append(task)

    def reach(self, goal: Task) -> None:
        stack = [goal]
        while stack:
            task = stack[-1]
            if task in self.done:
                stack.pop()
            elif not self.done.issuperset(task.needs):
                waiting = [x for x in reversed(task.needs) if x not in self.done]
                waiting = [x for x in waiting if not x.is_load] or waiting
                stack += sorted(waiting, key=self.urgency) if self.urgency else waiting
            else:
                self._place(stack.pop())
                if not task.is_load:
                    self._place_freeing(task)

    def _place(self, task: Task) -> None:
        self.placed.append(task)
        self.done.add(task)
        self._unloaded.discard(task.result)
        for value in task.reads:
            self._uses[value] -= 1

    def _place_freeing(self, first: Task) -> None:
        recent = [first]
        while recent:
            last = recent.pop()
            near = last.users
            for value in last.reads:
                if self._uses[value] == 1:
                    near = near + self._readers[value]
            for task in near:
                if task not in self.done and not task.is_lazy and self._frees(task, last):
                    for needed in self._lazy_needs(task) or ():
                        self._place(needed)
                    if self.done.issuperset(task.needs):
                        self._place(task)
                        recent.append(task)

    def _frees(self, task: Task, last: Task) -> bool:
        """A choice also follows its comparison at once, since the flags hold only one."""
        if last.is_comparison and last in task.needs:
            return True
        growth = task.result is not None
        for value in task.reads:
            is_last = self._uses[value] == 1
            growth += (not is_last) if value in self._unloaded else -(is_last and value in self._own)  # type: ignore
        return growth <= 0

    def _lazy_needs(self, task: Task, depth: int = 0) -> list[Task] | None:
        """The loads and addresses that are all that the task still waits for, in order, or None."""
        found: list[Task] = []
        for needed in task.needs:
            if needed not in self.done and needed not in found:
                is_spare = needed.result is not None and needed.result not in task.reads
                inner = self._lazy_needs(needed, depth + 1) if needed.is_lazy and depth < 6 and not is_spare else None
                if inner is None or needed.reads:
                    return None
                found += [x for x in (*inner, needed) if x not in found]
        return found


def _as_written(order: _Order) -> Iterator[Task]:
    return (task for task in order.tasks if not task.is_lazy)


def _by_result(order: _Order) -> Iterator[Task]:
    return (task for task in order.tasks if not task.is_lazy and (task.is_store or not task.users))


def _by_neighbour(order: _Order) -> Iterator[Task]:
    """Next is a result that the newest live value leads to. This takes a Jacobian one column at a time."""
    results, live, seen = _by_result(order), list[Task](), 0
    while True:
        live += [task for task in order.placed[seen:] if task.result is not None and not task.is_load]
        seen = len(order.placed)
        while live and order.done.issuperset(live[-1].users):
            live.pop()
        goal = live[-1] if live else next(results, None)
        if goal is None:
            return
        while later := next((user for user in goal.users if user not in order.done), None):
            goal = later
        yield goal


def without_stalls(order: Sequence[Task]) -> list[Task]:
    """Where a task would wait for the one before it, the next that is ready goes between them."""
    result: list[Task] = []
    done: set[Task] = set()
    pending: Scalar | None = None

    def place(task: Task) -> None:
        nonlocal pending
        for needed in task.needs:
            if needed not in done:
                place(needed)
        result.append(task)
        done.add(task)
        if (not task.is_lazy or task.reads) and not task.is_variable:
            pending = task.result if task.stalls else None

    def is_ready(task: Task, depth: int = 0) -> bool:
        if pending in task.reads or depth > 6:
            return False
        return all(
            x in done or x.is_lazy and (not x.reads or len(x.users) == 1) and is_ready(x, depth + 1) for x in task.needs
        )

    def can_fill(task: Task) -> bool:
        """A choice stays with the others that use its comparison."""
        is_bound = any(x.is_lazy and x.reads and len(x.users) > 1 for x in task.needs)
        return not (task in done or task.is_lazy or task.is_variable or is_bound) and is_ready(task)

    for i, task in enumerate(order):
        if task not in done and not task.is_load:
            waits = pending in task.reads and not task.is_variable
            if waits and (filler := next(filter(can_fill, order[i + 1 : i + _WINDOW]), None)):
                place(filler)
            place(task)
    for task in order:
        if task not in done:
            place(task)
    return around_variables(result)


def around_variables(order: Sequence[Task]) -> list[Task]:
    """A variable holds its register from the start, and to the end."""

    def stage(task: Task) -> int:
        is_read = task.result is not None
        return 0 if not task.is_variable else -(not task.needs) if is_read else not task.users

    return sorted(order, key=stage)


def count_stalls(order: Sequence[Task]) -> int:
    instructions = [task for task in order if task.reads]
    return sum(first.stalls and first.result in second.reads for first, second in itertools.pairwise(instructions))
