"""A call from JAX to a C function. Compiled by barejax it calls C; anywhere else it runs its JAX reference."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from barejax.errors import BarejaxWarning, CompileError
from barejax.frontends.c_prototypes import ArrayType, Convention, Prototype, convention_of
from barejax.support.jax_internals import ffi_effect, lowered_types, source_info_util
from barejax.support.mlir import tensor_type
from barejax.transforms.jaxprs import row_by_row

if TYPE_CHECKING:
    from jax.core import AbstractValue
    from numpy.typing import ArrayLike

source_info_util.register_exclusion(__file__)


@dataclass
class CSources:
    """The C of the program that is being compiled."""

    files: dict[str, str]  # name to text
    read_prototype: Callable[[str, str], Prototype | None]  # from a function's name and some C
    calls: list[tuple[CFunction, list[ArrayType], list[ArrayType], Convention]] = field(default_factory=list)

    def prototypes(self, function: CFunction) -> list[Prototype]:
        stated = [f"{function.prototype};"] if function.prototype else []
        found = [self.read_prototype(function.name, text) for text in [*stated, *self.files.values()]]
        if stated and not found[0]:
            raise CompileError(f"prototype={function.prototype!r} does not declare {function.name} in standard types")
        return [prototype for prototype in found if prototype]

    def check(self) -> None:
        """A function may be defined in a file that a later call brought."""
        for function, operands, results, used in self.calls:
            prototypes = self.prototypes(function)
            if function.file and not prototypes:
                message = f"the prototype of {function.name} cannot be read from {function.file[0]}, and is not checked"
                warnings.warn(f"{message}\n  try: state it with prototype=", BarejaxWarning, stacklevel=2)
            for prototype in prototypes:
                if convention_of(prototype, operands, results) != used:
                    raise CompileError(
                        f"{function.name} is called in another way than its C declares: {prototype.text}\n"
                        f"  try: prototype={prototype.text!r}"
                    )


_sources: ContextVar[CSources | None] = ContextVar("c_sources", default=None)


@contextmanager
def collecting(sources: CSources) -> Iterator[None]:
    """Lower and run passes within this, and `sources` gains the files that the program needs."""
    token = _sources.set(sources)
    try:
        yield
    finally:
        _sources.reset(token)


def _converted(value: ir.Value, dtype: np.dtype) -> ir.Value:
    return stablehlo.convert(ir.RankedTensorType.get((), mlir.dtype_to_ir_type(dtype)), value)


def _in_register(dtype: np.dtype) -> np.dtype:
    """Every ABI here passes and returns a narrow integer in a whole register."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def _passed(operand: ir.Value, by_value: np.dtype | None) -> ir.Value:
    """Every operand of rank 0 goes by value."""
    if by_value is not None:
        return _converted(_converted(operand, by_value), _in_register(by_value))
    type_ = ir.RankedTensorType(operand.type)
    return operand if type_.rank else stablehlo.reshape(ir.RankedTensorType.get((1,), type_.element_type), operand)


