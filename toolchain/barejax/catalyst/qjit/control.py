"""Catalyst's `cond`, `switch`, `for_loop` and `while_loop`, run by the operators of Python's own control flow."""

from collections.abc import Callable, Sequence
from typing import Any

from catalyst.api_extensions.control_flow import CondCallable, ForLoopCallable, SwitchCallable, WhileLoopCallable

from barejax.frontends.python import branches, calls, is_converting, loops, sequences

Thunk = Callable[[], object]


def _users(function: Callable[..., object]) -> Callable[..., object]:
    return calls.callable_converted(function) if is_converting() else function


def _first_true(cases: Sequence[tuple[object, Thunk]], otherwise: Thunk) -> object:
    if not cases:
        return otherwise()
    (condition, branch), *others = cases
    return branches.choose(condition, branch, lambda: _first_true(others, otherwise))


def run_cond(cond: CondCallable) -> object:
    return _first_true(list(zip(cond.preds, map(_users, cond.branch_fns))), _users(cond.otherwise_fn))


def run_switch(switch: SwitchCallable) -> object:
    cases = [(switch.case == case, _users(branch)) for case, branch in switch.case_to_branch.items()]
    return _first_true(cases, _users(switch.default_branch))


class _State:
    """A loop's arguments. A body returns one of them bare, and several as a sequence."""

    def __init__(self, values: Sequence[object]) -> None:
        self.values = list(values)

    def update(self, result: Any) -> None:
        self.values[:] = result if len(self.values) > 1 else [result][: len(self.values)]

    def result(self) -> object:
        return tuple(self.values) if len(self.values) > 1 else next(iter(self.values), None)


def run_for(loop: ForLoopCallable, *initial: object) -> object:
    state, body = _State(initial), _users(loop.body_fn)
    values = state.values  # in the closure, where the loop looks for what it carries
    indices = sequences.make_range(loop.lower_bound, loop.upper_bound, loop.step)
    loops.for_loop(indices, lambda index: state.update(body(index, *values)), None)
    return state.result()


def run_while(loop: WhileLoopCallable, *initial: object) -> object:
    state, test, body = _State(initial), _users(loop.cond_fn), _users(loop.body_fn)
    values = state.values
    loops.while_loop(lambda: test(*values), lambda: state.update(body(*values)))
    return state.result()
