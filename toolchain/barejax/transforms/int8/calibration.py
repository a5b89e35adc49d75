"""Traces a function, and finds the range of each of its tensors, inside loops and branches too."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Never

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.transforms.arrays import Tensor
from barejax.transforms.inliner import Body, Node, Replacement, Value, inline
from barejax.transforms.walker import Walker

RESHAPES = {"reshape", "squeeze", "broadcast_in_dim", "copy", "copy_p", "convert_element_type", "stop_gradient"}
Key = tuple[str, int]  # names a tensor in a way that holds for any batch size


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    rms: float

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    @property
    def crest(self) -> float:
        """The range, with 0, in units of the RMS value."""
        return (max(self.high, 0) - min(self.low, 0)) / self.rms if self.rms else 0.0

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


def _by_reciprocal(node: Node) -> Replacement | None:
    """A division by a statistic, as in softmax, is a product of two activations. Each row takes one division."""
    if node.name != "div" or not node.outputs[0].is_float or any(value.is_constant for value in node.inputs):
        return None
    return (lambda x, y: x * (1 / y)) if node.inputs[1].aval.size < node.inputs[0].aval.size else None


def is_reshape(node: Node) -> bool:
    return node.name in RESHAPES and len(node.inputs) == 1 and node.inputs[0].is_float and node.outputs[0].is_float


class Traced:
    def __init__(self, function: Callable[..., object], arguments: Sequence[object]) -> None:
        # A new function each time, because JAX would hand back its trace from before the weights changed.
        closed, results = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*arguments)
        self.result_tree = jax.tree.structure(results)
        self.body: Body = inline(closed, _by_reciprocal)
        self.nodes = [node for node in self.body.walk() if not node.is_constant]
        self.keys: dict[Value, Key] = {}
        self._counts: Counter[str] = Counter()
        self._name("input", self.body.inputs)
        for node in self.nodes:
            if not is_reshape(node):
                self._name(node.name, node.outputs + (node.bodies[-1].inputs if node.bodies else []))

    def _name(self, kind: str, values: Sequence[Value]) -> None:
        for value in values:
            if value.is_float and value.aval.size:
                self._counts[kind] += 1
                self.keys[value] = kind, self._counts[kind]

    def extremes(self, leaves: Sequence[Array]) -> Array:
        """For each key: the least and greatest element, the sum of squares and the number of elements."""
        walker = _Extremes(self.keys)
        walker.run(self.body, leaves)
        return jnp.array([walker.state[key] for key in sorted(self.keys.values())], np.float32).reshape(-1, 4)

    def ranges(self, by_key: dict[Key, Range]) -> dict[Value, Range]:
        """A tensor that was never reached, or that has no key, is left out."""
        ranges = {value: by_key[key] for value, key in self.keys.items() if key in by_key}
        for node in filter(is_reshape, self.nodes):
            if node.inputs[0] in ranges:
                ranges[node.outputs[0]] = ranges[node.inputs[0]]
        return ranges


class _Extremes(Walker[dict[Key, tuple[Tensor, ...]], Never]):
    def __init__(self, keys: dict[Value, Key]) -> None:
        super().__init__(dict.fromkeys(keys.values(), tuple(map(np.float32, (math.inf, -math.inf, 0, 0)))))
        self._keys = keys

    def write(self, value: Value, data: Tensor) -> None:
        super().write(value, data)
        if key := self._keys.get(value):
            x, start = jnp.asarray(data, np.float32).ravel(), tuple(map(np.float32, (math.inf, -math.inf, 0)))
            self.state[key] = (
                *_merged(self.state[key], lax.reduce((x, x, x * x), start, _merged, (0,))),
                self.state[key][3] + np.float32(x.size),
            )


def _merged(a: Sequence[Tensor], b: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return lax.min(a[0], b[0]), lax.max(a[1], b[1]), a[2] + b[2]


def summarize(keys: Sequence[Key], seen: np.ndarray) -> dict[Key, Range]:
    """From what `Traced.extremes` gave for each sample. A NaN spreads to the range."""
    low, high, (squares, count) = seen[:, :, 0].min(0), seen[:, :, 1].max(0), seen[:, :, 2:].sum(0).T
    rows = zip(keys, low.tolist(), high.tolist(), squares.tolist(), count.tolist())
    return {key: Range(a, b, math.sqrt(total / n)) for key, a, b, total, n in rows if n}


def united(ranges: Sequence[Range]) -> Range:
    return functools.reduce(lambda a, b: Range(min(a.low, b.low), max(a.high, b.high), a.rms), ranges)
