"""`checks="nan"`: end a call at the first NaN or infinity that a line of the user's makes.

What one call or operator of the user's does inside is its own affair, as when logsumexp starts from -inf. Its results
are checked, and blamed on it unless its operands already had the same flaw.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Never

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.locations import is_users
from barejax.transforms.arrays import Tensor
from barejax.transforms.failures import fail_if
from barejax.transforms.inliner import Node, Value, inline
from barejax.transforms.walker import Walker


def _is_inexact(value: Value) -> bool:
    return hasattr(value.aval, "dtype") and bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _site(node: Node) -> Hashable:
    """The instructions of the user's code that were running when the node was made."""
    traceback = node._traceback()
    frames = zip(*traceback.raw_frames()) if traceback else ()
    return tuple(x for x in frames if is_users(x[0].co_filename))


class _Checker(Walker[None, Never]):
    def __init__(self) -> None:
        super().__init__()
        self._site = functools.cache(_site)
        self._operands: dict[Value, dict[Value, None]] = {}  # of a value's whole site, as an ordered set

    def enters(self, node: Node) -> bool:
        inner = (x for body in node.bodies for x in body.walk() if not x.is_constant)
        return any(self._site(x) != self._site(node) for x in inner)

    def apply(self, node: Node) -> Sequence[Tensor]:
        results, site = super().apply(node), self._site(node)
        operands: dict[Value, None] = {}
        for value in node.inputs:
            is_inside = value in self._operands and value.producer and self._site(value.producer) == site
            operands |= self._operands[value] if is_inside else dict.fromkeys([value] * _is_inexact(value))
        for value, data in zip(node.outputs, results):
            self._operands[value] = operands
            if _is_inexact(value) and any(user is None or self._site(user) != site for user in value.users):
                self._check(node, data, list(operands))
        return results

    def _check(self, node: Node, result: Tensor, operands: Sequence[Value]) -> None:
        varying = [self.read(value) for value in operands if not value.is_constant]
        constants = [np.asarray(self.read(value)).astype(complex) for value in operands if value.is_constant]

        def fresh(flaw: Callable[[Tensor], Array], excuse: Callable[[Tensor], Array]) -> Array:
            found = flaw(result)
            for operand in varying:
                found &= ~jnp.any(excuse(operand))
            return found

        fail_if(fresh(jnp.isnan, jnp.isnan), "a NaN was made", node.location)
        if not any(np.isinf(constant).any() for constant in constants):  # as in a mask, it is meant
            fail_if(fresh(jnp.isinf, lambda x: ~jnp.isfinite(x)), "an infinity was made", node.location)


def with_nan_checks(traced: jax.stages.Traced) -> jax.stages.Traced:
    body = inline(traced.jaxpr)
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in traced.jaxpr.in_avals]
    return jax.jit(lambda *arguments: _Checker().run(body, arguments), keep_unused=True).trace(*types)
