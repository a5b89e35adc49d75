"""Applies a model's operators in order, each through its rule, while JAX traces them."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from barejax.errors import CompileError
from barejax.frontends.models import Unsupported, describe_types, require
from barejax.frontends.tflite.layer import Layer, State
from barejax.frontends.tflite.operators import RULES, control
from barejax.frontends.tflite.reader import MAX_OPERATORS, Operator, Subgraph
from barejax.frontends.tflite.variables import Variables
from barejax.transforms.int8.fixed_point import Array

MAX_NESTING = 8


class Interpreter:
    def __init__(self, path: Path, subgraphs: Sequence[Subgraph]) -> None:
        self.path = path
        self.subgraphs = subgraphs
        self._refuse_unknown_operators()
        self.variables = Variables(subgraphs)
        self._nesting = 0
        self._applied = 0

    def initial_state(self) -> list[np.ndarray]:
        """The variables, after the subgraphs that the model runs only once."""
        state: State = list(self.variables.zeros())
        for graph_index, graph in enumerate(self.subgraphs):
            for number, operator in enumerate(graph.operators):
                if operator.name == "CALL_ONCE":
                    with self._blame(graph_index, number), jax.ensure_compile_time_eval():
                        require(graph_index == 0, "it is supported only in the main graph")
                        self._call(operator.options.get("InitSubgraphIndex", 0), [], state)
        return [np.array(value) for value in state]

    def run(self, arguments: Sequence[Array], state: State) -> list[Array]:
        """The model's outputs. It updates `state`."""
        self._applied = 0
        return self._run(0, arguments, state)

    def _run(self, graph_index: int, arguments: Sequence[Array], state: State) -> list[Array]:
        graph, slots = self.subgraphs[graph_index], self.variables.slots
        values = {i: tensor.data for i, tensor in enumerate(graph.tensors) if tensor.data is not None}
        values.update(zip(graph.inputs, arguments))

        def read(index: int) -> Array | None:
            is_state = (graph_index, index) in slots and graph.tensors[index].is_variable
            return state[slots[graph_index, index]] if is_state else values.get(index)

        for number, operator in enumerate(graph.operators):
            with self._blame(graph_index, number), jax.named_scope(f"layer:{number}:{operator.name}"):
                require(all(i < 0 or read(i) is not None for i in operator.inputs), "nothing writes one of its inputs")
                layer = Layer(
                    [graph.tensors[i] if i >= 0 else None for i in operator.inputs],
                    [read(i) for i in operator.inputs],
                    [graph.tensors[i] for i in operator.outputs],
                    operator.options,
                    state,
                    {n: slots[graph_index, i] for n, i in enumerate(operator.inputs) if (graph_index, i) in slots},
                    self._call,
                )
                values.update(zip(operator.outputs, self._apply(operator, layer)))
        if any(read(i) is None for i in graph.outputs):
            raise CompileError(f"{self.path.name} is damaged: nothing writes one of its outputs")
        return [read(i) for i in graph.outputs]

    def _call(self, graph_index: int, arguments: Sequence[Array], state: State) -> list[Array]:
        require(0 < graph_index < len(self.subgraphs), f"there is no subgraph {graph_index} for it to call")
        require(self._nesting < MAX_NESTING, f"subgraphs are nested more than {MAX_NESTING} deep")
        graph = self.subgraphs[graph_index]
        wanted, given = describe_types([graph.tensors[i] for i in graph.inputs]), describe_types(arguments)
        require(wanted == given, f"it passes {given} to a subgraph that takes {wanted}")
        self._nesting += 1
        try:
            return self._run(graph_index, arguments, state)
        finally:
            self._nesting -= 1

    def _apply(self, operator: Operator, layer: Layer) -> list[Array]:
        self._applied += 1
        require(self._applied <= MAX_OPERATORS, f"with its subgraphs, the model has over {MAX_OPERATORS:,} operators")
        # Shapes are often worked out by operators, and their users need them as constants.
        is_constant = operator.name not in control.RULES and not any(isinstance(v, jax.Array) for v in layer.values)
        with jax.ensure_compile_time_eval() if is_constant else contextlib.nullcontext(), np.errstate(all="ignore"):
            results = RULES[operator.name](layer)
        results = results if isinstance(results, list) else [results]
        if is_constant:
            results = [np.asarray(result) for result in results]
        wanted, found = describe_types(layer.outputs), describe_types(results)
        require(wanted == found, f"it gives {found}, but the file declares {wanted}")
        return results

    @contextlib.contextmanager
    def _blame(self, graph_index: int, number: int) -> Iterator[None]:
        try:
            yield
        except (Unsupported, TypeError, ValueError, IndexError, ArithmeticError) as error:
            # All but the first are how JAX and NumPy reject operands that do not fit together.
            reason = str(error) if isinstance(error, Unsupported) else f"it is malformed: {error}"
            raise CompileError(
                f"{self.path.name}: {self._describe(graph_index, number)}: {reason.splitlines()[0]}"
            ) from None

    def _describe(self, graph_index: int, number: int) -> str:
        operator = self.subgraphs[graph_index].operators[number]
        name = f"custom operator {operator.custom_name!r}" if operator.name == "CUSTOM" else operator.name
        return f"layer {number + 1}{f' of subgraph {graph_index}' if graph_index else ''} ({name})"

    def _refuse_unknown_operators(self) -> None:
        first_uses: dict[tuple[str, str], str] = {}
        for graph_index, graph in enumerate(self.subgraphs):
            for number, operator in enumerate(graph.operators):
                if operator.name not in RULES:
                    first_uses.setdefault((operator.name, operator.custom_name), self._describe(graph_index, number))
        if first_uses:
            uses = list(first_uses.values())
            listing = "\n  ".join(uses[:10] + [f"and {len(uses) - 10} more"] * (len(uses) > 10))
            raise CompileError(f"{self.path.name} has operators that are not supported:\n  {listing}")
