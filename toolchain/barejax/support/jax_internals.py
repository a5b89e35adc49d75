"""All that barejax takes from JAX's private API, and all that differs between the releases that it supports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.experimental
from jax import lax
from jax._src import config, core, dtypes, effects, source_info_util
from jax._src.callback import pure_callback_p
from jax._src.checkify import check_p
from jax._src.core import (
    InconclusiveDimensionOperation,
    closed_call_p,
    dimension_as_value,
    jaxprs_in_params,
    trace_state_clean,
)
from jax._src.export.shape_poly import _DimExpr as DimensionExpression
from jax._src.ffi import _FfiEffect as ffi_effect
from jax._src.interpreters import mlir as _mlir
from jax._src.interpreters.mlir import make_ir_context
from jax._src.interpreters.partial_eval import convert_constvars_jaxpr, dce_jaxpr
from jax._src.lax.lax import _convert_element_type as convert_element_type
from jax._src.pjit import _cpp_pjit as jit_from_info
from jax.extend.core import Primitive
from jaxlib.mlir import ir

__all__ = [
    "DimensionExpression",
    "InconclusiveDimensionOperation",
    "check_p",
    "closed_call_p",
    "config",
    "convert_constvars_jaxpr",
    "convert_element_type",
    "core",
    "dce_jaxpr",
    "dimension_as_value",
    "dtypes",
    "effects",
    "ffi_effect",
    "jaxprs_in_params",
    "jit_from_info",
    "make_ir_context",
    "pure_callback_p",
    "source_info_util",
    "trace_state_clean",
]

_LOCATION_CLASSES = {"file": "FileLineColLoc", "name": "NameLoc", "callsite": "CallSiteLoc", "fused": "FusedLoc"}


def enable_x64(on: bool = True) -> AbstractContextManager[object]:
    return vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"](on)


def inlined(function: Callable[..., object]) -> Any:
    """`jax.jit`, whose callers trace through it and so keep its named scopes."""
    return jax.jit(function, inline=vars(jax)["Inline"].JAX_EARLY if "Inline" in vars(jax) else True)


def bind(primitive: Primitive, params: Mapping[str, Any], operands: Sequence[Any]) -> list[Any]:
    """Apply a primitive with the parameters of an equation."""
    given: Any = primitive.get_bind_params(params)
    functions, rest = given if isinstance(given, tuple) else ((), given)
    results = primitive.bind(*functions, *operands, **rest)
    return list(results) if primitive.multiple_results else [results]


def scan_counts(params: Mapping[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


_own_rules: ContextVar[Any] = ContextVar("lowering_rules", default=None)


@contextmanager
def lowering_by(rules: Mapping[Primitive, Callable[..., object]]) -> Iterator[None]:
    """Within this, `stablehlo_module` uses these rules in place of JAX's. XLA's compilations do not."""
    token = _own_rules.set(tuple(rules.items()))
    try:
        yield
    finally:
        _own_rules.reset(token)


def lowered_types(context: Any) -> list[ir.Type]:
    """Of the results of the primitive that a rule is lowering."""
    return [ir.RankedTensorType.get(x.shape, _mlir.dtype_to_ir_type(x.dtype)) for x in context.avals_out]


def stablehlo_module(traced: Any) -> ir.Module:
    """The result of `jax.jit(f).trace` with its constants inside, and with each operation at its own line."""
    # JAX caches the lowering of control flow, and then gives every operation in it the line of the loop.
    added = {lax.cond_p, lax.while_p, lax.scan_p, pure_callback_p} - _mlir._uncacheable_primitives
    _mlir._uncacheable_primitives.update(added)
    try:
        parameters = _mlir.LoweringParameters(hoist_constants_as_args=False, override_lowering_rules=_own_rules.get())
        return traced.lower(lowering_platforms=("cpu",), _private_parameters=parameters).compiler_ir()
    finally:
        _mlir._uncacheable_primitives.difference_update(added)


def is_a(thing: ir.Type | ir.Attribute, kind: Any) -> bool:
    """`isinstance` for MLIR's types and attributes."""
    return kind.isinstance(thing) if hasattr(kind, "isinstance") else isinstance(thing, kind)


def location_is(location: ir.Location, kind: str) -> bool:
    """`kind` is "file", "name", "callsite" or "fused"."""
    if "NameLoc" in vars(ir):
        return isinstance(location, getattr(ir, _LOCATION_CLASSES[kind]))
    return getattr(location, f"is_a_{kind}")()
