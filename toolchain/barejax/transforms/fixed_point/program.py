"""A jaxpr with its calls inlined and its constants folded, so that each tensor can be given a format of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import source_info_util
from jax.extend import core

from barejax.locations import Location
from barejax.transforms import jaxprs
from barejax.transforms.fixed_point.rewrites import find_rewrite

_WIDE_TYPES = ("int64", "uint64", "float64", "complex128")


@dataclass(eq=False)
class Tensor:
    number: int
    shape: tuple[int, ...]
    dtype: Any
    origin: str = ""  # the operation that makes it, or the name of a port
    traceback: Any = None
    constant: Any = None
    users: list[str] = field(default_factory=list)  # the operations that read it

    @property
    def is_float(self) -> bool:
        return bool(jnp.issubdtype(self.dtype, jnp.floating))

    @property
    def location(self) -> Location | None:
        return jaxprs.users_line(self.traceback)


@dataclass(eq=False)
class Step:
    primitive: core.Primitive
    params: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]
    traceback: Any
    bodies: list[Body] = field(default_factory=list)  # they read outer tensors directly

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def location(self) -> Location | None:
        return jaxprs.users_line(self.traceback)

    def bind(self, *operands: Any, **changes: Any) -> list[Any]:
        return jaxprs.bind(self.primitive, self.params | changes, operands)


@dataclass(eq=False)
class Body:
    inputs: list[Tensor]
    steps: list[Step]
    outputs: list[Tensor]

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.walk()


class Program:
    def __init__(self, jaxpr: core.ClosedJaxpr, input_names: Sequence[str]) -> None:
        self._traced_with_x64 = jax.config.read("jax_enable_x64")
        self.tensors: list[Tensor] = []
        inputs = [self.new_tensor(aval, name) for aval, name in zip(jaxpr.in_avals, input_names)]
        with jax.experimental.enable_x64():
            self.body = self._body(jaxpr, [], inputs, None)

    def new_tensor(self, like: Any, origin: str, traceback: Any = None) -> Tensor:
        self.tensors.append(Tensor(len(self.tensors), like.shape, like.dtype, origin, traceback))
        return self.tensors[-1]

    def _constant(self, value: Any, like: Any) -> Tensor:
        tensor = self.new_tensor(like, "constant")
        tensor.constant = np.asarray(value, like.dtype) if isinstance(like.dtype, np.dtype) else value
        return tensor

    def _body(self, jaxpr: core.ClosedJaxpr, outer: list[Tensor], inputs: list[Tensor], caller: Any) -> Body:
        steps: list[Step] = []
        outputs = self._inline(jaxpr, outer + inputs, steps, caller)
        needed, kept = set(outputs), []
        for tensor in outputs:
            tensor.users.append("result")
        for step in reversed(steps):
            if needed.intersection(step.outputs) or not step.outputs:
                kept.append(step)
                needed.update(step.inputs)
                for tensor in step.inputs:
                    tensor.users.append(step.name)
                    if tensor.constant is not None:
                        tensor.traceback = step.traceback
        return Body(inputs, kept[::-1], outputs)

    def _inline(self, closed: Any, arguments: list[Tensor], steps: list[Step], caller: Any) -> list[Tensor]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = [self._constant(x, v.aval) for v, x in zip(jaxpr.constvars, getattr(closed, "consts", ()))]
        tensors = dict(zip([*jaxpr.constvars, *jaxpr.invars], constants + arguments))
        # JAX traces a library function once, so its own tracebacks are those of its first caller.
        is_library = caller and not source_info_util.is_user_filename(jaxpr.debug_info.func_filename or jax.__file__)

        def read(atom: Any) -> Tensor:
            return self._constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else tensors[atom]

        for equation in jaxpr.eqns:
            traceback = caller if is_library else equation.source_info.traceback or caller
            step = Step(equation.primitive, equation.params, [read(v) for v in equation.invars], [], traceback)
            tensors.update(zip(equation.outvars, self._add(step, equation, steps)))
        return [read(atom) for atom in jaxpr.outvars]

    def _add(self, step: Step, equation: Any, steps: list[Step]) -> list[Tensor]:
        avals = [variable.aval for variable in equation.outvars]
        if all(tensor.constant is not None for tensor in step.inputs) and not equation.effects:
            # A literal inside a call takes its type from this setting.
            is_wide = any(str(x.dtype) in _WIDE_TYPES for x in [*step.inputs, *avals])
            with jax.experimental.enable_x64(is_wide or self._traced_with_x64):
                return list(map(self._constant, step.bind(*(tensor.constant for tensor in step.inputs)), avals))
        if step.name in jaxprs.CALLS:
            return self._inline(step.params[jaxprs.CALLS[step.name]], step.inputs, steps, step.traceback)
        if any(tensor.is_float for tensor in step.inputs) and (rewrite := self._rewrite(step)):
            shapes = [jax.ShapeDtypeStruct(tensor.shape, tensor.dtype) for tensor in step.inputs]
            with source_info_util.user_context(step.traceback):
                return self._inline(jax.make_jaxpr(rewrite)(*shapes), step.inputs, steps, step.traceback)
        step.outputs = [self.new_tensor(aval, step.name, step.traceback) for aval in avals]
        step.bodies = self._bodies(step)
        steps.append(step)
        return step.outputs

    @staticmethod
    def _rewrite(step: Step) -> Callable[..., Any] | None:
        return find_rewrite(step.name, step.params, [tensor.constant for tensor in step.inputs])

    def _bodies(self, step: Step) -> list[Body]:
        params, body = step.params, functools.partial(self._body, caller=step.traceback)

        def carried(avals: Sequence[Any]) -> list[Tensor]:
            return [self.new_tensor(aval, "loop variable", step.traceback) for aval in avals]

        if step.name == "cond":
            return [body(branch, step.inputs[1:], []) for branch in params["branches"]]
        if step.name == "scan":
            count = params["num_consts"]
            return [body(params["jaxpr"], step.inputs[:count], carried(params["jaxpr"].in_avals[count:]))]
        if step.name == "while":
            middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            carry = carried(step.inputs[end:])
            return [
                body(params["cond_jaxpr"], step.inputs[:middle], carry),
                body(params["body_jaxpr"], step.inputs[middle:end], carry),
            ]
        return []
