"""Applies a model's operators in order, each through its rule, while JAX traces them."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from barejax.capture.tflite.layer import Layer, Unsupported, require
from barejax.capture.tflite.operators import RULES
from barejax.capture.tflite.reader import Operator, Subgraph, Tensor
from barejax.errors import CompileError
from barejax.quantization.fixed_point import Array

State = dict[Hashable, Array]


@dataclass(frozen=True)
class Variable:
    tensor: Tensor
    initial: np.ndarray


class Interpreter:
    def __init__(self, path: Path, subgraphs: Sequence[Subgraph]) -> None:
        self.path = path
        self.subgraphs = subgraphs
        self.variables: dict[Hashable, Variable] = {}
        self._refuse_unknown_operators()

    def run(self, graph_index: int, arguments: Sequence[Array], state: State) -> list[Array]:
        """The outputs of a subgraph. It updates `state`."""
        graph = self.subgraphs[graph_index]
        values = {i: tensor.data for i, tensor in enumerate(graph.tensors) if tensor.data is not None}
        values.update(zip(graph.inputs, arguments))
        for number, operator in enumerate(graph.operators):
            with self._blame(graph_index, number), jax.named_scope(f"layer:{number}:{operator.name}"):
                require(all(i < 0 or i in values for i in operator.inputs), "it reads a tensor that nothing wrote")
                layer = Layer(
                    [graph.tensors[i] if i >= 0 else None for i in operator.inputs],
                    [values.get(i) for i in operator.inputs],
                    [graph.tensors[i] for i in operator.outputs],
                    [graph.tensors[i] for i in operator.intermediates],
                    operator.options,
                )
                values.update(zip(operator.outputs, self._apply(operator, layer)))
        if not all(i in values for i in graph.outputs):
            raise CompileError(f"{self.path.name} is damaged: nothing writes one of its outputs")
        return [values[i] for i in graph.outputs]

    def _apply(self, operator: Operator, layer: Layer) -> list[Array]:
        results = RULES[operator.name](layer)
        results = results if isinstance(results, list) else [results]
        wanted, found = ([f"{x.dtype}{list(x.shape)}" for x in arrays] for arrays in (layer.outputs, results))
        require(wanted == found, f"it gives {', '.join(found)}, but the file declares {', '.join(wanted)}")
        return results

    @contextlib.contextmanager
    def _blame(self, graph_index: int, number: int) -> Iterator[None]:
        try:
            yield
        except (Unsupported, TypeError, ValueError, IndexError, ArithmeticError) as error:
            # All but the first are how JAX and NumPy reject operands that do not fit together.
            reason = str(error) if isinstance(error, Unsupported) else f"it is malformed: {str(error).splitlines()[0]}"
            raise CompileError(f"{self.path.name}: {self._describe(graph_index, number)}: {reason}") from None

    def _describe(self, graph_index: int, number: int) -> str:
        operator = self.subgraphs[graph_index].operators[number]
        name = f"custom operator {operator.custom_name!r}" if operator.name == "CUSTOM" else operator.name
        return f"operator {number}{f' of subgraph {graph_index}' if graph_index else ''} ({name})"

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
