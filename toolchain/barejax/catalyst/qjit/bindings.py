"""The parts of Catalyst that are replaced while barejax traces."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import catalyst
import jax
import jax.numpy as jnp
from catalyst.api_extensions import callbacks, control_flow, differentiation, error_mitigation, function_maps
from catalyst.debug import assertion
from catalyst.tracing.contexts import GradContext
from jax.extend import source_info_util
from jax.typing import ArrayLike
from pennylane import capture
from pennylane.compiler.compiler import AvailableCompilers, available

from barejax import locations
from barejax.catalyst.qjit import control, derivatives
from barejax.catalyst.qjit.callbacks import call_back
from barejax.errors import CompileError
from barejax.frontends import python as autograph
from barejax.frontends.python import calls
from barejax.transforms import failures

for _file in (__file__, catalyst.__file__):
    source_info_util.register_exclusion(str(Path(_file).parent))

_in_qjit: ContextVar[bool] = ContextVar("in_qjit", default=False)
_skips_assertions: ContextVar[bool] = ContextVar("skips_assertions", default=False)


def is_in_qjit() -> bool:
    return _in_qjit.get()


def _call_qjit(compiled: catalyst.QJIT, *arguments: object, **options: object) -> object:
    function = compiled.original_function
    if compiled.compile_options.autograph:
        function = autograph.convert(function, arrays_are_values=True)
    token, skipping = _in_qjit.set(True), _skips_assertions.set(bool(compiled.compile_options.disable_assertions))
    try:
        return _as_converted(function)(*arguments, **options)
    finally:
        _in_qjit.reset(token)
        _skips_assertions.reset(skipping)


def _as_converted(function: Callable[..., object]) -> Callable[..., object]:
    """Converted code converts what it calls, also by way of Catalyst."""
    return calls.callable_converted(function) if autograph.is_converting() else function


def _call_vmap(mapped: function_maps.VmapCallable, *arguments: object, **options: object) -> object:
    axes = tuple(mapped.in_axes) if isinstance(mapped.in_axes, list) else mapped.in_axes
    function = _as_converted(mapped.fn)
    if mapped.axis_size is not None:
        arguments = jax.tree.map(
            lambda axis, part: _first_rows(part, axis, mapped.axis_size), axes, arguments, is_leaf=lambda x: x is None
        )
    return jax.vmap(lambda *rows: function(*rows, **options), axes, mapped.out_axes, axis_size=mapped.axis_size)(
        *arguments
    )


def _first_rows(arrays: object, axis: int | None, count: int) -> object:
    """Catalyst's `axis_size` may be below the batch's."""
    if axis is None:
        return arrays
    return jax.tree.map(lambda x: jax.lax.slice_in_dim(x, 0, min(count, x.shape[axis]), axis=axis), arrays)


def _assert(condition: ArrayLike, error: str) -> None:
    if not _skips_assertions.get():
        failures.fail_if(jnp.logical_not(condition), error)


def _mitigate(*arguments: object, **options: object) -> None:
    raise CompileError(
        "mitigate_with_zne is not supported\n  try: fold the circuit with qml.adjoint, and fit with jnp.polyfit",
        locations.here(),
    )


def _tracing_when(test: Callable[[], bool]) -> SimpleNamespace:
    return SimpleNamespace(is_tracing=test)


_REPLACEMENTS: list[tuple[object, str, object]] = [
    (catalyst.QJIT, "__call__", _call_qjit),
    (control_flow.CondCallable, "_call_during_interpretation", control.run_cond),
    (control_flow.SwitchCallable, "_call_during_interpretation", control.run_switch),
    (control_flow.ForLoopCallable, "_call_during_interpretation", control.run_for),
    (control_flow.WhileLoopCallable, "_call_during_interpretation", control.run_while),
    (function_maps.VmapCallable, "__call__", _call_vmap),
    (callbacks, "EvaluationContext", _tracing_when(lambda: True)),
    (callbacks, "callback_implementation", call_back),
    (assertion, "assert_p", SimpleNamespace(bind=_assert)),
    (error_mitigation.ZNECallable, "__call__", _mitigate),
    # Catalyst still checks the arguments of its derivatives, and arranges their results.
    (differentiation, "EvaluationContext", _tracing_when(lambda: _in_qjit.get() or GradContext.am_inside_grad())),
    (differentiation, "wrap_callable", _as_converted),
    (differentiation, "make_jaxpr2", derivatives.make_jaxpr),
    (differentiation, "grad_p", SimpleNamespace(bind=derivatives.jacobians)),
    (differentiation, "value_and_grad_p", SimpleNamespace(bind=derivatives.values_and_gradients)),
    (differentiation, "vjp_p", SimpleNamespace(bind=derivatives.values_and_cotangents)),
    (differentiation, "jvp_p", SimpleNamespace(bind=derivatives.values_and_tangents)),
    (differentiation, "jax", SimpleNamespace(jvp=jax.jvp, vjp=derivatives.vjp_as_jax, numpy=jax.numpy)),
]


@contextmanager
def bound() -> Iterator[None]:
    with ExitStack() as stack:
        if capture.enabled():
            stack.enter_context(capture.pause())  # which always ends by enabling it
        for owner, name, replacement in _REPLACEMENTS:
            stack.enter_context(patch.object(owner, name, replacement))
        if available("catalyst"):  # qml.cond, qml.grad and the rest ask this whether to use Catalyst's
            context = SimpleNamespace(load=lambda: _tracing_when(_in_qjit.get))
            stack.enter_context(patch.dict(AvailableCompilers.names_entrypoints["catalyst"], context=context))
        yield
