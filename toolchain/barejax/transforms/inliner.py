"""A jaxpr as a flat list of primitives: calls are inlined, dead code is gone, and constants are told from the rest.

Each value knows its producer and its users, and a function that is called twice gives two sets of values.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core, source_info_util
from jax.typing import ArrayLike

from barejax.locations import Location
from barejax.support.jax_internals import bind, enable_x64, scan_counts
from barejax.transforms import jaxprs

if TYPE_CHECKING:
    from jax.core import AbstractValue
    from jaxlib.xla_client import Traceback

_WIDE_TYPES = ("int64", "uint64", "float64", "complex128")
_numbers = itertools.count()


@dataclass(eq=False)
class Value:
    aval: Any
    is_constant: bool = False
    producer: Node | None = None  # for a loop's variable, the loop
    data: np.ndarray | Array | None = (
        None  # a constant's, once it is known, or the tracer that the function closed over
    )
    name: str = ""  # of an argument, or of what else has no producer
    users: list[Node | None] = field(default_factory=list)  # None stands for the results of a body
    number: int = field(default_factory=_numbers.__next__)  # orders values, to key a pytree

    @property
    def shape(self) -> tuple[int, ...]:
        return self.aval.shape

    @property
    def dtype(self) -> np.dtype:
        return self.aval.dtype

    @property
    def is_float(self) -> bool:
        return hasattr(self.aval, "dtype") and bool(jnp.issubdtype(self.dtype, jnp.floating))

    @property
    def location(self) -> Location | None:
        node = self.producer or next(filter(None, self.users), None)
        return node.location if node else None

    def evaluate(self) -> np.ndarray | Array:
        """A constant's elements, computed when they are first asked for."""
        pending = [self]
        while pending:
            value = pending.pop()
            if value.data is None and (node := value.producer):
                if missing := [x for x in node.inputs if x.data is None]:
                    pending += [value, *missing]
                else:
                    node.fold()
        return cast("np.ndarray | Array", self.data)

    def numbers(self) -> np.ndarray:
        return np.asarray(self.evaluate()).astype(np.float64)


@dataclass(eq=False)
class Node:
    equation: core.JaxprEqn
    inputs: list[Value]
    callers: tuple[core.JaxprEqn, ...] = ()  # the calls and control flow that it is inside, outermost first
    outputs: list[Value] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)  # of scan, while and cond; they read outer values directly
    is_constant: bool = False
    traced_with_x64: bool = field(default_factory=lambda: bool(jax.config.read("jax_enable_x64")))

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    @property
    def location(self) -> Location | None:
        return jaxprs.users_line(self._traceback())

    def apply(self, *operands: ArrayLike, **changed: object) -> list[Array]:
        with self.equation.ctx.manager:
            return bind(self.equation.primitive, self.params | changed, operands)

    def fold(self) -> None:
        # A literal inside a call takes its type from this setting.
        is_wide = any(str(getattr(x.aval, "dtype", "")) in _WIDE_TYPES for x in self.inputs + self.outputs)
        with jax.core.eval_context(), enable_x64(is_wide or self.traced_with_x64):
            for value, data in zip(self.outputs, self.apply(*(x.evaluate() for x in self.inputs))):
                value.data = _plain(data, value.aval)

    @contextlib.contextmanager
    def source(self) -> Iterator[None]:
        """Ascribes what is traced within to this node's line, so that profiles and errors name the user's code."""
        names = source_info_util.current_name_stack()
        for equation in (*self.callers, self.equation):
            names += equation.source_info.name_stack
        with source_info_util.user_context(self._traceback(), name_stack=names):
            yield

    def _traceback(self) -> Traceback | None:
        """JAX traces a library's function once, so the tracebacks inside it are those of its first caller."""
        traceback = None
        for equation in (*self.callers, self.equation):
            if traceback is None or jaxprs.users_line(equation.source_info.traceback):
                traceback = equation.source_info.traceback
            if traceback and jaxprs.calls_a_library(equation):
                break
        return traceback


