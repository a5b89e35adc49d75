"""Find the values that feed back into themselves, through a state or a loop. Their rounding errors add up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from barejax.support.jax_internals import scan_counts
from barejax.transforms.inliner import Body, Node, Value

SMALL = 256  # the most elements that can each have a format

MOVES = {
    *("broadcast_in_dim", "copy", "dynamic_slice", "gather", "reshape", "rev", "slice", "split", "squeeze", "tile"),
    *("transpose", "unstack", "concatenate", "dynamic_update_slice", "pad", "scatter", "stack"),
}
_EXACT = {*MOVES, "select_n", "max", "min", "neg", "abs", "complex", "real", "imag", "convert_element_type"}
_SUMS = {"add", "add_any", "sub", "reduce_sum", "cumsum", "scatter-add", "rem", "floor", "ceil", "round", "sign"}
_PRODUCTS = {"mul", "dot_general", "conv_general_dilated", "fft"}


def is_inexact(value: Value) -> bool:
    return hasattr(value.aval, "dtype") and bool(jnp.issubdtype(value.dtype, jnp.inexact))


def count(value: Value) -> int:
    return math.prod(value.shape)


@dataclass(frozen=True)
class Recursion:
    values: frozenset[Value]  # those on a cycle that has arithmetic in it
    multiplied: frozenset[Value]  # of these, the ones whose cycle has more than sums
    delicate: frozenset[Value]  # and of those, the small cycles that are no constant linear filter
    carried_states: dict[
        Value, Value
    ]  # for each variable of a scan that starts from a state and ends in it, that state


def _flows(node: Node) -> Iterator[tuple[Value, Value]]:
    if not node.bodies:
        yield from ((source, result) for source in node.inputs for result in node.outputs)
    elif node.name == "cond":
        for branch in node.bodies:
            yield from zip(branch.outputs, node.outputs)
    else:
        body = node.bodies[-1]
        carried = scan_counts(node.params)[1] if node.name == "scan" else len(body.inputs)
        yield from zip(node.inputs[len(node.inputs) - len(body.inputs) :], body.inputs)
        yield from zip(body.outputs[:carried], body.inputs)
        yield from zip(body.inputs[:carried] + body.outputs[carried:], node.outputs)


def _is_linear(node: Node) -> bool:
    return node.name in _SUMS or node.name in _PRODUCTS and sum(not x.is_constant for x in node.inputs) == 1


def find_recursion(program: Body, states: list[Value]) -> Recursion:
    """The program's first results are the new values of `states`."""
    nodes = [node for node in program.walk() if not node.is_constant]
    flows = [*zip(program.outputs, states), *(flow for node in nodes for flow in _flows(node))]
    flows = [flow for flow in flows if all(map(is_inexact, flow))]
    index = {value: i for i, value in enumerate(dict.fromkeys(value for flow in flows for value in flow))}
    ends = np.array([[index[a], index[b]] for a, b in flows], np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(flows)), tuple(ends)), shape=(len(index) + 1,) * 2)
    labels = connected_components(graph, connection="strong")[1]
    cycle = {value: int(labels[i]) for value, i in index.items()}

    arithmetic: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        label = cycle.get(node.outputs[0], -1) if node.outputs else -1
        if node.name not in _EXACT and not node.bodies and label in map(cycle.get, node.inputs):
            arithmetic[label].append(node)
    multiplied = {label for label, found in arithmetic.items() if any(node.name not in _SUMS for node in found)}
    delicate = {
        label
        for label, found in arithmetic.items()
        if not all(map(_is_linear, found)) and all(count(x) <= SMALL for node in found for x in node.inputs)
    }
    groups = (arithmetic, multiplied, delicate)
    everything, multiplying, small = (frozenset(x for x, label in cycle.items() if label in group) for group in groups)
    return Recursion(everything, multiplying, small, dict(_carried_states(program, states)))


def _carried_states(program: Body, states: list[Value]) -> Iterator[tuple[Value, Value]]:
    for state, result in zip(states, program.outputs):
        if is_inexact(state) and (loop := result.producer) and loop.name == "scan" and loop.bodies:
            (first, carried), place = scan_counts(loop.params), loop.outputs.index(result)
            if place < carried and loop.inputs[first + place] is state:
                yield loop.bodies[0].inputs[place], state
