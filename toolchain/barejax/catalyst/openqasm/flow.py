"""OpenQASM's control flow. What is known at compile time is followed, and the rest becomes JAX's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from openqasm3 import ast

from barejax.catalyst.openqasm.expressions import Expressions, Meaning, Variable
from barejax.catalyst.openqasm.values import INT, Value, cast, library
from barejax.catalyst.qnodes.recorder import Recorder, current_recorder
from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import is_traced
from barejax.transforms.arrays import Flag, Integer, Tensor

_LONGEST_UNROLLED = 8
GOES_ON = 0
JUMPS = {ast.ContinueStatement: 1, ast.BreakStatement: 2, ast.ReturnStatement: 3, ast.EndStatement: 4}
RESULT = "<result>"  # the variable that `return` sets

Thunk = Callable[[], None]
Statement = ast.Statement | ast.Pragma
_Result = TypeVar("_Result")
_Trip = tuple[Flag, Integer, list[Array]]  # whether to go on, the number of trips so far, and the variables that change


def nodes_in(tree: object) -> Iterator[ast.QASMNode]:
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from nodes_in(item)
    elif is_dataclass(tree) and isinstance(tree, ast.QASMNode):
        yield tree
        yield from nodes_in([getattr(tree, field.name) for field in fields(tree)])


def name_of(target: ast.Identifier | ast.IndexedIdentifier) -> str:
    return target.name.name if isinstance(target, ast.IndexedIdentifier) else target.name


class Flow(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.jump = Variable(Value(INT, np.int32(GOES_ON)))  # while it is set, statements are skipped

    def execute(self, statement: Statement) -> None:
        raise NotImplementedError

    @property
    def recorder(self) -> Recorder:
        recorder = current_recorder()
        assert recorder is not None
        return recorder

    @contextmanager
    def scope(self, own: dict[str, Meaning] | None = None) -> Iterator[None]:
        outer, self.names = self.names, self.names.new_child(own)
        try:
            yield
        finally:
            self.names = outer

    def set_jump(self, code: Integer) -> None:
        self.jump.value = Value(INT, code if is_traced(code) else np.int32(code))

    def statements(self, block: Sequence[Statement]) -> None:
        for position, statement in enumerate(block):
            if is_traced(self.jump.value.data) or self.jump.value.data:
                rest = block[position:]
                return self.unless_jumped(lambda rest=rest: self.statements(rest), rest)  # type: ignore[misc]
            self.execute(statement)
        return None

    def block(self, block: Sequence[Statement], own: dict[str, Meaning] | None = None) -> None:
        with self.scope(own):
            self.statements(block)

    def unless_jumped(self, action: Thunk, code: object) -> None:
        def go_on() -> None:
            self.set_jump(GOES_ON)
            action()

        self.branch(self.jump.value.data == GOES_ON, go_on, lambda: None, code)

    def choose(self, condition: Flag, yes: Callable[[], _Result], no: Callable[[], _Result]) -> _Result:
        if not is_traced(condition):
            return yes() if condition else no()
        return lax.cond(condition, self.recorder.wrap(yes), self.recorder.wrap(no))

    def branch(self, condition: Flag, yes: Thunk, no: Thunk, code: object) -> None:
        """`code` has all the statements that either side runs."""
        if not is_traced(condition):
            return yes() if condition else no()
        changing = self._changed_by(code)
        before = [variable.value.data for variable in changing]

        def side(action: Thunk) -> list[Array]:
            _store(changing, before)
            action()
            return _load(changing)

        jump = self.jump.value
        results = self.choose(condition, lambda: side(yes), lambda: side(no))
        self.jump.value = jump
        return _store(changing, results)

    def repeat(self, test: Callable[[Integer], Flag], body: Callable[[Integer], None], code: object) -> None:
        """Both take the number of trips so far. The test may measure, so it is made in the loop's body."""
        goes_on, changing = test(np.int32(0)), self._changed_by(code)

        def trip(carry: _Trip) -> _Trip:
            _store(changing, carry[2])
            self.set_jump(GOES_ON)
            body(carry[1])
            self._end_jump(ast.ContinueStatement)
            again = self.choose(self.jump.value.data == GOES_ON, lambda: test(carry[1] + 1), lambda: np.False_)
            return again, carry[1] + 1, _load(changing)

        start = goes_on, np.int32(0), _load(changing)
        results = lax.while_loop(lambda carry: carry[0], self.recorder.wrap(trip), start)[2]
        self.set_jump(GOES_ON)
        _store(changing, results)
        self._end_loop(code)

    def for_loop(self, loop: ast.ForInLoop) -> None:
        count, item = self._items(loop.set_declaration)
        type_ = self.type_of(loop.type)

        def body(trip: Integer) -> None:
            self.block(loop.block, {loop.identifier.name: Variable(cast(item(trip), type_))})

        if is_traced(count) or count > _LONGEST_UNROLLED:
            return self.repeat(lambda trip: trip < count, body, loop.block)
        for trip in range(count):
            self.unless_jumped(lambda trip=trip: body(np.int32(trip)), loop.block)  # type: ignore[misc]
            self._end_jump(ast.ContinueStatement)
        return self._end_loop(loop.block)

    def _items(
        self, node: ast.RangeDefinition | ast.DiscreteSet | ast.Expression
    ) -> tuple[int | Array, Callable[[Integer], Value]]:
        if isinstance(node, ast.RangeDefinition):
            if not node.start or not node.end:
                raise CompileError("a loop's range needs both of its ends")
            first, last, step = (
                self.integer(node.start),
                self.integer(node.end),
                self.integer(node.step) if node.step else 1,
            )
            if is_traced(step) or not step:
                raise CompileError("a range's step must be a constant other than 0")
            return (last - first) // step + 1, lambda trip: Value(INT, first + trip * step)
        type_, data = self.evaluate(ast.ArrayLiteral(node.values) if isinstance(node, ast.DiscreteSet) else node)
        if len(type_.shape) != 1:
            raise CompileError("a loop goes over a range, a set, a bit register or an array of one dimension")
        element = type(type_)(type_.kind, type_.width)
        return len(data), lambda trip: Value(element, library(data, trip).asarray(data)[trip])

    def _end_jump(self, kind: type[ast.Statement]) -> None:
        code = self.jump.value.data
        self.set_jump(code * (code != JUMPS[kind]))

    def _end_loop(self, code: object) -> None:
        self._end_jump(ast.BreakStatement)
        if not any(isinstance(node, ast.ReturnStatement | ast.EndStatement) for node in nodes_in(code)):
            self.set_jump(GOES_ON)

    def _changed_by(self, code: object) -> list[Variable]:
        names, jumps = [], False
        for node in nodes_in(code):
            jumps |= type(node) in JUMPS
            if isinstance(node, ast.ReturnStatement):
                names.append(RESULT)
            elif isinstance(node, ast.ClassicalAssignment):
                names.append(name_of(node.lvalue))
            elif isinstance(node, ast.QuantumMeasurementStatement) and node.target:
                names.append(name_of(node.target))
        found = [self.names.get(name) for name in dict.fromkeys(names)]
        return [each for each in found if isinstance(each, Variable) and not each.is_constant] + [self.jump] * jumps


def _load(variables: list[Variable]) -> list[Array]:
    return [jnp.asarray(variable.value.data, variable.value.type.dtype) for variable in variables]


def _store(variables: list[Variable], data: Sequence[Tensor]) -> None:
    for variable, each in zip(variables, data):
        variable.value = Value(variable.value.type, each)
