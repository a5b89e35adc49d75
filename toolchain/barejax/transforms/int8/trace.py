"""A traced function as one flat list of primitives, in which constants can be told from activations."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util

from barejax.locations import Location
from barejax.transforms import jaxprs
from barejax.transforms.int8.fixed_point import Array


@dataclass(eq=False)
class Value:
    aval: Any
    is_constant: bool
    producer: "Node | None" = None
    data: Any = None  # a constant's, once it is known
    users: list["Node | None"] = field(default_factory=list)  # None stands for the function's results

    def evaluate(self) -> Any:
        if self.data is None and self.producer:
            with jax.ensure_compile_time_eval():
                results = self.producer.apply(*(value.evaluate() for value in self.producer.inputs))
            for value, data in zip(self.producer.outputs, results):
                value.data = data
        return self.data

    def numbers(self) -> np.ndarray:
        return np.asarray(self.evaluate()).astype(np.float64)


@dataclass(eq=False)
class Node:
    equation: core.JaxprEqn
    inputs: list[Value]
    callers: tuple[core.JaxprEqn, ...]  # the calls that it was inside, outermost first
    outputs: list[Value] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    @property
    def location(self) -> Location | None:
        """The innermost line that is the user's."""
        inside_out = reversed((*self.callers, self.equation))
        return next(filter(None, (jaxprs.users_line(each.source_info.traceback) for each in inside_out)), None)

    def apply(self, *operands: Array, **changed: Any) -> list[Array]:
        return jaxprs.bind(self.equation.primitive, self.params | changed, operands)

    @contextlib.contextmanager
    def source(self) -> Iterator[None]:
        """Ascribes what is traced within to this node's line, so that profiles and errors name the user's code."""
        names = source_info_util.current_name_stack()
        for equation in (*self.callers, self.equation):
            names += equation.source_info.name_stack
        with source_info_util.user_context(self.equation.source_info.traceback, name_stack=names):
            yield


class Trace:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        # A new function each time, because JAX would hand back its trace from before the weights changed.
        closed, results = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*arguments)
        self.result_tree = jax.tree.structure(results)
        self.nodes: list[Node] = []
        self.inputs = [Value(variable.aval, is_constant=False) for variable in closed.jaxpr.invars]
        self.outputs = self._inline(closed, self.inputs, ())
        for value in self.outputs:
            value.users.append(None)
        live = []
        for node in reversed(self.nodes):
            if node.equation.effects or any(value.users for value in node.outputs):
                live.append(node)
                for value in node.inputs:
                    value.users.append(node)
        self.nodes = live[::-1]

    def run(self, leaves: Sequence[Array]) -> dict[Value, Array]:
        """Every value of the original function."""
        values = dict(zip(self.inputs, leaves))
        for node in self.nodes:
            values.update(zip(node.outputs, node.apply(*(values.get(value, value.data) for value in node.inputs))))
        return {value: value.data for value in self.outputs} | values

    def _inline(self, function: Any, arguments: Sequence[Value], callers: tuple[core.JaxprEqn, ...]) -> list[Value]:
        jaxpr, constants = (function.jaxpr, function.consts) if hasattr(function, "consts") else (function, ())
        values = dict(zip(jaxpr.invars, arguments))
        for variable, data in zip(jaxpr.constvars, constants):
            values[variable] = Value(variable.aval, not isinstance(data, jax.core.Tracer), data=data)

        def read(atom: Any) -> Value:
            return Value(atom.aval, True, data=atom.val) if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            inputs = [read(atom) for atom in equation.invars]
            if held_in := jaxprs.CALLS.get(equation.primitive.name):
                outputs = self._inline(equation.params[held_in], inputs, (*callers, equation))
            else:
                node = Node(equation, inputs, callers)
                is_constant = not equation.effects and all(value.is_constant for value in inputs)
                outputs = node.outputs = [Value(variable.aval, is_constant, node) for variable in equation.outvars]
                self.nodes.append(node)
            values.update(zip(equation.outvars, outputs))
        return [read(atom) for atom in jaxpr.outvars]
