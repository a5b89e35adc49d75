"""Prove how many trips each loop can make, by running the statements that decide it on intervals."""

from collections.abc import Mapping, Sequence

import numpy as np

from barejax.loops import ir
from barejax.loops.bounds.slicing import Loop, Slice
from barejax.loops.bounds.terms import Interval, State, Term, any_value, hull, joined, short_name
from barejax.loops.scalar import Scalar

# A count above this comes from an integer of which little is known, and would bound nothing in practice.
_MOST_TRIPS = 1 << 24
_MOST_PATHS = 32
_MOST_STEPS = 40_000  # of a loop that is followed trip by trip

_Invariant = Mapping[ir.Buffer, Interval | None]  # of variables, wherever the loop's test passes


def promised(scalar: Scalar) -> Interval | None:
    if scalar.dtype.kind in "iub":
        return scalar.low, scalar.high
    is_number = scalar.constant is not None and scalar.dtype.itemsize > 2 and np.isfinite(scalar.constant)
    return (float(scalar.constant),) * 2 if is_number else None


def _term(state: State, scalar: Scalar) -> Term:
    if scalar not in state.terms:
        state.terms[scalar] = Term(promised(scalar))
    return state.terms[scalar]


def _variable(state: State, variable: ir.Buffer) -> Term:
    if variable not in state.terms:
        state.terms[variable] = Term(None if variable.dtype.kind == "b" else any_value(variable.dtype))
    return state.terms[variable]


def _where(state: State, condition: Scalar, value: int) -> list[State]:
    """The state on the paths where the condition has this value, if there are any."""
    term, state = _term(state, condition), state.copy()
    return [state] if state.assume(term, value, value) else []


