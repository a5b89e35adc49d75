"""Traces a Python function to StableHLO, and turns what goes wrong in it into one clear message."""

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import export, lax
from jax._src.interpreters import mlir as jax_mlir

from barejax.errors import BarejaxError, CompileError, summary
from barejax.frontends.calling import Tree, is_key, without_key_type
from barejax.frontends.jax.size_tests import sound_size_tests
from barejax.frontends.python import convert, needs_conversion
from barejax.locations import raised_at

_TRAINING = re.compile(
    r"InvalidRngError.*dropout|ModifyScopeVariableError|TraceContextError|Dropout requires a key"
    r"|`deterministic` is False|No `deterministic` argument|No `use_running_average` argument|unbound axis name",
    re.IGNORECASE | re.DOTALL,
)
_BOUNDED = re.compile(
    r"InconclusiveDimension|shape polymorphi|polymorphic shape|symbolic dimension|_DimExpr", re.IGNORECASE
)


class FlatFunction:
    """A function of pytrees as a function of arrays, in which a random key is its data."""

    def __init__(self, function: Callable[..., Any], arguments: Tree, examples: Sequence[Any]) -> None:
        self.function, self.arguments = function, arguments
        self.results: Tree | None = None
        self._key_types = [example.dtype if is_key(example) else None for example in examples]
        self._converted = False

    def __call__(self, *arrays: Any) -> list[Any]:
        typed = [x if t is None else jax.random.wrap_key_data(x, impl=t._impl) for x, t in zip(arrays, self._key_types)]
        returned = self.function(*self.arguments.join(typed))
        self.results, results = Tree.split(jax.tree.map(_size_as_array, returned))
        return [without_key_type(result) for result in results]

    def trace(self, types: Sequence[Any], order: Sequence[int] = ()) -> Any:
        """Python's own control flow is tried first. `order` moves these results to the front."""

        def attempt() -> Any:
            return jax.jit(lambda *arrays: reordered(self(*arrays), order), keep_unused=True).trace(*types)

        with explained(), sound_size_tests():
            try:
                return attempt()
            except Exception as error:
                if self._converted or not needs_conversion(error):
                    raise
            self.function, self._converted = convert(self.function), True
            return attempt()


def _size_as_array(leaf: Any) -> Any:
    return jnp.asarray(leaf) if export.is_symbolic_dim(leaf) else leaf


def reordered(items: Sequence[Any], order: Sequence[int]) -> list[Any]:
    if len(items) < len(order):
        raise CompileError(f"the state has {len(order)} arrays, and the function returns only {len(items)}")
    return [items[i] for i in order] + list(items[len(order) :])


def stablehlo_text(traced: Any) -> str:
    # JAX caches the lowering of control flow, and then gives every operation in it the line of the loop.
    added = {lax.cond_p, lax.while_p, lax.scan_p} - jax_mlir._uncacheable_primitives
    jax_mlir._uncacheable_primitives.update(added)
    try:
        with explained():
            module = traced.lower(lowering_platforms=("cpu",)).compiler_ir()
    finally:
        jax_mlir._uncacheable_primitives.difference_update(added)
    return module.operation.get_asm(enable_debug_info=True)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except BarejaxError as error:
        error.__notes__ = []  # JAX's remark on its own frames
        raise
    except Exception as error:
        kind, message = type(error).__name__, summary(error)
        if _TRAINING.search(f"{kind} {error}") and ("axis name" not in message or _in_batch_norm(error)):
            message = (
                f"the model is in training mode, where it draws random numbers or updates its statistics ({message})\n"
                "  try: train=False or deterministic=True (Flax), model.eval() (NNX), eqx.nn.inference_mode (Equinox)"
            )
        elif "unbound axis name" in message:
            message = f"a collective needs several devices, and barejax compiles for one ({message})"
        elif _BOUNDED.search(f"{kind} {error}"):
            message = (
                f"the function depends on a bounded size in a way that is not supported ({message})\n"
                "  try: variants= traces each size on its own, and allows any use of it"
            )
        else:
            message = f"the function failed while it was traced: {message}"
        raise CompileError(message, raised_at(error)) from error


def _in_batch_norm(error: Exception) -> bool:
    return any("norm" in frame.filename.rpartition("/")[2] for frame in traceback.extract_tb(error.__traceback__))