@dataclass(frozen=True, eq=False)
class CFunction:
    """What `c_function` returns."""

    name: str
    reference: Callable[..., object] | None
    file: tuple[str, str] | None  # its name and its text
    side_effects: bool
    prototype: str | None

    def __call__(self, *arguments: object) -> Any:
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

    def replace(self, operation: ir.Operation | ir.OpView, *constants: ArrayLike) -> None:
        """In a pass at "stablehlo" or "linalg", replace an operation by a call: its operands, then these values."""
        with ir.InsertionPoint(operation), operation.location:
            extra = [
                stablehlo.constant(ir.DenseElementsAttr.get(np.array(value), signless=True)) for value in constants
            ]
            results = self._emit([*operation.operands, *extra], [result.type for result in operation.results])
        for old, new in zip(operation.results, results):
            old.replace_all_uses_with(new)
        operation.erase()

    def _emit(self, operands: Sequence[ir.Value], types: Sequence[ir.Type]) -> Sequence[ir.Value]:
        sources = _sources.get() or CSources({}, lambda *_: None)
        if self.file and sources.files.setdefault(*self.file) != self.file[1]:
            raise CompileError(f"two different C files are named {self.file[0]}")
        given, wanted = [tensor_type(x.type) for x in operands], list(map(tensor_type, types))
        prototypes = sources.prototypes(self)
        convention = convention_of(prototypes[0], given, wanted) if prototypes else Convention()
        sources.calls.append((self, given, wanted, convention))

        by_value, returned = dict(convention.by_value), convention.returned
        operands = [_passed(x, by_value.get(i)) for i, x in enumerate(operands)] if by_value else operands
        if returned is not None:
            types = [ir.RankedTensorType.get((), mlir.dtype_to_ir_type(_in_register(returned))), *types[1:]]
        call = stablehlo.CustomCallOp(types, operands, "barejax.call", has_side_effect=self.side_effects)
        flags = {"by_value": by_value, "returns_value": returned is not None, "no_status": not convention.has_status}
        call.attributes["mhlo.backend_config"] = ir.DictAttr.get(
            {"symbol": ir.StringAttr.get(self.name)} | {flag: ir.BoolAttr.get(True) for flag in flags if flags[flag]}
        )
        if returned is None:
            return list(call.results)
        first, *others = call.results
        return [
            _converted(_converted(first, np.dtype(np.uint8) if returned.kind == "b" else returned), wanted[0][0]),
            *others,
        ]


def c_function(
    name: str,
    reference: Callable[..., object] | None = None,
    *,
    source: str | os.PathLike[str] | None = None,
    code: str | None = None,
    prototype: str | None = None,
    side_effects: bool = False,
) -> CFunction:
    """Declare `int32_t name(const T *argument..., T *result...)`, which returns 0, or a negative code to fail.

    `reference` is the same function in JAX. `source` is the C file that defines it, or `code` its text; with
    neither, you link it yourself. If that C, or `prototype`, takes scalars by value or returns the first result, it is
    called so. A function with `side_effects` is called in order, even if its results are unused.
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
    return CFunction(name, reference, file, side_effects, prototype)


_call_p = Primitive("c_function")
_call_p.multiple_results = True


def _by_reference(*operands: jax.Array, function: CFunction, reference: ClosedJaxpr) -> Sequence[jax.Array]:
    return jaxpr_as_fun(reference)(*operands)


def _result_types(
    *_: AbstractValue, function: CFunction, reference: ClosedJaxpr
) -> tuple[Sequence[AbstractValue], Set[object]]:
    return reference.out_avals, {ffi_effect} if function.side_effects else set()


def _lower(
    context: mlir.LoweringRuleContext, *operands: ir.Value, function: CFunction, reference: ClosedJaxpr
) -> Sequence[ir.Value]:
    if _sources.get() is None:
        return mlir.lower_fun(jaxpr_as_fun(reference), multiple_results=True)(context, *operands)
    return function._emit(operands, lowered_types(context))


def _differentiate(
    primals: Sequence[jax.Array],
    tangents: Sequence[jax.Array | ad.Zero],
    *,
    function: CFunction,
    reference: ClosedJaxpr,
) -> tuple[Sequence[jax.Array], Sequence[jax.Array]]:
    """Values come from C, and derivatives from the reference."""
    _, pushed = jax.jvp(jaxpr_as_fun(reference), list(primals), list(map(ad.instantiate_zeros, tangents)))
    return _call_p.bind(*primals, function=function, reference=reference), pushed


_call_p.def_impl(_by_reference)
_call_p.def_effectful_abstract_eval(_result_types)
mlir.register_lowering(_call_p, _lower)
ad.primitive_jvps[_call_p] = _differentiate
batching.primitive_batchers[_call_p] = row_by_row(_call_p)