class Trips:
    """`most` has each loop whose count is not a constant, with None where there is no proof."""

    def __init__(self, function: ir.Function, max_iterations: int | None = None) -> None:
        self._useful = max(_MOST_TRIPS, max_iterations or 0)
        self.slice = Slice(function.body)
        self.most: dict[Loop, int | None] = {}
        self._steps = 0
        self._visit(function.body, State())

    def of(self, loop: Loop) -> int | None:
        """A loop that was not visited cannot be reached."""
        if isinstance(loop, ir.For) and loop.count.constant is not None:
            return max(loop.count.high, 0)
        return self.most.get(loop, 0)

    def _visit(self, block: ir.Block, state: State) -> State:
        """Bound each loop of the block, in one state that holds on every path."""
        for statement in self.slice.statements(block):
            if isinstance(statement, ir.If):
                arms = [
                    self._visit(arm, taken)
                    for arm, value in ((statement.then, 1), (statement.otherwise, 0))
                    for taken in _where(state, statement.condition, value)
                ]
                state = joined(arms or [state])
            elif isinstance(statement, ir.For):
                count = int((state.interval(_term(state, statement.count)) or (0, statement.count.high))[1])
                self.most[statement] = max(count, 0) if count <= self._useful else None
                state = self._anywhere_in(statement, state)
                inside = state.copy()
                inside.terms[statement.counter.value] = Term((0, max(count - 1, 0)))
                self._visit(statement.body, inside)
            elif isinstance(statement, ir.While):
                self.most[statement], invariant = self._bound(statement, state)
                self._visit(statement.before, self._anywhere_in(statement, state))
                if passing := self._passing(statement, [self._anywhere_in(statement, state, invariant)]):
                    self._visit(statement.body, joined(passing))
                state = self._anywhere_in(statement, state)
            else:
                state = joined(states) if len(states := self._step(statement, state)) > 1 else (states or [state])[0]
        return state

    def _anywhere_in(self, loop: Loop, state: State, invariant: _Invariant | None = None) -> State:
        """Forget the variables that the loop changes, but for the invariant."""
        state = state.copy()
        for variable in self.slice.changed(loop):
            state.terms.pop(variable, None)
        state.terms |= {variable: Term(interval) for variable, interval in (invariant or {}).items() if interval}
        return state

    def _run(self, block: ir.Block, states: list[State]) -> list[State]:
        """Keep the paths apart, while they are few. The states are used up."""
        for statement in self.slice.statements(block):
            states = [after for state in states for after in self._step(statement, state)]
            states = [joined(states)] if len(states) > _MOST_PATHS else states
        return states

    def _step(self, statement: ir.Statement, state: State) -> list[State]:
        self._steps += 1
        if isinstance(statement, ir.If):
            yes, no = (_where(state, statement.condition, value) for value in (1, 0))
            return self._run(statement.then, yes) + self._run(statement.otherwise, no)
        if isinstance(statement, ir.For | ir.While):
            return [self._anywhere_in(statement, state)]
        if isinstance(statement, ir.Access):
            if statement.is_store:
                state.terms[statement.buffer] = _term(state, statement.value)
            else:
                term = _variable(state, statement.buffer)
                state.terms[statement.value] = term if term.interval else Term(promised(statement.value))
            return [state]
        assert isinstance(statement, ir.Op) and statement.result is not None
        name, result = short_name(statement.operator), statement.result
        operands = tuple(_term(state, x) for x in statement.operands)
        if name != "select":
            state.terms[result] = state.apply(name, result.dtype, operands, promised(result))
            return [state]
        sides = [(side, 2 - value) for value in (1, 0) for side in _where(state, statement.operands[0], value)]
        for side, chosen in sides:
            side.terms[result] = operands[chosen]
        return [side for side, _ in sides]

    def _passing(self, loop: ir.While, states: list[State]) -> list[State]:
        """From the loop's head to the start of its body."""
        return [passed for state in self._run(loop.before, states) for passed in _where(state, loop.condition, 1)]

    def _bound(self, loop: ir.While, entry: State) -> tuple[int | None, _Invariant]:
        initial = {variable: _variable(entry, variable) for variable in self.slice.changed(loop)}
        first = self._passing(loop, [entry.copy()])
        if not first:
            return 0, {}
        found = []
        for variable, term in initial.items():
            start = hull([state.interval(term) for state in first])
            for direction in (1, -1) if start and variable.dtype.kind in "iu" else ():
                assert start
                if counted := self._counted(loop, entry, variable, start, direction):
                    found.append((counted[0], variable, counted[1]))
        if found and (trips := min(count for count, _, _ in found)) <= self._useful:
            return trips, {variable: interval for _, variable, interval in found}
        return self._followed(loop, entry, [tuple(map(entry.interval, initial.values()))])

    def _trip(self, loop: ir.While, head: State) -> list[State]:
        """From a head to the next. Only the variables go on: the next trip computes its scalars again."""
        states = self._run(loop.body, self._passing(loop, [head.copy()]))
        for state in states:
            changed = {variable: _variable(state, variable) for variable in self.slice.changed(loop)}
            state.terms = head.terms | changed
        return states

    def _counted(
        self, loop: ir.While, entry: State, variable: ir.Buffer, start: Interval, direction: int
    ) -> tuple[int, Interval] | None:
        """By induction: the variable moves one way on every trip, and the test fails before it could wrap."""
        least, greatest = any_value(variable.dtype) or (0, 0)
        margin = 1 + int(greatest) // 256
        assumed = (start[0], greatest - margin) if direction > 0 else (least + (margin if least else 1), start[1])
        if not assumed[0] <= start[0] <= start[1] <= assumed[1]:
            return None
        head, counter = self._anywhere_in(loop, entry), Term(assumed)
        head.terms[variable] = counter.base = counter
        reached, strides = [start], []
        for state in self._trip(loop, head):
            moved = state.terms[variable]
            for passed in self._passing(loop, [state]):
                interval, stride = passed.interval(moved), min(direction * x for x in moved.offset)
                if moved.base is not counter or stride < 1 or not interval or hull([interval, assumed]) != assumed:
                    return None
                reached.append(interval)
                strides.append(stride)
        low, high = hull(reached) or start
        return (1 + int(high - low) // int(min(strides)) if strides else 1), (low, high)

    def _followed(
        self, loop: ir.While, entry: State, heads: Sequence[tuple[Interval | None, ...]]
    ) -> tuple[int | None, _Invariant]:
        """Trip by trip, for a variable that shifts, doubles or halves a range."""
        variables, limit = self.slice.changed(loop), self._steps + _MOST_STEPS
        seen: list[tuple[Interval | None, ...]] = []
        trips = 0
        while self._steps < limit:
            following: dict[tuple[Interval | None, ...], None] = {}
            for head in heads:
                for state in self._trip(loop, self._anywhere_in(loop, entry, dict(zip(variables, head)))):
                    following[tuple(state.interval(state.terms[x]) for x in variables)] = None
            if not following:
                return trips, {variable: hull(column) for variable, column in zip(variables, zip(*seen))}
            if set(heads) <= following.keys():
                break
            seen += heads
            trips, heads, self._steps = trips + 1, list(following), self._steps + len(heads)
        return None, {}
