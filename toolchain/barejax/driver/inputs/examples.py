"""A function or a model with its inputs: the examples to compile it for, and the samples to run it on."""

from __future__ import annotations

import inspect
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import export

from barejax.driver.inputs import formats
from barejax.driver.inputs.arguments import Arguments, Slot, read_arguments
from barejax.driver.inputs.specs import parse_spec
from barejax.errors import CompileError
from barejax.frontends.calling import Tree, is_key
from barejax.support import dtypes
from barejax.support.signature import Leaf

if TYPE_CHECKING:
    from barejax.driver.program import Program


@dataclass(frozen=True)
class Samples:
    """Where the state is given only once, each call after the first takes it from the call before."""

    leaves: list[list[Any]]  # for each call
    tree: Tree
    states: tuple[int, ...] = ()  # the leaves that the first results stand for, in the order of those results
    is_carried: bool = False
    expected: np.ndarray | None = None  # the one output of each call, from a file
    notes: Sequence[str] = ()
    drawn: Sequence[str] = ()  # the leaves that are random
    entries: Sequence[int] = (0,)  # those that each sample calls, in order

    @property
    def carried(self) -> tuple[int, ...]:
        return self.states if self.is_carried else ()

    def arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """For an object, a tuple of them for each method."""
        return self.tree.join(leaves)


def _random(leaf: Leaf, shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    formats.check_size(math.prod(shape) * leaf.dtype.itemsize, leaf.name)
    if leaf.dtype.kind in "iub":
        # Wide integers are usually indices or trip counts.
        low, high = dtypes.limits(leaf.dtype) if leaf.dtype.itemsize <= 2 else (0, 3)
        return np.asarray(generator.integers(low, high, shape, endpoint=True)).astype(leaf.dtype)
    real, imaginary = generator.standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary if leaf.dtype.kind == "c" else real).astype(leaf.dtype)


def slot_of(name: str, example: Any, is_state: bool) -> Slot:
    if is_key(example):
        return Slot(name, Leaf(name, example.shape, dtypes.U32), np.array([None]), is_state)
    if isinstance(example, jax.ShapeDtypeStruct):
        is_symbolic = any(map(export.is_symbolic_dim, example.shape))
        shape = tuple(1 if export.is_symbolic_dim(size) else size for size in example.shape)
        symbolic = tuple(map(str, example.shape)) if is_symbolic else None
        return Slot(name, Leaf(name, shape, np.dtype(example.dtype), symbolic_shape=symbolic), None, is_state)
    values = np.asarray(example)
    if values.dtype.kind not in "biufcV":
        raise CompileError(f"the example for {name} holds {values.dtype}, not numbers")
    values = values.astype(jax.dtypes.canonicalize_dtype(values.dtype))
    return Slot(name, Leaf(name, values.shape, values.dtype), values[None], is_state)


class Source(ABC):
    """`barejax.compile(source.subject, *source.examples, **source.options)` compiles it."""

    subject: object
    examples: tuple[object, ...] = ()
    options: Mapping[str, Any] = {}

    def __init__(self, inputs: Sequence[str], decimal: str | None, seed: int, state: Sequence[int] = ()) -> None:
        self._inputs, self._decimal, self._seed, self._state = inputs, decimal, seed, state

    @abstractmethod
    def samples(self, program: Program) -> Samples: ...

    @abstractmethod
    def calibration(self, inputs: Sequence[str]) -> list[tuple[object, ...]]: ...

    def _samples(self, given: Arguments, tree: Tree, program: Program | None, kept: dict[int, object]) -> Samples:
        """Draw what no file or example gives. Sizes that vary are tried at each variant, or at 1 and the bound."""
        dimensions = program.library.signature.dimensions if program else ()
        sizes: list[dict[str, int]] = [{}]
        if all(slot.values is None for slot in given.slots if slot.leaf and slot.leaf.symbolic_shape):
            choices = itertools.product(*(d.variants or sorted({1, d.bound}) for d in dimensions))
            sizes = [dict(zip((d.name for d in dimensions), choice)) for choice in choices]
        generator, calls = np.random.default_rng(abs(self._seed)), []
        for number in range(max(given.count, len(sizes))):
            leaves = []
            for index, slot in enumerate(given.slots):
                assert slot.leaf
                if index in kept:
                    leaves.append(kept[index])
                elif slot.values is not None:
                    leaves.append(slot.values[number % len(slot.values), ...])
                elif slot.leaf.symbolic_shape and not sizes[0]:
                    raise CompileError(f"{slot.name} varies in size, so it needs a file as the other inputs have")
                else:
                    values = _random(slot.leaf, slot.leaf.shape_at(sizes[number % len(sizes)]), generator)
                    leaves.append(np.zeros_like(values) if slot.is_state else values)
            calls.append(leaves)
        states = [index for index, slot in enumerate(given.slots) if slot.is_state]
        if self._state:
            states.sort(key=lambda index: self._state.index(tree.paths[index][0].idx))
        given_once = all(slot.values is None or len(slot.values) == 1 for slot in given.slots if slot.is_state)
        drawn = [slot.name for slot in given.slots if slot.values is None and not slot.is_state]
        return Samples(calls, tree, tuple(states), given_once and len(sizes) == 1, given.expected, given.notes, drawn)

    def _calibration(self, inputs: Sequence[str], slots: list[Slot], tree: Tree) -> list[tuple[object, ...]]:
        given = read_arguments(inputs, [replace(slot, is_fixed=True) for slot in slots], decimal=self._decimal)
        if missing := [slot.name for slot in given.slots if slot.values is None and not slot.is_state]:
            raise CompileError(f"--calibration needs a file of real data for {', '.join(missing)}")
        samples = self._samples(given, tree, None, {})
        return [samples.arguments(leaves) for leaves in samples.leaves]


