"""A call from JAX to a C function. Compiled by barejax it calls C; anywhere else it runs its JAX reference."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from barejax.errors import CompileError
from barejax.support.jax_internals import ffi_effect, source_info_util
from barejax.transforms.jaxprs import row_by_row

source_info_util.register_exclusion(__file__)

_sources: ContextVar[dict[str, str] | None] = ContextVar("c_sources", default=None)


@contextmanager
def collect_c_sources() -> Iterator[dict[str, str]]:
    """Lower and run passes within this. It yields the text of the C files that the program needs, by name."""
    token = _sources.set(found := {})  # type: ignore[var-annotated]
    try:
        yield found
    finally:
        _sources.reset(token)


@dataclass(frozen=True, eq=False)
class CFunction:
    """What `c_function` returns."""

    name: str
    reference: Callable[..., Any] | None
    file: tuple[str, str] | None  # its name and its text
    side_effects: bool

    def __call__(self, *arguments: Any) -> Any:
        reference = self.reference
        if reference is None:
            raise CompileError(f"{self.name} needs a reference to be called from JAX: it gives the results' shapes")
        leaves, tree = jax.tree.flatten(arguments)
        leaves = [jnp.asarray(leaf) for leaf in leaves]
        trace = jax.make_jaxpr(lambda *flat: reference(*jax.tree.unflatten(tree, flat)), return_shape=True)
        jaxpr, results = trace(*leaves)
        if any(isinstance(constant, jax.core.Tracer) for constant in jaxpr.consts):
            raise CompileError(f"the reference of {self.name} uses a traced value that is not one of its arguments")
        return jax.tree.unflatten(jax.tree.structure(results), _call_p.bind(*leaves, function=self, reference=jaxpr))

    def replace(self, operation: Any, *constants: Any) -> None:
        """In a "stablehlo" pass, replace an operation by a call with its operands, and then these NumPy values."""
        with ir.InsertionPoint(operation), operation.location:
            extra = [
                stablehlo.constant(ir.DenseElementsAttr.get(np.array(value), signless=True)) for value in constants
            ]
            results = self._emit([*operation.operands, *extra], [result.type for result in operation.results])
        for old, new in zip(operation.results, results):
            old.replace_all_uses_with(new)
        operation.erase()

    def _emit(self, operands: Sequence[ir.Value], types: Sequence[ir.Type]) -> Sequence[ir.Value]:
        sources = _sources.get()
        if self.file and sources is not None and sources.setdefault(*self.file) != self.file[1]:
            raise CompileError(f"two different C files are named {self.file[0]}")
        call = stablehlo.CustomCallOp(types, operands, "barejax.call", has_side_effect=self.side_effects)
        call.attributes["mhlo.backend_config"] = ir.DictAttr.get({"symbol": ir.StringAttr.get(self.name)})
        return list(call.results)


def c_function(
    name: str,
    reference: Callable[..., Any] | None = None,
    *,
    source: str | os.PathLike[str] | None = None,
    code: str | None = None,
    side_effects: bool = False,
) -> CFunction:
    """Declare `int32_t name(const T *argument..., T *result...)`, which returns 0, or a negative code to fail.

    `reference` is the same function in JAX. `source` is the C file that defines it, or `code` its text; with
    neither, you link it yourself. A function with `side_effects` is called in order, even if its results are unused.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise CompileError(f"{name!r} is not the name of a C function")
    if reference is not None and not callable(reference):
        raise CompileError(f"the reference of {name} must be a function, not {type(reference).__name__}")
    if source is not None and code is not None:
        raise CompileError(f"give {name} either source= or code=, not both")
    file = None if code is None else (f"{name}.c", code)
    if source is not None:
        try:
            file = Path(source).name, Path(source).read_text(encoding="utf-8-sig", errors="replace")
        except (OSError, ValueError) as error:
            hint = "\n  try: code= for the text itself" if "(" in str(source) else ""
            reason = getattr(error, "strerror", error)
            raise CompileError(f"cannot read the source of {name}: {reason}: {str(source)[:200]!r}{hint}") from None
    return CFunction(name, reference, file, side_effects)


_call_p = Primitive("c_function")
_call_p.multiple_results = True


def _by_reference(*operands: Any, function: CFunction, reference: ClosedJaxpr) -> Any:
    return jaxpr_as_fun(reference)(*operands)


def _result_types(*_: Any, function: CFunction, reference: ClosedJaxpr) -> Any:
    return reference.out_avals, {ffi_effect} if function.side_effects else set()


def _lower(context: Any, *operands: Any, function: CFunction, reference: ClosedJaxpr) -> Any:
    if _sources.get() is None:
        return mlir.lower_fun(jaxpr_as_fun(reference), multiple_results=True)(context, *operands)
    return function._emit(operands, [mlir.aval_to_ir_type(kind) for kind in context.avals_out])


def _differentiate(primals: Any, tangents: Any, *, function: CFunction, reference: ClosedJaxpr) -> Any:
    """Values come from C, and derivatives from the reference."""
    _, pushed = jax.jvp(jaxpr_as_fun(reference), list(primals), list(map(ad.instantiate_zeros, tangents)))
    return _call_p.bind(*primals, function=function, reference=reference), pushed


_call_p.def_impl(_by_reference)
_call_p.def_effectful_abstract_eval(_result_types)
mlir.register_lowering(_call_p, _lower)
ad.primitive_jvps[_call_p] = _differentiate
batching.primitive_batchers[_call_p] = row_by_row(_call_p)
