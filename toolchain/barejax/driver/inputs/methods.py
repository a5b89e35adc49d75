"""An object with the inputs of its methods. Each sample calls them in turn."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax

from barejax.driver.inputs.arguments import Slot, read_arguments
from barejax.driver.inputs.examples import FunctionSource, Samples, Source, slot_of
from barejax.errors import CompileError
from barejax.frontends.calling import Tree
from barejax.frontends.objects.capture import bound_method
from barejax.support import dtypes
from barejax.support.signature import Leaf

if TYPE_CHECKING:
    from barejax.driver.program import Program

_ANNOTATED = {"float": dtypes.F32, "int": dtypes.I32, "bool": dtypes.BOOL}


def _positional(subject: Any, method: str) -> list[inspect.Parameter]:
    parameters = inspect.signature(bound_method(subject, method)).parameters.values()
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _by_method(examples: Any, parameters: Mapping[str, list[inspect.Parameter]]) -> dict[str, tuple[Any, ...]]:
    """`example_inputs()` is a dict by method, or the examples of the only one that takes any."""
    if not isinstance(examples, Mapping):
        taking = [method for method in parameters if parameters[method]]
        examples = {taking[0]: examples} if len(taking) == 1 and examples is not None else {}
    return {method: tuple(x) if type(x) in (tuple, list) else (x,) for method, x in examples.items()}


def _untyped_slot(name: str, parameter: inspect.Parameter) -> Slot:
    dtype = _ANNOTATED.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)))
    return Slot(name, None if dtype is None else Leaf(name, (), dtype), takes_rows=True)


class ObjectSource(FunctionSource):
    """An argument goes by its name, or as METHOD.NAME where several methods have one of that name."""

    def __init__(
        self,
        subject: Any,
        methods: Sequence[str],
        replayed: Sequence[str],
        examples: object,
        inputs: Sequence[str],
        decimal: str | None,
        seed: int,
    ) -> None:
        Source.__init__(self, inputs, decimal, seed)
        if unknown := [method for method in replayed if method not in methods]:
            raise CompileError(f"--replay names {unknown[0]}, which is not among the methods: {', '.join(methods)}")
        self.subject, self._entries = subject, [methods.index(method) for method in replayed or methods]
        parameters = {method: _positional(subject, method) for method in methods}
        given = _by_method(examples, parameters)
        named = {text.partition("=")[0] for text in inputs}
        for method, own in parameters.items():  # one with a default is compiled in, unless an input names it
            wanted = [
                i + 1 for i, p in enumerate(own) if p.default is p.empty or {p.name, f"{method}.{p.name}"} & named
            ]
            own[:] = own[: len(given[method]) if method in given else max(wanted, default=0)]
            if len(own) < len(given.get(method, ())):
                raise CompileError(
                    f"example_inputs() gives {method} {len(given[method])} arguments, and it takes {len(own)}"
                )
        uses = Counter(p.name for own in parameters.values() for p in own)
        self._tree, arrays = Tree.split(tuple(given.get(m, (0.0,) * len(parameters[m])) for m in methods))
        slots = []
        for (which, position, *rest), example in zip(self._tree.paths, arrays):
            method = methods[which.idx]
            parameter = parameters[method][position.idx]
            words = [method] * (uses[parameter.name] > 1 or f"{method}.{parameter.name}" in named) + [parameter.name]
            name = ".".join([*words, *(jax.tree_util.keystr((key,), simple=True) for key in rest)])
            slots.append(slot_of(name, example, False) if method in given else _untyped_slot(name, parameter))
        self._given = read_arguments(inputs, slots, decimal=decimal)
        from_examples = [
            slot if methods[path[0].idx] in given else replace(slot) for slot, path in zip(slots, self._tree.paths)
        ]
        if len(methods) > 1 and not replayed and self._given.count > 1:
            self._given.notes.append(f"each sample calls {', then '.join(methods)}; --replay chooses others")
        self.options = {"methods": dict(zip(methods, self._settle(from_examples, arrays)))}

    def samples(self, program: Program) -> Samples:
        return replace(super().samples(program), entries=self._entries)