@dataclass(eq=False)
class Body:
    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]

    def walk(self) -> Iterator[Node]:
        """At every depth."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()


Replacement = Callable[..., Array | Sequence[Array]]  # a JAX function of a node's inputs
# Gives what to inline in a node's place, or None to keep the node.
Rewrite = Callable[[Node], Replacement | None]


def inline(
    jaxpr: core.ClosedJaxpr | core.Jaxpr,
    rewrite: Rewrite = lambda node: None,
    opens: Callable[[core.JaxprEqn], bool] = lambda equation: True,
) -> Body:
    """A call or a loop for which `opens` is false stays one node with no bodies, and so keeps its derivative."""
    inputs = [Value(variable.aval) for variable in (jaxpr.jaxpr if hasattr(jaxpr, "jaxpr") else jaxpr).invars]
    body = _Inliner(rewrite, opens).body(jaxpr, [], inputs, ())
    find_users(body)
    return body


def find_users(body: Body) -> None:
    """Drop the nodes that nothing needs, and list the users of each value. Call it again after changing a body."""
    for value in [*body.inputs, *body.outputs, *(x for node in body.walk() for x in node.inputs + node.outputs)]:
        value.users = []
    for inner in (inner for node in body.walk() for inner in node.bodies):
        for value in inner.inputs + inner.outputs:
            value.users = []
    _keep_used(body)


def _keep_used(body: Body) -> None:
    for value in body.outputs:
        value.users.append(None)
    kept = []
    for node in reversed(body.nodes):
        if node.equation.effects or any(value.users for value in node.outputs):
            kept.append(node)
            for value in node.inputs:
                value.users.append(node)
            for inner in node.bodies:
                _keep_used(inner)
    body.nodes = kept[::-1]


def _plain(data: Any, aval: Any) -> np.ndarray | Array:
    return np.asarray(data, aval.dtype) if isinstance(getattr(aval, "dtype", None), np.dtype) else data


def _given(data: Any, aval: AbstractValue) -> Value:
    is_traced = isinstance(data, jax.core.Tracer)
    return Value(aval, not is_traced, data=data if is_traced else _plain(data, aval), name="constant")


@dataclass
class _Inliner:
    rewrite: Rewrite
    opens: Callable[[core.JaxprEqn], bool]

    def body(
        self,
        jaxpr: core.ClosedJaxpr | core.Jaxpr,
        outer: list[Value],
        inputs: list[Value],
        callers: tuple[core.JaxprEqn, ...],
    ) -> Body:
        nodes: list[Node] = []
        return Body(inputs, nodes, self._call(jaxpr, outer + inputs, nodes, callers))

    def _call(
        self,
        closed: core.ClosedJaxpr | core.Jaxpr,
        arguments: Sequence[Value],
        nodes: list[Node],
        callers: tuple[core.JaxprEqn, ...],
    ) -> list[Value]:
        jaxpr = closed.jaxpr if hasattr(closed, "jaxpr") else closed
        values = {v: _given(data, v.aval) for v, data in zip(jaxpr.constvars, getattr(closed, "consts", ()))}
        values.update(zip(jaxpr.invars, arguments))

        def read(atom: core.Var | core.Literal) -> Value:
            return _given(atom.val, atom.aval) if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            node = Node(equation, [read(atom) for atom in equation.invars], callers)
            values.update(zip(equation.outvars, self._add(node, nodes)))
        return [read(atom) for atom in jaxpr.outvars]

    def _add(self, node: Node, nodes: list[Node]) -> list[Value]:
        inside = (*node.callers, node.equation)
        if (held_in := jaxprs.CALLS.get(node.name)) and self.opens(node.equation):
            return self._call(node.params[held_in], node.inputs, nodes, inside)
        node.is_constant = not node.equation.effects and all(value.is_constant for value in node.inputs)
        node.outputs = [Value(variable.aval, node.is_constant, node) for variable in node.equation.outvars]
        if not node.is_constant and self.opens(node.equation):
            if function := self.rewrite(node):
                shapes = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in node.inputs]
                with node.source():  # a new function, since JAX would hand back an earlier trace with its lines
                    replacement = jax.make_jaxpr(lambda *operands: function(*operands))(*shapes)
                return self._call(replacement, node.inputs, nodes, inside)
            node.bodies = self._bodies(node, inside)
        nodes.append(node)
        return node.outputs

    def _bodies(self, node: Node, inside: tuple[core.JaxprEqn, ...]) -> list[Body]:
        params, inputs = node.params, node.inputs

        def variables(avals: Sequence[AbstractValue]) -> list[Value]:
            return [Value(aval, producer=node, name="loop variable") for aval in avals]

        if node.name == "cond":
            return [self.body(branch, inputs[1:], [], inside) for branch in params["branches"]]
        if node.name == "scan":
            count = scan_counts(params)[0]
            return [self.body(params["jaxpr"], inputs[:count], variables(params["jaxpr"].in_avals[count:]), inside)]
        if node.name == "while":
            middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            carry = variables([value.aval for value in inputs[end:]])
            return [
                self.body(params["cond_jaxpr"], inputs[:middle], carry, inside),
                self.body(params["body_jaxpr"], inputs[middle:end], carry, inside),
            ]
        return []
