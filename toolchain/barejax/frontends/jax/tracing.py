"""Traces a Python function to StableHLO, and turns what goes wrong in it into one clear message."""

from __future__ import annotations

import contextlib
import itertools
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import BarejaxError, CompileError, summary
from barejax.frontends import python
from barejax.frontends.calling import Tree, is_key, without_key_type
from barejax.frontends.jax.bounded_search import bounded_search
from barejax.frontends.jax.size_tests import sound_size_tests
from barejax.frontends.python.choices import Choice
from barejax.frontends.python.purity import Surroundings
from barejax.frontends.session import Refusal
from barejax.locations import raised_at
from barejax.support import jax_internals

if TYPE_CHECKING:
    from jax.stages import Traced

_TRAINING = re.compile(
    r"InvalidRngError.*dropout|ModifyScopeVariableError|TraceContextError|Dropout requires a key"
    r"|`deterministic` is False|No `deterministic` argument|No `use_running_average` argument|unbound axis name",
    re.IGNORECASE | re.DOTALL,
)
_TRACED_SIZE = re.compile(
    r"Shapes must be 1D sequences of concrete.*Tracer|arange.*argument|.num. argument of jnp", re.DOTALL
)
_UNKNOWN_SIZE = (
    "an array's size is known only at run time, so its memory cannot be planned ({})\n"
    '  try: bounds={{"n": 64}} or variants={{"n": [8, 16]}}, if the size comes from an integer argument n'
)
_BOUNDED = re.compile(
    r"InconclusiveDimension|shape polymorphi|polymorphic shape|symbolic dimension|_DimExpr", re.IGNORECASE
)


_Item = TypeVar("_Item")


class FlatFunction:
    """A function of pytrees as a function of arrays, in which a random key is its data."""

    def __init__(
        self, function: Callable[..., object], arguments: Tree, examples: Sequence[Any], can_fail: bool = True
    ) -> None:
        self.function, self.arguments, self.examples = function, arguments, examples
        self._can_fail = can_fail
        self._jax_dtypes: Sequence[
            np.dtype | None
        ] = ()  # of the results, if JAX can trace it too: callers rely on them
        self.written = python.original(function) or function  # as the user wrote it
        self.is_converted = self.written is not function
        self.results: Tree | None = None
        self.state_dtypes: Sequence[np.dtype] = ()  # of the results that replace the state
        self._unrolls = False

    def __call__(self, *arrays: jax.Array) -> list[object]:
        pairs = list(zip(arrays, self.examples))
        typed = [jax.random.wrap_key_data(x, impl=like.dtype._impl) if is_key(like) else x for x, like in pairs]
        if not self.is_converted:
            self.results, results = Tree.split(jax.tree.map(_size_as_array, self.function(*self.arguments.join(typed))))
            self._jax_dtypes = [getattr(result, "dtype", None) for result in results]
            return [without_key_type(result) for result in results]
        with python.converting(unrolls=self._unrolls):
            options = self.arguments.options
            likes = [Choice(None, options[i]) if i in options else like for i, like in enumerate(self.examples)]
            returned = self.function(*self.arguments.join(list(map(python.run_time, typed, likes))))
            self.results, results = Tree.split(returned, strings=True)
            try:
                return list(map(without_key_type, self._as_ports(results)))
            except Refusal as error:  # none of the user's lines is running
                raise (error if error.location else Refusal(str(error), python.definition(self.written))) from None

    def _as_ports(self, results: Sequence[object]) -> list[object]:
        new_state = [python.stored(x, dtype) for x, dtype in zip(results, self.state_dtypes)]
        kept = self._jax_dtypes if self._unrolls and self._can_fail else ()
        others = itertools.islice(itertools.zip_longest(results, kept), len(new_state), len(results))
        return [*new_state, *itertools.starmap(python.as_jax, others)]

    def trace(self, types: Sequence[jax.ShapeDtypeStruct], order: Sequence[int] = ()) -> Traced:
        """`order` moves these results to the front."""

        def attempt() -> Traced:
            return jax.jit(lambda *arrays: reordered(self(*arrays), order), keep_unused=True).trace(*types)

        surroundings = Surroundings(self.written, *self.arguments.fixed.values())
        try:
            with explained(), sound_size_tests(), bounded_search():
                traced = self._as_needed(attempt, surroundings, types)
                surroundings.check(traced, attempt)
                return traced
        except BaseException:
            surroundings.restore()
            raise

    def _as_needed(
        self, attempt: Callable[[], Traced], surroundings: Surroundings, types: Sequence[jax.ShapeDtypeStruct]
    ) -> Traced:
        """JAX's own tracing stands, unless it fails or the function is plain Python whose meaning it may change."""
        if self.is_converted:
            return attempt()
        is_python = not surroundings.uses_jax and not any(isinstance(x, jax.Array) for x in self.examples)
        if not self.arguments.options:
            try:
                traced = attempt()
            except Exception as error:
                if not is_python and not python.needs_conversion(error):
                    raise
            else:
                if not is_python or not self._differs_in_jax(surroundings, types):
                    return traced
                self._unrolls = True  # so that it stays as fast
            surroundings.restore()
        self.function, self.is_converted = python.convert(self.function), True
        return attempt()

    def _differs_in_jax(self, surroundings: Surroundings, types: Sequence[jax.ShapeDtypeStruct]) -> bool:
        if not surroundings.is_near_jax and any(not jnp.issubdtype(x.dtype, jnp.inexact) for x in types):
            return True
        if not surroundings.may_differ_in_jax:
            return False

        def probe(*arrays: jax.Array) -> None:
            with python.converting(unrolls=True, probes=True):
                given = [python.run_time(x, np.zeros((), x.dtype)) for x in arrays]
                python.convert(self.function)(*self.arguments.join(given))

        surroundings.restore()
        try:
            jax.eval_shape(probe, *types)
        except Refusal:
            return True
        except (TypeError, OverflowError):
            pass  # only JAX can run it
        return False


def _size_as_array(leaf: object) -> object:
    return jnp.asarray(leaf) if isinstance(leaf, jax_internals.DimensionExpression) else leaf


def reordered(items: Sequence[_Item], order: Sequence[int]) -> list[_Item]:
    if len(items) < len(order):
        raise CompileError(f"the state has {len(order)} arrays, and the function returns only {len(items)}")
    return [items[i] for i in order] + list(items[len(order) :])


def stablehlo_text(traced: Traced) -> str:
    with explained():
        module = jax_internals.stablehlo_module(traced)
    return module.operation.get_asm(enable_debug_info=True)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except BarejaxError as error:
        error.__notes__ = []  # JAX's remark on its own frames
        if isinstance(error, Refusal) and error.__cause__ and _TRACED_SIZE.search(str(error.__cause__)):
            raise CompileError(_UNKNOWN_SIZE.format(summary(error.__cause__)), error.location) from None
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
        elif _TRACED_SIZE.search(str(error)):
            message = _UNKNOWN_SIZE.format(message)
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