def positional_names(function: Callable[..., object], spare: int) -> tuple[list[str], int]:
    """The names of the positional parameters, and how many of them have no default."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    extra = [f"{p.name}{number}" for p in parameters if p.kind == p.VAR_POSITIONAL for number in range(spare)]
    return [p.name for p in positional] + extra, sum(p.default is p.empty for p in positional)


class FunctionSource(Source):
    def __init__(
        self,
        function: Callable[..., object],
        examples: Any,
        state: Sequence[int],
        inputs: Sequence[str],
        decimal: str | None,
        seed: int,
    ) -> None:
        super().__init__(inputs, decimal, seed, state)
        self.subject = function
        names, required = positional_names(function, spare=64)
        arrays: list[Any] = []
        if examples is None:
            slots = [Slot(name, is_state=i in state, takes_rows=bool(state)) for i, name in enumerate(names)]
            self._given = read_arguments(inputs, slots[:required], slots[required:], decimal)
            self._tree = Tree.split(tuple(range(len(self._given.slots))))[0]
        else:
            examples = tuple(examples) if type(examples) in (tuple, list) else (examples,)
            names += [f"arg{position}" for position in range(len(names), len(examples))]
            self._tree, arrays = Tree.split(examples)
            slots = []
            for (first, *rest), example in zip(self._tree.paths, arrays):
                name = ".".join([names[first.idx], *(jax.tree_util.keystr((key,), simple=True) for key in rest)])
                slots.append(slot_of(name, example, first.idx in state))
            self._given = read_arguments(inputs, slots, decimal=decimal)
        self.examples = self._settle(slots, arrays)

    def _settle(self, slots: Sequence[Slot], arrays: Sequence[Any]) -> Any:
        """The examples. Those of `arrays` that no input replaces stay as they were: weakly typed scalars, or keys."""
        unchanged = {index: array for index, array in enumerate(arrays) if self._given.slots[index] is slots[index]}
        self._kept = {index: array for index, array in unchanged.items() if slots[index].values is not None}
        scope = next((d.scope for x in unchanged.values() for d in np.shape(x) if export.is_symbolic_dim(d)), None)
        scope = scope or export.SymbolicScope()
        return self._tree.join(
            [unchanged[i] if i in unchanged else self._example(slot, scope) for i, slot in enumerate(self._given.slots)]
        )

    @staticmethod
    def _example(slot: Slot, scope: export.SymbolicScope) -> object:
        assert slot.leaf
        if jax.dtypes.canonicalize_dtype(slot.leaf.dtype) != slot.leaf.dtype:
            jax.config.update("jax_enable_x64", True)  # a 64-bit type was asked for by name
        if not slot.leaf.symbolic_shape:
            return (
                jax.ShapeDtypeStruct(slot.leaf.shape, slot.leaf.dtype) if slot.values is None else slot.values[0, ...]
            )
        try:
            shape = export.symbolic_shape(", ".join(slot.leaf.symbolic_shape), scope=scope)
        except ValueError:
            raise CompileError(f"cannot read the sizes of {slot.name}: {', '.join(slot.leaf.symbolic_shape)}") from None
        return jax.ShapeDtypeStruct(shape, slot.leaf.dtype)

    def samples(self, program: Program) -> Samples:
        return self._samples(self._given, self._tree, program, self._kept)

    def calibration(self, inputs: Sequence[str]) -> list[tuple[object, ...]]:
        return self._calibration(inputs, self._given.slots, self._tree)


class ModelSource(Source):
    """A model file fixes the types, so its inputs are read once it has been compiled."""

    def __init__(self, path: Path, inputs: Sequence[str], decimal: str | None, seed: int) -> None:
        super().__init__(inputs, decimal, seed)
        self.subject = path
        # A type for each input settles the dimensions that the file leaves open.
        typed = [spec for spec in map(parse_spec, inputs) if spec.shape is not None and not spec.name]
        is_whole = all(isinstance(size, int) for spec in typed for size in spec.shape or ())
        if path.suffix.lower() in (".onnx", ".keras") and len(typed) == len(inputs) and is_whole:
            self.examples = tuple(jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in typed)

    @staticmethod
    def _slots(program: Program) -> list[Slot]:
        slots = []
        for leaf, example in zip(
            program.library.signature.inputs, jax.tree.leaves(program.captured.examples), strict=True
        ):
            slot = slot_of(leaf.name, example, leaf.is_state)
            is_fixed_point = slot.leaf and slot.leaf.dtype != leaf.dtype  # the call then takes floats
            values = slot.values if leaf.is_state else None
            slots.append(replace(slot, leaf=slot.leaf if is_fixed_point else leaf, values=values, is_fixed=True))
        return slots

    def samples(self, program: Program) -> Samples:
        given = read_arguments(self._inputs, self._slots(program), decimal=self._decimal)
        return self._samples(given, program.captured.arguments, program, {})

    def calibration(self, inputs: Sequence[str]) -> list[tuple[object, ...]]:
        from barejax.driver.compiler import compile

        program = compile(self.subject, *self.examples, target="host")
        return self._calibration(inputs, self._slots(program), program.captured.arguments)
