"""Checks of run-time values. On a device each has a status code; under plain JAX it raises."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from barejax import locations
from barejax.errors import RunError
from barejax.locations import Location
from barejax.support import jax_internals
from barejax.support.names import FAILURE_SYMBOL
from barejax.support.signature import FIRST_FAILURE, Failure
from barejax.transforms.jaxprs import users_line

jax_internals.source_info_util.register_exclusion(__file__)


class _MayFail(jax_internals.effects.Effect):
    """Keeps a check whose results nothing needs, also through differentiation."""


_MAY_FAIL = _MayFail()
for _kind in ("lowerable", "control_flow_allowed", "remat_allowed", "custom_derivatives_allowed", "partial_eval_kept"):
    getattr(jax_internals.effects, f"{_kind}_effects").add_type(_MayFail)

fail_p = Primitive("fail_if")
fail_p.multiple_results = True


def fail_if(condition: ArrayLike, message: str, location: Location | None = None) -> None:
    """End the call if any element of `condition` is true. The location defaults to the user's running line."""
    fail_p.bind(jnp.any(condition), message=message, location=location or locations.here())


def _raise_if(message: str, location: Location | None, condition: ArrayLike) -> None:
    if condition:
        raise RunError(message + (f"\n  at {location}" if location else ""))


def _at_once(condition: ArrayLike, *, message: str, location: Location | None) -> list[Array]:
    _raise_if(message, location, condition)
    return []


def _by_callback(condition: ArrayLike, *, message: str, location: Location | None) -> list[Array]:
    jax.debug.callback(functools.partial(_raise_if, message, location), condition)
    return []


def _on_any(operands: Sequence[ArrayLike], _: object, **parameters: object) -> tuple[list[Array], Any]:
    """Under vmap and under differentiation."""
    return fail_p.bind(jnp.any(operands[0]), **parameters), []


fail_p.def_impl(_at_once)
fail_p.def_effectful_abstract_eval(lambda *_, **__: ([], {_MAY_FAIL}))
mlir.register_lowering(fail_p, mlir.lower_fun(_by_callback, multiple_results=True))
ad.primitive_jvps[fail_p] = batching.primitive_batchers[fail_p] = _on_any


def _lowered(
    function: Callable[..., list[Array]], context: mlir.LoweringRuleContext, operands: Sequence[ir.Value]
) -> Sequence[ir.Value]:
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def _checkify(
    context: mlir.LoweringRuleContext, *operands: ir.Value, err_tree: PyTreeDef, debug: bool
) -> Sequence[ir.Value]:
    def checks(*leaves: Array) -> list[Array]:
        error = jax.tree.unflatten(err_tree, leaves)
        for code, structure in sorted(error._metadata.items()):
            exception = jax.tree.unflatten(structure, [("?",) * 3] * structure.num_leaves)
            message = getattr(exception, "fmt_string", None) or str(exception)
            failed = [jnp.any(error._pred[kind] & (codes == code)) for kind, codes in error._code.items()]
            fail_if(functools.reduce(jnp.logical_or, failed), message, users_line(exception.traceback_info))
        return []

    return [] if debug else _lowered(checks, context, operands)


def _callback(context: mlir.LoweringRuleContext, *operands: ir.Value, callback: Any, **_: object) -> Sequence[ir.Value]:
    """`equinox.error_if` calls back to Python only once it has failed, with the number of its message."""
    function = callback.callback_func
    if getattr(function, "__module__", None) != "equinox._errors":
        types = jax_internals.lowered_types(context)
        return stablehlo.CustomCallOp(types, operands, "xla_ffi_python_cpu_callback").results  # refused later
    known = inspect.getclosurevars(function).nonlocals
    frames = re.findall(r'File "(.*)", line (\d+)', "".join(x for x in known.get("stack", ()) if isinstance(x, str)))
    line = locations.first_of_user((file, int(number)) for file, number in frames)

    def checks(*arguments: Array) -> list[Array]:
        for number, message in enumerate(known["msgs"] if "stack" in known else ()):
            if message:
                fail_if(arguments[-1] == number, message, line)
        return [jnp.zeros(kind.shape, kind.dtype) for kind in context.avals_out]

    return _lowered(checks, context, operands)


def _mend_equinox() -> None:
    """JAX 0.7.1 needs weak references to this class, which lineax uses. No Equinox that has them installs beside it."""
    module: Any = sys.modules.get("equinox.internal._primitive")
    if hasattr(module, "Flatten") and not hasattr(module.Flatten, "__weakref__"):
        module.Flatten = type("Flatten", (module.Flatten,), {"__slots__": ("__weakref__",)})


@contextmanager
def as_status_codes() -> Iterator[list[Failure]]:
    """Make StableHLO within this. It yields the checks that have been lowered, each with its code."""
    _mend_equinox()
    failures: list[Failure] = []
    codes: dict[tuple[str, Location | None], int] = {}

    def lower(
        _: mlir.LoweringRuleContext, condition: ir.Value, *, message: str, location: Location | None
    ) -> list[ir.Value]:
        if (message, location) not in codes:
            codes[message, location] = FIRST_FAILURE - len(codes)
            where = location and Location(Path(location.file).name, location.line)
            failures.append(Failure(codes[message, location], message, where, location.text if location else ""))
        code = stablehlo.constant(ir.DenseElementsAttr.get(np.array(codes[message, location], np.int32)))
        call = stablehlo.CustomCallOp([], [condition, code], "barejax.call", has_side_effect=True)
        settings = {"symbol": ir.StringAttr.get(FAILURE_SYMBOL), "by_value": ir.BoolAttr.get(True)}
        call.attributes["mhlo.backend_config"] = ir.DictAttr.get(settings)
        return []

    rules: dict[Primitive, Callable[..., Sequence[ir.Value]]] = {
        fail_p: lower,
        jax_internals.check_p: _checkify,
        jax_internals.pure_callback_p: _callback,
    }
    with jax_internals.lowering_by(rules):
        yield failures
