"""LLVM IR that Enzyme can read, and the math functions that its result calls."""

import re
from dataclasses import replace

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from barejax.catalyst.enzyme import slopes
from barejax.catalyst.enzyme.tape import Unfit
from barejax.codegen import mlir_text
from barejax.codegen.llvm_ir import to_llvm_ir
from barejax.codegen.translation import translate
from barejax.loops import ir, tuning
from barejax.loops.builder import Builder
from barejax.loops.memory import plan_memory
from barejax.loops.scalar import Scalar
from barejax.registry import Target
from barejax.support import dtypes
from barejax.support.artifacts import StableHlo
from barejax.support.signature import Leaf, Signature

_NEEDS_NO_LIBRARY = re.compile(r"llvm\.(fabs|copysign|fmuladd|is\.fpclass|fpto[su]i\.sat)\.")


def _without_metadata(module: str) -> str:
    return re.sub(r"^!.*\n|,? !dbg !\d+", "", module, flags=re.M)


def differentiable_ir(jaxpr: ClosedJaxpr, name: str, target: Target) -> str:
    """A module with `void name(inputs..., outputs...)`, in which every buffer is a local array of its own type."""
    inputs, outputs = (
        tuple(Leaf(f"{prefix}{i}", kind.shape, kind.dtype) for i, kind in enumerate(kinds))
        for prefix, kinds in (("input", jaxpr.in_avals), ("output", jaxpr.out_avals))
    )
    types = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in jaxpr.in_avals]
    traced = jax.jit(lambda *values: jaxpr_as_fun(jaxpr)(*values), keep_unused=True).trace(*types)
    text = traced.lower(lowering_platforms=("cpu",)).as_text(debug_info=True)

    builder = Builder(replace(target, kernel="scalar", architecture="neutral"), tuning=tuning.PLAIN)
    builder.math.update(slopes.FOR_ENZYME)
    module = translate([StableHlo(text, {})], Signature(name, inputs, outputs), builder, one_workspace=False).llvm_ir
    if not all(symbol.startswith(slopes.PREFIX) for symbol in builder.module.external_functions):
        raise Unfit("the function calls C")
    if re.search(r"bitcast i\d+ \S+ to (float|double)", module):
        raise Unfit("a float is made from bits")

    module = re.sub(
        r"^(declare (?:float|double) @(\w+)\(.*\)).*",
        lambda found: f"{found[1]} nounwind willreturn memory(none) {slopes.attribute(found[2])}",
        _without_metadata(module),
        flags=re.M,
    )
    module = re.sub(
        r"^define (?:internal )?(.*\)) (#\d+) {", r"define internal \1 alwaysinline optsize \2 {", module, flags=re.M
    )
    pointers = ", ".join(f"ptr %{leaf.name}" for leaf in inputs + outputs)
    alone = pointers.replace("ptr", "ptr noalias")
    return (
        module
        + f"define internal void @{name}({alone}) optsize {{\n  call i32 @{name}_run({pointers})\n  ret void\n}}\n"
    )


def with_math_functions(module: str, prefix: str, target: Target) -> tuple[str, str | None]:
    """The module, calling our math functions by names with this prefix, and another that defines them."""
    builder = Builder(target, strict=True)
    for kind, symbol, parameters in re.findall(r"^declare [^@]*?(\w+) @([\w.]+)\((.*)\)", module, flags=re.M):
        if kind not in ("float", "double") or _NEEDS_NO_LIBRARY.match(symbol):
            continue
        dtype = dtypes.F32 if kind == "float" else dtypes.F64
        if not symbol.startswith(slopes.PREFIX):
            raise Unfit(f"the derivative calls {symbol}")
        operands = tuple(Scalar(builder, dtype) for _ in range(parameters.count(kind)))
        function = ir.Function(f"{prefix}_{symbol.replace('.', '_')}", operands, [])
        with builder.inside(function.body, isolated=True):
            function.result = slopes.definition(symbol)(*operands)
        builder.module.entries.append(function)
        module = module.replace(f"@{symbol}(", f"@{function.name}(")
    if not builder.module.entries:
        return module, None
    text = mlir_text.print_module(builder.module, plan_memory(builder.module.entries[0]), one_workspace=False)
    return module, _without_metadata(to_llvm_ir(text))
