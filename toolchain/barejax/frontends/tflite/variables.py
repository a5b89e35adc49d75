"""Finds a model's state: its variable tensors and its resource variables."""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from barejax.frontends.tflite.reader import Subgraph, Tensor

# Where the operators that use a resource variable have its value.
_VALUES = {"ASSIGN_VARIABLE": lambda op: op.inputs[1:2], "READ_VARIABLE": lambda op: op.outputs[:1]}


class Variables:
    def __init__(self, subgraphs: Sequence[Subgraph]) -> None:
        self.tensors: list[Tensor] = []
        # The place in the state of each tensor that is a variable or a handle to one, by subgraph and index.
        self.slots: dict[tuple[int, int], int] = {}
        self._places: dict[Hashable, int] = {}
        for graph_index, graph in enumerate(subgraphs):
            self._collect(graph_index, graph)

    def zeros(self) -> list[np.ndarray]:
        """Each variable at a real value of 0."""
        return [
            np.full(t.shape, t.zero_points[0] if t.dtype == np.int8 and len(t.zero_points) else 0).astype(t.dtype)
            for t in self.tensors
        ]

    def _collect(self, graph_index: int, graph: Subgraph) -> None:
        handles = {}
        for operator in graph.operators:
            if operator.name == "VAR_HANDLE" and operator.outputs:
                handles[operator.outputs[0]] = operator.options.get("Container"), operator.options.get("SharedName")
            for position, index in enumerate(operator.inputs):
                if position == 0 and index in handles and operator.name in _VALUES:
                    for value in _VALUES[operator.name](operator):
                        tensor = dataclasses.replace(graph.tensors[value], name=graph.tensors[index].name)
                        self._add((graph_index, index), handles[index], tensor)
                elif index >= 0 and graph.tensors[index].is_variable:
                    self._add((graph_index, index), (graph_index, index), graph.tensors[index])

    def _add(self, reference: tuple[int, int], identity: Hashable, tensor: Tensor) -> None:
        if identity not in self._places:
            self._places[identity] = len(self.tensors)
            self.tensors.append(tensor)
        self.slots[reference] = self._places[identity]
